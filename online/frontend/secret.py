"""`tm.Secret`, the array type that a program computes with."""

from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import functions, missing
from triplemint.online.frontend.descriptive import counting, covariance, quantiles
from triplemint.online.frontend.numpy_dispatch import call_function, call_ufunc
from triplemint.online.frontend.secret_base import SecretBase


class Secret(SecretBase):
    """An array that nobody can see. It behaves as a NumPy array does, but never changes in place."""

    __slots__ = ()

    def notna(self) -> "Secret":
        """Return the bits that are 0 in the missing cells of a nullable column, or of anything computed from one.

        Any other null, such as a quotient by 0, gives null.
        """
        return Secret.of(missing.known(self))

    def isna(self) -> "Secret":
        return ~self.notna()

    def notnull(self) -> "Secret":
        return self.notna()

    isnull = isna

    def count(self) -> "Secret":
        """Return how many cells are real and not missing."""
        return self.notna().sum()

    def fillna(self, value: Any) -> "Secret":
        """Replace the missing cells."""
        return self.apply("where", missing.present(self), missing.ignored(self), value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(self, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call_function(self, function, args, options)

    argsort = functions.argsort

    def isin(self, values: Any, /) -> "Secret":
        return Secret.of(counting.isin(self, values))

    def quantile(self, q: Any = 0.5) -> Any:
        """Return quantiles along the first axis, as pandas does."""
        return quantiles.quantile(self, q, 0)

    def cov(self, other: Any, *, ddof: int = 1) -> Any:
        """Return the covariance of two vectors, as pandas does."""
        return covariance.cov(*self._two_vectors(other), ddof=ddof)[0, 1]

    def corr(self, other: Any) -> Any:
        """Return Pearson's correlation of two vectors, as pandas does."""
        return covariance.corrcoef(*self._two_vectors(other))[0, 1]

    def _two_vectors(self, other: Any) -> tuple[SecretBase, SecretBase]:
        if (second := self.lift(other)).ndim != 1 or self.ndim != 1:
            raise InvalidInput(".cov and .corr take two vectors.", hint="for a matrix, write np.cov or np.corrcoef.")
        return self, second
