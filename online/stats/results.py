"""Tell a user of statsmodels or SciPy what a result has in the place of the attribute that they asked for."""

from typing import Any, NoReturn

_IN_THE_CLEAR = "pass the whole result to p.output, and its recipient gets a pvalue, worked out in the clear"
_ADVICE = {"pvalue": _IN_THE_CLEAR, "pvalues": _IN_THE_CLEAR, "p_value": _IN_THE_CLEAR}
_FIELDS = {"params": "coef", "coef_": "coef", "bse": "stderr", "rsquared": "r2", "dof": "df", "df_resid": "df"}


def missing_field(result: Any, name: str) -> NoReturn:
    advice = _ADVICE.get(name, f"its fields are {', '.join(result._fields)}")
    if _FIELDS.get(name) in result._fields:
        advice = f"write .{_FIELDS[name]}"
    raise AttributeError(f"this result has no {name!r}; {advice}")
