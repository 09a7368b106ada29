"""Limits on the size of a program. Sizes are counted before anything is allocated, so a refusal is quick."""

from triplemint.common.errors import TooLarge

MAX_OPERATIONS = 500_000
MAX_GATES = 1_500_000
MAX_AXES = 16
# Elements in one array, or in one of the vectors that its operations work on.
MAX_ELEMENTS = 2**24
MAX_LIVE_ELEMENTS = 2**26
# Field operations, over the whole program.
MAX_WORK = 2**31
MAX_STOCK = 20_000_000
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


def check_limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise TooLarge(
            f"the program needs more than {limit:,} {what}.",
            hint="split it into several computations, or use smaller arrays and narrower types.",
        )
