"""Runs one export with the other engines: connect, agree on the counts, reserve the stock, and convert it."""

import time

from triplemint.common.errors import ProgramMismatch
from triplemint.common.mpc.channel import FrameChannel
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.online.engine.agreement import agree_on_program
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.result_store import Stats
from triplemint.online.engine.runner import AGREEMENT_BYTES, Observer
from triplemint.online.export.conversion import Conversion, Files, export_cost
from triplemint.online.export.request import ExportRequest
from triplemint.online.interpreter import Outcome


async def run_export(
    engine: Engine, rendezvous: Rendezvous, name: str, request: ExportRequest, files: Files, observer: Observer
) -> None:
    """Run this party's side. Shares go only to `files`, and the outcome that `observer` gets has no outputs."""
    runner, cost, timeout = engine.runner, export_cost(request, len(engine.folder.cluster)), request.timeout
    with rendezvous:
        await rendezvous.complete(timeout)
        async with rendezvous.channel(timeout=timeout, backlog=cost.backlog + AGREEMENT_BYTES) as channel:
            session = await _agree(channel, engine.folder.cluster.id, name, request)
            began = time.perf_counter()
            with runner.memory.claim(name, cost.memory):
                observer.running()
                async with runner.reserved(channel, session, name, request.spec, cost, timeout, observer) as progress:
                    conversion = Conversion(session, progress, files)
                    progress.backend = backend = conversion.backend
                    observer.starting(progress)
                    await conversion.run(request.counts)
    stats = Stats(
        seconds=round(time.perf_counter() - began, 6),
        rounds=backend.rounds,
        check_rounds=backend.check_rounds,
        bytes_sent=channel.bytes_sent,
        used=cost.needs,
    )
    observer.succeeded(Outcome({}, stats.rounds, stats.check_rounds, stats.used, [], []), stats)


async def _agree(channel: FrameChannel, cluster_id: bytes, name: str, request: ExportRequest) -> ProtocolSession:
    try:
        return await agree_on_program(channel, cluster_id, name, request.digest, request.spec)
    except ProgramMismatch as mismatch:
        if "another program" in mismatch.detail:
            mismatch.detail = f"party {mismatch.party} did not ask for this export, which has {request.options}."
            mismatch.hint = "agree on the counts, and export again. No stock was spent."
        raise
