"""A program: the validated graph that all parties agree on. docs/program-format.md describes its JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from triplemint.common.errors import InvalidInput
from triplemint.common.formats import refuse_newer
from triplemint.common.labels import digest
from triplemint.common.stock import DEFAULT_SECURITY, MAX_PARTIES
from triplemint.online.compiler.collected import collections_among
from triplemint.online.compiler.inputs import Input, TableInput
from triplemint.online.compiler.lowering import Lowering, Output
from triplemint.online.compiler.schedule import Schedule
from triplemint.online.compiler.stored import Layout
from triplemint.online.document import Fields
from triplemint.online.limits import MAX_OPERATIONS, within

VERSION = 1
_COMPILE_HINT = "make the document with `triplemint compile`."


class Source(NamedTuple):
    """The line of the user's code that an operation came from."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


def located(error: InvalidInput, place: object, hint: str | None = None) -> InvalidInput:
    """The same error, opening with where it arose."""
    return type(error)(f"{place}: {error.detail}", hint=error.hint or hint, party=error.party, **error.facts)


@dataclass(frozen=True, eq=False)
class Program:
    """Make one with `ProgramFunction.compile` or `Program.from_json`.

    `digest` covers what is computed: not the program's name, nor its `sources`, which only a traced program has.
    """

    name: str
    parties: int
    digest: bytes = field(repr=False)
    inputs: Mapping[str, Input | TableInput] = field(repr=False)
    outputs: Mapping[str, Output] = field(repr=False)
    loads: Mapping[str, Layout] = field(repr=False)
    stores: Mapping[str, Layout] = field(repr=False)
    replaces: frozenset[str] = field(repr=False)
    sources: Sequence[Source] = field(repr=False)
    _graph: str = field(repr=False)
    _schedules: dict[int, Schedule] = field(repr=False)

    @classmethod
    def from_json(cls, document: object, parties: int) -> "Program":
        """Validate a document from anywhere, for a cluster of `parties`. Raises only `InvalidInput`."""
        if isinstance(document, dict):
            refuse_newer("this version of the program", document.get("version"), VERSION)
        try:
            fields = Fields(document, "it")
            version = fields.get("version")
            if type(version) is not int or version != VERSION:
                raise InvalidInput(f'"version" must be {VERSION}.')
            name, operations = fields.name(), fields.items("operations")
            fixed = fields.integer("parties", 2, MAX_PARTIES) if "parties" in fields else None
            fields.finish()
        except InvalidInput as error:
            raise located(error, "the program is not valid", _COMPILE_HINT) from None
        if fixed not in (None, parties):
            raise InvalidInput(
                f"the program was compiled for {fixed} parties, and this cluster has {parties}.",
                hint=f"compile it with --parties {parties}.",
            )
        lowering = _lower(operations, parties, DEFAULT_SECURITY, ())
        return cls.of(name, parties, fixed is not None, operations, lowering, ())

    @classmethod
    def of(
        cls,
        name: str,
        parties: int,
        reads_parties: bool,
        operations: Sequence[object],
        lowering: Lowering,
        sources: Sequence[Source],
    ) -> "Program":
        """From operations that `lowering` has accepted."""
        schedules = {lowering.circuit.security: lowering.finish()}
        graph = {"version": VERSION, "operations": operations} | ({"parties": parties} if reads_parties else {})
        text = json.dumps(graph, sort_keys=True, separators=(",", ":"))
        inputs, outputs = MappingProxyType(lowering.inputs), MappingProxyType(lowering.outputs)
        secrets = MappingProxyType(lowering.loads), MappingProxyType(lowering.stores), frozenset(lowering.replaces)
        return cls(name, parties, digest("program", text), inputs, outputs, *secrets, tuple(sources), text, schedules)

    @property
    def loads_as_inputs(self) -> dict[str, Input]:
        """For a simulation, which is given the loaded secrets in the clear. They are no party's."""
        return {name: Input(name, 0, layout.shape, layout.dtype) for name, layout in self.loads.items()}

    @property
    def collections(self) -> dict[str, TableInput]:
        return collections_among(self.loads)

    def to_json(self) -> dict[str, Any]:
        return {"version": VERSION, "name": self.name} | dict(json.loads(self._graph))

    def schedule(self, security: int) -> Schedule:
        """The circuit at one security level. Longer masks leave less room, so this may raise `InvalidInput`."""
        if security not in self._schedules:
            operations = json.loads(self._graph)["operations"]
            self._schedules[security] = _lower(operations, self.parties, security, self.sources).finish()
        return self._schedules[security]


def _lower(operations: Sequence[object], parties: int, security: int, sources: Sequence[Source]) -> Lowering:
    within(len(operations), MAX_OPERATIONS, "operations")
    lowering = Lowering(parties, security)
    for number, operation in enumerate(operations):
        try:
            lowering.add(operation)
        except InvalidInput as error:
            place = sources[number] if sources else f"operation {number} of the program"
            raise located(error, place, _COMPILE_HINT) from None
    return lowering
