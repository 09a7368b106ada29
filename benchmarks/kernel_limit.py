"""What a triple's arithmetic costs, against the multiplier's limit: `python benchmarks/kernel_limit.py [KERNEL]`.

It times each step of one of three parties on a small batch, and weighs it by how often the plan for 12,000 triples
calls for it. The limit is the time in which the processor could make the step's multiplications and do nothing else.
"""

import argparse
import math
import os
import time
from collections.abc import Callable
from functools import partial

import gmpy2
import numpy as np

from triplemint.common.commitments import Shares
from triplemint.common.field import random_vector
from triplemint.offline import _modexp, publishing
from triplemint.offline.modexp import Numbers, available_kernels
from triplemint.offline.paillier import PrivateKey, Scheme
from triplemint.offline.plan import JobSpec
from triplemint.offline.planner import plan_job

PEERS = 2
# A step's rows, by kernel: enough that the cost of a call hardly counts.
ROWS = {"ifma": 256, "avx2": 128, "portable": 16, "gmpy2": 16}
REPEATS = 10
SATURATION = 20_000_000

Work = Callable[[], object]


def steps(key: PrivateKey, size: int) -> dict[str, tuple[float, Work]]:
    """Each step, and the rows of it that one triple takes."""

    def numbers(bits: int) -> Numbers:
        return np.frombuffer(os.urandom(size * math.ceil(bits / 8)), np.uint8).reshape(size, -1)

    spec, public = JobSpec(count=12_000), key.public
    plan = plan_job(spec, PEERS + 1).batch(0)
    made, tested = plan.candidates / plan.outputs, plan.tested / plan.outputs
    own = numbers(1536), numbers(public.scheme.nonce_bits)
    affine = numbers(253), numbers(1536), numbers(public.scheme.blinding_bits(spec.security))
    c, shares = key.encrypt(*own), Shares.blind(random_vector(size))
    committer = publishing.committer()
    by_party = dict.fromkeys(range(PEERS + 1), committer.commit(shares))
    return {
        "Encrypt an α": (made, partial(key.encrypt, *own)),
        "Check a peer's ciphertext": (2 * PEERS * made, partial(public.ciphertexts, c.to_bytes())),
        "Make a γ": (PEERS * made, partial(public.affine, c, *affine)),
        "Multiply two γ's": ((PEERS - 1) * made, partial(public.add, c, c)),
        "Decrypt": (made, partial(key.decrypt, c)),
        "Repeat a tested α": (PEERS * tested, partial(public.encrypt, *own)),
        "Repeat the tested γ's": (tested, partial(key.sum_of_affines, *own, [affine] * PEERS)),
        "Commit": (5 * (made + PEERS * tested) + 3, partial(committer.commit, shares)),
        "Add three commitments": (5 * made + 3, partial(committer.total, by_party)),
    }


def least_seconds(works: list[Work]) -> list[float]:
    """The works take turns, so that all of them meet the machine's quiet moments."""
    least = [math.inf] * len(works)
    for _ in range(REPEATS):
        for index, work in enumerate(works):
            start = time.process_time()
            work()
            least[index] = min(least[index], time.process_time() - start)
    return least


def multiplications(work: Work) -> int:
    before = _modexp.multiplications()
    work()
    return _modexp.multiplications() - before


def main(kernel: str) -> None:
    key = PrivateKey.generate(Scheme(kernel=kernel))
    size, lanes = ROWS[kernel], "portable" if kernel == "gmpy2" else kernel
    table, n = steps(key, size), key.public.n
    references = [partial(gmpy2.powmod, n // 3, n, n * n), partial(_modexp.saturate, lanes, SATURATION)]
    yardstick, saturation, *seconds = least_seconds([*references, *(work for _, work in table.values())])
    each = saturation / SATURATION

    print(f"Kernel {kernel}. A yardstick takes {yardstick * 1e3:.1f} ms, and a multiplication {each * 1e9:.3f} ns.\n")
    print("| Step | Rows a triple | µs a row | Multiplications a row | Limit, as a share | Yardsticks a triple |")
    print("|---|---:|---:|---:|---:|---:|")
    total = limit = 0.0
    for (name, (rows, work)), spent in zip(table.items(), seconds, strict=True):
        # GMP's multiplications cannot be counted.
        count, cost = multiplications(work) / size if lanes == kernel else 0, spent / size
        counted = f"{count:,.0f} | {count * each / cost:.0%}" if count else "|"
        print(f"| {name} | {rows:.2f} | {cost * 1e6:.1f} | {counted} | {rows * cost / yardstick:.3f} |")
        total, limit = total + rows * cost, limit + rows * count * each
    print(f"| All | | | | {f'{limit / total:.0%}' if limit else ''} | {total / yardstick:.3f} |")


if __name__ == "__main__":
    choices = [kernel for kernel in available_kernels() if kernel in ROWS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel", nargs="?", choices=choices, default=choices[0])
    chosen = parser.parse_args().kernel
    with publishing.committing_on(chosen):
        main(chosen)
