"""The exchange of records with one peer. A party relays all that it knows, so the proposer need not stay online.

A message is empty (a heartbeat), an `Update` in JSON, or a zero byte followed by a proposal's id and its program.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator

from pydantic import ValidationError
from websockets.exceptions import ConnectionClosed

from triplemint.common.errors import CheckFailed, TriplemintError
from triplemint.common.mpc.channel import malformed
from triplemint.common.mpc.hashing import DIGEST_BYTES
from triplemint.common.net.mesh import Mesh
from triplemint.common.net.websocket import FrameConnection
from triplemint.online.proposals.ledger import Ledger
from triplemint.online.proposals.messages import MAX_PROGRAM_BYTES, DecisionKind, Update
from triplemint.online.proposals.store import Entry

# Room for the longest reason from every party of the largest cluster, in each kind of decision.
_UPDATE_BYTES = 640 << 10
_PROGRAM = b"\0"
_HEADER_BYTES = len(_PROGRAM) + DIGEST_BYTES
_HEARTBEAT_SECONDS, _SILENCE_SECONDS = 5.0, 25.0
_RECONNECT_SECONDS, _PENALTY_SECONDS = 0.2, 5.0
# A peer may have ignored a record for lack of room, so all are sent again this often.
_REPEAT_SECONDS = 3600.0

log = logging.getLogger(__name__)


class Exchange:
    """What this party and one peer have told each other over one link."""

    def __init__(self, ledger: Ledger, peer: int) -> None:
        self.peer = peer
        self._ledger = ledger
        self._sent: dict[bytes, tuple[int, bool]] = {}
        self._heard: dict[bytes, frozenset[tuple[int, DecisionKind]]] = {}
        self._wanted: set[bytes] = set()
        self._programs_sent: set[bytes] = set()

    def has_heard(self, entry: Entry) -> bool:
        """Return whether the peer has confirmed all the decisions that this party knows, and has the program."""
        return entry.record.keys <= self._heard.get(entry.id, frozenset()) and entry.id not in self._wanted

    def outgoing(self) -> Iterator[bytes]:
        """Yield messages until the peer has been told everything.

        Proposals that have ended come first. The peer would otherwise reject a new one that reuses a name or its room.
        They come in the order in which they ended, so that a peer that was down ranks them as this party does.
        """
        entries = self._ledger.store.entries
        while due := [entry for entry in entries.values() if self._sent.get(entry.id) != _version(entry)]:
            due.sort(key=lambda entry: entry.rank)
            for entry in [entry for entry in due if not entry.is_open] or due[:1]:
                self._sent[entry.id] = _version(entry)
                yield Update(record=entry.record, wants_program=entry.lacks_program).model_dump_json().encode()
        for id in self._wanted - self._programs_sent:
            if id in entries and "program" in entries[id].parts:
                self._programs_sent.add(id)
                yield _PROGRAM + id + self._ledger.store.read(entries[id], "program")

    def incoming(self, message: bytes) -> None:
        """Take in one message, or raise `CheckFailed`. A program is only hashed here, never parsed."""
        ledger = self._ledger
        if message.startswith(_PROGRAM):
            if (entry := ledger.store.entries.get(message[len(_PROGRAM) : _HEADER_BYTES])) and entry.lacks_program:
                ledger.add_program(self.peer, entry, message[_HEADER_BYTES:])
        elif message:
            try:
                update = Update.model_validate_json(message[:_UPDATE_BYTES])
            except ValidationError:
                raise malformed(self.peer, "a proposal that cannot be read") from None
            if entry := ledger.merge(self.peer, update.record):
                # A new link starts with all the old records, for which nobody waits.
                if entry.is_open or entry.id in self._heard:
                    ledger.changes.notify()
                self._heard[entry.id] = update.record.keys
                (self._wanted.add if update.wants_program else self._wanted.discard)(entry.id)

    def repeat(self) -> None:
        """Have every record sent again, and drop the notes on proposals that were forgotten."""
        self._sent.clear()
        for id in self._heard.keys() - self._ledger.store.entries.keys():
            del self._heard[id]
            self._wanted.discard(id)
            self._programs_sent.discard(id)


def _version(entry: Entry) -> tuple[int, bool]:
    return len(entry.record.decisions), entry.lacks_program


async def keep_exchanging(
    mesh: Mesh, ledger: Ledger, peer: int, linked: dict[int, Exchange], on_cheating: Callable[[CheckFailed], None]
) -> None:
    """Exchange records with a peer, and reconnect for ever. The peer is in `linked` while its link is up."""
    while True:
        link, pause = await mesh.link(peer, "proposals", _HEADER_BYTES + MAX_PROGRAM_BYTES), _RECONNECT_SECONDS
        linked[peer] = exchange = Exchange(ledger, peer)
        ledger.changes.notify()
        tasks = [asyncio.create_task(_send(link, exchange, ledger)), asyncio.create_task(_receive(link, exchange))]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for problem in [task.exception() for task in ended]:
                if problem:
                    raise problem
        except (ConnectionClosed, TimeoutError):
            pass
        except TriplemintError as error:
            log.warning("cannot exchange proposals with party %d: %s", peer, error.detail)
            pause = _PENALTY_SECONDS
            if isinstance(error, CheckFailed):
                on_cheating(error)
        finally:
            for task in tasks:
                task.cancel()
            mesh.hang_up(link)
            del linked[peer]
            ledger.changes.notify()
        await asyncio.sleep(pause)


async def _send(link: FrameConnection, exchange: Exchange, ledger: Ledger) -> None:
    clock = asyncio.get_running_loop().time
    beat_at = repeated_at = clock()
    while True:
        seen = ledger.changes.count
        if clock() - repeated_at >= _REPEAT_SECONDS:
            repeated_at = clock()
            exchange.repeat()
        for message in exchange.outgoing():
            await link.send(message)
            await asyncio.sleep(0)
        if clock() - beat_at >= _HEARTBEAT_SECONDS:
            beat_at = clock()
            await link.send(b"")
        await ledger.changes.since(seen, _HEARTBEAT_SECONDS)


async def _receive(link: FrameConnection, exchange: Exchange) -> None:
    clock = asyncio.get_running_loop().time
    while True:
        received = link.bytes_received
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                message = await link.recv(decode=False)
        except TimeoutError:
            # A long message on a slow link is not silence.
            if link.bytes_received == received:
                raise
            continue
        began = clock()
        exchange.incoming(message)
        # A peer that sends without pause gets at most half of the event loop's time.
        await asyncio.sleep(clock() - began)
