"""A second auditor, written from docs/reference/transcript-format.md in plain Python. It shares only the group with the
product.
"""

import hashlib
import itertools
import json
import struct

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

import triplemint as tm
from tests.online.audit.transcripts import opened_with, signed_again
from tests.released.sets import TRANSCRIPTS
from triplemint.common.algebra.field import scalar
from triplemint.common.algebra.group import Points

G = Points.from_bytes(bytes.fromhex("e2f2ae0a6abc4e71a884a961c500515f58e30b6aa582dd8db6a65945e08d2d76"))
H1, H2 = (Points.from_uniform_bytes(hashlib.sha512(b"triplemint/v1/commitment/h%d" % k).digest()) for k in (1, 2))
ZERO = Points.from_bytes(bytes(32))


def h(label, *fields):
    parts = [
        field if isinstance(field, bytes) else str(field).encode() for field in (f"triplemint/v1/{label}", *fields)
    ]
    return hashlib.sha256(b"".join(len(part).to_bytes(8, "big") + part for part in parts)).digest()


def numbers(data, width):
    return [int.from_bytes(data[k : k + width], "little") for k in range(0, len(data), width)]


def combined(points, factors):
    return sum((point.vartime_scale(scalar(k)) for point, k in zip(points, factors, strict=True)), ZERO)


def steps_in(data):
    while data:
        op, n, argument, arity, count, width = struct.unpack_from("<BIIIIB", data)
        start, stop = 18 + 4 * arity, 18 + 4 * arity + count * width
        yield op, n, argument, numbers(data[18:start], 4), numbers(data[start:stop], width)
        data = data[stop:]


def claims_of(steps, commitments, opened, header):
    """For each step, the commitments to what it claims to be zero."""
    points = (Points.from_bytes(commitments[k : k + 32]) for k in range(0, len(commitments), 32))
    taken = {
        k: list(itertools.islice(points, n * (3 if op == 15 else 1)))
        for run in ((2, 3, 20), (4,), (15,), (1,), (19,))
        for k, (op, n, *_) in enumerate(steps)
        if op in run
    }
    values, made, offsets = iter(numbers(opened, 32)), [], {}
    for k, (op, n, argument, operands, u) in enumerate(steps):
        x, y, *_ = [*(made[operand] for operand in operands), None, None]
        s, each, claims = taken.get(k), range(n), []
        v = list(itertools.islice(values, {2: n, 15: 2 * n, 16: n, 18: n, 20: n, 21: n}.get(op, 0)))
        result, offsets[k] = None, v
        if op in (1, 3, 4):
            result = s
        elif op in (2, 8, 20):
            result = [combined([(s or x)[i], G], [1, (v or u * n)[i]]) for i in each]
        elif op == 5:
            result = [combined([G], [u[i]]) for i in each]
        elif op in (6, 7):
            result = [x[i] + (y[i] if op == 6 else -y[i]) for i in each]
        elif op == 9:
            result = [combined([x[i]], [u[i % len(u)]]) for i in each]
        elif op in (10, 11):
            result = [x[argument + i if op == 10 else u[i]] for i in each]
        elif op == 12:
            result = [sum((point for point, place in zip(x, u, strict=True) if place == i), ZERO) for i in each]
        elif op == 13:
            rows = [[both[i : i + argument] for i in range(0, len(both), argument)] for both in (x, u)]
            result = list(itertools.starmap(combined, itertools.product(*rows)))
        elif op == 14:
            result = [point for operand in operands for point in made[operand]]
        elif op == 15:
            a, b, c, d, e = s[0::3], s[1::3], s[2::3], v[:n], v[n:]
            result = [combined([c[i], b[i], a[i], G], [1, d[i], e[i], d[i] * e[i]]) for i in each]
            claims = [combined([p, q, G], [1, -1, -m]) for p, q, m in zip(x + y, a + b, v, strict=True)]
        elif op in (16, 18):
            claims = [combined([x[i], G], [1, -v[i]]) for i in each]
        elif op == 21:
            assert max(v) < len(header["parties"]) * 2 ** (argument + 1)
            committed = b"".join(point.to_bytes() for point in taken[operands[0]])
            added = b"".join(m.to_bytes(32, "little") for m in offsets[operands[0]])
            seed = h("mask-matrix", bytes.fromhex(header["session"]), committed, added)
            columns = numbers(hashlib.shake_256(seed).digest(16 * (len(x) - 128)), 16)
            sums = [sum((x[i] for i, column in enumerate(columns) if column >> j & 1), x[j - 128]) for j in each]
            claims = [combined([sums[j], G], [1, -v[j]]) for j in each]
        else:
            claims = x if op == 17 else [x[i] + -s[i] for i in each]
        made.append(result)
        yield claims


def described_audit(data):
    version = {b"triplemint transcript 1\n": 1, b"triplemint transcript 2\n": 2}[data[:24]]
    width = 4 * version
    sections, rest = [], data[24:]
    for _ in range(5):
        end = width + int.from_bytes(rest[:width], "little")
        sections, rest = [*sections, rest[width:end]], rest[end:]
    header, program, steps, commitments, opened = sections
    parties, body = json.loads(header)["parties"], h("transcript-body", version, *sections)
    name = h("transcript-digest", body, rest[:64])
    for i, party in enumerate(parties, 1):
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(party["signing_key"]))
        key.verify(rest[64 * i : 64 * i + 64], h("transcript-signature", name, i))

    total = ZERO
    for k, claims in enumerate(claims_of(list(steps_in(steps)), commitments, opened, json.loads(header))):
        total += combined(claims, numbers(hashlib.shake_256(h("transcript-chi", body, k)).digest(48 * len(claims)), 48))
    return {
        "ok": total == combined([H1, H2], numbers(rest[:64], 32)),
        "digest": name.hex(),
        "program_digest": h("program", program).hex(),
        "fingerprint": h("cluster", *(party[key] for party in parties for key in ("name", "signing_key"))).hex(),
    }


@pytest.mark.parametrize("fixtures", TRANSCRIPTS[:1], ids=lambda path: path.name)
def test_the_second_auditor_agrees_on_a_released_transcript(fixtures):
    data = (fixtures / "run.transcript").read_bytes()
    assert described_audit(data).items() <= tm.audit(data, any_signers=True).items()


def test_the_second_auditor_agrees_on_wide_masks(masked):
    assert described_audit(masked.to_bytes()).items() <= tm.audit(masked.to_bytes(), any_signers=True).items()


def test_the_second_auditor_agrees_on_a_new_transcript_and_on_a_forged_one(rich):
    assert described_audit(rich.to_bytes()).items() <= tm.audit(rich.to_bytes(), any_signers=True).items()
    assert not described_audit(signed_again(rich, opened=opened_with(rich, -1)).to_bytes())["ok"]
