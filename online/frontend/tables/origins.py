"""Trace a column's cells back to the rows that they came from, which a join may have repeated."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from triplemint.online.frontend.secret import Secret

# Takes bits that mark some rows, with a column for each group, and returns the bits that mark their sources.
PullBack = Callable[[Secret], Secret]


@dataclass(frozen=True, eq=False)
class Origin:
    """The tables that a column's rows came from. If it `repeats`, several of its rows may have the same source."""

    sources: Mapping[Hashable, PullBack]
    repeats: bool = False

    @classmethod
    def of_table(cls, valid: Secret) -> "Origin":
        return cls({valid.trace.identity(valid.number): lambda marks: marks})

    def through(self, step: PullBack, *, repeats: bool = False) -> "Origin":
        """Return the origin of rows that were chosen from these. `step` marks the rows that were chosen."""
        sources = {table: partial(_composed, pull, step) for table, pull in self.sources.items()}
        return Origin(sources, self.repeats or repeats)

    def count(self, marks: Secret) -> Secret:
        """Return for each group the number of different source rows among the marked ones."""
        if not self.repeats:
            return marks.sum(0)
        return reduce(operator.add, (pull(marks).sum(0) for pull in self.sources.values()))


def concatenated(parts: Sequence[tuple[Origin, int]]) -> Origin:
    """Return the origin of columns that are put end to end, given each one's origin and length."""
    pulls, start = dict[Hashable, list[PullBack]](), 0
    for origin, length in parts:
        rows = operator.itemgetter(slice(start, start := start + length))
        for table, pull in origin.through(rows).sources.items():
            pulls.setdefault(table, []).append(pull)
    repeats = any(origin.repeats for origin, _ in parts) or any(len(found) > 1 for found in pulls.values())
    return Origin({table: partial(_either, found) for table, found in pulls.items()}, repeats)


def _composed(second: PullBack, first: PullBack, marks: Secret) -> Secret:
    return second(first(marks))


def _either(pulls: Sequence[PullBack], marks: Secret) -> Secret:
    return reduce(operator.or_, (pull(marks) for pull in pulls))
