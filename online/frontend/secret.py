"""`tm.Secret`, the array type that a program computes with."""

from typing import Any

import numpy as np

from triplemint.online.frontend.numpy_dispatch import call_function, call_ufunc
from triplemint.online.frontend.secret_base import SecretBase


class Secret(SecretBase):
    """An array that nobody can see. It behaves as a NumPy array does, but never changes in place."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(self, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call_function(self, function, args, options)
