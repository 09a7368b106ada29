"""One party that times single commands of the Orlandi paper over the real links, as the paper's benchmarks did.

    python -m triplemint.bench.processes.orlandi_party FOLDER '[[COMMAND, ARGUMENT…]…]'

No job can ask for TripleGen alone, Mul alone, or RandomTriple with a given d and λ. The keys have the paper's 1024
bits, and whatever is made is discarded. It prints each command's elapsed and CPU seconds as JSON.
"""

import asyncio
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triplemint.common.algebra.group import use_kernel
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.net.mesh import Mesh
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.party.folder import PartyFolder
from triplemint.common.pedersen.commitments import Committed, unpack_items
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, Triples
from triplemint.offline.batch import Batch
from triplemint.offline.orlandi.batch import make_batch
from triplemint.offline.orlandi.rand import verified_rand
from triplemint.offline.orlandi.seeds import SeededRandomness
from triplemint.offline.orlandi.triplegen import triple_gen
from triplemint.offline.paillier.scheme import Scheme
from triplemint.offline.plan import INSECURE_KEY_BITS, BatchPlan, JobSpec

_TIMEOUT = 900.0
_BACKLOG = 1 << 28


@dataclass
class Commands:
    session: ProtocolSession
    kernel: str
    operands: tuple[Committed, ...] = ()

    async def triple_gen(self, count: int) -> None:
        seeds = SeededRandomness.fresh(self.session, Scheme("subgroup", INSECURE_KEY_BITS, self.kernel), 1, count)
        await triple_gen(self.session, seeds, lambda fraction: None)

    async def random_triple(self, s: int, d: int, lam: int, m: int) -> bytes:
        spec = JobSpec(count=m, security=s, distillation="paper", key_bits=INSECURE_KEY_BITS, insecure=True)
        size = 2 * d + 1
        plan = BatchPlan(repeat=1, buckets=m, bucket_size=size, tolerated=d, tested=lam * size * m, outputs=m)
        return await make_batch(self.session, Batch(spec, plan, self.kernel))

    async def make_operands(self, count: int) -> None:
        x, y = [await verified_rand(Opener(self.session), count) for _ in range(2)]
        self.operands = (x, y, *unpack_items("triple", await self.random_triple(1, 0, 1, count)))

    async def mul(self, times: int) -> None:
        """Multiply the operands and check the openings. The operands never change, so the triples can be reused."""
        for _ in range(times):
            opener = Opener(self.session)
            x, y, a, b, c = (PedersenShared.of(self.session.party, operand) for operand in self.operands)
            await opener.mul(x, y, Triples(a, b, c))
            await opener.check()


async def _time(folder: PartyFolder, script: list[list[Any]]) -> list[tuple[float, float]]:
    mesh, times = Mesh(folder, "node"), []
    async with mesh.listening():
        with Rendezvous(mesh, "bench") as rendezvous:
            await rendezvous.complete(_TIMEOUT)
            async with rendezvous.channel(timeout=_TIMEOUT, backlog=_BACKLOG) as channel:
                commands = Commands(await ProtocolSession.start(channel, folder.cluster.id, {}), folder.settings.kernel)
                for name, *arguments in script:
                    await commands.session.confirm()
                    began, cpu = time.perf_counter(), time.process_time()
                    await getattr(commands, name)(*arguments)
                    times.append((time.perf_counter() - began, time.process_time() - cpu))
    return times


if __name__ == "__main__":
    own = PartyFolder(Path(sys.argv[1]))
    use_kernel(own.settings.kernel)
    print(json.dumps(asyncio.run(_time(own, json.loads(sys.argv[2])))))
