"""`tm.Secret`, the array type that a program computes with."""

from typing import Any

import numpy as np

from triplemint.online.frontend import missing
from triplemint.online.frontend.numpy_dispatch import call_function, call_ufunc
from triplemint.online.frontend.secret_base import SecretBase


class Secret(SecretBase):
    """An array that nobody can see. It behaves as a NumPy array does, but never changes in place."""

    __slots__ = ()

    def notna(self) -> "Secret":
        """Return the bits that are 0 in the missing cells of a nullable column, or of anything computed from one."""
        return Secret.of(missing.present(self))

    def isna(self) -> "Secret":
        return ~self.notna()

    def fillna(self, value: Any) -> "Secret":
        """Replace the missing cells."""
        return self.apply("where", self.notna(), missing.ignored(self), value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(self, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call_function(self, function, args, options)
