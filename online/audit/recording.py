"""A party's side of a transcript: record what a run consumed and opened, then prove and sign it with the other parties.

The run itself is the same as without a transcript, and has passed its own checks before this module sends anything. So
the two ρ's that are opened here belong to one more linear check, on values that all parties already know.
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, Accumulator, Vector, total
from triplemint.common.errors import CheckFailed, name_parties
from triplemint.common.mpc.session import OFFLOAD_THRESHOLD, ProtocolSession, decode, offload, offload_field
from triplemint.common.party.folder import PartyFolder
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared
from triplemint.common.stock import Kind, StockSpec
from triplemint.common.storage.database import DiskFull
from triplemint.online.audit.linear_check import Equation
from triplemint.online.audit.replay import trace
from triplemint.online.audit.sections import CHUNK_BYTES, Span, Spool, joined
from triplemint.online.audit.steps import read_steps
from triplemint.online.audit.transcript import COMPILER, Body, Header, Signer, Transcript
from triplemint.online.backends.interface import PackedShares, PartyContext, Stock, SyncSigner, split
from triplemint.online.backends.orlandi import Orlandi
from triplemint.online.backends.reblinding import has_constants, unblinded_collections
from triplemint.online.compiler.schedule import InputWire
from triplemint.online.memory_estimate import size_text
from triplemint.online.program import Program

ROUNDS = 3
# Beside a transcript's temporary files, the disk holds first the ρ's of its commitments, and then the stored copy.
_DISK_COPIES = 3
# In the order in which their commitments stand in a transcript.
_SOURCES = ("random", "bit", "triple", "load", "store")
# The columns of a packed sharing.
_RHOS, _COMMITMENT = slice(1, 3), 3


def require_disk_room(size: int, folder: PartyFolder) -> None:
    """Refuse a run if a transcript of `size` bytes would not fit on this disk. Call this before stock is spent."""
    needed = _DISK_COPIES * size
    if needed > CHUNK_BYTES and needed > (free := shutil.disk_usage(folder.path).free):
        raise DiskFull(
            f"party {folder.party} needs up to {size_text(needed)} for the transcript, and has {size_text(free)} free.",
            hint="its operator frees space on that disk, or the program runs without a transcript. No stock was spent.",
            party=folder.party,
        )


class TranscriptRecorder:
    """Pass `backend` to `run_schedule`, and call `conclude` once that has returned.

    What does not fit in a few megabytes goes to temporary files in `folder`.
    """

    def __init__(self, name: str, program: Program, spec: StockSpec, signers: Sequence[Signer], folder: Path) -> None:
        self._name = name
        self._program = program
        self._spec = spec
        self._signers = tuple(signers)
        self._log = _RunLog(folder)

    def backend(self, context: PartyContext) -> Orlandi:
        schedule = self._program.schedule(self._spec.security)
        return _RecordedOrlandi(context, schedule.inputs, self._log)

    async def conclude(self, session: ProtocolSession, signer: SyncSigner) -> Transcript:
        """Build, prove and sign the transcript. A party signs only what it has verified as an auditor would."""
        body, equation, own_rhos = await offload(OFFLOAD_THRESHOLD, lambda: self._assemble(session))

        # Shares of the ρ's are sent only for coefficients that every party has derived too.
        digests = await session.exchange("transcript", body.digest)
        if differing := [peer for peer in session.peers if digests[peer] != body.digest]:
            detail = f"{name_parties(differing)} and party {session.party} recorded different transcripts."
            raise CheckFailed(detail, check="transcript")

        shares = await session.exchange("proof", own_rhos.to_bytes())
        proof = total(decode(Vector.from_bytes, party, data) for party, data in shares.items()).to_bytes()
        try:
            equation.verify(proof)
        except CheckFailed:
            raise CheckFailed("some party cheated: the transcript's proof does not hold.", check="proof") from None

        transcript = Transcript(body, proof)
        signatures = await session.exchange("signature", signer.sign(transcript.statement(session.party)))
        for peer in session.peers:
            signer.verify(peer, transcript.statement(peer), signatures[peer])
        return replace(transcript, signatures=b"".join(signatures.values()))

    def _assemble(self, session: ProtocolSession) -> tuple[Body, Equation, Vector]:
        log, spec = self._log, self._spec
        opened = log.opened.span()
        ports = trace(self._program, spec.security, log.shifts, opened, lambda step: log.steps.append(step.to_bytes()))
        header = Header(
            compiler=COMPILER,
            computation=self._name,
            session=session.id.hex(),
            security=spec.security,
            insecure=spec.insecure,
            parties=self._signers,
            program=self._program.name,
            ports=ports,
        )
        commitments, rhos = _in_order(log.commitments), _in_order(log.rhos)
        body = Body(header.model_dump_json().encode(), self._program.graph_json, log.steps.span(), commitments, opened)
        own_rhos = Accumulator(2)

        def weigh_rhos(place: int, weights: Vector) -> None:
            pairs = bytes(rhos[2 * ELEMENT_BYTES * place : 2 * ELEMENT_BYTES * (place + len(weights))])
            own_rhos.add(Vector.concatenate([rho.dot(weights) for rho in Vector.columns(pairs, 2, (0, 1))]))

        equation = Equation.of(body, read_steps(body.steps), weigh_rhos)
        log.rhos.clear()
        return body, equation, own_rhos.finish()


class _RunLog:
    """The commitments that a run has used, this party's shares of their ρ's, and what it has opened."""

    def __init__(self, folder: Path) -> None:
        self.commitments = {source: Spool(folder) for source in _SOURCES}
        self.rhos = {source: Spool(folder) for source in _SOURCES}
        self.opened, self.steps = Spool(folder), Spool(folder)
        self.shifts: dict[str, int] = {}

    def note(self, source: str, packed: bytes) -> None:
        sharings = np.frombuffer(packed, np.uint8).reshape(-1, 4, ELEMENT_BYTES)
        self.commitments[source].append(sharings[:, _COMMITMENT].tobytes())
        self.rhos[source].append(sharings[:, _RHOS].tobytes())


def _in_order(spools: Mapping[str, Spool]) -> Span:
    return joined([spools[source].span() for source in _SOURCES])


class _RecordedStock:
    def __init__(self, stock: Stock, log: _RunLog) -> None:
        self._stock = stock
        self._log = log

    async def take(self, kind: Kind, count: int) -> bytes:
        items = await self._stock.take(kind, count)
        await offload_field(3 * count, lambda: self._log.note(kind, items))
        return items


class _RecordedOpener(Opener):
    def __init__(self, session: ProtocolSession, inputs: Sequence[InputWire], note: Callable[[Vector], None]) -> None:
        super().__init__(session)
        self._inputs: Sequence[InputWire] = [entry for entry in inputs if entry.wire.size]
        self._note = note

    async def announce(self, values: Vector, lengths: Mapping[int, int]) -> dict[int, Vector]:
        """Note the masked inputs, which are announced first. Of wide masks, only the parties' sum is noted."""
        announced = await super().announce(values, lengths)
        if not self._inputs:
            self._note(total(announced.values()))
            return announced
        parts = {
            party: iter(split(masked, (entry.wire.size for entry in self._inputs if entry.party == party)))
            for party, masked in announced.items()
        }
        for entry in self._inputs:
            self._note(next(parts[entry.party]))
        self._inputs = ()
        return announced

    async def open_masked(self, masked: PedersenShared, *, commit_first: bool = False) -> Vector:
        self._note(opened := await super().open_masked(masked, commit_first=commit_first))
        return opened


class _RecordedOrlandi(Orlandi):
    def __init__(self, context: PartyContext, inputs: Sequence[InputWire], log: _RunLog) -> None:
        opener = _RecordedOpener(context.session, inputs, lambda values: log.opened.append(values.to_bytes()))
        super().__init__(context._replace(stock=_RecordedStock(context.stock, log)), opener)
        self._log = log

    async def recover(self, given: Sequence[PackedShares]) -> list[bytes]:
        self._log.shifts = {load.name: packed.shift for load, packed in zip(self._schedule.loads, given, strict=True)}
        return await super().recover(given)

    async def pack(self, secret: PedersenShared) -> bytes:
        """Reblind constants now, so that a later transcript can load exactly the commitments that this one stores."""
        packed = await super().pack(secret)
        if has_constants(packed):
            packed = await self._reblind_in_chunks(packed)
        self._log.note("store", packed)
        return packed

    async def prepare_loads(self, loads: Mapping[str, bytes]) -> list[bytes]:
        for packed in (prepared := await super().prepare_loads(loads)):
            self._log.note("load", packed)
        return prepared

    def _loads_to_reblind(self, loads: Mapping[str, bytes]) -> set[str]:
        """Name every load with constants, as any secret may be a copy of a collection's rows from before reblinding."""
        return unblinded_collections(loads) | {name for name, packed in loads.items() if has_constants(packed)}
