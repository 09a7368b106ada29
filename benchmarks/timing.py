"""Look for timing leaks in the Rust code: `python -m benchmarks.timing`. See docs/design/constant-time.md.

Each routine runs on a fixed secret and on random ones, in a random order. The exit code is 1 if the two classes differ
for a routine that should be constant-time, or do not differ for a control.
"""

import argparse
import gc
import random
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from benchmarks.timing_statistics import FEWEST, THRESHOLD, Comparison, compare, levelled
from triplemint.common.algebra.field import Accumulator, Vector, expand, extrapolate
from triplemint.common.algebra.group import Points, commit_encoded, use_kernel
from triplemint.common.algebra.ring import MiddleProduct, RingElement, SmallPolynomial
from triplemint.offline import _modexp, gmpy2_kernel
from triplemint.offline.modexp import available_kernels

Call = Callable[[], object]
Claim = Literal["constant", "control", "none"]

ROWS = 8
ELEMENTS = 64
# This many calls are prepared together, and then timed one after another.
ROUND = 64

rng = random.Random(0)


@dataclass(frozen=True)
class Case:
    """`prepare` takes a secret of `size` bytes, which are zeros in the fixed class, and returns the call to time."""

    name: str
    size: int
    prepare: Callable[[bytes], Call]
    claim: Claim = "constant"


def odd(data: bytes) -> bytes:
    """Return an odd modulus of full length. Zeros give the sparsest."""
    return bytes([data[0] | 1]) + data[1:-1] + bytes([data[-1] | 0x80])


def kernel_cases(kernel: str) -> Iterator[Case]:
    """Yield a kernel's cases, sized as for P² at 2048 bits. Exponents are short, as leaks show best in short calls."""
    rows = {"ifma": 8, "avx2": 4}.get(kernel, 1)
    new = gmpy2_kernel.Ring if kernel == "gmpy2" else partial(_modexp.Ring, kernel)
    root, base = 2**1024 - 105, rng.getrandbits(2040)
    ring = new(root.to_bytes(128, "little"), True, 256)
    comb = ring.comb(base.to_bytes(256, "little"), 4, pow(base, -1, root).to_bytes(128, "little"))
    numbers, exponents = (rng.randbytes(256 * rows), 256), (rng.randbytes(2 * rows), 2)

    def case(name: str, size: int, prepare: Callable[[bytes], Call]) -> Case:
        return Case(f"{kernel}: {name}", size, prepare, "none" if kernel == "gmpy2" else "constant")

    def power(ring: _modexp.Ring | gmpy2_kernel.Ring, bases: tuple[bytes, int], exponents: tuple[bytes, int]) -> Call:
        return partial(ring.power_product, rows, None, [(bases, exponents)])

    def fixed_power(base: bytes) -> Call:
        return partial(ring.comb(base, 1, base[:128]).power_product, rows, None, [], (exponents[0][:rows], 1))

    yield case("power, secret exponent", 2 * rows, lambda s: power(ring, numbers, (s, 2)))
    yield case("power, secret base", 256 * rows, lambda s: power(ring, (s, 256), exponents))
    yield case("power, secret modulus", 128, lambda s: power(new(odd(s), True, 256), numbers, exponents))
    yield case("product, secret factor", 256 * rows, lambda s: partial(ring.dot, rows, [((s, 256), numbers)]))
    yield case(
        "encoding, secret plaintext", 192 * rows, lambda s: partial(ring.power_product, rows, None, [], (s, 192))
    )
    yield case("constants of a secret modulus", 32, lambda s: partial(new, odd(s), True, 64))
    if kernel == "gmpy2":
        return
    yield case("comb, secret exponent", 4 * rows, lambda s: partial(comb.power_product, rows, None, [], (s, 4)))
    small = _modexp.Ring(kernel, odd(rng.randbytes(24)), True, 48)
    yield case("comb, building for a secret base", 72, lambda s: partial(small.comb, s[:48], 1, s[48:]))
    yield case("comb, secret table", 256, fixed_power)

    def commit(secret: bytes) -> Call:
        return partial(commit_encoded, *vectors(secret, 3))

    # The kernel is chosen for the whole process, so this case must run before the next one is generated.
    use_kernel(kernel)
    yield case("commitment", 3 * 64 * 2 * rows, commit)


def vectors(secret: bytes, count: int) -> list[Vector]:
    size = len(secret) // count
    return [Vector.reduce(secret[k * size : (k + 1) * size], 64) for k in range(count)]


def algebra_cases() -> Iterator[Case]:
    (public,) = vectors(rng.randbytes(64 * ELEMENTS), 1)
    point = Points.from_uniform_bytes(rng.randbytes(64))

    def field(name: str, prepare: Callable[[Vector], Call]) -> Case:
        return Case(f"field: {name}", 64 * ELEMENTS, lambda s: prepare(*vectors(s, 1)))

    yield field("sum", lambda x: partial(x.__add__, public))
    yield field("difference", lambda x: partial(x.__sub__, public))
    yield field("negative", lambda x: x.__neg__)
    yield field("product", lambda x: partial(x.__mul__, public))
    yield field("dot product", lambda x: partial(x.dot, public))
    yield field("matrix product", lambda x: partial(x.row_products, public, 16))
    yield field("sum of products", lambda x: partial(Vector.sum_of_products, [(x, public)] * 3))
    yield field("sum by rows", lambda x: partial(x.row_dots, public[:16]))
    yield field("accumulation", lambda x: partial(Accumulator(ELEMENTS).add, x))
    yield field("extrapolation", lambda x: partial(extrapolate, [x, public], 2))
    yield field("inverse", lambda x: x.inverse)
    yield field("to bytes", lambda x: x.to_bytes)
    yield field("from bytes", lambda x: partial(Vector.from_bytes, x.to_bytes()))
    yield Case("field: from int64", 8 * ELEMENTS, lambda s: partial(Vector.from_int64, np.frombuffer(s, np.int64)))
    yield Case("field: reduction", 96 * ELEMENTS, lambda s: partial(Vector.reduce, s, 96))
    yield Case("expanding a seed", 32 * ROWS, lambda s: partial(expand, bytes(32), s, 64))
    yield Case("dalek: commitment", 3 * 64, lambda s: partial(Points.commit, *vectors(s, 3)))

    def scale(secret: bytes) -> Call:
        return partial(point.vartime_scale, Vector.reduce(secret, 31))

    yield Case("control: vartime_scale", 31, scale, "control")
    # This one differs by about three additions among 300 operations on points.
    yield Case("control: vartime_scale, 16 secret bits", 2, lambda s: scale(s + b"\x55" * 29), "control")


def lattice_cases() -> Iterator[Case]:
    """Yield the lattice generator's cases. A secret is a seed, or the first few coefficients of a polynomial."""
    seed = rng.randbytes(32)
    public, noise = RingElement.vartime_uniform(seed, seed), SmallPolynomial.noise(seed, seed)
    chirp = MiddleProduct(*vectors(rng.randbytes(64 * 2 * ELEMENTS), 1))

    def ring(name: str, prepare: Callable[[RingElement], Call]) -> Case:
        return Case(f"ring: {name}", 32, lambda s: prepare(RingElement.of(SmallPolynomial.ternary(seed, s))))

    yield Case("ring: ternary sampler", 32, lambda s: partial(SmallPolynomial.ternary, seed, s))
    yield Case("ring: noise sampler", 32, lambda s: partial(SmallPolynomial.noise, seed, s))
    yield Case("ring: transform", 32, lambda s: partial(RingElement.of, SmallPolynomial.noise(seed, s)))
    yield Case("ring: lift", 64 * ELEMENTS, lambda s: partial(RingElement.lift, *vectors(s, 1), noise))
    yield ring("sum", lambda x: partial(x.__add__, public))
    yield ring("difference", lambda x: partial(x.__sub__, public))
    yield ring("product", lambda x: partial(x.__mul__, public))
    yield ring("centring", lambda x: partial((x * public).centred_mod_p, RingElement.DEGREE))
    yield ring("to bytes", lambda x: x.to_bytes)
    yield Case("ring: middle product", 64 * ELEMENTS, lambda s: partial(chirp.apply, *vectors(s, 1)))


def all_cases() -> Iterator[Case]:
    for kernel in available_kernels():
        if kernel != "emulated":
            yield from kernel_cases(kernel)
    yield from algebra_cases()
    yield from lattice_cases()


def measure(case: Case, seconds: float) -> tuple[Comparison, int, float]:
    """Return the comparison, the number of calls, and their median time in nanoseconds."""
    classes: list[bool] = []
    timings: list[int] = []
    clock, end = time.perf_counter_ns, time.process_time() + seconds
    while time.process_time() < end or len(classes) < 8 * FEWEST:
        fixed = rng.sample([False, True] * (ROUND // 2), ROUND)
        # Both classes are made by the same steps, so that they lie alike in memory and in the caches.
        drawn = np.frombuffer(rng.randbytes(ROUND * case.size), np.uint8).reshape(ROUND, -1)
        calls = [case.prepare(row.tobytes()) for row in drawn * ~np.array(fixed)[:, None]]
        for call in calls:
            start = clock()
            call()
            timings.append(clock() - start)
        classes += fixed
    times, is_fixed = levelled(np.array(timings, np.float64), ROUND), np.array(classes)
    return compare(times[is_fixed], times[~is_fixed]), len(times), float(np.median(times))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="CPU time for each routine (default: 3)")
    parser.add_argument("--only", default="", help="run the controls, and the routines with this in their name")
    options = parser.parse_args()

    if not any(options.only in case.name for case in all_cases()):
        parser.error(f'no routine has "{options.only}" in its name')
    print(f"A routine is flagged if |t| > {THRESHOLD}.\n")
    print("| Routine | Calls | Median, µs | Resolution, ns | t | Verdict |\n|---|---:|---:|---:|---:|---|")

    gc.disable()
    failures = 0
    for case in all_cases():
        if options.only in case.name or case.claim == "control":
            found, calls, median = measure(case, options.seconds)
            failed = case.claim == ("constant" if found.differs else "control")
            failures += failed
            verdict = ("flagged" if found.differs else "not flagged") + (": FAILED" if failed else "")
            resolution = "" if found.differs else f"{found.resolution:,.0f}"
            figures = f"{calls:,} | {median / 1000:.1f} | {resolution} | {found.t:.1f}"
            print(f"| {case.name} | {figures} | {verdict} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
