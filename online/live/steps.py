"""Validates a client's steps, and compiles each into a fragment.

Every error that one party can detect is found here, before the other parties hear of the step. So a refused step
changes nothing, and counts as never sent.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from triplemint.common.algebra.field import Vector
from triplemint.common.errors import InsufficientStock, InvalidInput, quoted, suggestion
from triplemint.common.mpc.hashing import digest
from triplemint.common.mpc.session import OFFLOAD_THRESHOLD
from triplemint.common.stock import KINDS, Kind, StockSpec
from triplemint.online.backends import PROTOCOLS
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.schedule import Schedule
from triplemint.online.io.decimals import exact
from triplemint.online.io.json_fields import ObjectReader, integer_to_json, is_name
from triplemint.online.io.limits import MAX_ELEMENTS
from triplemint.online.live.executor import CompiledStep, plan
from triplemint.online.live.fragment import ON_ARRAYS, Fragment, Held, shared_wire
from triplemint.online.live.messages import HINT, Reserve, read_message, validated
from triplemint.online.live.symbol_table import SymbolTable
from triplemint.online.program import located
from triplemint.online.values import outputs_to_json, read_inputs

Answer = dict[str, Any]
OK: Answer = {"ok": True}

# Operations that can be slow to compile however short their text, and the escapes that could spell one.
_SLOW = re.compile(r'"(top_k|sort|view|table)"|\\')


@dataclass(slots=True)
class Step:
    """An accepted step. All parties must have the same `digest`. `traffic` bounds the bytes sent to one peer."""

    number: int
    op: str
    digest: bytes
    work: CompiledStep | None = None
    traffic: int = 0
    reserve: Mapping[Kind, int] | None = None

    @property
    def runs_alone(self) -> bool:
        return self.op in ("reserve", "end")

    def answer(self, opened: Mapping[str, Vector]) -> Answer:
        if self.work is None or not opened:
            return OK
        outputs = outputs_to_json(self.work.fragment.as_program, opened)
        return {"outputs": outputs} if self.op == "run" else {"values": _flat(list(outputs.values()))}


@dataclass(slots=True)
class _Draft:
    """A step while it is being read. `made` maps each new name to its operation, and `given` holds the inputs."""

    fragment: Fragment
    out: str = ""
    made: dict[str, int] = field(default_factory=dict)
    given: dict[str, object] = field(default_factory=dict, repr=False)
    freed: list[str] = field(default_factory=list)


class StepReader:
    """Reads steps in order. `balance` is the stock that will be left once all accepted steps have run."""

    def __init__(self, party: int, parties: int, spec: StockSpec) -> None:
        self.names = SymbolTable()
        self.balance = dict.fromkeys(KINDS, 0)
        self._party = party
        self._parties = parties
        self._spec = spec
        # Step 1 is `start`.
        self._number = 1
        self._largest_constant = 0

    def weight(self, text: str) -> int:
        """Estimate the work of reading a step, in elements, so that slow steps are read off the event loop."""
        return len(text) + self._largest_constant + (OFFLOAD_THRESHOLD if _SLOW.search(text) else 0)

    def read(self, text: str) -> Step | Answer:
        """Return the accepted step, or the error answer that refuses it."""
        self._number += 1
        message: dict[str, Any] = {}
        try:
            message = read_message(text)
            return self._step(message)
        except (InvalidInput, InsufficientStock) as error:
            if is_name(message.get("out")):
                self.names.mark_stale(message["out"], numbered=message.get("op") == "run")
            error.hint = error.hint or HINT
            error.facts["step"] = self._number
            return {"error": error.info().model_dump(exclude_none=True)}

    def _step(self, message: dict[str, Any]) -> Step:
        fields = ObjectReader(message, "a step")
        op = fields.name("op")
        if op == "reserve":
            wanted = validated(Reserve, message).reserve
            return Step(self._number, op, digest("step", op, *(wanted.get(k, 0) for k in KINDS)), reserve=wanted)
        if op in ("free", "keep", "end"):
            names = self._known(fields.items("args")) if op != "end" else []
            fields.finish()
            self.names.keep(names)
            self.names.change({}, names if op == "free" else ())
            return Step(self._number, op, digest("step", op, *names))
        if op == "start":
            raise InvalidInput("the session has started already.", hint="for more stock, send a reserve step.")
        if op not in _READERS:
            raise InvalidInput(
                f"{quoted(op)} is not a step.", hint=suggestion(op, ["reserve", "free", "end", *_READERS])
            )
        draft = _Draft(Fragment(self._parties, self._spec.security, self.names.find))
        _READERS[op](self, draft, op, fields)
        fields.finish()
        return self._accept(op, draft)

    def _accept(self, op: str, draft: _Draft) -> Step:
        fragment = draft.fragment
        # A session has no keys and no owners' orders, so every input is encoded at once.
        own = cast(Mapping[str, Vector], read_inputs(fragment.as_program, self._party, draft.given).encoded)
        made: dict[str, Held] = {}
        kept: list[tuple[Wire, Held]] = []
        # Every result is computed, whether this party keeps it or not: the others may.
        wires = [shared_wire(result) if result else None for result in fragment.results]
        for name, number in draft.made.items():
            value, wire = fragment.results[number], wires[number]
            assert value is not None
            made[name] = Held.of(value)
            self._largest_constant = max(self._largest_constant, made[name].constants)
            if wire is not None:
                kept.append((wire, made[name]))
        work = plan(fragment, own, [wire for wire in wires if wire is not None], kept)
        needs, traffic = self._price(work.schedule)

        self.names.change(made, draft.freed)
        self.balance = {kind: self.balance[kind] - needs[kind] for kind in KINDS}
        text = json.dumps(fragment.operations, sort_keys=True)
        return Step(self._number, op, digest("step", op, draft.out, text), work, traffic)

    def _price(self, schedule: Schedule) -> tuple[dict[Kind, int], int]:
        """Return a step's stock and traffic, or raise if the balance does not cover it."""
        price = PROTOCOLS[self._spec.protocol].price(schedule, self._parties)
        needs = price.needs
        if short := [kind for kind in KINDS if needs[kind] > self.balance[kind]]:
            lacks = "; ".join(f"{needs[k]:,} of kind {k}, and {self.balance[k]:,} are left" for k in short)
            missing = json.dumps({"op": "reserve", "reserve": {k: needs[k] - self.balance[k] for k in short}})
            raise InsufficientStock(
                f"the session has not reserved enough stock: the step needs {lacks}.",
                hint=f"send {missing}, and then the step again.",
                needed=needs,
                available=dict(self.balance),
            )
        return needs, price.traffic

    def _known(self, names: list[Any]) -> list[str]:
        for name in names:
            if not is_name(name):
                raise InvalidInput("expected a list of value names.")
            self.names.require(name)
        return names

    def _input(self, draft: _Draft, op: str, fields: ObjectReader) -> None:
        out, party, size = _out(draft, fields), fields.get("party"), _size(fields)
        dtype = fields.get("dtype") if "dtype" in fields else {"type": "field"}
        draft.made[out] = draft.fragment.record(op, name=out, party=party, shape=[size], dtype=dtype)
        values = fields.get("values") if "values" in fields else None
        if party != self._party:
            if values is not None:
                raise InvalidInput(f"input {quoted(out)} is party {party}'s.", hint='leave "values" out.')
        elif isinstance(values, list) and len(values) == size:
            draft.given[out] = values
        else:
            detail = f'input {quoted(out)} is this party\'s, so "values" must be a list of length {size:,}.'
            raise InvalidInput(detail, hint="send the step again, with its values.")

    def _random(self, draft: _Draft, op: str, fields: ObjectReader) -> None:
        draft.made[_out(draft, fields)] = draft.fragment.record(op, shape=[_size(fields)])

    def _operation(self, draft: _Draft, op: str, fields: ObjectReader) -> None:
        out, args = _out(draft, fields), _operands(draft.fragment, fields)
        options = {key: fields.get(key) for key in _OPTIONS if key in fields}
        draft.made[out] = draft.fragment.record(op, args=args, **options)

    def _open(self, draft: _Draft, op: str, fields: ObjectReader) -> None:
        to = fields.get("to") if "to" in fields else None
        recipients = {} if to is None else {"to": to if isinstance(to, list) else [to]}
        for position, operand in enumerate(_operands(draft.fragment, fields)):
            draft.fragment.record("output", name=str(position), args=[operand], **recipients)

    def _run(self, draft: _Draft, op: str, fields: ObjectReader) -> None:
        """Read a `run` step. Each party decides which results it keeps and frees, so the digest covers neither."""
        out, results = _out(draft, fields), draft.fragment.results
        for number, operation in enumerate(fields.items("operations")):
            try:
                draft.fragment.add(operation)
            except InvalidInput as error:
                raise located(error, f"operation {number}") from None
        arrays = {number for number, result in enumerate(results) if result is not None}
        keep = fields.integers("keep", 0, len(results) - 1) if "keep" in fields else arrays
        if not arrays.issuperset(keep):
            raise InvalidInput('"keep" must hold the numbers of operations that give an array.')
        draft.made = {f"{out}.{number}": number for number in keep}
        draft.given = fields.get("values") if "values" in fields else {}
        draft.freed = self._known(fields.items("free")) if "free" in fields else []
        # An older value must not stay under a name that another party has given to a new one.
        draft.freed += [f"{out}.{number}" for number in arrays.difference(keep)]


_OPTIONS = ("axes", "dtype", "shape", "strides", "offset", "indices", "k")
_READERS: dict[str, Callable[[StepReader, _Draft, str, ObjectReader], None]] = {
    "input": StepReader._input,
    "random": StepReader._random,
    "random_bits": StepReader._random,
    "open": StepReader._open,
    "run": StepReader._run,
    **dict.fromkeys(ON_ARRAYS, StepReader._operation),
}


def _out(draft: _Draft, fields: ObjectReader) -> str:
    draft.out = fields.name("out")
    if exact(draft.out) is not None:
        raise InvalidInput('"out" would be read as a number among "args".', hint="start it with a letter.")
    return draft.out


def _size(fields: ObjectReader) -> int:
    return fields.integer("size", 1, MAX_ELEMENTS) if "size" in fields else 1


def _operands(fragment: Fragment, fields: ObjectReader) -> list[int]:
    """Read "args": names, numbers and lists of numbers. A repeated name is one array, as in x·x."""
    args, named = fields.items("args"), {}
    if not args:
        raise InvalidInput('"args" is empty.')
    for arg in args:
        if isinstance(arg, str) and arg not in named and exact(arg) is None:
            named[arg] = fragment.record("value", name=arg)
    return [named[arg] if isinstance(arg, str) and arg in named else _constant(fragment, arg) for arg in args]


def _constant(fragment: Fragment, arg: object) -> int:
    items = arg if isinstance(arg, list) else [arg]
    numbers = [n for item in items if not isinstance(item, bool) and (n := exact(item)) is not None]
    if len(numbers) != len(items):
        raise InvalidInput('"args" takes names, numbers and lists of numbers.')
    denominator = math.lcm(*{number.denominator for number in numbers})
    values = [integer_to_json(int(number * denominator)) for number in numbers]
    shape = [len(items)] if isinstance(arg, list) else []
    return fragment.record("constant", shape=shape, values=values, denominator=integer_to_json(denominator))


def _flat(value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value]
    return [number for item in value for number in _flat(item)] if value and list in map(type, value) else value
