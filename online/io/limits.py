"""Limits on the size of a program. Sizes are counted before anything is allocated, so a refusal is quick."""

from triplemint.common.errors import TooLarge
from triplemint.common.stock import MAX_COUNT

MAX_OPERATIONS = 500_000
MAX_GATES = 1_500_000
MAX_AXES = 16
# Elements in one array, or in one of the vectors that its operations work on.
MAX_ELEMENTS = 2**24
MAX_LIVE_ELEMENTS = 2**26
# Field operations, over the whole program. An item of stock takes about ten, so `cost` can price far more than can run.
MAX_WORK = 2**35
# The part of that work which the compiler does itself, such as handling constants.
MAX_COMPILER_WORK = 2**31
# The items that one run spends under its protocol.
MAX_STOCK = MAX_COUNT
# JSON lists in all the outputs that have no elements.
MAX_EMPTY_LISTS = 10_000_000
# Names and labels in all outputs, counted once for each row that repeats them.
MAX_LABEL_BYTES = 64 << 20
MAX_DIGITS = 700
MAX_NAME = 128
MAX_BITS = 248
MAX_COLUMNS = 10_000
MAX_LABELS = 10_000
# Stored secrets that one program loads or stores, and their elements, in each direction.
MAX_SECRETS_USED = 256
MAX_SECRET_ELEMENTS = 2**20

_SMALLER = "split it into several computations, or use smaller arrays and narrower types."
_WHOLE_ARRAYS = (
    "use whole arrays instead of a Python loop over their elements, as in (x > y).sum(): "
    "an operation on an array counts once, whatever its size."
)
_HINTS = {"operations": _WHOLE_ARRAYS, "gates": _WHOLE_ARRAYS}


def check_limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise TooLarge(f"the program needs more than {limit:,} {what}.", hint=_HINTS.get(what, _SMALLER))


def check_stock(items: int, protocol: str) -> None:
    """Refuse a run that would spend too much. Such a program can still be compiled, priced and simulated."""
    if items > MAX_STOCK:
        raise TooLarge(
            f"the program needs {items:,} items of {protocol} stock, and a computation may take {MAX_STOCK:,}.",
            hint=f"{_SMALLER} `triplemint cost --explain` shows the costliest lines.",
        )
