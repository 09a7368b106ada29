"""The firms' sales, added up from quarter to quarter. All learn the total at the end, and nothing before."""

import triplemint as tm

TOTAL = tm.Int(48)


@tm.program
def running_total(p, quarter=1, quarters=3, firms=3):
    total = sum(p.input(f"sales{k}", party=k, dtype=tm.Int(32)) for k in range(1, firms + 1))
    if quarter > 1:
        total += p.load("total", dtype=TOTAL)
    if quarter < quarters:
        # A sum is wider than its terms, and the next quarter must find a value that TOTAL holds.
        p.store("total", total.astype(TOTAL))
    else:
        p.output("total", total)
