"""The shape of each suite's report, at its quick size. No time is judged."""

import pytest

from tests.system.clusters import Command
from triplemint.bench.tables import median
from triplemint.offline.modexp import available_kernels, select_kernel

pytestmark = pytest.mark.soak


def tables_of(*arguments):
    report = Command("bench", *arguments, "--quick", "--json").finish().json
    assert report["processor"]
    assert report["yardstick_ms"] > 0
    for table in report["tables"].values():
        assert table["rows"]
        assert all(list(row) == list(table["columns"]) for row in table["rows"])
    return report["tables"]


def column(table, key):
    return [median(row[key]) for row in table["rows"]]


def gaps(table):
    return {key for key in table["columns"] if None in column(table, key)}


def test_the_paper_suite_shows_our_figures_beside_the_published_ones():
    tables = tables_of("paper")

    assert list(tables) == ["mul", "triplegen", "randomtriple", "dgkn-online", "dgkn-triples"]
    assert not any(map(gaps, tables.values()))
    assert column(tables["mul"], "paper_ms") == [27.4, 15.9]
    assert column(tables["randomtriple"], "d") == [0, 9, 8] * 2
    assert column(tables["dgkn-triples"], "default") == ["prss"]


def test_the_paillier_suite_has_every_kernel_both_variants_and_five_methods():
    tables = tables_of("paillier")

    assert set(column(tables["batched"], "kernel")) == set(available_kernels()) - {"emulated"}
    assert not gaps(tables["batched"])
    assert column(tables["variants"], "variant") == ["subgroup", "main", "phe"]
    assert column(tables["multiexp"], "k") == [None, None, *[2, 3, 4, 5] * 5]


def test_the_triples_suite_splits_all_of_a_triples_cpu_into_phases():
    tables = tables_of("triples", "--kernel", select_kernel())

    *phases, whole = column(tables["phases"], "cpu_ms")
    assert len(phases) >= 10
    assert sum(phases) == pytest.approx(whole, rel=0.01)
    assert column(tables["kernels"], "cpu_ms") == [whole] == column(tables["headline"], "value")[:1]
    assert column(tables["tenfold"], "protocol") == ["orlandi", "dgkn"]
    assert not any(gaps(table) for name, table in tables.items() if name != "phases")


def test_the_online_suite_times_narrow_layers_a_live_session_and_a_cheater():
    tables = tables_of("online", "--only", "layers", "--only", "checked", "--only", "sessions", "--only", "cheater")

    assert column(tables["layers"], "count") == [150, 500, 500, 150]
    assert gaps(tables["layers"]) == {"speedup"}
    assert column(tables["checked"], "count") == [500]
    assert not gaps(tables["checked"])
    assert not gaps(tables["sessions"])
    assert column(tables["cheater"], "cheaters") == [0, 1]


def test_the_wan_suite_sends_all_of_a_jobs_bytes_through_the_link():
    tables = tables_of("wan")

    assert not any(map(gaps, tables.values()))
    assert column(tables["jobs"], "carried_bytes")[0] > 3000
    # Every round crosses the link, whatever the load on this machine.
    chain = tables["computations"]["rows"][-1]
    assert median(chain["link_ms"]) >= 3 * 25


def test_the_tables_suite_makes_the_stock_of_both_examples_and_runs_them():
    (examples,) = tables_of("tables", "--protocol", "orlandi").values()

    assert column(examples, "example") == ["pay.py", "overlap.py"]
    assert not gaps(examples)
