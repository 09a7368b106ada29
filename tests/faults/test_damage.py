"""A damaged store is reported and never used. A full disk is reported, and harms nothing."""

import contextlib
import random
import sqlite3
from datetime import UTC, datetime

import pytest

from tests.faults.stage import no_room, put_back, store_files
from triplemint.api.rest.schemas import describe_status
from triplemint.common.errors import InvalidInput, StoreDamaged
from triplemint.common.stock import ReservationRequest
from triplemint.common.storage.database import DiskFull
from triplemint.local_cluster import LocalCluster
from triplemint.online.engine.result_store import Computation, ComputationRecord, ResultStore
from triplemint.online.engine.secret_store import SecretStore, Version

VERSION = Version(version=1, id="0" * 64, computation="q1", shape=(), dtype={"type": "field"})


def from_outside(path, sql, *parameters):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(sql, parameters).fetchall()


def cells(path):
    """(table, column) for each column that has a value."""
    return [
        (table, column)
        for (table,) in from_outside(path, "SELECT name FROM sqlite_master WHERE type = 'table'")
        for (column,) in from_outside(path, "SELECT name FROM pragma_table_info(?)", table)
        if from_outside(path, f"SELECT 1 FROM {table} WHERE {column} IS NOT NULL")
    ]


def flip_cell(path, table, column):
    ((value,),) = from_outside(path, f"SELECT MAX({column}) FROM {table}")
    if isinstance(value, bytes):
        other = value[:-1] + bytes([value[-1] ^ 1])
    elif isinstance(value, str):
        # A digit if there is one, so that JSON stays JSON.
        at = max(range(len(value)), key=lambda k: (value[k].isdigit(), k))
        other = value[:at] + chr(ord(value[at]) ^ 1) + value[at + 1 :]
    else:
        other = int(value) ^ 64
    from_outside(path, f"UPDATE {table} SET {column} = ? WHERE {column} = ?", other, value)


class NodeStore:
    """Party 2's, with two batches of which the first is half spent."""

    service = "node"

    def __init__(self, nodes):
        self.nodes, self.folder = nodes, nodes.folders[2]
        for _ in range(2):
            nodes.stock("random", 4)
        nodes.reserve("first", needs={"random": 2})
        nodes[2].reservations.take("first", "random", 0)
        nodes[2].history.record(0.5)
        nodes[2].incidents.note("a job", 3, "something happened.", 1)
        nodes.crash(2)

    def read(self):
        """All that it would hand over, and say of itself."""
        self.nodes.restart(2)
        node = self.nodes[2]
        try:
            ranges = node.stock.choose(ReservationRequest(needs={}), "random", 99)
            items = [node.stock.read("orlandi", "random", each) for each in ranges]
            facts = [node.context.get_meta(name, None) for name in ("epoch", "clock", "applied", "restored")]
            return items, facts, node.stock.totals(), node.jobs.page(9, None), node.reservations.get("first")
        finally:
            self.nodes.crash(2)


class EngineStore:
    service = "engine"

    def __init__(self, nodes):
        self.folder = nodes.folders[2]
        with contextlib.closing(ResultStore(self.folder)) as results:
            for name in ("q1", "q2"):
                add_result(results, name)
            SecretStore(results.db).write("total", VERSION, bytes(128))

    def read(self):
        with contextlib.closing(ResultStore(self.folder)) as results:
            secrets = SecretStore(results.db)
            outputs = [results.outputs(name) for name in ("q1", "q2")]
            return (
                [results.find(name) for name in ("q1", "q2")],
                results.page(9, None),
                results.active(),
                outputs,
                secrets.describe("total"),
                secrets.shares("total", VERSION),
            )


def add_result(results, name):
    computation = Computation(name=name, program="dot", program_digest="", created_at=datetime.now(UTC))
    results.add(record := ComputationRecord(computation=computation))
    record.change(state="succeeded")
    results.update(record, {"dot": name})


@pytest.fixture(params=[NodeStore, EngineStore])
def store(request, nodes):
    store = request.param(nodes)
    store.path, store.content = store.folder.store_path(store.service), store.read()
    files = store_files(store.folder, store.service)
    store.mend = lambda: put_back(store.folder, files, store.service)
    return store


def test_an_altered_value_in_any_column_of_any_table_is_reported(store):
    unnoticed = []
    for table, column in cells(store.path):
        flip_cell(store.path, table, column)
        with contextlib.suppress(StoreDamaged):
            store.read()
            unnoticed.append((table, column))
        store.mend()

    # A count that is too high hides no loss that has happened.
    assert set(unnoticed) <= {("tallies", "changes")}
    assert store.read() == store.content


def test_a_lost_row_in_any_table_is_reported(store):
    for table in {table for table, _ in cells(store.path)} - {"tallies"}:
        from_outside(store.path, f"DELETE FROM {table}")
        with pytest.raises(StoreDamaged, match=f"{store.path} cannot be used"):
            store.read()
        store.mend()


@pytest.mark.parametrize("flips", [25, pytest.param(500, marks=pytest.mark.exhaustive)])
@pytest.mark.timeout(1800)
def test_a_flipped_bit_anywhere_in_the_file_is_reported_or_changes_nothing(store, flips):
    chance, sound, reported = random.Random(0), store.path.read_bytes(), 0
    for place in chance.sample([place for place, byte in enumerate(sound) if byte], flips):
        store.path.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << chance.randrange(8)]) + sound[place + 1 :])
        try:
            content = store.read()
            # A node that misses changes says so in the fact `restored`, and voids its stock.
            assert content == store.content or (store.service == "node" and content[1][3] == "behind"), place
        except (StoreDamaged, InvalidInput):
            reported += 1
        store.mend()

    print(f"{store.service}: {reported} of {flips} reported")
    assert reported > flips / 2


@pytest.mark.parametrize(
    "remains", [lambda file: file[: len(file) // 2], lambda file: file[:99], lambda file: file[::-1]]
)
def test_a_file_that_is_cut_short_or_is_garbage_is_reported(store, remains):
    store.path.write_bytes(remains(store.path.read_bytes()))

    with pytest.raises(StoreDamaged, match=r"cannot be used.*move the file away"):
        store.read()


def test_sealed_values_that_changed_places_are_reported(store):
    table, column = {"node": ("chunks", "sealed"), "engine": ("computations", "outputs")}[store.service]
    (one, first), (other, second) = from_outside(store.path, f"SELECT rowid, {column} FROM {table}")
    for row, value in ((one, second), (other, first)):
        from_outside(store.path, f"UPDATE {table} SET {column} = ? WHERE rowid = ?", value, row)

    with pytest.raises(StoreDamaged, match=r"a record was altered|is not what was written"):
        store.read()


LOSSES = {
    "no log": lambda files, db, log: {path: content for path, content in files.items() if path != log},
    "half a log": lambda files, db, log: {**files, log: files[log][:-5000]},
    "a flipped log": lambda files, db, log: {
        **files,
        log: files[log][:-9] + bytes([files[log][-9] ^ 1]) + files[log][-8:],
    },
    "an empty file": lambda files, db, log: {**files, db: b"", log: b""},
}


def lose(folder, service, files, loss):
    put_back(folder, LOSSES[loss](files, folder.store_path(service), folder.path / f"{service}.db-wal"), service)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_node_that_lost_commits_which_no_peer_has_seen_voids_the_stock(nodes, loss):
    nodes.stock("random", 4)
    for node in nodes:
        node.reservations.request("first", ReservationRequest(needs={"random": 2}))
    nodes[1].tidy()
    nodes.tell(2, 1)
    nodes.tell(3, 1)
    assert nodes[1].reservations.take("first", "random", 0)
    files = store_files(nodes.folders[1])
    nodes.crash(1)

    lose(nodes.folders[1], "node", files, loss)
    nodes.restart(1)
    nodes.settle()

    assert {counts[:2] for counts in nodes.counts().values()} == {(0, 0)}
    assert "lacks its latest changes" in nodes[1].incidents.latest(1)[0].detail


@pytest.mark.parametrize("loss", LOSSES)
def test_an_engine_that_lost_commits_does_not_start_until_its_operator_chooses(tmp_path, loss):
    folder = LocalCluster.prepare(tmp_path, 2).folders[1]
    with contextlib.closing(ResultStore(folder)) as results:
        add_result(results, "q1")
        files = store_files(folder, "engine")

    for choice in ("engine.mark", "engine.db"):
        lose(folder, "engine", files, loss)
        with pytest.raises(StoreDamaged, match=r"lacks its latest changes.*delete engine\.mark"):
            ResultStore(folder)
        (folder.path / choice).unlink()
        ResultStore(folder).close()


@pytest.mark.parametrize("party", [1, 2])
def test_an_assigned_count_that_drops_under_a_running_node_stops_it_until_its_store_is_replaced(nodes, party, caplog):
    nodes.stock("random", 4)
    nodes.reserve("first", needs={"random": 2})
    path = nodes[party].context.db.path
    from_outside(path, "UPDATE batches SET assigned = 0")

    assert nodes.reserve("second", needs={"random": 2})[party].error.code == "store_damaged"

    assert "the record of a batch was altered" in describe_status(nodes[party]).halted
    assert caplog.text.count("cannot be used") == 1
    assert nodes[3].context.absent == [party]
    for use in (lambda: nodes[party].reservations.take("first", "random", 0), nodes[party].jobs.resume):
        with pytest.raises(StoreDamaged):
            use()
    with pytest.raises(StoreDamaged):
        nodes.restart(party)
    path.unlink()
    nodes.restart(party)
    nodes.settle()
    assert {counts[:2] for counts in nodes.counts().values()} == {(0, 0)}
    nodes.stock("random", 1)
    assert {each.state for each in nodes.reserve("afresh", needs={"random": 1}).values()} == {"reserved"}


def test_a_full_disk_is_never_taken_for_damage_and_undoes_the_write(store):
    with no_room(), pytest.raises(DiskFull, match=f"party 2 cannot write to {store.service}.db"):
        store.read()

    assert store.read() == store.content


def test_on_a_full_disk_a_node_hands_over_what_it_had_reserved_and_refuses_more_with_the_cause(nodes):
    _, items = nodes.stock("random", 4)
    nodes.reserve("held", needs={"random": 2})
    node = nodes[2]

    with no_room():
        taken = node.reservations.take("held", "random", 0)
        state = node.reservations.get("held").state
        with pytest.raises(DiskFull, match="frees space"):
            node.reservations.request("more", ReservationRequest(needs={"random": 2}))

    assert (taken, state) == (items[2][: len(items[2]) // 2], "spent")
    assert nodes.reserve("more", needs={"random": 2})[2].state == "reserved"
