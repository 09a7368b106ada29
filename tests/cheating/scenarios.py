"""The scenarios that the fault sweep runs, by name. Each takes a folder of its own."""

from functools import partial

from tests.cheating.collecting import Answering, Asking, Closing, Opening
from tests.cheating.exporting import Exporting
from tests.cheating.preprocessing import DgknBatch, LatticeBatch, OrlandiBatch
from tests.cheating.programs import Audited, Computation, Joining, Storing, WideMasks
from tests.cheating.proposing import Proposing
from tests.cheating.sessions import LiveSession
from tests.offline.orlandi.batches import tiny
from tests.offline.orlandi.lattice.batches import lattice_batch
from tests.plain_stock import one_batch

_PROTOCOLS = ("orlandi", "dgkn")
_BY_A_PARTY = {
    **{
        f"orlandi-{distillation}-{variant}": partial(
            OrlandiBatch, tiny("triple", distillation, buckets=1, tolerated=tolerated, tested=1, paillier=variant)
        )
        for distillation, tolerated in (("packed", 0), ("paper", 1))
        for variant in ("subgroup", "main")
    },
    "orlandi-bit": partial(OrlandiBatch, tiny("bit", buckets=1, tested=1)),
    **{f"orlandi-lattice-{kind}": partial(LatticeBatch, lattice_batch(1, kind)) for kind in ("triple", "bit")},
    "orlandi-random": partial(OrlandiBatch, tiny("random")),
    **{
        f"dgkn-{generator}-{kind}": partial(DgknBatch, one_batch("dgkn", kind, 4, generator=generator))
        for generator in ("hyper", "prss")
        for kind in ("triple", "random", "bit")
    },
    **{f"{protocol}-computation": partial(Computation, protocol, {}) for protocol in _PROTOCOLS},
    **{f"{protocol}-joining": partial(Joining, protocol) for protocol in _PROTOCOLS},
    "orlandi-audited": Audited,
    "orlandi-wide-masks": WideMasks,
    "orlandi-export": Exporting,
    **{f"{protocol}-storing": partial(Storing, protocol, False) for protocol in _PROTOCOLS},
    "dgkn-recovering": partial(Storing, "dgkn", True),
    **{f"{protocol}-session": partial(LiveSession, protocol, False) for protocol in _PROTOCOLS},
    "orlandi-parting": partial(LiveSession, "orlandi", True),
    **{
        f"{protocol}-{stage.__name__.lower()}": partial(stage, protocol)
        for protocol in _PROTOCOLS
        for stage in (Opening, Answering, Closing)
    },
    "proposal": Proposing,
}
SCENARIOS = {
    **{f"{name}-{place}": partial(make, place) for name, make in _BY_A_PARTY.items() for place in ("first", "last")},
    **{f"{protocol}-asking": partial(Asking, protocol) for protocol in _PROTOCOLS},
}
