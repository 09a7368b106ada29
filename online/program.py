"""`Program`, the validated graph of operations that all parties agree on. See docs/reference/program-format.md."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

from triplemint.common.errors import InvalidInput, quoted
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.format_version import refuse_newer
from triplemint.common.party.names import Parties, checked_name, count_and_names, require_numbers
from triplemint.common.stock import DEFAULT_SECURITY, MAX_PARTIES
from triplemint.online.compiler.circuit import Precision
from triplemint.online.compiler.collection_inputs import collections_among
from triplemint.online.compiler.lowering import Lowering
from triplemint.online.compiler.passes import Passes
from triplemint.online.compiler.schedule import Schedule
from triplemint.online.compiler.stored_types import Layout, SecretUnfit, widening
from triplemint.online.io.json_fields import ObjectReader
from triplemint.online.io.limits import MAX_OPERATIONS, check_limit
from triplemint.online.io.specs import Input, Output, TableInput

VERSION = 1
_COMPILE_HINT = "make the document with `triplemint compile`."
_ROUNDED_CLIP = (
    "The iteration is rounded at this clip, to at most {bits} fraction bits, and goes on from the rounded value."
)
_LIMITED = "This quotient is null where its size is 2^{bits} or more, which leaves room for its digits."
_CHECKED = "The precision is checked here at run time. An element whose error may be too large is null."


class Source(NamedTuple):
    """The line of the user's code that an operation came from."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


def located(error: InvalidInput, location: object, hint: str | None = None) -> InvalidInput:
    """Return the same error, with its location at the start of the message."""
    return type(error)(f"{location}: {error.detail}", hint=error.hint or hint, party=error.party, **error.facts)


class _Compiled(NamedTuple):
    schedule: Schedule
    rounded_clips: Mapping[int, int]
    precision: Precision

    @classmethod
    def of(cls, lowering: Lowering) -> "_Compiled":
        return cls(lowering.finish(), lowering.rounded_clips, lowering.circuit.precision)


@dataclass(frozen=True, eq=False)
class Program:
    """A compiled program. Make one with `ProgramFunction.compile` or `Program.from_json`.

    `digest` covers what is computed. It omits the name, and the `sources`, which only a traced program has.
    It also omits `party_names`, the number that each party's name stood for, so a name and its number give one digest.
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
    _compiled: dict[int, _Compiled] = field(repr=False)
    party_names: Mapping[str, int] = field(default_factory=dict, repr=False)

    @classmethod
    def from_json(cls, document: object, parties: Parties) -> "Program":
        """Validate an untrusted document for a cluster of `parties`. Raises only `InvalidInput`.

        Given only their number, this cannot check the document's `party_names`. A caller that runs it must do that.
        """
        parties, names = (parties, ()) if isinstance(parties, int) else count_and_names(parties)
        if isinstance(document, dict):
            refuse_newer("this version of the program", document.get("version"), VERSION)
        try:
            fields = ObjectReader(document, "it")
            version = fields.get("version")
            if type(version) is not int or version != VERSION:
                raise InvalidInput(f'"version" must be {VERSION}.')
            name, operations = fields.name(), fields.items("operations")
            fixed = fields.integer("parties", 2, MAX_PARTIES) if "parties" in fields else None
            party_names = _read_party_names(fields.get("party_names")) if "party_names" in fields else {}
            fields.finish()
        except InvalidInput as error:
            raise located(error, "the program is not valid", _COMPILE_HINT) from None
        if names:
            require_numbers(party_names.items(), names)
        if fixed not in (None, parties):
            raise InvalidInput(
                f"the program was compiled for {fixed} parties, and this cluster has {parties}.",
                hint=f"compile it with --parties {parties}.",
            )
        passes = _first_pass(operations, parties, DEFAULT_SECURITY, ())
        return cls.of(name, parties, fixed is not None, passes, ()).with_party_names(party_names)

    @classmethod
    def of(
        cls,
        name: str,
        parties: int,
        reads_parties: bool,
        passes: Passes,
        sources: Sequence[Source],
        start: Source | None = None,
    ) -> "Program":
        """Finish compiling the operations in `passes`. An error in the program as a whole is located at `start`."""
        lowering, operations = _final_pass(passes, sources), passes.operations
        try:
            compiled = {lowering.circuit.security: _Compiled.of(lowering)}
        except InvalidInput as error:
            raise (located(error, start) if start else error) from None
        graph = {"version": VERSION, "operations": operations} | ({"parties": parties} if reads_parties else {})
        text = json.dumps(graph, sort_keys=True, separators=(",", ":"))
        inputs, outputs = MappingProxyType(lowering.inputs), MappingProxyType(lowering.outputs)
        secrets = MappingProxyType(lowering.loads), MappingProxyType(lowering.stores), frozenset(lowering.replaces)
        return cls(name, parties, digest("program", text), inputs, outputs, *secrets, tuple(sources), text, compiled)

    @property
    def loads_as_inputs(self) -> dict[str, Input]:
        """The loaded secrets as inputs of no party, for a simulation, which is given them in the clear."""
        return {name: Input(name, 0, layout.shape, layout.dtype) for name, layout in self.loads.items()}

    @property
    def collections(self) -> dict[str, TableInput]:
        return collections_among(self.loads)

    @property
    def graph_json(self) -> bytes:
        """The canonical JSON that `digest` covers."""
        return self._graph.encode()

    def with_party_names(self, party_names: Mapping[str, int]) -> "Program":
        return replace(self, party_names=MappingProxyType(dict(sorted(party_names.items()))))

    def require_party_names(self, names: Sequence[str]) -> None:
        """Refuse a cluster in which a name that the program used is absent, or has another number."""
        require_numbers(self.party_names.items(), names)

    def to_json(self) -> dict[str, Any]:
        party_names = {"party_names": dict(self.party_names)} if self.party_names else {}
        return {"version": VERSION, "name": self.name} | party_names | dict(json.loads(self._graph))

    def schedule(self, security: int) -> Schedule:
        """Return the circuit at a security level. Longer masks leave less room, so this may raise `InvalidInput`."""
        return self._compiled_at(security).schedule

    def precision_notes(self, security: int) -> list[tuple[Source, str]]:
        """Return the lines at which the field cannot hold the worst case, and what the compiler does about it."""
        compiled, clips = self._compiled_at(security), dict[Source, int]()
        for number, bits in compiled.rounded_clips.items():
            clips[self.source(number)] = max(bits, clips.get(self.source(number), 0))
        precision = compiled.precision
        notes = {(source, _ROUNDED_CLIP.format(bits=bits)) for source, bits in clips.items()}
        notes |= {(self.source(number), _LIMITED.format(bits=bits)) for number, bits in precision.limited.items()}
        notes |= {
            (self.source(number), _CHECKED) for number in precision.shortfalls if self.source(number) not in clips
        }
        return sorted(notes)

    def source(self, number: int) -> Source:
        """Return an operation's source line or, for a program read from JSON, its name and the operation's number."""
        return self.sources[number] if self.sources else Source(self.name, number)

    def _compiled_at(self, security: int) -> _Compiled:
        if security not in self._compiled:
            passes = _first_pass(json.loads(self._graph)["operations"], self.parties, security, self.sources)
            lowering = _final_pass(passes, self.sources)
            for name, layout in lowering.stores.items():
                _require_stored_as(name, layout, self.stores[name], security)
            self._compiled[security] = _Compiled.of(lowering)
        return self._compiled[security]


def _read_party_names(document: Any) -> dict[str, int]:
    fields = ObjectReader(document, '"party_names"')
    return {name: fields.integer(name, 1, MAX_PARTIES) for name in map(checked_name, document)}


def _require_stored_as(name: str, found: Layout, recorded: Layout, security: int) -> None:
    """Check that a stored value fits its type at the default security level, which later programs rely on."""
    try:
        widening(name, found, recorded)
    except SecretUnfit:
        raise InvalidInput(
            f"at security {security}, the value to store as {quoted(name)} needs {found.dtype}, not {recorded.dtype}.",
            hint="give it a range with .clip(low, high) before you store it.",
        ) from None


def _first_pass(operations: Sequence[object], parties: int, security: int, sources: Sequence[Source]) -> Passes:
    check_limit(len(operations), MAX_OPERATIONS, "operations")
    passes = Passes(parties, security)
    for number, operation in enumerate(operations):
        try:
            passes.add(operation)
        except InvalidInput as error:
            raise _located_at(error, number, sources) from None
    return passes


def _final_pass(passes: Passes, sources: Sequence[Source]) -> Lowering:
    try:
        return passes.finish()
    except InvalidInput as error:
        raise _located_at(error, passes.current, sources) from None


def _located_at(error: InvalidInput, number: int, sources: Sequence[Source]) -> InvalidInput:
    return located(error, sources[number] if sources else f"operation {number} of the program", _COMPILE_HINT)
