"""A salary benchmark: the headcount and the mean salary of each grade, over several employers.

A grade with fewer than five people is withheld, and shows as 0. No employer learns how many rows another has. An
employer can still subtract its own staff from a published grade, so agree on a threshold that allows for that.
"""

import triplemint as tm


@tm.program
def salaries(p, employers=3, grades=("G1", "G2", "G3", "G4"), max_rows=12, threshold=5):
    columns = {"grade": tm.Category(grades), "salary": tm.Int(20)}
    tables = [p.table(f"staff{party}", party, columns, max_rows) for party in range(1, employers + 1)]

    # A category is a matrix with a 1 in each row, under that row's label. Padding rows are all zeros.
    counts = sum(table["grade"].sum(0) for table in tables)
    totals = sum(table["salary"] @ table["grade"] for table in tables)

    published = counts >= threshold
    p.output("count", tm.where(published, counts, 0))
    p.output("mean", tm.where(published, totals / counts, 0))
