"""Tests the links to the other parties. It dials them exactly as the services do, and explains any failure."""

import asyncio
import email.utils
import re
import socket
import ssl
import time

from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.http11 import Response

from triplemint.admin.doctor.findings import Finding, check_validity, failure, ok, warning
from triplemint.common.net.mesh import CARD_HEADER, HUNG_UP, WIRE_VERSION, Mesh
from triplemint.common.party.folder import CARD_FILE, PartyFolder
from triplemint.common.party.identity import SERVICES, Card, Service
from triplemint.common.party.settings import address

# OpenSSL's X509_V_ERR_CERT_NOT_YET_VALID and X509_V_ERR_CERT_HAS_EXPIRED.
_OUT_OF_DATE = (9, 10)
_COMMANDS: dict[Service, str] = {"node": "triplemint serve", "engine": "triplemint engine"}


async def check_links(folder: PartyFolder) -> list[Finding]:
    meshes = {service: Mesh(folder, service) for service in SERVICES}
    found = await asyncio.gather(*(_check_peer(folder, meshes, peer) for peer in folder.peers))
    return [finding for findings in found for finding in findings]


async def _check_peer(folder: PartyFolder, meshes: dict[Service, Mesh], peer: int) -> list[Finding]:
    card = folder.cluster.card(peer)
    renewal = f"{card.name} runs `triplemint rotate`, and you add its new card with `triplemint peers add`."
    findings = [check_validity(f"{card.name}'s certificate", card.certificate.encode(), renewal)]
    for link, *others in await asyncio.gather(*(_check_link(mesh, service, peer) for service, mesh in meshes.items())):
        findings += [link, *(new for new in others if new[:3] not in [old[:3] for old in findings])]
    return findings


async def _check_link(mesh: Mesh, service: Service, peer: int) -> list[Finding]:
    """Return the finding for the link itself, followed by any findings about the peer's clock and cards."""
    card = mesh.pins.card(peer)
    subject, where = f"{card.name}'s {service}", address(*card.endpoint(service))
    resend = f"send your {CARD_FILE} to {card.name}, who runs `triplemint peers add` with it."
    for rotations_ago, identity in enumerate(mesh.pins.identities):
        sent_at = time.time()
        try:
            connection = await mesh.dial_as(peer, identity)
        except HUNG_UP:
            continue
        except (OSError, WebSocketException) as problem:
            return [failure(subject, *_explain(problem, card, service))]
        received_at = time.time()
        await connection.close()
        findings = [ok(subject, f"answers at {where}")]
        if connection.response:
            findings += _check_clock(card, connection.response, sent_at, received_at, mesh.folder.settings.relay_delay)
            findings += _check_serial(card, connection.response)
        if rotations_ago:
            detail = f"{card.name} still accepts your earlier certificate, and not the latest."
            findings.append(warning(f"your card at {card.name}", "card_not_added", detail, resend))
        return findings
    detail = f"{where} hung up: {card.name} does not accept your certificate, or a proxy there has nothing behind it."
    return [failure(subject, "certificate_refused", detail, f"{resend} If it has expired, `triplemint rotate` first.")]


def _explain(problem: Exception, card: Card, service: Service) -> tuple[str, str, str]:
    """Return the code, the cause and the hint for a failed connection."""
    host, port = card.endpoint(service)
    name, where = card.name, address(host, port)
    update_card = f"ask {name} for its latest {CARD_FILE}, and run `triplemint peers add` with it"
    match problem:
        case InvalidStatus():
            return _explain_refusal(problem.response, name, where, update_card)
        case ssl.SSLCertVerificationError() if problem.verify_code in _OUT_OF_DATE:
            hint = f"check this machine's clock; if it is right, {name} runs `triplemint rotate`, and sends its card."
            return "certificate_expired", f"{name}'s certificate is not valid at this time.", hint
        case ssl.SSLCertVerificationError():
            detail = f"{where} shows another certificate than the one on {name}'s card."
            return (
                "wrong_certificate",
                detail,
                f"{update_card}. If that is no newer, something else answers at that address.",
            )
        case ssl.SSLError() | WebSocketException():
            detail = f"what answers at {where} is not a triplemint {service}'s port for peers."
            return "wrong_service", detail, f"{update_card}. A proxy in between must pass TCP through unchanged."
        case socket.gaierror():
            return "unknown_host", f"the name {host} does not resolve.", f"check your DNS, or {update_card}."
        case TimeoutError():
            hint = f"let TCP port {port} through your firewall and {name}'s, and ask whether its {service} has frozen."
            return "port_closed", f"{where} does not answer.", hint
    hint = f"ask {name} to start `{_COMMANDS[service]}`, and to open TCP port {port} to you."
    return "port_closed", f"the port at {where} is closed, or there is no route to it.", hint


def _explain_refusal(response: Response, name: str, where: str, update_card: str) -> tuple[str, str, str]:
    body = bytes(response.body[:200]).decode(errors="replace")
    match re.findall(r"^Triplemint-(\w+) is (\w{1,64}) here", body):
        case [("Wire", theirs)]:
            detail = f"{name} speaks wire version {theirs}, and this party {WIRE_VERSION}."
            return "other_wire_version", detail, "the party with the lower version upgrades triplemint."
        case [("Cluster", theirs)]:
            hint = "compare the parties that `triplemint doctor` lists at each: all must hold the same cards."
            return "other_cluster", f"{name} is in another cluster, with the fingerprint {theirs}.", hint
        case [("Service", theirs)]:
            hint = f"{name} checks its ports and their forwarding; or {update_card}."
            return "wrong_service", f"{where} is {name}'s {theirs}.", hint
    return "refused", f"{where} answered with status {response.status_code}.", f"ask {name} to look at its log."


def _check_clock(
    card: Card, response: Response, sent_at: float, received_at: float, relay_delay: float
) -> list[Finding]:
    try:
        theirs = email.utils.parsedate_to_datetime(response.headers["Date"]).timestamp()
    except (LookupError, ValueError, OverflowError):
        return []
    # Take the smallest possible skew. The peer read its clock at some time during the request, and rounded it down.
    ahead, behind = theirs - received_at, sent_at - (theirs + 1)
    skew, subject = max(ahead, behind), f"{card.name}'s clock"
    if skew <= relay_delay / 10:
        return [ok(subject, "agrees with this one")]
    detail = (
        f"it is {skew:,.0f} s {'ahead of' if ahead > 0 else 'behind'} this one. "
        f"dgkn needs the skew and a message's delay to stay within relay_delay, {relay_delay:g} s."
    )
    return [(failure if skew > relay_delay else warning)(subject, "clock_skew", detail, "set both clocks by NTP.")]


def _check_serial(card: Card, response: Response) -> list[Finding]:
    serials = [int(text) for text in response.headers.get_all(CARD_HEADER) if re.fullmatch(r"[0-9]{1,16}", text)]
    if max(serials, default=0) <= card.serial:
        return []
    hint = f"ask for its {CARD_FILE}, and run `triplemint peers add` with it."
    return [warning(f"{card.name}'s card", "card_outdated", f"{card.name} has a newer card than you hold.", hint)]
