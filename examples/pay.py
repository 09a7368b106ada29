"""Pay by rank and sex over three universities, with quartiles.

Everybody learns these figures for each group of at least ten people, and nothing about a smaller group. Nobody learns
how many rows another party has. A quartile can be one person's salary, and a party can subtract its own staff from a
published group, so agree on a minimum size that allows for that.
"""

import triplemint as tm


@tm.program
def pay(p, max_rows=2000, min_size=10):
    columns = {"rank": tm.Category(["Asst", "Assoc", "Prof"]), "sex": tm.Category(["F", "M"]), "salary": tm.Int(20)}
    staff = tm.concatenate([p.table(f"staff{i}", party=i, columns=columns, max_rows=max_rows) for i in (1, 2, 3)])
    summary = staff.groupby(["rank", "sex"], min_size=min_size).agg(
        n=("salary", "count"),
        mean=("salary", "mean"),
        q1=("salary", 0.25),
        median=("salary", "median"),
        q3=("salary", 0.75),
    )
    p.output("pay", summary)
