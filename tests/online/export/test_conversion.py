"""The conversion in memory, judged by a reader that shares no code with it."""

from functools import cache

import pytest

from tests.online.export.memory_files import MemoryFiles
from tests.online.export.reader import PRIME, numbers, recombine
from tests.parties import assert_caught, deal_items, lying, plus_one, run_parties, tampering
from triplemint.common.algebra.field import integers, scalar
from triplemint.common.errors import InvalidInput, TooLarge, TriplemintError
from triplemint.common.pedersen.commitments import unpack_items
from triplemint.common.stock import ITEM_BYTES
from triplemint.online.engine.runner import AGREEMENT_BYTES
from triplemint.online.export import conversion
from triplemint.online.export.conversion import Conversion, export_cost
from triplemint.online.export.mp_spdz import file_sizes, file_starts
from triplemint.online.export.request import ExportRequest, export_request

EVERYTHING = ExportRequest(triples=7, bits=5, inputs=3, inverses=2)
TRIPLES, INPUTS, INVERSES = ExportRequest(triples=1), ExportRequest(inputs=1), ExportRequest(inverses=1)


@cache
def dealt(parties, request):
    return {kind: deal_items(parties, kind, count) for kind, count in request.needs(parties).items() if count}


class Stock:
    def __init__(self, items, party):
        self.left = {kind: by_party[party] for kind, by_party in items.items()}

    async def take(self, kind, count):
        size, items = count * ITEM_BYTES[kind], self.left[kind]
        assert len(items) >= size
        self.left[kind] = items[size:]
        return items[:size]


async def export(parties, request, cheats=None, files=None):
    """Return each party's files or error. The cost that the export reserves for must be exact."""
    cost, files = export_cost(request, parties), files or {}

    async def protocol(session):
        session.channel.backlog = cost.backlog + AGREEMENT_BYTES
        stock, own = Stock(dealt(parties, request), session.party), files.setdefault(session.party, MemoryFiles())
        await (run := Conversion(session, stock, own)).run(request.counts)
        assert not any(stock.left.values())
        assert cheats or (run.backend.rounds, run.backend.check_rounds) == (cost.rounds, cost.check_rounds)
        return own

    return await run_parties(parties, protocol, cheats)


@pytest.mark.parametrize("parties", [2, 3, 5])
async def test_every_mac_and_item_is_right_over_several_blocks(parties, monkeypatch):
    monkeypatch.setattr(conversion, "BLOCK_TRIPLES", 64)
    results = await export(parties, EVERYTHING)

    found = recombine(list(results.values()))
    assert list(map(len, (found.triples, found.bits, found.inverses, *found.masks))) == [41, 105, 52, *[103] * parties]
    assert len(set(found.values())) == len(found.values()) and set(found.bits) == {0, 1}
    for party, files in results.items():
        allocated = file_sizes(EVERYTHING.counts, party, parties)
        assert files.keys() == allocated.keys()
        assert all(0 <= allocated[name] - len(data) < (1 if b"SPDZ" in data else 128) for name, data in files.items())


def test_the_header_is_the_one_that_mp_spdz_writes():
    header = bytes.fromhex(
        "5100000000000000 5350445a20676670 00 20000000"
        "1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed 01000000"
        "1d95988d7431ecd670cf7d73f45befc6feffffffffffffffffffffffffffff0f"
    )
    assert file_starts({"triples": 1, "inputs": 1}, 2, 2, scalar(1)) == {
        "Params-Data": b"%d\n1\n" % PRIME,
        "Player-MAC-Keys-p-P1": b"2\n1\n",
        **dict.fromkeys(["Triples-p-P1", "Inputs-p-P1-0", "Inputs-p-P1-1"], header),
    }


async def test_no_share_follows_from_the_stock_and_no_pad_is_used_twice():
    first, again = [await export(3, TRIPLES) for _ in range(2)]
    assert recombine(list(first.values())) == recombine(list(again.values()))
    for party in first:
        one, other = (numbers(files[party][f"Triples-p-P{party - 1}"][57:]) for files in (first, again))
        differences = [(x - y) % PRIME for x, y in zip(one, other, strict=True)]
        assert len({0, *differences}) == len(differences) + 1
        (key,) = unpack_items("random", dealt(3, TRIPLES)["random"][party])
        assert one[0] != integers(key.shares.values)[0]


@pytest.mark.guards("An exported MAC is checked before it leaves", "Conversion._authenticate", "call check")
@pytest.mark.parametrize("request_", [TRIPLES, ExportRequest(bits=1)], ids=["triples", "bits"])
async def test_a_party_that_shifts_a_share_is_caught_before_any_item_is_written(request_):
    files = {1: MemoryFiles()}
    assert_caught(await export(3, request_, {2: lying("open", plus_one)}, files), "opening", cheater=2)
    assert not any(own.synced or max(map(len, own.values())) > 89 for own in (files[1], files[3]))


@pytest.mark.parametrize(("request_", "opening"), [(INVERSES, 0), (INVERSES, 1), (INPUTS, 0)])
async def test_a_false_opening_is_caught_before_anything_more_is_opened(request_, opening):
    sent = []

    def watched(session):
        send = session.channel.send
        session.channel.send = lambda to, kind, payload: (sent.append((to, kind)), send(to, kind, payload))

    assert_caught(await export(3, request_, {1: watched, 2: lying("open", plus_one, opening)}), "opening", cheater=2)
    assert sent.count((2, "open")) == opening + 1 and (2, "mask") not in sent


@pytest.mark.guards("An export succeeds only if every party's checks passed", "Conversion.run", "call acknowledge")
async def test_a_false_mask_that_only_its_owner_sees_stops_everyone():
    assert_caught(await export(3, INPUTS, {2: tampering("mask", plus_one, to=3)}), "mask", cheater=2)


async def test_nobody_succeeds_if_one_party_cannot_finish_its_files():
    class Full(MemoryFiles):
        async def sync(self):
            raise TriplemintError("the disk is full.")

    results = await export(3, TRIPLES, files={3: Full()})
    assert all(isinstance(result, TriplemintError) for result in results.values())


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({}, "nothing to export"),
        ({"triples": -1}, "triples"),
        ({"bits": 1.5}, "bits"),
        ({"triples": 1, "protocol": "dgkn"}, "orlandi"),
        ({"squares": 1}, "squares"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(fields, text):
    with pytest.raises(InvalidInput, match=text):
        export_request(**fields)


def test_the_size_is_limited_by_stock_and_not_by_memory():
    assert export_cost(ExportRequest(triples=49_000_000), 3).memory < 200e6
    with pytest.raises(TooLarge):
        export_cost(ExportRequest(triples=50_000_000), 3)
