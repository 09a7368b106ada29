"""A party's side of a transcript: remember what a run took and opened, then prove it and sign it with all the others.

The run itself is as without a transcript, and has passed its own checks before any of this speaks. So the two ρ's that
are opened here are those of one more linear check on values that all parties know.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from triplemint.common.errors import CheckFailed, name_parties
from triplemint.common.field import ELEMENT_BYTES, Vector, total
from triplemint.common.opening import Opener
from triplemint.common.session import THREAD_WORTHY, Session, compute, decode
from triplemint.common.sharing import Shared
from triplemint.common.stock import Grade, Kind
from triplemint.online.audit.equation import Equation
from triplemint.online.audit.steps import read_steps
from triplemint.online.audit.tracing import program_text, trace
from triplemint.online.audit.transcript import COMPILER, Body, Header, Signer, Transcript
from triplemint.online.backends.interface import Notary, Packed, Seat, Stock, split
from triplemint.online.backends.orlandi import Orlandi
from triplemint.online.collections.blinding import ReblindingOrlandi, has_constants, unblinded_collections
from triplemint.online.compiler.schedule import Schedule
from triplemint.online.program import Program

ROUNDS = 3
# In the order in which their commitments stand in a transcript.
_SOURCES = ("random", "bit", "triple", "load", "store")
# The columns of a packed sharing.
_RHO1, _RHO2, _COMMITMENT = 1, 2, 3


class Recording:
    """Give `start` to `run_schedule`, and call `conclude` once that has returned."""

    def __init__(self, name: str, program: Program, grade: Grade, signers: Sequence[Signer]) -> None:
        self._name = name
        self._program = program
        self._grade = grade
        self._signers = tuple(signers)
        self._notes = _Notes()

    def start(self, schedule: Schedule, seat: Seat) -> Orlandi:
        return _RecordedOrlandi(schedule, seat, self._notes)

    async def conclude(self, session: Session, notary: Notary) -> Transcript:
        """A party signs only what it has verified as an auditor would."""
        body, equation, own_rhos = await compute(THREAD_WORTHY, lambda: self._assemble(session))

        # Shares of ρ's go out only for coefficients that every party has derived too.
        digests = await session.exchange("transcript", body.digest)
        if differing := [peer for peer in session.peers if digests[peer] != body.digest]:
            detail = f"{name_parties(differing)} and party {session.party} recorded different transcripts."
            raise CheckFailed(detail, check="transcript")

        shares = await session.exchange("proof", own_rhos.to_bytes())
        proof = total(decode(Vector.from_bytes, party, data) for party, data in shares.items()).to_bytes()
        try:
            await compute(len(equation.weights), lambda: equation.verify(body.commitments, proof))
        except CheckFailed:
            raise CheckFailed("some party cheated: the transcript's proof does not hold.", check="proof") from None

        transcript = Transcript(body, proof)
        signatures = await session.exchange("signature", notary.sign(transcript.statement(session.party)))
        for peer in session.peers:
            notary.verify(peer, transcript.statement(peer), signatures[peer])
        return replace(transcript, signatures=b"".join(signatures.values()))

    def _assemble(self, session: Session) -> tuple[Body, Equation, Vector]:
        notes, grade = self._notes, self._grade
        opened = Vector.concatenate(notes.opened)
        ports, steps = trace(self._program, grade.security, notes.shifts, opened)
        header = Header(
            compiler=COMPILER,
            computation=self._name,
            session=session.id.hex(),
            security=grade.security,
            insecure=grade.insecure,
            parties=self._signers,
            program=self._program.name,
            ports=ports,
        )
        commitments, text = notes.column(_COMMITMENT), program_text(self._program)
        body = Body(header.model_dump_json().encode(), text, steps, commitments, opened.to_bytes())
        equation = Equation.of(body, read_steps(steps), opened)
        rhos = [Vector.from_bytes(notes.column(column)).dot(equation.weights) for column in (_RHO1, _RHO2)]
        return body, equation, Vector.concatenate(rhos)


class _Notes:
    def __init__(self) -> None:
        self.sharings: dict[str, list[bytes]] = {source: [] for source in _SOURCES}
        self.opened: list[Vector] = []
        self.shifts: dict[str, int] = {}

    def column(self, column: int) -> bytes:
        packed = (np.frombuffer(data, np.uint8) for source in _SOURCES for data in self.sharings[source])
        return b"".join(data.reshape(-1, 4, ELEMENT_BYTES)[:, column].tobytes() for data in packed)


class _RecordedStock:
    def __init__(self, stock: Stock, notes: _Notes) -> None:
        self._stock = stock
        self._notes = notes

    async def take(self, kind: Kind, count: int) -> bytes:
        self._notes.sharings[kind].append(items := await self._stock.take(kind, count))
        return items


class _RecordedOpener(Opener):
    def __init__(self, session: Session, schedule: Schedule, note: Callable[[Vector], None]) -> None:
        super().__init__(session)
        self._entries = schedule.entries
        self._note = note

    async def announce(self, values: Vector, lengths: Mapping[int, int]) -> dict[int, Vector]:
        announced = await super().announce(values, lengths)
        parts = {
            party: iter(split(masked, (entry.wire.size for entry in self._entries if entry.party == party)))
            for party, masked in announced.items()
        }
        for entry in self._entries:
            self._note(next(parts[entry.party]))
        return announced

    async def open_masked(self, masked: Shared) -> Vector:
        self._note(opened := await super().open_masked(masked))
        return opened


class _RecordedOrlandi(ReblindingOrlandi):
    def __init__(self, schedule: Schedule, seat: Seat, notes: _Notes) -> None:
        opener = _RecordedOpener(seat.session, schedule, notes.opened.append)
        super().__init__(schedule, seat._replace(stock=_RecordedStock(seat.stock, notes)), opener)
        self._notes = notes

    async def recover(self, given: Sequence[Packed]) -> list[bytes]:
        self._notes.shifts = {load.name: packed.shift for load, packed in zip(self._schedule.loads, given, strict=True)}
        return await super().recover(given)

    async def pack(self, secret: Shared) -> bytes:
        """Constants are blinded now, so that a later transcript can load the very commitments that this one stores."""
        packed = await super().pack(secret)
        if has_constants(packed):
            packed = await self._reblind(packed)
        self._notes.sharings["store"].append(packed)
        return packed

    async def _prepare(self, loads: Mapping[str, bytes]) -> list[bytes]:
        self._notes.sharings["load"] = await super()._prepare(loads)
        return self._notes.sharings["load"]

    def _exposed(self, loads: Mapping[str, bytes]) -> set[str]:
        """Any stored secret may be a copy of a collection's rows from before those were blinded."""
        return unblinded_collections(loads) | {name for name, packed in loads.items() if has_constants(packed)}
