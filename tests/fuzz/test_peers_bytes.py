"""Bytes from a peer or a worker are decoded to exactly what was sent, or refused."""

import contextlib
import json
import math

import pytest
from pydantic import TypeAdapter, ValidationError

from tests.api.nodes import Nodes
from tests.dealers import deal_stock
from tests.fuzz.mutation import damaged_bytes, damaged_document
from triplemint.api.core.peer_state import PeerState
from triplemint.common.algebra.field import P, Vector, derived_vector, integers
from triplemint.common.algebra.group import Points
from triplemint.common.errors import Timeout
from triplemint.common.pedersen.commitments import pack_items, unpack_items
from triplemint.common.stock import ITEM_BYTES
from triplemint.local_cluster import LocalCluster
from triplemint.offline import worker_messages
from triplemint.offline.modexp import to_numbers
from triplemint.offline.paillier.scheme import PrivateKey, PublicKey, Scheme
from triplemint.offline.plan import JobSpec
from triplemint.offline.registry import plan_job

ELEMENTS = derived_vector(bytes(32), bytes(32), 9)


def test_field_vectors(sweep):
    def read(data):
        numbers = [int.from_bytes(data[k : k + 32], "little") for k in range(0, len(data), 32)]
        try:
            values = Vector.from_bytes(data)
        except ValueError:
            assert len(data) % 32 or max(numbers) >= P
            raise
        assert values.to_bytes() == data
        assert integers(values * values - values) == [(x * x - x) % P for x in numbers]

    sweep(2000, lambda rng: damaged_bytes(rng, ELEMENTS.to_bytes()), read, ValueError)


def test_points(sweep):
    honest = Points.commit(ELEMENTS, ELEMENTS, ELEMENTS).to_bytes()

    def read(data):
        points = Points.from_bytes(data)
        assert points.to_bytes() == data
        assert (points + -points).to_bytes() == bytes(len(data))

    sweep(1000, lambda rng: damaged_bytes(rng, honest), read, ValueError)


@pytest.mark.parametrize("kind", ["triple", "random"])
def test_stock_items(sweep, kind):
    honest = deal_stock("orlandi", 2, kind, 3)[1]

    def read(data):
        assert pack_items(unpack_items(kind, data)) == data
        assert len(data) % ITEM_BYTES[kind] == 0

    sweep(500, lambda rng: damaged_bytes(rng, honest), read, ValueError)


@pytest.fixture(scope="module", params=["subgroup", "main"])
def key(request):
    return PrivateKey.generate(Scheme(request.param, 1024))


def test_a_paillier_key_that_is_accepted_encrypts_as_the_formula_says(sweep, key):
    def read(data):
        public = PublicKey.from_bytes(key.public.scheme, data)
        n, blinding = public.n, pow(public.h, 7, public.n**2) if public.h else pow(7, public.n, public.n**2)
        try:
            encrypted = public.encrypt(to_numbers([5], 32), to_numbers([7], 32)).to_bytes()
        except ValueError as problem:
            raise AssertionError from problem
        assert public.to_bytes() == data
        assert int.from_bytes(encrypted, "little") == (1 + 5 * n) * blinding % n**2

    sweep(40, lambda rng: damaged_bytes(rng, key.public.to_bytes()), read, ValueError)


def test_paillier_ciphertexts(sweep, key):
    honest = key.encrypt(to_numbers([1, 2, 3], 32), to_numbers([4, 5, 6], 32)).to_bytes()
    n, width = key.public.n, key.public.scheme.ciphertext_bytes

    def make(rng):
        edge = rng.choice([0, 1, n, n * n - 1, n * n, key._p.factor.prime]).to_bytes(width, "little")
        return honest + edge if rng.random() < 0.1 else damaged_bytes(rng, honest)

    def read(data):
        ciphertexts = key.public.ciphertexts(data)
        numbers = [int.from_bytes(data[k : k + width], "little") for k in range(0, len(data), width)]
        assert all(c < n * n and math.gcd(c, n) == 1 for c in numbers)
        with contextlib.suppress(ValueError):
            assert len(key.decrypt(ciphertexts)) == len(numbers)

    sweep(100, make, read, ValueError)


def test_worker_messages(sweep):
    spec = JobSpec(count=5, kind="random")
    place = {"cluster": "00" * 32, "party": 1}
    work = {"job": "a", "position": 0, "attempt": "b", "spec": spec, "plan": plan_job(spec, 2).batch(0)}
    notes = (
        worker_messages.Progress(fraction=0.5),
        worker_messages.Failed(error=Timeout("late.").info()),
        worker_messages.Finished(bytes_sent=1),
    )
    honest = [(worker_messages.WORKER_NOTES, note) for note in notes] + [
        (TypeAdapter(worker_messages.WorkAvailable), worker_messages.WorkAvailable(**place, wanted=True)),
        (
            TypeAdapter(worker_messages.Assignment),
            worker_messages.Assignment(**place, **work, parties=2, round_timeout=1),
        ),
    ]

    def make(rng):
        reader, note = rng.choice(honest)
        return reader, damaged_document(rng, json.loads(note.model_dump_json()))

    sweep(1000, make, lambda given: given[0].validate_json(given[1]).model_dump_json(), ValidationError)


@pytest.mark.parametrize(("sender", "receiver"), [(1, 2), (2, 1)])
def test_a_peer_state_that_is_accepted_breaks_no_step_of_the_node(sweep, tmp_path, caplog, sender, receiver):
    folders = list(LocalCluster.prepare(tmp_path, 2).folders.values())
    heard = []

    def record_state(_, state):
        heard.append(json.loads(state.model_dump_json(exclude_defaults=True)))
        return state

    with contextlib.closing(Nodes(folders)) as nodes:
        nodes.lies[sender] = record_state
        nodes.stock("random", 9)
        nodes.reserve("some", needs={"random": 2})
        nodes.reserve("too-many", needs={"random": 99})
        nodes[sender].jobs.cancel(nodes.order(sender, count=5, kind="random", protocol="paillier").id)
        nodes.order(sender, count=3, kind="random")
        nodes.reserve("waiting", [receiver], needs={"random": 2})
        honest, node = list({json.dumps(state): state for state in heard}.values()), nodes[receiver]
        # Use the latest values of these fields, or the node would treat every state as a rolled-back store.
        present = {name: heard[-1][name] for name in ("epoch", "clock", "witnessed") if name in heard[-1]}

        def read(data):
            caplog.clear()
            node.receive_state(sender, PeerState.model_validate_json(data))
            node.state_for(sender).model_dump_json()
            for record in caplog.records:
                if record.exc_info:
                    raise AssertionError(caplog.text)
            node.jobs.resume()

        sweep(200, lambda rng: damaged_document(rng, rng.choice(honest) | present), read, ValidationError)
