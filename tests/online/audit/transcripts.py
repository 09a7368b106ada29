"""Records transcripts among parties in one process, and forges them as all parties together could."""

import json
from dataclasses import dataclass, replace
from functools import cache

import pytest

import triplemint as tm
from tests.dealers import signer, signing_key
from tests.online.running import CyclingStock, dealt
from tests.parties import run_parties
from triplemint.common.algebra.field import Accumulator, Vector, integers, total, vector
from triplemint.common.pedersen.commitments import unpack_items
from triplemint.common.stock import KINDS, StockSpec
from triplemint.online.audit.linear_check import Equation
from triplemint.online.audit.recording import TranscriptRecorder
from triplemint.online.audit.steps import read_steps
from triplemint.online.audit.transcript import Signer, Transcript
from triplemint.online.interpreter import InMemoryStorage, run_schedule
from triplemint.online.values import outputs_from_json, outputs_to_json, read_inputs


@tm.program
def product(p, bonus=5):
    p.output("z", p.input("x", party=1) * p.input("y", party=2) + bonus)


@tm.program
def everything(p, store=True):
    """It has every kind of step but a load and those of wide masks."""
    x = p.input("x", party=1, shape=(2, 2), dtype=tm.Int(3))
    y = p.input("y", party=2, shape=2, dtype=tm.Fixed(4, 2), trusted_range=True)
    p.output("less", x[0] < y)
    p.output("mixed", tm.concatenate([x @ [1, -2], x.T.sum(axis=1) - x[1], [7]]))
    p.output("half", y, to=2)
    (p.store if store else p.output)("kept", p.random() + x[0, 0])


@tm.program
def signs(p):
    """It has just enough comparisons for wide masks."""
    p.output("negative", (p.input("x", 1, 26, tm.Int(2), trusted_range=True) < 0).sum())


SIGNS_INPUTS = {"x": [-2, 1] * 13}
PRODUCT_INPUTS = {"x": 6, "y": -7}
EVERYTHING_INPUTS = {"x": [[1, -4], [3, 2]], "y": [0.75, -1.25]}


def signers(parties):
    keys = (signing_key(party).public_key().public_bytes_raw().hex() for party in range(1, parties + 1))
    return [Signer(name=f"party{k}", signing_key=key) for k, key in enumerate(keys, 1)]


@dataclass
class Side:
    transcript: Transcript
    outputs: dict
    kept: dict


def side_of(program, inputs, given=None, spec=None):
    spec = spec or StockSpec()

    async def side(session):
        party, parties = session.party, program.parties
        own = {name: value for name, value in inputs.items() if program.inputs[name].party == party}
        recording, memory = (
            TranscriptRecorder("q3", program, spec, signers(parties), None),
            InMemoryStorage((given or {}).get(party)),
        )
        outcome = await run_schedule(
            *(program.schedule(spec.security), spec, session, CyclingStock(parties, party)),
            read_inputs(program, party, own).encoded,
            storage=memory,
            finish=lambda values: outputs_from_json(program, outputs_to_json(program, values)),
            create_backend=recording.backend,
        )
        transcript = await recording.conclude(session, signer(party))
        return Side(Transcript.from_bytes(transcript.to_bytes()), outcome.outputs, memory.kept)

    return side


async def recorded(function, inputs, parties=2, given=None, spec=None, **params):
    """Each party's `Side`. They all hold the same transcript."""
    sides = await run_parties(parties, side_of(function.compile(parties, params), inputs, given, spec))
    for side in sides.values():
        if isinstance(side, BaseException):
            raise side
        assert side.transcript.to_bytes() == sides[1].transcript.to_bytes()
    return sides


def signed(transcript, parties=2):
    statements = ((party, transcript.statement(party)) for party in range(1, parties + 1))
    return replace(transcript, signatures=b"".join(signing_key(party).sign(text) for party, text in statements))


def signed_again(transcript, **sections):
    return signed(replace(transcript, body=replace(transcript.body, **sections)))


@cache
def _rhos():
    """The two ρ's behind each commitment that the two parties were dealt."""
    found = {}
    for kind in KINDS:
        first, second = (unpack_items("random", items)[0] for items in dealt(2, kind, "orlandi").values())
        rhos = (integers(total(getattr(its.shares, rho) for its in (first, second))) for rho in ("rho1", "rho2"))
        found |= {first.commitments[32 * k : 32 * k + 32]: pair for k, pair in enumerate(zip(*rhos, strict=True))}
    return found


def weights_of(body):
    weights = Accumulator(len(body.commitments) // 32)
    Equation.of(body, read_steps(body.steps), lambda place, part: weights.add(part, place))
    return weights.finish()


def proved_again(transcript, **sections):
    """The best that the parties can do when they pool all their shares: new ρ's for the new coefficients."""
    body = replace(transcript.body, **sections)
    weights = weights_of(body)
    pairs = [_rhos()[body.commitments[k : k + 32]] for k in range(0, len(body.commitments), 32)]
    return signed(Transcript(body, b"".join(vector(rhos).dot(weights).to_bytes() for rhos in zip(*pairs, strict=True))))


def header_with(transcript, change=None, **fields):
    header = json.loads(transcript.body.header) | fields
    if change:
        change(header)
    return json.dumps(header).encode()


def opened_with(transcript, place, more=1):
    values = integers(Vector.from_bytes(transcript.body.opened))
    values[place] += more
    return vector(values).to_bytes()


def refused(transcript, **options):
    """The name of the check that refuses it."""
    with pytest.raises(tm.CheckFailed) as caught:
        tm.audit(transcript if isinstance(transcript, bytes) else transcript.to_bytes(), any_signers=True, **options)
    return caught.value.check
