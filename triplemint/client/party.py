"""The Python client for one party's node and engine. Jobs, pools and computations are the REST API's JSON objects."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from secrets import token_urlsafe
from typing import Any

import httpx

from triplemint.client import JsonObject
from triplemint.client.audit import require_writable, write_transcript
from triplemint.client.cluster_file import cluster_entry
from triplemint.client.collections import Collections
from triplemint.client.connection import idempotency_header, page_params, path_segment
from triplemint.client.export import Export
from triplemint.client.node import NodeClient, Order
from triplemint.client.proposals import Proposals, output_names
from triplemint.client.records import POLL_SECONDS, UNFINISHED, succeeded
from triplemint.client.run import CallbackObserver, Observer, Run
from triplemint.client.session import Session, dial
from triplemint.client.stock import jobs_making, shortfall
from triplemint.common.errors import (
    InsufficientStock,
    InvalidInput,
    NotFound,
    TriplemintError,
    Unavailable,
    quoted,
)
from triplemint.common.party.folder import PartyFolder
from triplemint.common.rest.client import (
    raise_for_problem,
    read_trust,
    translate_transport_errors,
)
from triplemint.common.stock import DEFAULT_TIMEOUT, stock_spec
from triplemint.online.cost import cost
from triplemint.online.engine.parameters import as_texts
from triplemint.online.export.request import export_request
from triplemint.online.frontend.program_function import ProgramFunction
from triplemint.online.io.limits import check_stock
from triplemint.online.program import Program
from triplemint.online.proposals import DEFAULT_LIFETIME
from triplemint.online.values import inputs_to_json, outputs_from_json
from triplemint.signals import exiting_on

# Short, because a user who has pressed Ctrl-C is waiting for the prompt.
_WITHDRAWAL_SECONDS = 15.0


class Party(NodeClient):
    """A client for one party. Create it with `connect`. A failure raises a `TriplemintError`, which has a `code`.

    Where a method takes `**level`, that means `protocol`, `security` and `insecure`.
    """

    @property
    def collections(self) -> Collections:
        return Collections(partial(self._call, "engine"), path_segment, self._number_of)

    @property
    def proposals(self) -> Proposals:
        return Proposals(self, partial(self._call, "engine"), path_segment)

    def prepare(
        self,
        program: ProgramFunction | Program,
        *,
        times: int = 1,
        params: Mapping[str, object] | None = None,
        generator: str | None = None,
        label: str | None = None,
        priority: int = 0,
        start_at: str | None = None,
        **level: Any,
    ) -> Order:
        """Order the stock that is missing for `times` runs. If every party orders it, it is still made only once.

        That holds unless they name a `generator`, and order at the same moment. It applies only to new jobs.
        """
        spec, compiled = stock_spec(**level), self.compile(program, params)
        once, closing = cost(compiled, spec).needs, self.collections.needs(compiled, spec)
        check_stock(sum(once.values()), spec.protocol)
        needs = {kind: times * count + closing[kind] for kind, count in once.items()}
        scheduling: JsonObject = {"label": label, "priority": priority, "start_at": start_at}
        if generator is None:
            return Order(self, self._top_up(spec, needs, **scheduling))
        # A top-up takes the cluster's default generator, so these are ordinary jobs. The plan checks the name.
        options = {**spec.model_dump(), "generator": generator, **scheduling}
        self.plan(1, **options)
        known, jobs = self.jobs(), []
        for kind, count in shortfall(needs, spec, self.inventory()).items():
            jobs += jobs_making({kind: count}, spec, known) or self.order(count, kind=kind, **options).jobs
        return Order(self, jobs)

    def compile(self, program: ProgramFunction | Program, params: Mapping[str, object] | None = None) -> Program:
        if isinstance(program, Program):
            if program.party_names:
                program.require_party_names(self.names)
            return program
        if not isinstance(program, ProgramFunction):
            raise InvalidInput("this is not a program.", hint="put @tm.program above the function.")
        return program.compile(self.names, params)

    def submit(
        self,
        program: ProgramFunction | Program,
        *,
        name: str,
        inputs: Mapping[str, object] | None = None,
        params: Mapping[str, object] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        transcript: bool = False,
        refuse_transcript: bool = False,
        idempotency_key: str | None = None,
        **level: Any,
    ) -> JsonObject:
        """Consent to a computation, and return without waiting. With `transcript`, call `save_transcript` afterwards.

        A name that is waiting, running or has succeeded is a conflict. To make this call safe to repeat, pass a random
        `idempotency_key`. A repeat then returns the first call's computation, and its own inputs are not used.
        """
        if not isinstance(transcript, bool):
            hint = "pass transcript=True, and call save_transcript(name, file) once it has ended; or use run."
            raise InvalidInput("submit does not wait, so it cannot write a transcript.", hint=hint)
        _, body = self._submission(program, inputs, params, timeout, transcript, refuse_transcript, level)
        return self._send_submission(name, body, token_urlsafe() if idempotency_key is None else idempotency_key)

    def propose(
        self,
        program: ProgramFunction | Program,
        *,
        name: str,
        inputs: Mapping[str, object] | None = None,
        params: Mapping[str, object] | None = None,
        note: str = "",
        expires_in: int = DEFAULT_LIFETIME,
        allow_raw: Iterable[str] = (),
        timeout: float = DEFAULT_TIMEOUT,
        transcript: bool = False,
        **level: Any,
    ) -> JsonObject:
        """Offer a computation to the other parties, approve it as `proposals.approve` does, and return the proposal.

        It runs by itself if all approve within `expires_in` seconds.
        """
        _, body = self._submission(program, inputs, params, timeout, transcript, False, level)
        body |= {"note": note, "expires_in": expires_in, "allow_raw": output_names(allow_raw)}
        return self._call("engine", "PUT", f"proposals/{path_segment(name)}", json=body)

    def withdraw(self, name: str, idempotency_key: str | None = None) -> JsonObject:
        """Withdraw a computation unless it has started, and return it. Its `state` shows whether that worked.

        With `idempotency_key`, only the submission that had this key is withdrawn.
        """
        path = f"computations/{path_segment(name)}"
        params = {"unstarted": "true"} if idempotency_key is None else {"submission": idempotency_key}
        return self._call("engine", "DELETE", path, params=params, timeout=_WITHDRAWAL_SECONDS)

    def run(
        self,
        program: ProgramFunction | Program,
        *,
        name: str,
        inputs: Mapping[str, object] | None = None,
        params: Mapping[str, object] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        transcript: str | os.PathLike[str] | None = None,
        refuse_transcript: bool = False,
        prepare: bool = False,
        on_progress: Callable[[JsonObject], None] = lambda computation: None,
        **level: Any,
    ) -> dict[str, Any]:
        """Run a computation and return this party's outputs. Every party must run the same program and name.

        With `prepare`, it first orders the stock that is missing, and waits for it. That does not count towards
        `timeout`, at this party or at one that only runs. `on_progress` gets the computation about twice a second, with
        its `progress` and `seconds_left`.

        `transcript` names a new file, for `tm.audit`. The other parties sign it automatically, unless they pass
        `refuse_transcript`. An exception, SIGTERM or SIGHUP withdraws the computation unless it has started.
        """
        if transcript is not None:
            require_writable(transcript)
        level |= {"transcript": transcript is not None, "refuse_transcript": refuse_transcript, "prepare": prepare}
        run = self.build_run(program, name=name, inputs=inputs, params=params, timeout=timeout, **level)
        with exiting_on(signal.SIGTERM, signal.SIGHUP):
            try:
                computation = run.finish(CallbackObserver(on_progress))
            except InvalidInput:
                raise
            except BaseException as interruption:
                try:
                    if run.key:
                        self.withdraw(name, run.key)
                except TriplemintError as error:
                    interruption.add_note(
                        f'"{name}" could not be withdrawn, and may still be submitted: {error.detail}'
                    )
                raise
        try:
            outputs = outputs_from_json(run.program, succeeded(computation)["outputs"])
        except InsufficientStock as error:
            advice = "other computations keep taking it. Order more" if prepare else "pass prepare=True, or order it"
            error.hint = f"{advice} with `party.prepare(program).wait()`."
            raise
        if transcript is not None:
            self.save_transcript(name, transcript)
        return outputs

    def build_run(
        self,
        program: ProgramFunction | Program,
        *,
        name: str,
        inputs: Mapping[str, object] | None = None,
        params: Mapping[str, object] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        transcript: bool = False,
        refuse_transcript: bool = False,
        prepare: bool = False,
        **level: Any,
    ) -> Run:
        """Check the inputs, and return the steps of `run` for a caller that shows progress. Nothing is ordered yet."""
        compiled, body = self._submission(program, inputs, params, timeout, transcript, refuse_transcript, level)
        order = partial(self._top_up, stock_spec(**level), label=f"for {path_segment(name)}")
        return Run(self, name, compiled, body, partial(self._send_submission, name, body), order if prepare else None)

    def transcript(self, name: str) -> bytes:
        """Return a computation's transcript. Every party has it if any party asked for one."""
        return self._request("engine", "GET", f"computations/{path_segment(name)}/transcript").content

    def save_transcript(self, name: str, file: str | os.PathLike[str]) -> None:
        """Download a computation's transcript to a new file, without holding it in memory."""
        client, path = self._service("engine"), f"/v1/computations/{path_segment(name)}/transcript"
        with translate_transport_errors("engine", client.base_url), client.stream("GET", path) as response:
            if not response.is_success:
                response.read()
            try:
                write_transcript(file, raise_for_problem(response).iter_bytes(), name)
            except httpx.RemoteProtocolError:
                hint = "try again. If the engine's log says that its copy is damaged, ask another party for theirs."
                raise Unavailable(f'the download of the transcript of "{name}" was cut short.', hint=hint) from None

    @contextlib.contextmanager
    def session(
        self, name: str, *, reserve: Mapping[str, int] | None = None, timeout: float = DEFAULT_TIMEOUT, **level: Any
    ) -> Iterator[Session]:
        """Open a live session in a `with` block, once every other party has too. It reserves stock as it needs it."""
        party, names, spec = self.id, self.names, stock_spec(**level)
        with (
            dial(self._service("engine"), path_segment(name), self._trust) as socket,
            Session(socket, party, names, spec).running(reserve or {}, timeout) as session,
        ):
            yield session

    def export_mp_spdz(
        self,
        *,
        name: str,
        out: str | os.PathLike[str],
        triples: int = 0,
        bits: int = 0,
        inputs: int = 0,
        inverses: int = 0,
        prepare: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        on_progress: Callable[[JsonObject], None] | Observer = lambda computation: None,
        **level: Any,
    ) -> JsonObject:
        """Write this party's preprocessing for MP-SPDZ under `out`/Player-Data. Every party must give the same counts.

        The counts are those that MP-SPDZ's compiler prints, and `inputs` is for each party. Return the `computation`,
        the `directory`, and the `items` that it holds, spares included. The other arguments are as for `run`.
        """
        request = export_request(triples=triples, bits=bits, inputs=inputs, inverses=inverses, timeout=timeout, **level)
        connect = partial(dial, self._service("engine"), path_segment(name), self._trust, "exports")
        order = partial(self._top_up, request.spec, label=f"for {name}") if prepare else None
        observer = on_progress if isinstance(on_progress, Observer) else CallbackObserver(on_progress)
        with exiting_on(signal.SIGTERM, signal.SIGHUP):
            return Export(self, name, request, Path(out), connect, order).run(observer)

    def follow(self, name: str, on_progress: Callable[[JsonObject], None] = lambda computation: None) -> JsonObject:
        """Wait until a computation has ended, and return it, whether or not it succeeded.

        If it is still a proposal, first wait for that to be approved.
        """
        try:
            self.computation(name)
        except NotFound as absent:
            try:
                self.proposals.await_start(self.proposals.show(name))
            except NotFound:
                raise absent from None
        while (computation := self.computation(name, POLL_SECONDS))["state"] in UNFINISHED:
            on_progress(computation)
        return computation

    def computation(self, name: str, wait: float = 0) -> JsonObject:
        """Return a computation, after waiting up to `wait` seconds for it to end."""
        return self._call("engine", "GET", f"computations/{path_segment(name)}", params={"wait": wait})

    def computations(self, limit: int = 100, before: str | None = None) -> list[JsonObject]:
        return list(self._call("engine", "GET", "computations", params=page_params(limit, before))["computations"])

    def delete(self, name: str) -> JsonObject:
        """Cancel a computation that has not ended, or delete the result of one that has."""
        return self._call("engine", "DELETE", f"computations/{path_segment(name)}")

    def secrets(self) -> list[JsonObject]:
        """List the stored secrets of which this party has shares, sorted by name."""
        found: list[JsonObject] = []
        after = ""
        while page := self._call("engine", "GET", "secrets", params={"after": after})["secrets"]:
            found += page
            after = page[-1]["name"]
        return found

    def secret(self, name: str) -> JsonObject:
        return self._call("engine", "GET", f"secrets/{path_segment(name)}")

    def delete_secret(self, name: str, version: int | None = None) -> JsonObject:
        """Erase this party's shares of a stored secret, or of one version of it."""
        params = {} if version is None else {"version": version}
        return self._call("engine", "DELETE", f"secrets/{path_segment(name)}", params=params)

    def _submission(
        self,
        program: ProgramFunction | Program,
        inputs: Mapping[str, object] | None,
        params: Mapping[str, object] | None,
        timeout: float,
        transcript: bool,
        refuse_transcript: bool,
        level: Mapping[str, Any],
    ) -> tuple[Program, JsonObject]:
        """Return the compiled program, and the body that submits it."""
        compiled = self.compile(program, params)
        values = inputs_to_json(compiled, self.id, inputs or {})
        body = {**stock_spec(**level).model_dump(), "program": compiled.to_json(), "inputs": values, "timeout": timeout}
        flags = {"transcript": transcript, "refuse_transcript": refuse_transcript}
        body |= {key: flag for key, flag in flags.items() if flag}
        if params is not None or compiled is not program:
            body["params"] = as_texts(params or {})
        return compiled, body

    def _send_submission(self, name: str, body: JsonObject, idempotency_key: str) -> JsonObject:
        headers = idempotency_header(idempotency_key)
        send = partial(self._call, "engine", "PUT", f"computations/{path_segment(name)}", json=body, headers=headers)
        try:
            return send()
        except Unavailable:
            # The engine may have accepted it and only the response was lost. The key makes a retry safe.
            return send()


def connect(
    source: str | os.PathLike[str] | None = None,
    party: int | str | None = None,
    *,
    url: str | None = None,
    engine_url: str | None = None,
    token: str | None = None,
) -> Party:
    """Return a client for a party. Nothing is sent yet.

    Name the party by a cluster file and its name or number, by its folder, by its addresses and a token, or by the
    variables TRIPLEMINT_URL, TRIPLEMINT_ENGINE_URL and TRIPLEMINT_TOKEN.
    """
    if source is not None:
        path = Path(source)
        if path.is_dir() and not (path / "cluster.json").exists():
            folder = PartyFolder(path)
            if party is not None and party != (folder.card.name if isinstance(party, str) else folder.party):
                detail = f"{path} is the folder of another party, {quoted(folder.card.name)}."
                raise InvalidInput(detail, hint="give the right folder, which needs no --party.")
            return Party(folder.settings.url("node"), folder.settings.url("engine"), folder.token, folder.api_trust())
        entry = cluster_entry(path, party)
        return Party(entry["url"], entry["engine_url"], entry["token"])
    url = url or os.environ.get("TRIPLEMINT_URL")
    engine_url = engine_url or os.environ.get("TRIPLEMINT_ENGINE_URL")
    token = token or os.environ.get("TRIPLEMINT_TOKEN")
    if not token or not (url or engine_url):
        raise InvalidInput(
            "no party was named.",
            hint="give --cluster FILE --party I, or --dir FOLDER, "
            "or set TRIPLEMINT_URL, TRIPLEMINT_ENGINE_URL and TRIPLEMINT_TOKEN.",
        )
    return Party(url, engine_url, token.strip(), read_trust())
