"""What a bank and a shop know together about the customers that they share.

Both learn how many of those customers are students, how many are not, and each group's total balance. Neither learns
which customers they are, or how long the other's list is. A party that lists just one customer learns about that one,
unless `min_size` is raised. Even then it can fill its list with customers that it already knows about.
"""

import triplemint as tm


@tm.program
def overlap(p, max_rows=5000, min_size=1):
    ours = p.table("ours", party=1, columns={"email": tm.Key, "balance": tm.Fixed(32, 8)}, max_rows=max_rows)
    theirs = p.table(
        "theirs", party=2, columns={"email": tm.Key, "student": tm.Category(["No", "Yes"])}, max_rows=max_rows
    )
    groups = ours.merge(theirs, on="email").groupby("student", min_size=min_size)
    p.output("by_student", groups.agg(n=("balance", "count"), total=("balance", "sum")))
