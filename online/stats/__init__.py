"""`tm.stats`: regressions, tests and survival curves, written with the operations that every program has.

Each function gives a named tuple of secrets, which `p.output` reveals as an object.
"""

from triplemint.online.stats.hypothesis_tests import chi2_contingency, ttest_ind
from triplemint.online.stats.linear import linear_regression
from triplemint.online.stats.logistic import logistic_regression
from triplemint.online.stats.survival import kaplan_meier, logrank

__all__ = ["chi2_contingency", "kaplan_meier", "linear_regression", "logistic_regression", "logrank", "ttest_ind"]
