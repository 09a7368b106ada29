"""A live session from Python: secrets as in a program, and ordinary code that branches on what is opened."""

import contextlib
import json
import math
import socket as tcp
import ssl
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import httpx
from pydantic import ValidationError
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from triplemint.common.calls import ANSWER_SECONDS
from triplemint.common.errors import (
    ErrorInfo,
    InsufficientStock,
    InvalidInput,
    TooLarge,
    TriplemintError,
    Unavailable,
    from_info,
)
from triplemint.common.stock import KINDS, Grade
from triplemint.online.compiler.inputs import Input, TableInput
from triplemint.online.document import quoted
from triplemint.online.dtypes import ColumnType, DType, Field
from triplemint.online.limits import MAX_NAME
from triplemint.online.live.limits import MAX_STEP_BYTES
from triplemint.online.live.recorder import Recorder
from triplemint.online.secret import Secret
from triplemint.online.table import Table
from triplemint.online.tracing import Tracer
from triplemint.online.values import inputs_to_json, outputs_from_json

Document = dict[str, Any]

# The most that one element of an input takes in a step.
_ELEMENT_BYTES = 320
_INPUT_BYTES = MAX_STEP_BYTES - MAX_STEP_BYTES // 8


class Session:
    """Make one with `with party.session(name) as s`. All parties must do the same with their secrets, in one order.

    Operations are checked as they are written, and run at the next `open` or `sync`, where they share rounds.
    """

    def __init__(self, socket: ClientConnection, party: int, parties: int, grade: Grade) -> None:
        self.party = party
        self.parties = parties
        # What the engine says when the session ends.
        self.stats: Document | None = None
        self._socket = socket
        self._grade = grade
        self._recorder = Recorder(parties, grade.security)
        self._tracer = Tracer(parties)
        self._tracer.trace = self._recorder
        self._inputs = 0
        self._reserved = dict.fromkeys(KINDS, 0)
        self._failure: TriplemintError | None = None

    @contextlib.contextmanager
    def running(self, reserve: Mapping[str, int], timeout: float) -> Iterator[Self]:
        self._ask({"op": "start", **self._grade.model_dump(), "reserve": dict(reserve), "timeout": timeout})
        try:
            yield self
            if self._failure is None:
                self.stats = self._ask({"op": "end"})["stats"]
        finally:
            self._failure = self._failure or InvalidInput("the session has ended.", hint="use it within its block.")

    def input(
        self,
        name: str,
        party: int,
        shape: Any = (),
        dtype: DType = Field,
        trusted_range: bool = False,
        *,
        value: object = None,
    ) -> Secret:
        """As `p.input`. Only the owner's `value` is looked at, so all parties can run the same line."""
        label, given = self._given(name, value, lambda p, label: p.input(label, party, shape, dtype, trusted_range))
        secret = self._tracer.input(label, party, shape, dtype, trusted_range)
        self._recorder.piece.values |= given
        return secret

    def table(
        self,
        name: str,
        party: int,
        columns: Mapping[str, ColumnType],
        max_rows: int,
        trusted_range: bool = False,
        *,
        value: object = None,
    ) -> Table:
        """As `p.table`, with the owner's rows or columns as `value`."""
        label, given = self._given(
            name, value, lambda p, label: p.table(label, party, columns, max_rows, trusted_range)
        )
        table = self._tracer.table(label, party, columns, max_rows, trusted_range)
        self._recorder.piece.values |= given
        return _HeldTable(table, columns)

    def random(self, shape: Any = ()) -> Secret:
        return self._tracer.random(shape)

    def random_bits(self, shape: Any = ()) -> Secret:
        return self._tracer.random_bits(shape)

    def open(self, secret: Any, *more: Any, to: Any = None) -> Any:
        """The checked value, as a program's output would be; for several secrets, a tuple.

        With `to`, a party or a list of them, the others get None in the place of each value.
        """
        recorder = self._recorder
        secrets = [self._tracer.without_padding(item) for item in (secret, *more)]
        recorder.lengths.require_matched()
        piece, program, before = recorder.piece, recorder.fragment.as_program, len(recorder.piece.operations)
        try:
            for position, item in enumerate(secrets):
                self._tracer.output(str(position), item, to)
            outputs = outputs_from_json(program, self._flush().get("outputs", {}))
        except BaseException:
            # What failed to be opened now must not be opened along with something else.
            recorder.cut()
            del piece.operations[before:]
            raise
        values = tuple(outputs.get(str(position)) for position in range(len(secrets)))
        return values if more else values[0]

    def sync(self) -> None:
        """Run all that was written so far. A long loop that opens nothing stays in flat memory if it calls this."""
        self._flush()

    def reserve(self, *, triple: int = 0, random: int = 0, bit: int = 0) -> None:
        """Take stock now, so that later steps do not wait for the nodes. What is left in the end is spent."""
        self._ask({"op": "reserve", "reserve": {"triple": triple, "random": random, "bit": bit}})

    def _given(self, name: str, value: object, declare: Callable[[Tracer, str], object]) -> tuple[str, Document]:
        """A label of its own for an input, and its value as JSON. It is tried apart, so a refusal records nothing."""
        trial = Tracer(self.parties)
        declare(trial, name)
        lowering: Any = trial.trace.lowering
        given = {}
        if lowering.inputs[name].party == self.party:
            if value is None:
                raise InvalidInput(f"input {quoted(name)} is this party's, and has no value.", hint="pass value=….")
            given = inputs_to_json(lowering, self.party, {name: value})
            if len(json.dumps(given, separators=(",", ":"))) > _INPUT_BYTES:
                raise TooLarge(
                    f"input {quoted(name)} is over {_INPUT_BYTES:,} bytes as JSON.",
                    hint="enter it in parts, and join them with tm.concatenate.",
                )
        # Room is made by the input's public size: a cut must tell nothing of its value.
        self._recorder.make_room(_ELEMENT_BYTES * _elements(lowering.inputs[name]))
        self._inputs += 1
        label = f"{name[: MAX_NAME - 20]} #{self._inputs}"
        return label, {label: given[name]} if given else {}

    def _flush(self) -> Document:
        recorder, answer = self._recorder, {}
        recorder.cut()
        while recorder.pending:
            step, kept = recorder.step()
            try:
                answer = self._ask(step)
            except InsufficientStock as shortage:
                self._top_up(
                    {kind: shortage.facts["needed"][kind] - shortage.facts["available"][kind] for kind in KINDS}
                )
                continue
            recorder.accepted(step, kept)
        return answer

    def _top_up(self, missing: Mapping[Any, int]) -> None:
        """What is missing, and a quarter of what was taken before: few reservations, and little that is wasted."""
        least = {kind: count for kind, count in missing.items() if count > 0}
        wanted = {kind: count + self._reserved[kind] // 4 for kind, count in least.items()}
        try:
            self.reserve(**wanted)
        except InsufficientStock as shortage:
            wanted = {kind: max(least[kind], min(wanted[kind], shortage.facts["available"][kind])) for kind in least}
            self.reserve(**wanted)
        for kind, count in wanted.items():
            self._reserved[kind] += count

    def _ask(self, step: Document) -> Document:
        if self._failure is not None:
            raise self._failure
        text = json.dumps(step, separators=(",", ":"))
        if len(text) > MAX_STEP_BYTES:
            raise TooLarge(f"one operation takes over {MAX_STEP_BYTES:,} bytes.", hint="use smaller public arrays.")
        # If the wait is interrupted, the next answer would be taken for another step's.
        self._failure = Unavailable("the session's connection to this party's engine was lost.", hint="start anew.")
        try:
            # An engine that has ended the session has said why before it closed.
            with contextlib.suppress(ConnectionClosed):
                self._socket.send(text)
            answer: Document = json.loads(self._socket.recv())
        except ConnectionClosed:
            raise self._failure from None
        self._failure = None
        if "error" in answer:
            error = from_info(ErrorInfo(**answer["error"]))
            self._failure = error if error.facts.pop("ended", False) else None
            raise error
        return answer


class _HeldTable(Table):
    """Its columns are taken at once, as they can be found only in the step that enters it."""

    def __init__(self, table: Table, columns: Mapping[str, ColumnType]) -> None:
        super().__init__(table.valid, columns)
        self._secrets = {name: table[name] for name in columns}

    def __getitem__(self, name: str) -> Secret:
        return self._secrets[name] if isinstance(name, str) and name in self._secrets else super().__getitem__(name)


def _elements(spec: Input | TableInput) -> int:
    return spec.max_rows * len(spec.columns) if isinstance(spec, TableInput) else math.prod(spec.shape)


@contextlib.contextmanager
def dial(engine: httpx.Client, name: str, trust: ssl.SSLContext | None) -> Iterator[ClientConnection]:
    """To the address of `engine`, with its token. Proxy variables are ignored: inputs must not take a detour."""
    engine_url = str(engine.base_url)
    with contextlib.ExitStack() as stack:
        with _reaching(engine_url):
            socket = stack.enter_context(
                connect(
                    f"ws{engine_url.removeprefix('http').rstrip('/')}/v1/sessions/{name}",
                    additional_headers={"Authorization": engine.headers["Authorization"]},
                    ssl=trust if engine_url.startswith("https") else None,
                    proxy=None,
                    compression=None,
                    # An answer may wait long for the other parties, but the engine itself must go on answering.
                    ping_interval=ANSWER_SECONDS / 12,
                    ping_timeout=ANSWER_SECONDS,
                    close_timeout=1,
                    max_size=None,
                )
            )
        # No ping can pass a step that the engine does not read.
        with contextlib.suppress(OSError, AttributeError):
            socket.socket.setsockopt(tcp.IPPROTO_TCP, tcp.TCP_USER_TIMEOUT, int(1000 * ANSWER_SECONDS))
        yield socket


@contextlib.contextmanager
def _reaching(engine_url: str) -> Iterator[None]:
    try:
        yield
    except InvalidStatus as refusal:
        try:
            raise from_info(ErrorInfo.model_validate_json(bytes(refusal.response.body))) from None
        except ValidationError:
            detail = f"{engine_url} answered with status {refusal.response.status_code}."
            raise TriplemintError(detail, hint="check that the address is a triplemint engine's.") from None
    except (OSError, WebSocketException) as problem:
        raise Unavailable(
            f"this party's engine at {engine_url} does not answer: {problem}.",
            hint="start it with `triplemint engine` or `triplemint dev`.",
        ) from None
