"""Scoring one party's rows with another party's linear model.

Party 1 has loan applications and party 2 the model. Party 1 learns only which rows score above zero, which for a
logistic model means a probability above one half. Party 2 learns nothing, not even how many rows there are. Enough
decisions reveal any model, so its owner should limit how often it takes part.
"""

import triplemint as tm

NUMBER = tm.Fixed(20, 10)


@tm.program
def scoring(p, features=("income", "debt", "years"), max_rows=8):
    rows = p.table("rows", party=1, columns=dict.fromkeys(features, NUMBER), max_rows=max_rows)
    model = p.input("model", party=2, shape=len(features) + 1, dtype=NUMBER)
    weights, bias = model[:-1], model[-1]

    scores = tm.stack([rows[name] for name in features], axis=1) @ weights + bias
    p.output("approved", scores > 0, to=1)
