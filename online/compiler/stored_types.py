"""The type of a stored secret, and which types a later program may load it as."""

from dataclasses import dataclass

from triplemint.common.errors import InvalidInput, quoted
from triplemint.online.io.dtypes import DType, FieldType, fraction_bits
from triplemint.online.io.shapes import Shape


class UnknownSecret(InvalidInput):
    code = "unknown_secret"


class SecretUnfit(InvalidInput):
    """A program loads a secret with a shape, type or protocol that does not match the stored one."""

    code = "secret_unfit"


class AlreadyStored(InvalidInput):
    code = "already_stored"


class UndefinedStore(InvalidInput):
    code = "undefined_store"


# The name of the bit that all parties open before they store values that may be undefined.
UNDEFINED_STORE = "(a value to store is undefined)"


@dataclass(frozen=True)
class Layout:
    """The shape and type of a stored secret."""

    shape: Shape
    dtype: DType


def widening(name: str, stored: Layout, wanted: Layout) -> int:
    """Return the fraction bits that a load adds. Raise `SecretUnfit` unless `wanted` holds every value of `stored`.

    Masks are sized by a value's bounds, so loading a value under bounds that are too small would leak it.
    """
    if stored.shape != wanted.shape:
        raise SecretUnfit(
            f"the secret {quoted(name)} has the shape {stored.shape}, and the program loads it as {wanted.shape}.",
            hint="load it with that shape, and reshape it afterwards.",
        )
    old, new = stored.dtype, wanted.dtype
    shift = fraction_bits(new) - fraction_bits(old)
    if shift >= 0 and (
        isinstance(new, FieldType)
        or (not isinstance(old, FieldType) and new.low <= old.low << shift and old.high << shift <= new.high)
    ):
        return shift
    raise SecretUnfit(
        f"the secret {quoted(name)} was stored as {old}, which the program's {new} does not hold.",
        hint=f"load it as {old}. To keep a number's type from growing, store value.clip(low, high).",
    )
