"""A live session's values by name, as they will be once all accepted steps have run."""

from collections.abc import Collection, Mapping

from triplemint.common.errors import InvalidInput, NotFound, TooLarge, quoted
from triplemint.online.live.fragment import Held
from triplemint.online.live.limits import MAX_HELD_ELEMENTS, MAX_VALUES


class SymbolTable:
    def __init__(self) -> None:
        self._held: dict[str, Held] = {}
        self._elements = 0
        self._stale: set[str] = set()

    def __len__(self) -> int:
        return len(self._held)

    def require(self, name: str) -> None:
        if name not in self._held:
            hint = 'make it first, with a step that has it as "out"; a value that was freed is gone.'
            raise NotFound(f"there is no value called {quoted(name)}.", hint=hint)

    def find(self, name: str) -> Held:
        self.require(name)
        if name in self._stale:
            raise InvalidInput(
                f"a step that was to replace {quoted(name)} was refused, so it still has its old value.",
                hint=f'to go on with that, send {{"op": "keep", "args": [{quoted(name)}]}}.',
            ).with_code("stale_value")
        return self._held[name]

    def change(self, made: Mapping[str, Held], freed: Collection[str]) -> None:
        """Add and free values atomically, or raise `TooLarge`."""
        gone = {name for name in (*made, *freed) if name in self._held}
        elements = self._elements + sum(held.size for held in made.values()) - sum(self._held[n].size for n in gone)
        if len(self._held) + len(made) - len(gone) > MAX_VALUES or elements > MAX_HELD_ELEMENTS:
            raise TooLarge(
                f"a session holds at most {MAX_VALUES:,} values, with {MAX_HELD_ELEMENTS:,} elements in all.",
                hint="free those that it no longer needs.",
            )
        for name in gone:
            del self._held[name]
        self._held.update(made)
        self._stale -= gone
        self._elements = elements

    def mark_stale(self, out: str, *, numbered: bool) -> None:
        """Mark the targets of a refused step. Pipelined steps must not take the old value for the new and open it."""
        if numbered:
            self._stale.update(name for name in self._held if name.rpartition(".")[0] == out)
        elif out in self._held:
            self._stale.add(out)

    def keep(self, names: Collection[str]) -> None:
        """Let stale values be used again."""
        self._stale.difference_update(names)
