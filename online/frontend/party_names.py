"""Turn the parties that a program names into their numbers, which are all that its operations record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput, quoted
from triplemint.common.party.names import checked_name, name_order, number_of
from triplemint.online.frontend.indexing import public_int

_NAMES_HINT = 'name all the parties, as in --parties acme,beta, or from Python parties=["acme", "beta"].'


class PartyNames:
    """Resolves names among the cluster's `names`. If those are not known, names are numbered as they first appear."""

    def __init__(self, names: Sequence[str], count: int) -> None:
        self.used: dict[str, int] = {}
        self._names = names
        self._count = count
        self._uses_numbers = False

    def number(self, party: Any, what: str) -> int:
        if not isinstance(party, str):
            self._uses_numbers = True
            number = public_int(party, what)
        elif self._names:
            number = self.used[str(party)] = number_of(party, self._names)
        elif (number := self.used.setdefault(checked_name(party), len(self.used) + 1)) > self._count:
            raise InvalidInput(f"the program names more than {self._count} parties.", hint=_NAMES_HINT)
        if self._uses_numbers and self.used and not self._names:
            raise InvalidInput(
                f"the program uses both names and numbers for parties, and the number of "
                f"{quoted(next(iter(self.used)))} is not known.",
                hint=_NAMES_HINT,
            )
        return number

    def numbers(self, parties: Any) -> list[int]:
        """Return the distinct numbers of one party or several, in order."""
        several = isinstance(parties, tuple | list | range | set) or (isinstance(parties, np.ndarray) and parties.ndim)
        return sorted({self.number(party, "a party") for party in (parties if several else [parties])})

    def renumbered(self) -> "PartyNames | None":
        """Return a resolver with the numbers that a cluster would give, if those given so far are in another order."""
        ordered = sorted(self.used, key=name_order)
        return None if self._names or ordered == list(self.used) else PartyNames(ordered, self._count)
