"""Checks of a party's own folder, disk and services."""

import shlex
import shutil
import ssl
import stat
from collections.abc import Iterator

import httpx
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from triplemint.admin.doctor.findings import Finding, check_validity, failure, ok, warning
from triplemint.client import JsonObject
from triplemint.common.errors import TriplemintError
from triplemint.common.party.folder import CARD_FILE, SETTINGS_FILE, PartyFolder
from triplemint.common.party.identity import SERVICES, Service
from triplemint.common.rest.client import client_options, raise_for_problem, translate_transport_errors

FULL_DISK_BYTES = 100 * 10**6
LOW_DISK_BYTES = 10**9

_TIMEOUT_SECONDS = 10


def check_keys(folder: PartyFolder) -> Iterator[Finding]:
    """Check that no other user can read the keys. Only each file's own mode counts, because a copy keeps that."""
    private = [path for path in (folder.path / "keys").glob("*") if path.is_file()]
    if folder.settings.tls_key:
        private.append(folder.path / folder.settings.tls_key)
    if "@" in folder.settings.broker:
        private.append(folder.path / SETTINGS_FILE)
    exposed = {str(p) for p in private if p.exists() and p.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)}
    if exposed:
        names = " ".join(sorted(exposed))
        hint = f"run `chmod 600 {names}`. If someone may have read them, see the guide on leaked keys."
        yield failure("key files", "keys_exposed", f"other users can read or change {names}.", hint)
    else:
        yield ok("key files", "only their owner can read them")


def check_certificates(folder: PartyFolder) -> Iterator[Finding]:
    renewal = f"run `triplemint rotate {_dir_option(folder)}`, and send the new {CARD_FILE} to the other parties."
    try:
        installed = x509.load_pem_x509_certificate(folder.tls_identity.read_bytes()).public_bytes(Encoding.DER)
    except (OSError, ValueError):
        installed = None
    if installed == folder.card.certificate_der:
        yield check_validity("your certificate", folder.card.certificate.encode(), renewal)
    else:
        detail = f"{folder.tls_identity} is unreadable, or is not the certificate on your card."
        yield failure("your certificate", "wrong_certificate", detail, f"as the folder's owner, {renewal}")
    if name := folder.settings.tls_certificate:
        renewal = "replace the files that tls_certificate and tls_key name, and restart the node and the engine."
        try:
            yield check_validity("your REST certificate", (folder.path / name).read_bytes(), renewal)
        except (OSError, ValueError):
            yield failure("your REST certificate", "wrong_certificate", f"{name} cannot be read.", renewal)


def check_disk(folder: PartyFolder) -> Iterator[Finding]:
    free = shutil.disk_usage(folder.path).free
    detail = f"{free / 10**6:,.0f} MB are free"
    hint = f"free or add space for {folder.path}. Never delete a store's -wal file."
    if free < FULL_DISK_BYTES:
        yield failure("disk", "disk_full", f"it is full: {detail}, and batches cannot be stored.", hint)
    elif free < LOW_DISK_BYTES:
        yield warning("disk", "disk_low", f"it is nearly full: {detail}.", hint)
    else:
        yield ok("disk", detail)


def check_services(folder: PartyFolder) -> Iterator[Finding]:
    for service in SERVICES:
        subject = f"your {service}"
        try:
            response = _get(folder, service, "status" if service == "node" else "proposals")
        except TriplemintError as error:
            yield failure(subject, "service_down", error.detail, error.hint or "see its log.")
        except (OSError, ssl.SSLError):
            yield failure(subject, "service_down", "no TLS client could be set up.", "correct tls_certificate.")
        else:
            yield ok(subject, f"answers at {folder.settings.url(service)}")
            if service == "node":
                yield from _check_status(folder, response)
            else:
                yield from _check_proposals(folder, response["proposals"])


def _dir_option(folder: PartyFolder) -> str:
    return f"--dir {shlex.quote(str(folder.path))}"


def _check_status(folder: PartyFolder, status: JsonObject) -> Iterator[Finding]:
    if status["workers"]:
        yield ok("workers", f"{status['workers']} joined")
    else:
        hint = f"start `triplemint worker {_dir_option(folder)}`. Computations need none."
        yield warning("workers", "no_worker", "no worker has joined your node, so no stock is made.", hint)
    for peer in status["peers"]:
        name = peer["name"]
        if not peer["connected"]:
            hint = f"fix any link that fails here, and ask {name} to test its side with `triplemint doctor`."
            yield warning(f"your node and {name}'s", "not_connected", "they are not connected.", hint)
        elif not peer["workers"]:
            hint = f"ask {name} to start `triplemint worker`."
            yield warning(f"{name}'s workers", "no_worker", f"{name} has no worker, so no stock is made.", hint)
    if status["halted"]:
        hint = "find the cause with the other parties; each then runs `triplemint resume`."
        yield failure("jobs", "halted", f"your node has halted them: {status['halted']}", hint)


def _check_proposals(folder: PartyFolder, proposals: list[JsonObject]) -> Iterator[Finding]:
    if not (waiting := [proposal for proposal in proposals if proposal["awaits_this_party"]]):
        yield ok("proposals", "none waits for your approval")
        return
    first = min(waiting, key=lambda proposal: proposal["expires_at"])
    others = f", as do {len(waiting) - 1} more" if len(waiting) > 2 else ", as does one more" * (len(waiting) == 2)
    detail = f'"{first["name"]}" from {first["proposer"]} waits for your approval{others}.'
    hint = f"read it with `triplemint proposals show {first['name']} {_dir_option(folder)}`."
    yield warning("proposals", "proposals_waiting", detail, hint)


def _get(folder: PartyFolder, service: Service, route: str) -> JsonObject:
    url = folder.settings.url(service)
    with (
        translate_transport_errors(service, url),
        httpx.Client(**client_options(url, folder.token, folder.api_trust())) as client,
    ):
        return dict(raise_for_problem(client.get(f"/v1/{route}", timeout=_TIMEOUT_SECONDS)).json())
