"""Any change to the compiler's output needs a new compiler number.

An auditor refuses steps that its own compiler does not produce, unless the transcript names an earlier compiler.
Without a new number, the transcripts that users already hold would be taken for forgeries.
"""

import operator

import numpy as np

import triplemint as tm
from triplemint.common.algebra.field import derived_vector
from triplemint.common.mpc.hashing import digest
from triplemint.online.audit.replay import trace
from triplemint.online.audit.transcript import COMPILER
from triplemint.online.compiler import lowering

# Add a line for each new compiler, and change none.
STEPS = {
    1: "7ae6a441a8542546b399adcfee6818d9871634f4c2bfaef8293cc644cbf9a3b5",
    2: "0fbf7245b9dc38d730d76538de95196e2933607998d90ef3bf5aa4ae321c91d9",
}

BINARY = [operator.add, operator.sub, operator.mul, operator.matmul, operator.truediv, operator.lt, operator.eq]
UNARY = [
    *(operator.neg, abs, tm.sort, np.mean, np.argmax, np.min),
    lambda x: tm.sqrt(abs(x)),
    lambda x: tm.top_k(x, 2)[0],
    lambda x: tm.sqrt(x[0]) / (1 / x).sum() < 0.7,
    lambda x: x.astype(tm.Int(5)),
    lambda x: x.astype(tm.Fixed(7, 1)),
    lambda x: x * 0.3 + x / 7 + tm.maximum(x, 1) + tm.minimum(x[[2, 0, 1]], x[::-1]),
]


@tm.program
def numbers(p, dtype):
    x, y = p.input("x", 1, 3, dtype), p.input("y", 2, 3, dtype)
    results = [formula(x, y) for formula in BINARY] + [formula(x) for formula in UNARY]
    if isinstance(dtype, tm.Int):
        results += [x // y, x % y, x // 7, x % 8, x >> 2, (x * y) // 3]
    for number, result in enumerate(results):
        p.output(f"r{number}", result)


@tm.program
def the_rest(p):
    rows = p.table("rows", 1, {"kind": tm.Category([1, 2, 3]), "size": tm.Int(4), "id": tm.Field}, 2)
    a, b, bids = rows.valid, p.random_bits(2), p.collection("bids", 2, tm.Int(3))
    p.output("bits", tm.concatenate([a & b, a | b, a ^ ~b, tm.where(a, bids.values, rows["size"])]), to=2)
    p.output("least", tm.stack([bids.values.min(), tm.sort(rows["size"])[0]]))
    p.output("wide", p.input("wide", 2, dtype=tm.Int(180), trusted_range=True) // 7)
    p.output("functions", tm.log(tm.exp(bids.values) + tm.sigmoid(bids.values)) * 1.5**bids.values)
    p.output("noisy", np.argsort(rows["size"]).sum() + p.laplace((), 0.5))
    p.output("inverse", np.linalg.inv(p.input("square", 1, (2, 2), tm.Int(4))))
    p.output("object", {"a": a, "sum": b.sum()})
    ours, theirs = (p.table(f"t{k}", k, {"key": tm.Key, f"x{k}": tm.Nullable(tm.Int(3))}, 3) for k in (1, 2))
    both = ours.merge(theirs)
    p.output("joined", both[["x1", "x2"]])
    p.output("groups", both.groupby("x1", min_size=2).x2.median().sort_values("x2"))
    p.store("sums", (rows["id"] * p.random(2) + p.load("sums", 2)) @ rows["kind"])


def test_the_compilers_output_matches_the_digest_pinned_for_its_number():
    programs = [numbers.compile(2, {"dtype": dtype}) for dtype in (tm.Int(9), tm.Int(64), tm.Fixed(24, 10))]
    programs.append(the_rest.compile(2))
    used = {operation["op"] for program in programs for operation in program.to_json()["operations"]}
    assert used == set(lowering.OPERATIONS)

    opened = derived_vector(bytes(32), bytes(32), 400_000).to_bytes()
    parts = []
    for program in programs:
        steps = []
        ports = trace(program, 40, {"sums": 1}, opened, steps.append)
        parts += [ports.model_dump_json(), b"".join(step.to_bytes() for step in steps)]
    found = digest("steps", *parts).hex()
    assert STEPS.get(COMPILER) == found, f"raise COMPILER in online/audit/transcript.py, and pin {found} for it"
