"""A model of loan defaults, fitted to the customers whom a bank and an insurer have in common.

Both learn the coefficients of the intercept, the income in cents, the age and the number of claims, with their standard
errors. Neither learns who the common customers are. A model of only a few people can give their data away, so it is
null unless there are `min_size` of them.
"""

import triplemint as tm


@tm.program
def credit(p, max_rows=100, min_size=50):
    loans = p.table("loans", 1, {"email": tm.Key, "income": tm.Int(28), "defaulted": tm.Bit}, max_rows)
    policies = p.table("policies", 2, {"email": tm.Key, "age": tm.Int(8), "claims": tm.Int(5)}, max_rows)
    both = loans.merge(policies, on="email")
    both = both.filter(both.valid & (both.valid.sum() >= min_size))

    p.output("model", tm.stats.logistic_regression(both[["income", "age", "claims"]], both["defaulted"]))
