"""One party's node and engine, from Python. Jobs, pools and computations are the REST documents, as dicts."""

import contextlib
import json
import os
import re
import signal
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from secrets import token_urlsafe
from typing import Any, Self
from urllib.parse import quote

import httpx

from triplemint.auditing import require_writable, write_transcript
from triplemint.collecting import Collections
from triplemint.common.calls import checked, client_options, reaching, read_trust, safe_url
from triplemint.common.errors import ErrorInfo, InvalidInput, Timeout, TriplemintError, Unavailable, from_info
from triplemint.common.folder import PartyFolder
from triplemint.common.formats import refuse_newer_json
from triplemint.common.identity import Service
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_TIMEOUT, NAME_PATTERN, grade
from triplemint.online.cost import cost
from triplemint.online.engine.parameters import as_texts
from triplemint.online.program import Program
from triplemint.online.tracing import ProgramFunction
from triplemint.online.values import inputs_to_json, outputs_from_json
from triplemint.session import Session, dial
from triplemint.signals import exiting_on

Document = dict[str, Any]

CLUSTER_FILE_VERSION = 1
UNFINISHED = ("queued", "waiting", "running")
_POLL_SECONDS = 0.5
# Somebody has pressed Ctrl-C, and is waiting for the prompt.
_WITHDRAWAL_SECONDS = 15.0


class Party:
    """Make one with `connect`. Failures raise a `TriplemintError`, whose `code` says which.

    Where a method takes `**level`, that is `protocol`, `security` and `insecure`.
    """

    def __init__(self, url: str | None, engine_url: str | None, token: str, trust: ssl.SSLContext | None = None):
        if not re.fullmatch(r"[!-~]+", token):
            raise InvalidInput("the token has spaces or other odd characters.", hint="copy it again from keys/token.")
        urls: dict[Service, str | None] = {"node": url, "engine": engine_url}
        self._trust = trust
        self._services = {
            service: httpx.Client(**client_options(safe_url(address), token, trust))
            for service, address in urls.items()
            if address
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for service in self._services.values():
            service.close()

    @property
    def id(self) -> int:
        return int(self._identity["party"])

    @property
    def parties(self) -> int:
        return int(self._identity["parties"])

    @property
    def fingerprint(self) -> str:
        """The cluster's, which auditors and contributors compare with the one that they were given."""
        return str(self._identity["cluster"])

    @property
    def collections(self) -> Collections:
        return Collections(partial(self._call, "engine"), _segment)

    def order(self, count: int, *, idempotency_key: str | None = None, **options: Any) -> "Order":
        """Start a job. `options` are the other fields of `POST /v1/jobs`."""
        headers = {} if idempotency_key is None else _idempotency_header(idempotency_key)
        return Order(self, [self._call("node", "POST", "jobs", json={"count": count, **options}, headers=headers)])

    def prepare(
        self,
        program: ProgramFunction | Program,
        *,
        times: int = 1,
        params: Mapping[str, object] | None = None,
        label: str | None = None,
        priority: int = 0,
        start_at: str | None = None,
        **level: Any,
    ) -> "Order":
        """Order whatever stock is missing for `times` runs. If every party asks, it is made once."""
        wanted, compiled = grade(**level), self.compile(program, params)
        once = self.collections.needs(compiled, wanted)
        needs = {kind: times * count + once[kind] for kind, count in cost(compiled, wanted).needs.items()}
        body = {**wanted.model_dump(), "needs": needs, "label": label, "priority": priority, "start_at": start_at}
        return Order(self, self._call("node", "POST", "top-ups", json=body)["jobs"])

    def plan(self, count: int, **options: Any) -> Document:
        return self._call("node", "POST", "plans", json={"count": count, **options})

    def jobs(self, limit: int = 100, before: str | None = None) -> list[Document]:
        return list(self._call("node", "GET", "jobs", params=_page(limit, before))["jobs"])

    def job(self, id: str, wait: float = 0) -> Document:
        return self._call("node", "GET", f"jobs/{_segment(id)}", params={"wait": wait})

    def cancel(self, id: str) -> Document:
        return self._call("node", "DELETE", f"jobs/{_segment(id)}")

    def inventory(self) -> list[Document]:
        return list(self._call("node", "GET", "inventory")["pools"])

    def discard(self, kind: str, *, count: int | None = None, **level: Any) -> Document:
        """Give up available stock of exactly one pool, at all parties. Returns `discarded` and the `pools`."""
        body = {"kind": kind, **level} | ({} if count is None else {"count": count})
        return self._call("node", "POST", "inventory/discard", json=body)

    def set_refill(
        self, low: int, target: int, *, protocol: str = DEFAULT_PROTOCOL, kind: str = "triple", **options: Any
    ) -> Document:
        """Whenever the pool is below `low`, fill it to `target`. `options`: `security`, `insecure`, `priority`."""
        body = {"low": low, "target": target, **options}
        return self._call("node", "PUT", f"refills/{_segment(protocol)}/{_segment(kind)}", json=body)

    def refills(self) -> list[Document]:
        return list(self._call("node", "GET", "refills")["refills"])

    def remove_refill(self, *, protocol: str = DEFAULT_PROTOCOL, kind: str = "triple") -> Document:
        return self._call("node", "DELETE", f"refills/{_segment(protocol)}/{_segment(kind)}")

    def create_token(self, name: str, scopes: list[str], **options: Any) -> Document:
        return self._call("node", "POST", "tokens", json={"name": name, "scopes": scopes, **options})

    def tokens(self) -> list[Document]:
        return list(self._call("node", "GET", "tokens")["tokens"])

    def revoke_token(self, name: str) -> Document:
        return self._call("node", "DELETE", f"tokens/{_segment(name)}")

    def status(self) -> Document:
        return self._call("node", "GET", "status")

    def overview(self, span: str = "1h") -> Document:
        """All that the dashboard shows, with the history of the last `span`: 15m, 1h, 24h or 7d."""
        return self._call("node", "GET", "overview", params={"span": span})

    def resume(self) -> Document:
        return self._call("node", "POST", "resume")

    def compile(self, program: ProgramFunction | Program, params: Mapping[str, object] | None = None) -> Program:
        if isinstance(program, Program):
            return program
        if not isinstance(program, ProgramFunction):
            raise InvalidInput("this is not a program.", hint="put @tm.program above the function.")
        return program.compile(self.parties, params)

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
    ) -> Document:
        """Consent to a computation, and return at once. With `transcript`, fetch that by its method afterwards.

        A name that is waiting, running or has succeeded is a conflict. To be able to repeat this call, give it a random
        `idempotency_key`: a repeat returns the first call's computation, and its own inputs are not used.
        """
        if not isinstance(transcript, bool):
            hint = "pass transcript=True, and call save_transcript(name, file) once it has ended; or use run."
            raise InvalidInput("submit does not wait, so it cannot write a transcript.", hint=hint)
        compiled = self.compile(program, params)
        values = inputs_to_json(compiled, self.id, inputs or {})
        body = {**grade(**level).model_dump(), "program": compiled.to_json(), "inputs": values, "timeout": timeout}
        wishes = {"transcript": transcript, "refuse_transcript": refuse_transcript}
        body |= {key: wish for key, wish in wishes.items() if wish}
        if params is not None or compiled is not program:
            body["params"] = as_texts(params or {})
        headers = _idempotency_header(new_idempotency_key() if idempotency_key is None else idempotency_key)
        send = partial(self._call, "engine", "PUT", f"computations/{_segment(name)}", json=body, headers=headers)
        try:
            return send()
        except Unavailable:
            # The engine may have taken it, and only the answer been lost.
            return send()

    def withdraw(self, name: str, idempotency_key: str | None = None) -> Document:
        """Withdraw a computation unless it has started; with a key, only that submission. Its `state` says which."""
        path = f"computations/{_segment(name)}"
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
        **level: Any,
    ) -> dict[str, Any]:
        """This party's outputs, once all the others have run the same program under the same name.

        `transcript` is a new file, for `tm.audit`. The other parties sign it unasked, unless they `refuse_transcript`.
        An exception, SIGTERM or SIGHUP withdraws the computation unless it has started.
        """
        if transcript is not None:
            require_writable(transcript)
        compiled = self.compile(program, params)
        level |= {"transcript": transcript is not None, "refuse_transcript": refuse_transcript}
        key, params = new_idempotency_key(), None if compiled is program else params or {}
        with exiting_on(signal.SIGTERM, signal.SIGHUP):
            try:
                self.submit(
                    compiled, name=name, inputs=inputs, params=params, timeout=timeout, idempotency_key=key, **level
                )
                computation = self.follow(name)
            except InvalidInput:
                raise
            except BaseException as interruption:
                try:
                    self.withdraw(name, key)
                except TriplemintError as error:
                    interruption.add_note(
                        f'"{name}" could not be withdrawn, and may still be submitted: {error.detail}'
                    )
                raise
        outputs = outputs_from_json(compiled, succeeded(computation)["outputs"])
        if transcript is not None:
            self.save_transcript(name, transcript)
        return outputs

    def transcript(self, name: str) -> bytes:
        """Every party has it, if any party asked for one."""
        return self._request("engine", "GET", f"computations/{_segment(name)}/transcript").content

    def save_transcript(self, name: str, file: str | os.PathLike[str]) -> None:
        write_transcript(file, self.transcript(name), name)

    @contextlib.contextmanager
    def session(
        self, name: str, *, reserve: Mapping[str, int] | None = None, timeout: float = DEFAULT_TIMEOUT, **level: Any
    ) -> Iterator[Session]:
        """For `with`: a live session, once all the others have started it too. It reserves stock as it goes."""
        seat = (self.id, self.parties, grade(**level))
        with (
            dial(self._service("engine"), _segment(name), self._trust) as socket,
            Session(socket, *seat).running(reserve or {}, timeout) as session,
        ):
            yield session

    def follow(self, name: str, on_progress: Callable[[Document], None] = lambda computation: None) -> Document:
        """The computation, once it has ended in any way."""
        while (computation := self.computation(name, _POLL_SECONDS))["state"] in UNFINISHED:
            on_progress(computation)
        return computation

    def computation(self, name: str, wait: float = 0) -> Document:
        return self._call("engine", "GET", f"computations/{_segment(name)}", params={"wait": wait})

    def computations(self, limit: int = 100, before: str | None = None) -> list[Document]:
        return list(self._call("engine", "GET", "computations", params=_page(limit, before))["computations"])

    def delete(self, name: str) -> Document:
        """Withdraw a computation that has not ended, or forget one that has."""
        return self._call("engine", "DELETE", f"computations/{_segment(name)}")

    def secrets(self) -> list[Document]:
        """All stored secrets of which this party has shares, by name."""
        found: list[Document] = []
        after = ""
        while page := self._call("engine", "GET", "secrets", params={"after": after})["secrets"]:
            found += page
            after = page[-1]["name"]
        return found

    def secret(self, name: str) -> Document:
        return self._call("engine", "GET", f"secrets/{_segment(name)}")

    def delete_secret(self, name: str, version: int | None = None) -> Document:
        """Erase this party's shares of a stored secret, or of one version of it."""
        params = {} if version is None else {"version": version}
        return self._call("engine", "DELETE", f"secrets/{_segment(name)}", params=params)

    @cached_property
    def _identity(self) -> Document:
        return self._call("node" if "node" in self._services else "engine", "GET", "party")

    def _service(self, service: Service) -> httpx.Client:
        if service not in self._services:
            variable = "TRIPLEMINT_URL" if service == "node" else "TRIPLEMINT_ENGINE_URL"
            raise InvalidInput(f"the address of this party's {service} is not known.", hint=f"set {variable}.")
        return self._services[service]

    def _call(self, service: Service, method: str, path: str, **options: Any) -> Document:
        return dict(self._request(service, method, path, **options).json())

    def _request(self, service: Service, method: str, path: str, **options: Any) -> httpx.Response:
        client = self._service(service)
        wait = options.get("params", {}).get("wait", 0)
        options.setdefault("timeout", httpx.Timeout((client.timeout.read or 0) + wait, connect=client.timeout.connect))
        with reaching(service, client.base_url):
            return checked(client.request(method, f"/v1/{path}", **options))


@dataclass
class Order:
    """Jobs that were ordered together. There are none if the stock was there."""

    party: Party
    jobs: list[Document]

    def wait(
        self, timeout: float | None = None, on_progress: Callable[[list[Document]], None] = lambda jobs: None
    ) -> list[Document]:
        """Until all have succeeded. Raises the error of the first that fails or is cancelled."""
        started = time.monotonic()
        while True:
            on_progress(self.jobs)
            unfinished = [job for job in self.jobs if job["state"] in UNFINISHED or not succeeded(job)]
            if not unfinished:
                return self.jobs
            if timeout is not None and time.monotonic() - started > timeout:
                raise Timeout(f"job {unfinished[0]['id']} has not ended within {timeout:g} s.", hint="it goes on.")
            self.jobs = [self.party.job(job["id"], _POLL_SECONDS if job is unfinished[0] else 0) for job in self.jobs]


def new_idempotency_key() -> str:
    return token_urlsafe()


def succeeded(document: Document) -> Document:
    """A job or computation that has ended; raises its error if it has one."""
    if document["error"]:
        raise from_info(ErrorInfo(**document["error"]))
    return document


def connect(
    source: str | os.PathLike[str] | None = None,
    party: int | None = None,
    *,
    url: str | None = None,
    engine_url: str | None = None,
    token: str | None = None,
) -> Party:
    """Find a party: by a cluster file and its number, by its folder, by addresses, or by TRIPLEMINT_ variables."""
    if source is not None:
        path = Path(source)
        if path.is_dir() and not (path / "cluster.json").exists():
            folder = PartyFolder(path)
            return Party(folder.settings.url("node"), folder.settings.url("engine"), folder.token, folder.api_trust())
        entry = _cluster_entry(path / "cluster.json" if path.is_dir() else path, party)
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


def _cluster_entry(path: Path, party: int | None) -> Document:
    hint = "give the cluster.json that `triplemint dev` wrote."
    try:
        refuse_newer_json(path, text := path.read_bytes(), CLUSTER_FILE_VERSION)
        entries = {
            entry["id"]: {key: str(entry[key]) for key in ("url", "engine_url", "token")}
            for entry in json.loads(text)["parties"]
        }
    except OSError as problem:
        raise InvalidInput(f"cannot read {path}: {problem.strerror}.", hint=hint) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InvalidInput(f"{path} is not a cluster file.", hint=hint) from None
    if party not in entries:
        detail = f"{path} has {len(entries)} parties, and " + (
            f"no party {party}." if party is not None else "none was chosen."
        )
        raise InvalidInput(detail, hint=f"give --party with a number from 1 to {len(entries)}.")
    return entries[party]


def _idempotency_header(key: str) -> dict[str, str]:
    if not re.fullmatch(r"[!-~]{1,255}", key):
        raise InvalidInput("this cannot be an idempotency key.", hint="use up to 255 ASCII characters, no spaces.")
    return {"Idempotency-Key": key}


def _page(limit: int, before: str | None) -> Document:
    return {"limit": limit} if before is None else {"limit": limit, "before": _segment(before)}


def _segment(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
        hint = "use up to 128 letters, digits and . _ -, starting with a letter or digit."
        raise InvalidInput(f"{str(name)[:140]!r} cannot be a name or an id.", hint=hint)
    return quote(name)
