"""The switching networks are right at every small length, which is where their index arithmetic could fail."""

import itertools
import random

import numpy as np
import pytest

import triplemint as tm
from triplemint.online.compiler.tables.networks import benes_passes
from triplemint.online.compiler.tables.routing import route

COLUMNS = {"key": tm.Int(5), "row": tm.Int(8), "kept": tm.Bit}


def routed(targets):
    rows = np.array(targets)
    for pairs, bits in zip(benes_passes(len(rows)), route(np.array(targets)), strict=True):
        lower, upper = pairs.lower()[bits == 1], pairs.upper()[bits == 1]
        rows[lower], rows[upper] = rows[upper], rows[lower]
    return rows.tolist()


def test_a_benes_network_can_be_set_to_any_permutation():
    rng = random.Random(0)
    every = (targets for n in range(2, 7) for targets in itertools.permutations(range(n)))
    for targets in (*every, *(rng.sample(range(n), n) for n in range(7, 140))):
        assert routed(targets) == sorted(targets)


@pytest.mark.parametrize("by_owners", [True, False])
def test_tables_of_any_two_lengths_are_sorted_stably_and_compacted(by_owners):
    @tm.program
    def arrange(p, lengths):
        table = tm.concatenate([p.table(f"t{k}", 1 + k, COLUMNS, n) for k, n in enumerate(lengths)])
        table["key"] = table.key if by_owners else abs(table.key)
        p.output("rows", table.filter(table.kept).sort_values("key").row)

    rng = random.Random(1)
    for lengths in [*itertools.product(range(1, 6), repeat=2), (1, 33), (17, 16), (31, 2)]:
        rows = [{"key": rng.randrange(9), "row": k + 1, "kept": rng.random() < 0.8} for k in range(sum(lengths))]
        inputs = {"t0": rows[: lengths[0]], "t1": rows[lengths[0] :]}
        expected = [row["row"] for row in sorted(rows, key=lambda row: row["key"]) if row["kept"]]
        found = tm.simulate(arrange, inputs, params={"lengths": lengths})["rows"]
        assert found == expected + [0] * (len(rows) - len(expected))
