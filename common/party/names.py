"""The names of parties. A cluster numbers its parties from 1 in the order of their names, so names fix the numbers."""

import re
from collections.abc import Iterable, Sequence

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.common.stock import MAX_PARTIES

PARTY_NAME = r"^[a-z0-9][a-z0-9._-]{0,62}$"
_NAMES_HINT = 'name all the parties, as in --parties acme,beta, or from Python parties=["acme", "beta"].'

# All the parties of a cluster: their names, or only how many they are.
Parties = int | Sequence[str]


def name_order(name: str) -> tuple[str, str]:
    """Return the sort key of a name. Its numbers are padded, so that party2 sorts before party10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(64), name), name


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(PARTY_NAME, name):
        hint = "use up to 63 small letters, digits and . _ -, as in `triplemint init --name`."
        raise InvalidInput(f"{quoted(name)} cannot be the name of a party.", hint=hint)
    return str(name)


def count_and_names(parties: Parties) -> tuple[int, tuple[str, ...]]:
    """Validate `parties`. Return their count, and their names in the order of their numbers, if names were given."""
    names = tuple(sorted(map(checked_name, parties), key=name_order)) if isinstance(parties, list | tuple) else ()
    count = len(names) or parties
    if type(count) is not int or not 2 <= count <= MAX_PARTIES:
        hint = 'pass a number in that range, or a list of all their names, such as ["acme", "beta"].'
        raise InvalidInput(f"a cluster has 2 to {MAX_PARTIES} parties.", hint=hint)
    if len(set(names)) < len(names):
        raise InvalidInput("two parties have the same name.", hint="list each party once.")
    return count, names


def number_of(name: str, names: Sequence[str]) -> int:
    """Return the number of a party, given all the names in order."""
    if name not in names:
        raise InvalidInput(f"there is no party {quoted(name)}.", hint=suggestion(name, names))
    return names.index(name) + 1


def require_numbers(assumed: Iterable[tuple[str, int]], names: Sequence[str]) -> None:
    """Refuse a compiled program unless each name that it used has the same number among `names`."""
    for name, number in assumed:
        if name not in names[number - 1 : number]:
            actual = f"it is party {number_of(name, names)}" if name in names else "there is no party of that name"
            raise InvalidInput(
                f"the program was compiled with {quoted(name)} as party {number}, and in this cluster {actual}.",
                hint=f"compile it again with --parties {','.join(names) or 'NAME,NAME'}.",
            )


class PartyNames:
    """Numbers the parties that a program names. Without the cluster's `names`, it does so as they first appear."""

    def __init__(self, names: Sequence[str], count: int) -> None:
        self.used: dict[str, int] = {}
        self._names = names
        self._count = count
        self._uses_numbers = False

    def number(self, party: int | str) -> int:
        if not isinstance(party, str):
            self._uses_numbers = True
            number = party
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

    def renumbered(self) -> "PartyNames | None":
        """Return a resolver with the numbers that a cluster would give, if those given so far are in another order."""
        ordered = sorted(self.used, key=name_order)
        return None if self._names or ordered == list(self.used) else PartyNames(ordered, self._count)
