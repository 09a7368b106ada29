"""The Python client for live sessions. Secrets work as in a program, and ordinary code can branch on opened values."""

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

from triplemint.client import JsonObject
from triplemint.common.errors import (
    ErrorInfo,
    InsufficientStock,
    InvalidInput,
    TooLarge,
    TriplemintError,
    Unavailable,
    from_info,
    quoted,
)
from triplemint.common.party.names import Parties, count_and_names
from triplemint.common.rest.client import ANSWER_SECONDS
from triplemint.common.stock import KINDS, StockSpec
from triplemint.online.frontend.program_function import Tracer
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables.table import Table, frame_of
from triplemint.online.io.dtypes import ColumnType, DType, Field
from triplemint.online.io.limits import MAX_NAME
from triplemint.online.io.specs import Input, TableInput
from triplemint.online.live.client_trace import LiveSessionTrace
from triplemint.online.live.limits import MAX_STEP_BYTES
from triplemint.online.values import inputs_to_json, outputs_from_json

# An upper bound on the JSON size of one input element.
_ELEMENT_BYTES = 320
_INPUT_BYTES = MAX_STEP_BYTES - MAX_STEP_BYTES // 8


class Session:
    """A live session, from `with party.session(name) as s`. All parties must do the same operations in the same order.

    Operations are checked immediately, but run together at the next `open` or `sync`, so that they share rounds.
    """

    def __init__(self, socket: ClientConnection, party: int, parties: Parties, spec: StockSpec) -> None:
        self.party = party
        self.parties, self._names = count_and_names(parties)
        # The engine's statistics, set when the session ends.
        self.stats: JsonObject | None = None
        self._socket = socket
        self._spec = spec
        self._recorder = LiveSessionTrace(self.parties, spec.security)
        self._tracer = Tracer(parties)
        self._tracer.trace = self._recorder
        self._inputs = 0
        self._reserved = dict.fromkeys(KINDS, 0)
        self._failure: TriplemintError | None = None

    @contextlib.contextmanager
    def running(self, reserve: Mapping[str, int], timeout: float) -> Iterator[Self]:
        """Start the session, and end it cleanly if the block completes."""
        self._ask({"op": "start", **self._spec.model_dump(), "reserve": dict(reserve), "timeout": timeout})
        try:
            yield self
            if self._failure is None:
                self.stats = self._ask({"op": "end"})["stats"]
        finally:
            self._failure = self._failure or InvalidInput("the session has ended.", hint="use it within its block.")

    def input(
        self,
        name: str,
        party: int | str,
        shape: Any = (),
        dtype: DType = Field,
        trusted_range: bool = False,
        *,
        value: object = None,
    ) -> Secret:
        """Enter a secret, like `p.input`. Only the owner's `value` is read, so all parties can run the same line."""
        label, values = self._prepare_input(
            name, value, lambda p, label: p.input(label, party, shape, dtype, trusted_range)
        )
        secret = self._tracer.input(label, party, shape, dtype, trusted_range)
        self._recorder.piece.values |= values
        return secret

    def table(
        self,
        name: str,
        party: int | str,
        columns: Mapping[str, ColumnType],
        max_rows: int,
        trusted_range: bool = False,
        *,
        value: object = None,
    ) -> Table:
        """Enter a table, like `p.table`. The owner passes its rows or columns as `value`."""
        label, values = self._prepare_input(
            name, value, lambda p, label: p.table(label, party, columns, max_rows, trusted_range)
        )
        table = self._tracer.table(label, party, columns, max_rows, trusted_range)
        self._recorder.piece.values |= values
        # Only the step that enters a table can refer to its columns.
        frame_of(table).load()
        return table

    def random(self, shape: Any = ()) -> Secret:
        return self._tracer.random(shape)

    def random_bits(self, shape: Any = ()) -> Secret:
        return self._tracer.random_bits(shape)

    def laplace(self, shape: Any, scale: Any) -> Secret:
        return self._tracer.laplace(shape, scale)

    def open(self, secret: Any, *more: Any, to: Any = None) -> Any:
        """Open a secret and return its checked value, as for a program's output. For several secrets, return a tuple.

        `to` is a party or a list of parties. The other parties then get None in place of each value.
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
            # Drop these outputs, or a later `open` would reveal them too.
            recorder.cut()
            del piece.operations[before:]
            raise
        opened = tuple(outputs.get(str(position)) for position in range(len(secrets)))
        return opened if more else opened[0]

    def sync(self) -> None:
        """Run all pending operations. Call this in a long loop that opens nothing, to keep its memory use bounded."""
        self._flush()

    def reserve(self, *, triple: int = 0, random: int = 0, bit: int = 0) -> None:
        """Reserve stock now, so that later steps do not wait for the nodes. Any that is left at the end is lost."""
        self._ask({"op": "reserve", "reserve": {"triple": triple, "random": random, "bit": bit}})

    def _prepare_input(
        self, name: str, value: object, declare: Callable[[Tracer, str], object]
    ) -> tuple[str, JsonObject]:
        """Return a unique label for an input, and its value as JSON.

        The input is first declared on a scratch tracer, so that a refusal leaves the session unchanged.
        """
        trial = Tracer(self._names or self.parties)
        declare(trial, name)
        lowering: Any = trial.trace.lowering
        values = {}
        if lowering.inputs[name].party == self.party:
            if value is None:
                raise InvalidInput(f"input {quoted(name)} is this party's, and has no value.", hint="pass value=….")
            values = inputs_to_json(lowering, self.party, {name: value})
            if len(json.dumps(values, separators=(",", ":"))) > _INPUT_BYTES:
                raise TooLarge(
                    f"input {quoted(name)} is over {_INPUT_BYTES:,} bytes as JSON.",
                    hint="enter it in parts, and join them with tm.concatenate.",
                )
        # Use the input's public size, so that the place where steps are split reveals nothing about its value.
        self._recorder.make_room(_ELEMENT_BYTES * _element_count(lowering.inputs[name]))
        self._inputs += 1
        label = f"{name[: MAX_NAME - 20]} #{self._inputs}"
        return label, {label: values[name]} if values else {}

    def _flush(self) -> JsonObject:
        recorder, response = self._recorder, {}
        recorder.cut()
        while recorder.pending:
            step, kept = recorder.step()
            try:
                response = self._ask(step)
            except InsufficientStock as shortage:
                self._top_up(
                    {kind: shortage.facts["needed"][kind] - shortage.facts["available"][kind] for kind in KINDS}
                )
                continue
            recorder.accepted(step, kept)
        return response

    def _top_up(self, missing: Mapping[Any, int]) -> None:
        """Reserve what is missing, plus a quarter of all earlier top-ups, for few reservations and little waste."""
        minimum = {kind: count for kind, count in missing.items() if count > 0}
        wanted = {kind: count + self._reserved[kind] // 4 for kind, count in minimum.items()}
        try:
            self.reserve(**wanted)
        except InsufficientStock as shortage:
            wanted = {
                kind: max(minimum[kind], min(wanted[kind], shortage.facts["available"][kind])) for kind in minimum
            }
            self.reserve(**wanted)
        for kind, count in wanted.items():
            self._reserved[kind] += count

    def _ask(self, step: JsonObject) -> JsonObject:
        if self._failure is not None:
            raise self._failure
        text = json.dumps(step, separators=(",", ":"))
        if len(text) > MAX_STEP_BYTES:
            raise TooLarge(f"one operation takes over {MAX_STEP_BYTES:,} bytes.", hint="use smaller public arrays.")
        # Set first: after an interrupted wait, this step's response would be mistaken for the next step's.
        self._failure = Unavailable(
            "the session's connection to this party's engine was lost.", hint="start a new one."
        )
        try:
            # An engine that ends the session sends the reason before it closes, so read even if sending fails.
            with contextlib.suppress(ConnectionClosed):
                self._socket.send(text)
            response: JsonObject = json.loads(self._socket.recv())
        except ConnectionClosed:
            raise self._failure from None
        self._failure = None
        if "error" in response:
            error = from_info(ErrorInfo(**response["error"]))
            self._failure = error if error.facts.pop("ended", False) else None
            raise error
        return response


def _element_count(spec: Input | TableInput) -> int:
    return spec.max_rows * len(spec.columns) if isinstance(spec, TableInput) else math.prod(spec.shape)


@contextlib.contextmanager
def dial(
    engine: httpx.Client, name: str, trust: ssl.SSLContext | None, route: str = "sessions"
) -> Iterator[ClientConnection]:
    """Open a websocket to `engine`, with its token. Proxies are ignored, so inputs never go through one."""
    engine_url = str(engine.base_url)
    with contextlib.ExitStack() as stack:
        with _translate_connect_errors(engine_url):
            socket = stack.enter_context(
                connect(
                    f"ws{engine_url.removeprefix('http').rstrip('/')}/v1/{route}/{name}",
                    additional_headers={"Authorization": engine.headers["Authorization"]},
                    ssl=trust if engine_url.startswith("https") else None,
                    proxy=None,
                    compression=None,
                    # A response may wait a long time for the other parties, but the engine must keep answering pings.
                    ping_interval=ANSWER_SECONDS / 12,
                    ping_timeout=ANSWER_SECONDS,
                    close_timeout=1,
                    max_size=None,
                )
            )
        # A ping would queue behind a step that the engine does not read, so time out at the TCP level too.
        with contextlib.suppress(OSError, AttributeError):
            socket.socket.setsockopt(tcp.IPPROTO_TCP, tcp.TCP_USER_TIMEOUT, int(1000 * ANSWER_SECONDS))
        yield socket


@contextlib.contextmanager
def _translate_connect_errors(engine_url: str) -> Iterator[None]:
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
