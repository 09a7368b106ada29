"""Survival in a trial of two treatments, whose patients are spread over three hospitals.

All learn each treatment's Kaplan–Meier curve at every sixth month, and the log-rank test of their difference. No
hospital learns how many patients another has. A curve at every month would show when single patients died.
"""

import triplemint as tm

ARMS = ("standard", "new")


@tm.program
def survival(p, hospitals=3, max_rows=40, months=24):
    # `months` is the time to death or, if `died` is 0, to the last visit.
    columns = {"arm": tm.Category(ARMS), "months": tm.Int(8), "died": tm.Bit}
    patients = tm.concatenate([p.table(f"patients{k}", k, columns, max_rows) for k in range(1, hospitals + 1)])

    for arm in ARMS:
        treated = patients.filter(patients.is_in("arm", arm))
        p.output(arm, tm.stats.kaplan_meier(treated["months"], treated["died"], range(6, months + 1, 6)))
    # A death after the end of the study counts as survival up to then.
    died = patients["died"] & (patients["months"] <= months)
    p.output("logrank", tm.stats.logrank(patients["months"], died, patients["arm"], months))
