"""One party that runs single commands of the Orlandi paper, as its benchmarks did, over the real links.

No job can ask for these: TripleGen alone, Mul alone, or RandomTriple with a given d and λ. The keys have the paper's
1024 bits, and whatever is made is thrown away.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from triplemint.bench.child import answer, requests
from triplemint.common.commitments import Committed, unpack_items
from triplemint.common.folder import PartyFolder
from triplemint.common.gathering import Gathering
from triplemint.common.mesh import Mesh
from triplemint.common.opening import Opener
from triplemint.common.session import Session
from triplemint.common.sharing import Shared, Triples
from triplemint.offline.batch import Batch, make_batch
from triplemint.offline.draws import Draws
from triplemint.offline.paillier import Scheme
from triplemint.offline.plan import INSECURE_KEY_BITS, BatchPlan, JobSpec
from triplemint.offline.publishing import committing_on
from triplemint.offline.rand import verified_rand
from triplemint.offline.triplegen import triple_gen

_PATIENCE = 900.0
_BACKLOG = 1 << 28


@dataclass
class Commands:
    session: Session
    kernel: str
    operands: tuple[Committed, ...] = ()

    async def triple_gen(self, count: int) -> None:
        draws = Draws.fresh(self.session, Scheme("subgroup", INSECURE_KEY_BITS, self.kernel), 1, count)
        await triple_gen(self.session, draws, lambda fraction: None)

    async def random_triple(self, s: int, d: int, lam: int, m: int) -> bytes:
        spec = JobSpec(count=m, security=s, distillation="paper", key_bits=INSECURE_KEY_BITS, insecure=True)
        size = 2 * d + 1
        plan = BatchPlan(repeat=1, buckets=m, bucket_size=size, tolerated=d, tested=lam * size * m, outputs=m)
        return await make_batch(self.session, Batch(spec, plan, self.kernel))

    async def prepare_mul(self, count: int) -> None:
        x, y = [await verified_rand(Opener(self.session), count) for _ in range(2)]
        self.operands = (x, y, *unpack_items("triple", await self.random_triple(1, 0, 1, count)))

    async def mul(self, times: int) -> None:
        """With the check of its openings. The factors are random and stay the same, so the triples can serve again."""
        for _ in range(times):
            opener = Opener(self.session)
            x, y, a, b, c = (Shared.of(self.session.party, operand) for operand in self.operands)
            await opener.mul(x, y, Triples(a, b, c))
            await opener.check()


async def serve(folder: PartyFolder) -> None:
    mesh = Mesh(folder, "node")
    async with mesh.listening():
        with Gathering(mesh, "bench") as gathering:
            await gathering.complete(_PATIENCE)
            async with gathering.channel(timeout=_PATIENCE, backlog=_BACKLOG) as channel:
                commands = Commands(await Session.start(channel, folder.cluster.id, {}), folder.settings.kernel)
                async for name, *arguments in requests():
                    command: Callable[..., Awaitable[object]] = getattr(commands, name)
                    await commands.session.confirm()
                    began, cpu = time.perf_counter(), time.process_time()
                    await command(*arguments)
                    answer({"wall": time.perf_counter() - began, "cpu": time.process_time() - cpu})


if __name__ == "__main__":
    own = PartyFolder(Path(sys.argv[1]))
    with committing_on(own.settings.kernel):
        asyncio.run(serve(own))
