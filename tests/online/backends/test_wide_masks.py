"""Wide masks change no result, hide as much as masks of bits, and cannot be pushed beyond their bound."""

import operator
import random

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import pairs, program_of, protocol_for, run_and_simulate, simulated
from tests.parties import assert_caught, lying, plus_one, run_parties, tampering
from triplemint.common.algebra.field import P, Vector, integers, random_vector, scalar, vector
from triplemint.common.pedersen.commitments import Committed, Shares
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared
from triplemint.common.stock import MAX_PARTIES, StockSpec
from triplemint.online.backends import wide_masks
from triplemint.online.backends.cleartext import Cleartext
from triplemint.online.backends.unauthenticated import RawShares
from triplemint.online.backends.wide_masks import CheckMatrix, are_in_range
from triplemint.online.compiler import mask_groups
from triplemint.online.compiler.mask_groups import CHECK_ROWS
from triplemint.online.cost import cost

INT, MONEY = tm.Int(32), tm.Fixed(31, 16)
CLUSTERS = [("orlandi", 2), ("paillier", 3), ("bgw", 5), ("dgkn", 4)]
NEGATIVE = program_of(lambda x: x < 0, (tm.Int(4), [k % 16 - 8 for k in range(32)]))


def groups_of(formula, *operands, security=40):
    return program_of(formula, *operands)[0].compile().schedule(security).with_wide_masks.mask_groups


def mixed(x, y):
    """Its masks are too different to share one check, and the widest value has no room for a wide mask."""
    return tm.stack([x < y, x == y, x // (abs(y) + 1), x * y * x * y >> 3, x * x * x * y >> 120, x**5 >> 150])


def mixed_in_python(x, y):
    return [x < y, x == y, x // (abs(y) + 1), x * y * x * y >> 3, x * x * x * y >> 120, x**5 >> 150]


@pytest.mark.parametrize(("protocol", "parties"), CLUSTERS)
async def test_every_protocol_gives_the_exact_results_at_the_stated_cost(protocol, parties, monkeypatch):
    monkeypatch.setattr(mask_groups, "_BATCH", 150)
    a, b = pairs(INT, INT, 20, random.Random(1))
    layers = program_of(mixed, (INT, a), (INT, b))[0].compile().schedule(40).with_wide_masks.layers
    assert sum(bool(layer.masks) for layer in layers) > 1 and max(len(layer.masks) for layer in layers) > 1
    outputs = await run_and_simulate(*program_of(mixed, (INT, a), (INT, b)), parties, StockSpec(protocol=protocol))
    assert outputs["result"] == [list(row) for row in zip(*map(mixed_in_python, a, b), strict=True)]


@pytest.mark.parametrize("security", [20, 40, 70])
@pytest.mark.parametrize("sign", [1, -1])
def test_results_hold_for_the_largest_masks_that_could_pass_the_check(sign, security, monkeypatch, masks_must_cover):
    async def extreme(self, groups):
        bounds = [(wire.size, MAX_PARTIES << group.blinder_bits + 1) for group in groups for wire in group.wires]
        used.append(bounds)
        return [RawShares(Vector.zeros(size) + scalar(sign * (bound - 1))) for size, bound in bounds]

    used, rng = [], random.Random(security)
    monkeypatch.setattr(Cleartext, "wide_masks", extreme)
    monkeypatch.setattr(mask_groups, "_BREAK_EVEN_BITS", 0)
    # These widths straddle the widest that has room for a wide mask.
    for bits in range(230 - 2 * security, 239 - 2 * security):
        values, _ = pairs(tm.Int(bits), INT, 8, rng)
        result = simulated(lambda x: tm.stack([x >> 5, x < 0, x == 0]), (tm.Int(bits), values), security=security)
        assert result == [[x >> 5 for x in values], [x < 0 for x in values], [x == 0 for x in values]]
        assert bool(groups_of(lambda x: x >> 5, (tm.Int(bits), values), security=security)) == (
            bits <= 235 - 2 * security
        )
    assert used


@pytest.mark.parametrize("formula", [operator.mul, operator.truediv, lambda x, y: tm.sqrt(abs(x)) * y / 3])
def test_roundings_are_the_same_with_both_kinds_of_mask(formula):
    operands = [(MONEY, values) for values in pairs(MONEY, MONEY, 200, random.Random(2))]
    assert groups_of(formula, *operands)
    assert simulated(formula, *operands) == simulated(formula, *operands, protocol="dgkn")


@pytest.mark.parametrize("divisor", [3, 6, 7])
def test_a_long_number_is_divided_by_a_short_constant_in_one_step(divisor, masks_must_cover):
    operand = tm.Int(64), pairs(tm.Int(64), INT, 200, random.Random(3))[0]
    program = program_of(lambda x: x // divisor, operand)[0].compile()
    assert [cost(program, StockSpec(protocol=name)).masked_openings for name in ("orlandi", "dgkn")] == [200, 400]
    assert simulated(lambda x: x // divisor, operand) == [x // divisor for x in operand[1]]


def test_masks_stay_bits_under_dgkn_without_room_and_when_there_are_few():
    def bits(dtype, count, **level):
        program = program_of(lambda x: x < 0, (dtype, [0] * count))[0].compile()
        return cost(program, StockSpec(**level)).needs["bit"] // count

    assert bits(INT, 100) == bits(INT, 100, protocol="paillier") == 31
    assert bits(INT, 100, protocol="dgkn") == bits(INT, 10) == 72
    assert (bits(tm.Int(180), 100), bits(INT, 100, security=128)) == (220, 160)


@pytest.mark.parametrize(("protocol", "parties"), [("orlandi", 2), ("paillier", 2), ("bgw", 3)])
async def test_every_partys_part_is_as_wide_as_the_bits_that_it_replaces(protocol, parties, monkeypatch):
    drawn, honest = [], wide_masks.random_below

    def noting(bits, count):
        drawn.append(integers(values := honest(bits, count)))
        return values

    function, inputs = NEGATIVE
    monkeypatch.setattr(wide_masks, "random_below", noting)
    await run_parties(parties, protocol_for(function.compile(parties), inputs, StockSpec(protocol=protocol)))
    # A sign bit and 40 more; and for the blinders, 5 bits for the 32 masks, 7 for the rows, and 40 again.
    expected = [(32, 41), (CHECK_ROWS, 93)] if protocol == "orlandi" else [(32, 41)]
    assert sorted((len(set(values)), max(values).bit_length()) for values in drawn) == sorted(expected * parties)


def test_the_rows_are_subset_sums_by_a_matrix_that_depends_on_all_that_fixes_the_masks():
    def columns(*fields):
        units = np.eye(CHECK_ROWS, dtype=np.int64)
        return np.array([integers(CheckMatrix(*fields).transposed(Vector.from_int64(unit))) for unit in units])

    offsets, values = random_vector(CHECK_ROWS + 40), integers(random_vector(CHECK_ROWS + 40))
    matrix = columns(b"session", b"points", offsets)
    assert (matrix[:, 40:] == np.eye(CHECK_ROWS)).all() and set(matrix.ravel()) == {0, 1}
    assert 0.45 < matrix[:, :40].mean() < 0.55 and len({tuple(row) for row in matrix[:, :40]}) == CHECK_ROWS
    stored = Committed(Shares.blind(vector(values)), b"")
    rows = CheckMatrix(b"session", b"points", offsets).rows(PedersenShared.of(1, stored))
    assert rows.values == vector(list(matrix.astype(object) @ values))
    for other in [(b"other", b"points", offsets), (b"session", b"other", offsets), (b"session", b"points", -offsets)]:
        assert (columns(*other) != matrix).any()


def test_a_row_must_lie_between_zero_and_its_bound():
    assert are_in_range(vector([0, 3 * 2**11 - 1]), 10, 3)
    assert not are_in_range(vector([0, 3 * 2**11]), 10, 3) and not are_in_range(vector([-1, 0]), 10, 3)


def enlarging(*more):
    """A cheat that adds to its parts of the first masks."""

    def alter(payload):
        size = 32 * len(more)
        return (Vector.from_bytes(payload[:size]) + vector(more)).to_bytes() + payload[size:]

    return lying("input", alter, occurrence=1)


async def attempt(cheat):
    function, inputs = NEGATIVE
    return await run_parties(3, protocol_for(function.compile(3), inputs), {3: cheat})


@pytest.mark.guards("A wide mask is within the bound that the compiler assumes", "make_checked", "raise mask-range")
@pytest.mark.parametrize("more", [[3 << 94], [-3 << 94], [(P + 1) // 2], [1 << 200, -1 << 200], [(P + 1) // 2] * 32])
async def test_a_mask_beyond_its_bound_is_caught_before_it_is_used(more, monkeypatch):
    """Halves would cancel in a sum with even weights, and opposite parts in one with equal weights."""
    monkeypatch.setattr(Opener, "mul_and_open", None)
    assert_caught(await attempt(enlarging(*more)), "mask-range", cheater=3)


async def test_a_larger_part_that_passes_the_check_changes_no_result():
    for outcome in (await attempt(enlarging(1 << 60, -1 << 60))).values():
        assert list(map(int, outcome.outputs["result"])) == [x < 0 for x in NEGATIVE[1]["x0"]]


async def test_a_false_row_is_caught_although_it_is_in_range():
    assert_caught(await attempt(lying("open", plus_one)), "opening", cheater=3)


async def test_a_part_that_differs_between_receivers_is_caught():
    def alter(message):
        return plus_one(message) if len(message) > 32 * CHECK_ROWS else message

    assert_caught(await attempt(tampering("input", alter, to=1)), "broadcast", cheater=3)
