"""The `paillier` suite: section 5 of the Orlandi paper, and the batched kernels beside `phe`. All times are CPU."""

import math
import secrets
import statistics
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, get_args

import gmpy2

from triplemint.bench.frame import Part, Run, expect
from triplemint.bench.machine import cpu_of
from triplemint.bench.operations import Operations
from triplemint.bench.published import TABLE_BUILD_MS
from triplemint.bench.tables import Figure, Row, Table
from triplemint.offline.multiexp.encryption import METHODS, figure_3_bases
from triplemint.offline.paillier import PrivateKey, PublicKey, Scheme, Variant

KEY_BITS = (1024, 2048, 3072, 4096)
WINDOWS = (2, 3, 4, 5)
_OPERATIONS = {
    "encrypt": "encrypt",
    "encrypt_crt": "encrypt, by the key's owner",
    "multiply": "ciphertext × 253 bits",
    "decrypt_crt": "decrypt",
}


def batched(run: Run) -> Table:
    phe = _Phe.if_installed(Operations(Scheme("main", 2048, run.kernel), run.size(16, 2)))
    rows: list[Row] = []
    for kernel in run.kernels():
        ours = Operations(Scheme("subgroup", 2048, kernel), run.size(64 if kernel == "gmpy2" else 512, 16))
        for key, name in _OPERATIONS.items():

            def measure(ours: Operations = ours, key: str = key) -> dict[str, float]:
                us = 1e6 * ours.seconds(key)
                theirs = 1e6 * phe.seconds(key) if phe else 0
                return {"us": us} | ({"phe_us": theirs, "times_phe": theirs / us} if phe else {})

            rows.append({"kernel": kernel, "operation": name, **run.repeat(f"{kernel}: {name}", measure)})
    columns = {"kernel": "Kernel", "operation": "Operation", "us": "µs", "phe_us": "phe, µs", "times_phe": "Times phe"}
    note = "Ours is the default subgroup variant, in batches, once its tables are built."
    return Table("Paillier at 2048 bits, beside phe", columns, rows, [note, _Phe.note()])


def variants(run: Run) -> Table:
    keys = {"encrypt": "Encrypt", "encrypt_crt": "with CRT", "decrypt": "Decrypt", "decrypt_crt": "with CRT"}
    rows: list[Row] = []
    for bits in run.size(KEY_BITS, KEY_BITS[:1]):
        subjects: dict[str, Operations | _Phe] = {}
        for variant in get_args(Variant):
            count = run.size(8 if variant == "main" else 64, 8)
            subjects[variant] = ours = Operations(Scheme(variant, bits, run.kernel), count)
            if variant == "main" and (phe := _Phe.if_installed(ours)):
                subjects["phe"] = phe
        for name, subject in subjects.items():
            offered = ("encrypt", "decrypt_crt") if name == "phe" else tuple(keys)
            figures = run.repeat(f"{name} at {bits} bits", partial(_milliseconds, subject.seconds, offered))
            rows.append({"bits": bits, "variant": name, **figures})
    title = f"Paillier's variants on the {run.kernel} kernel, in ms for one of a batch"
    notes = ["Only a key's owner can encrypt with the Chinese remainder theorem (CRT).", _Phe.note()]
    return Table(title, {"bits": "Bits", "variant": "Variant", **keys}, rows, notes)


def _milliseconds(seconds: Callable[[str], float], keys: tuple[str, ...]) -> dict[str, float]:
    return {key: 1000 * seconds(key) for key in keys}


def multiexp(run: Run) -> Table:
    sizes = run.size(KEY_BITS, KEY_BITS[:2])
    rows: dict[tuple[str, int | None], Row] = {}
    for bits in sizes:
        key = PrivateKey.generate(Scheme("subgroup", bits, run.kernel)).public
        for name, figures in _encryptions(run, key).items():
            row = rows.setdefault(name, {"method": name[0], "k": name[1], "paper_table_ms": TABLE_BUILD_MS.get(name)})
            row[f"ms_{bits}"] = figures.pop("ms")
            row |= figures if bits == 2048 else {}
    columns = {
        "method": "Method",
        "k": "k",
        **{f"ms_{bits}": f"{bits} bits" for bits in sizes},
        "products": "Products",
        "entries": "Entries",
        "table_ms": "Table, ms",
        "paper_table_ms": "paper",
    }
    note = (
        "m and r have a quarter of N's bits, and tables are built beforehand, as in the paper. "
        "The last four columns are at 2048 bits; products include squarings."
    )
    return Table("One encryption g^(m + rN) on gmpy2, in ms", columns, list(rows.values()), [note])


def _encryptions(run: Run, key: PublicKey) -> dict[tuple[str, int | None], Row]:
    """All methods take turns within each repeat, so that a change in the machine's pace favours none."""
    n, bits, bases = key.n, key.scheme.bits // 4, figure_3_bases(key)
    pairs = [(secrets.randbits(bits), secrets.randbits(bits)) for _ in range(run.size(4096 // bits, 1))]

    def two_powers(m: int, r: int) -> Any:
        return gmpy2.powmod(bases[0], m, n * n) * gmpy2.powmod(bases[1], r, n * n) % (n * n)

    ways: dict[tuple[str, int | None], Callable[[int, int], Any]] = {
        ("main variant, g = N + 1", None): lambda m, r: (1 + m * n) * gmpy2.powmod(r, n, n * n) % (n * n),
        ("two calls of powmod", None): two_powers,
    }
    rows: dict[tuple[str, int | None], Row] = {name: {} for name in ways}
    for name, method in METHODS.items():
        for k in WINDOWS:
            table, seconds = cpu_of(partial(method, bases, n * n, bits, k))
            expect(table.vartime_power(*pairs[0]) == two_powers(*pairs[0]))
            products = round(statistics.mean(sum(table.vartime_cost(*pair)) for pair in pairs))
            rows[name, k] = {"entries": table.entries, "table_ms": 1000 * seconds, "products": products}
            ways[name, k] = table.vartime_power

    def each(way: Callable[[int, int], Any]) -> float:
        return 1000 * cpu_of(lambda: [way(m, r) for m, r in pairs])[1] / len(pairs)

    label = f"{len(ways)} ways to encrypt at {key.scheme.bits} bits"
    times: dict[str, Figure] = run.repeat(label, lambda: {str(name): each(way) for name, way in ways.items()})
    return {name: {**row, "ms": times[str(name)]} for name, row in rows.items()}


class _Phe:
    """python-paillier, on the primes and plaintexts of `ours`. It has the main variant, and decrypts with CRT."""

    def __init__(self, ours: Operations) -> None:
        phe = import_module("phe")
        public = phe.PaillierPublicKey(math.prod(ours.primes))
        private = phe.PaillierPrivateKey(public, *ours.primes)
        plaintexts, ciphertexts, factors = ours.as_integers()
        expect(private.raw_decrypt(ciphertexts[0]) == plaintexts[0])
        self._count = len(plaintexts)
        self._work: dict[str, Callable[[], object]] = {
            "encrypt": lambda: [public.raw_encrypt(m) for m in plaintexts],
            "multiply": lambda: [phe.EncryptedNumber(public, c) * b for c, b in zip(ciphertexts, factors, strict=True)],
            "decrypt_crt": lambda: [private.raw_decrypt(c) for c in ciphertexts],
        }
        self._work["encrypt_crt"] = self._work["encrypt"]

    @classmethod
    def if_installed(cls, ours: Operations) -> "_Phe | None":
        return cls(ours) if find_spec("phe") else None

    @staticmethod
    def note() -> str:
        if not find_spec("phe"):
            return "phe is not installed, so its figures are missing: `pip install phe` adds them."
        return f"phe {version('phe')} has the main variant, on gmpy2, and takes one number at a time."

    def seconds(self, operation: str) -> float:
        return cpu_of(self._work[operation])[1] / self._count


PARTS: dict[str, Part] = {"batched": batched, "variants": variants, "multiexp": multiexp}
