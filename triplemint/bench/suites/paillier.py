"""The `paillier` suite: section 5 of the Orlandi paper, and the batched kernels against `phe`. All times are CPU."""

import secrets
import statistics
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, get_args

import gmpy2

from triplemint.bench.harness import Rows, Run, expect, table
from triplemint.bench.operations import PaillierBatch
from triplemint.bench.suites.published import TABLE_BUILD_MS
from triplemint.bench.tables import Row, prefixed
from triplemint.bench.usage import cpu_costs
from triplemint.offline.paillier.multiexp.encryption import METHODS, figure_3_bases
from triplemint.offline.paillier.scheme import PrivateKey, PublicKey, Scheme, Variant

_KEY_BITS = (1024, 2048, 3072, 4096)
_BATCHED = {
    "encrypt": "encrypt",
    "encrypt_crt": "encrypt, by the key's owner",
    "multiply": "ciphertext × 253 bits",
    "decrypt_crt": "decrypt",
}
_WITH_AND_WITHOUT_CRT = {
    "encrypt": "Encrypt",
    "encrypt_crt": "with CRT",
    "decrypt": "Decrypt",
    "decrypt_crt": "with CRT",
}


def _phe_note() -> str:
    if not find_spec("phe"):
        return "phe is not installed, so its figures are missing: `pip install phe` adds them."
    return f"phe {version('phe')} has the main variant, uses gmpy2, and takes one number at a time."


@table(kernel="Kernel", operation="Operation", cpu_us="µs", phe_cpu_us="phe, µs", speedup="Times phe's rate")
def batched(run: Run) -> Rows:
    """Paillier at 2048 bits, against phe.

    The kernels run the default subgroup variant, in batches, after their tables are built.
    """
    phe = PaillierBatch(Scheme("main", 2048, run.kernel), run.size(16, 2)).phe_subjects()
    for kernel in run.kernels():
        batch = PaillierBatch(Scheme("subgroup", 2048, kernel), run.size(64 if kernel == "gmpy2" else 512, 16))
        for key, ours in batch.subjects(_BATCHED).items():
            measured = run.compare(
                f"{kernel}: {_BATCHED[key]}", {"ours": ours} | ({"phe": phe[key]} if phe else {}), "phe"
            )
            yield {
                "kernel": kernel,
                "operation": _BATCHED[key],
                **measured["ours"],
                **prefixed("phe", measured.get("phe", {})),
            }
    yield _phe_note()


@table(bits="Bits", variant="Variant", **_WITH_AND_WITHOUT_CRT)
def variants(run: Run) -> Rows:
    """Paillier's variants, in ms for one number of a batch.

    Only a key's owner can encrypt with the Chinese remainder theorem (CRT).
    """
    for bits in run.size(_KEY_BITS, _KEY_BITS[:1]):
        counts = {variant: run.size(8 if variant == "main" else 64, 8) for variant in get_args(Variant)}
        batches = {
            variant: PaillierBatch(Scheme(variant, bits, run.kernel), count) for variant, count in counts.items()
        }
        rows = {variant: batch.subjects(_WITH_AND_WITHOUT_CRT) for variant, batch in batches.items()}
        if phe := batches["main"].phe_subjects():
            rows["phe"] = {key: phe[key] for key in ("encrypt", "decrypt_crt")}
        for variant, subjects in rows.items():
            measured = run.compare(f"{variant} at {bits} bits", subjects)
            yield {"bits": bits, "variant": variant, **{key: costs["cpu_ms"] for key, costs in measured.items()}}
    yield _phe_note()


@table(
    method="Method",
    k="k",
    **{f"ms_{bits}": f"{bits} bits" for bits in _KEY_BITS},
    products="Products",
    entries="Entries",
    table_ms="Table, ms",
    paper_table_ms="Paper's table, ms",
)
def multiexp(run: Run) -> Rows:
    """Orlandi, section 5: one encryption g^(m + rN) on gmpy2, in ms.

    As in the paper, m and r have a quarter of N's bits, and tables are built beforehand. The last four columns are for
    2048 bits, and products include squarings.
    """
    rows: dict[tuple[str, int | None], Row] = {}
    # The last size sets the columns that are not per size.
    for bits in run.size((1024, 3072, 4096, 2048), (1024, 2048)):
        key = PrivateKey.generate(Scheme("subgroup", bits, run.kernel)).public
        rows = {name: {**rows.get(name, {}), **row} for name, row in _encryptions(run, key).items()}
    for (method, k), row in rows.items():
        yield {"method": method, "k": k, "paper_table_ms": TABLE_BUILD_MS.get((method, k)), **row}


def _encryptions(run: Run, key: PublicKey) -> dict[tuple[str, int | None], Row]:
    """Time each method of encrypting under one key, for each window size k."""
    n, bits, bases = key.n, key.scheme.bits // 4, figure_3_bases(key)
    pairs = [(secrets.randbits(bits), secrets.randbits(bits)) for _ in range(run.size(4096 // bits, 1))]

    def two_powers(m: int, r: int) -> Any:
        return gmpy2.powmod(bases[0], m, n * n) * gmpy2.powmod(bases[1], r, n * n) % (n * n)

    def encrypt_all(encrypt: Callable[[int, int], Any]) -> object:
        return [encrypt(m, r) for m, r in pairs]

    ways: dict[tuple[str, int | None], Callable[[int, int], Any]] = {
        ("main variant, g = N + 1", None): lambda m, r: (1 + m * n) * gmpy2.powmod(r, n, n * n) % (n * n),
        ("two calls of powmod", None): two_powers,
    }
    rows: dict[tuple[str, int | None], Row] = {name: {} for name in ways}
    for name, method in METHODS.items():
        for k in (2, 3, 4, 5):
            powers = (build := partial(method, bases, n * n, bits, k))()
            expect(powers.vartime_power(*pairs[0]) == two_powers(*pairs[0]))
            products = round(statistics.mean(sum(powers.vartime_cost(*pair)) for pair in pairs))
            rows[name, k] = {"entries": powers.entries, "table_ms": cpu_costs(build)["cpu_ms"], "products": products}
            ways[name, k] = powers.vartime_power
    subjects = {name: partial(cpu_costs, partial(encrypt_all, way), len(pairs)) for name, way in ways.items()}
    measured = run.compare(f"{len(ways)} ways to encrypt at {key.scheme.bits} bits", subjects)
    return {name: {**row, f"ms_{key.scheme.bits}": measured[name]["cpu_ms"]} for name, row in rows.items()}
