"""Stored secrets under every protocol: versions, crashes, restored backups and cheaters."""

import asyncio
import contextlib
import json
import runpy

import pytest

import triplemint as tm
from tests.examples.conftest import EXAMPLES
from tests.online.engine.secret_stores import POINTS, PROTOCOLS, Done, SecretStores, add, put, show
from tests.parties import assert_caught, lying, plus_one, tampering
from triplemint.common.algebra.field import Vector, signed
from triplemint.common.algebra.shamir import interpolate
from triplemint.common.errors import Busy, Conflict, NotFound
from triplemint.common.stock import StockSpec
from triplemint.local_cluster import LocalCluster
from triplemint.online.engine import secret_store as store
from triplemint.online.engine.secret_store import Holding, Version
from triplemint.online.engine.secret_versions import HOLDING_BYTES


def under(*protocols):
    return pytest.mark.parametrize("stores", protocols, indirect=True)


@pytest.fixture
def stores(request, tmp_path):
    folders = LocalCluster.prepare(tmp_path, 4 if request.param == "dgkn" else 3).folders
    with contextlib.closing(SecretStores(folders, request.param)) as stores:
        yield stores


def codes(results):
    return {getattr(result, "code", "succeeded") for result in results.values()}


def claiming(holding):
    return lying("versions", lambda _: holding.model_dump_json().encode().ljust(HOLDING_BYTES))


@under(*PROTOCOLS)
async def test_a_running_total_is_opened_only_after_the_last_quarter(stores):
    program, simulated = runpy.run_path(str(EXAMPLES / "running_total.py"))["running_total"], {}
    for quarter, expected in enumerate([{}, {}, {"total": 6 * (100 - 7 + 20)}], 1):
        sales = {"sales1": 100 * quarter, "sales2": -7 * quarter, "sales3": 20 * quarter}
        assert await stores.run(program, sales, quarter=quarter) == expected
        assert tm.simulate(program, sales, params={"quarter": quarter}, secrets=simulated) == expected
        stores.restart()
    described = [secrets.describe("total") for secrets in stores.secrets.values()]
    assert {(secret.version, secret.pending, secret.previous) for secret in described} == {(2, None, None)}


@under(*PROTOCOLS)
async def test_an_undefined_value_is_stored_at_no_party_and_the_old_one_stays(stores):
    @tm.program
    def share_out(p):
        p.store("total", (p.input("amount", 1, dtype=tm.Int(4)) // p.input("heads", 2, dtype=tm.Int(4))), replace=True)

    assert await stores.run(share_out, {"amount": 7, "heads": 2}) == {}
    assert codes(await stores.attempt(share_out, {"amount": 7, "heads": 0})) == {"undefined_store"}
    assert list((await stores.run(show)).values()) == [3]


@under(*PROTOCOLS)
async def test_products_constants_and_empty_arrays_are_stored_and_load_as_wider_types(stores):
    @tm.program
    def first(p):
        x = p.input("x", 1, (2, 2), tm.Int(4))
        p.store("mixed", (x @ x).T * 3 - 1)
        p.store("constant", 7)
        p.store("nothing", x[:0])
        p.output("corner", x[0, 0])

    @tm.program
    def second(p):
        mixed, constant = p.load("mixed", (2, 2), tm.Fixed(20, 4)), p.load("constant", dtype=tm.Int(8))
        p.output("y", mixed * constant + 0.5)
        p.output("nothing", p.load("nothing", (0, 2)))

    assert await stores.run(first, {"x": [[1, 2], [-3, 4]]}) == {"corner": 1}
    assert await stores.run(second) == {"y": [[-111.5, -321.5], [203.5, 203.5]], "nothing": []}


@pytest.mark.guards(
    "A secret is loaded only under the protocol that stored it", "secret_versions._require_fit", "raise SecretUnfit"
)
@under("orlandi")
async def test_a_load_of_another_name_shape_type_or_protocol_is_refused(stores):
    await stores.run(put, value=300)
    for arguments, code in [
        (("other",), "unknown_secret"),
        (("total", 1), "secret_unfit"),
        (("total", (), tm.Int(9)), "secret_unfit"),
    ]:
        program = tm.program(lambda p, arguments=arguments: p.output("y", p.load(*arguments)))
        assert codes(await stores.attempt(program)) == {code}
    assert codes(await stores.attempt(show, level={"protocol": "bgw"})) == {"secret_unfit"}


@under("orlandi")
async def test_a_secret_from_a_lower_level_loads_and_the_result_says_so(stores):
    await stores.run(put, level={"security": 20, "insecure": True})
    for security, insecure, weaker in ((21, True, ["total"]), (20, False, ["total"]), (20, True, [])):
        done = (await stores.attempt(show, level={"security": security, "insecure": insecure}))[1]
        assert (done.outcome.outputs, done.report.weaker) == ({"total": 5}, weaker)


@pytest.mark.guards(
    "A secret is not loaded below its security level", "secret_versions._require_fit", "false _is_below"
)
@under("orlandi", "dgkn")
@pytest.mark.parametrize("level", [{"security": 39}, {"security": 60, "insecure": True}])
async def test_a_secret_is_not_loaded_at_a_lower_level_than_it_was_made_at(stores, level):
    await stores.run(put)
    results = await stores.attempt(show, level=level)
    assert codes(results) == {"secret_unfit"}
    assert "--security 40 and no --insecure" in results[1].hint


@under("bgw")
async def test_storing_a_weak_secret_again_neither_raises_its_level_nor_exposes_what_was_added(stores):
    await stores.run(put, level={"security": 20, "insecure": True})
    await stores.run(add)
    await stores.run(add)
    secret = stores.secrets[1].describe("total")
    assert (secret.security, secret.insecure, secret.made_at) == (20, True, StockSpec(protocol="bgw"))
    assert codes(await stores.attempt(show, level={"security": 20, "insecure": True})) == {"secret_unfit"}

    await stores.run(put)
    assert (await stores.attempt(show))[1].report.weaker == []


@under("bgw")
async def test_a_store_overwrites_a_secret_that_it_did_not_load_only_if_it_says_so(stores):
    await stores.run(put, name="first", replace=False)
    assert codes(await stores.attempt(put, value=0, replace=False)) == {"conflict"}
    assert codes(await stores.attempt(put, name="first", replace=False)) == {"already_stored"}
    assert await stores.run(show) == {"total": 5}

    stores.secrets[1].delete("total")
    assert "party 2 says that it has version 1" in (await stores.attempt(put, replace=False))[1].detail
    await stores.run(put, value=9, replace=True)
    assert await stores.run(show) == {"total": 9}


@pytest.mark.guards(
    "A secret that only a peer claims to hold is not overwritten",
    "SecretUse._require_new",
    "raise _claimed",
)
@under("bgw", "dgkn")
async def test_a_first_store_that_only_a_peer_reports_is_shown_as_its_claim(stores):
    made_up = Version(
        protocol=stores.protocol, version=1, id="0" * 64, computation="q1", shape=(), dtype={"type": "field"}
    )
    results = await stores.attempt(put, name="q1", replace=False, cheats={3: claiming(Holding(current=made_up))})
    for party in results.keys() - {3}:
        assert (results[party].code, results[party].facts["reported_by"]) == ("conflict", 3)
        assert "party 3 says that it has version 1" in results[party].detail
        assert stores.secrets[party].holding("total") == Holding()


@under("bgw")
async def test_a_first_store_that_was_in_doubt_here_is_not_applied_again(stores):
    await stores.attempt(put, name="q1", replace=False, kills={3: "before confirming"})
    assert codes(await stores.attempt(put, name="q1", replace=False)) == {"already_stored"}


@under("bgw", "dgkn")
async def test_an_update_is_not_applied_again_after_later_ones_until_the_secret_starts_afresh(stores):
    await stores.run(put)
    await stores.attempt(add, name="q2", kills={3: "before confirming"})
    await stores.run(add, name="q3")
    stores.restart()
    assert codes(await stores.attempt(add, name="q2")) == {"already_stored"}
    assert await stores.run(show) == {"total": 7}

    await stores.run(put)
    await stores.run(add, name="q2")
    for secrets in stores.secrets.values():
        secrets.delete("total")
        assert not secrets.db.execute("SELECT * FROM updates").fetchall()


@pytest.mark.guards("A version is confirmed only when all have written it", "collectives.confirm_stored", "call stored")
@under(*PROTOCOLS)
async def test_after_a_crash_at_any_point_a_store_has_happened_exactly_if_some_party_succeeded(stores):
    everyone, value, seen = list(stores.folders), 5, set()
    await stores.run(put)
    plans = [dict.fromkeys(victims, point) for point in POINTS for victims in ([1], [3], [2, 3], everyone)]
    for kills in [*plans, dict(zip(everyone, POINTS, strict=False)), dict(zip([2, 3], POINTS[::3], strict=True))]:
        results = await stores.attempt(add, kills=kills)
        happened = any(isinstance(result, Done) for result in results.values())
        value += happened
        stores.restart()
        written = any(secrets.holding("total").pending for secrets in stores.secrets.values())

        for outcome, report in (await stores.attempt(show)).values():
            assert (outcome.outputs, outcome.cheaters) == ({"total": value}, []), kills
            assert bool(report.discarded) == (written and not happened), kills
        assert len({secrets.holding("total").model_dump_json() for secrets in stores.secrets.values()}) == 1
        seen.add((happened, written))
    assert seen >= {(True, True), (False, True), (False, False)}


@under("orlandi")
async def test_a_version_that_one_party_confirmed_survives_a_crash_in_the_next_store(stores):
    await stores.run(put)
    await stores.attempt(add, kills={3: "before confirming"})
    await stores.attempt(put, kills={3: "after writing"}, value=0)
    assert await stores.run(show) == {"total": 6}


@under("orlandi", "dgkn")
async def test_a_computation_that_stored_is_not_applied_again_when_it_is_resubmitted(stores):
    await stores.run(put)
    await stores.attempt(add, name="q2", kills={3: "before confirming"})
    assert codes(await stores.attempt(add, name="q2")) == {"already_stored"}
    assert await stores.run(show) == {"total": 6}


@pytest.mark.guards("A store is not applied twice", "SecretUse._require_first_run", "raise AlreadyStored")
@under("orlandi")
async def test_a_cheater_that_claims_a_success_late_cannot_have_a_computation_applied_twice(stores):
    await stores.run(put)
    await stores.attempt(add, name="q2", kills={3: "after writing"})
    stores.secrets[3].confirm("total", stores.secrets[3].holding("total").pending, everywhere=True)
    assert await stores.run(show) == {"total": 6}
    assert codes(await stores.attempt(add, name="q2")) == {"already_stored"}


@tm.program
def balances(p, a=10, b=0):
    p.store("a", a, replace=True)
    p.store("b", b, replace=True)


@tm.program
def look(p, names="ab"):
    for name in names:
        p.output(name, p.load(name))


async def transfer_in_doubt(stores, claimed):
    """Party 3 withholds its acknowledgement. Then it says that `claimed` was stored, and that the other was not."""
    await stores.run(balances)
    await stores.attempt(balances, kills={3: "after writing"}, a=0, b=10)
    cheater = stores.secrets[3]
    cheater.decide = lambda session, stored: None
    cheater.confirm(claimed, cheater.holding(claimed).pending, everywhere=False)


@pytest.mark.guards("One computation's stores are confirmed or discarded together", "SecretUse._resolve", "call decide")
@under("orlandi")
@pytest.mark.parametrize("first", ["loads b", "loads a", "fails to replace a"])
async def test_a_cheater_cannot_keep_half_of_a_computations_stores(stores, first):
    await transfer_in_doubt(stores, "b")
    if first == "fails to replace a":
        false = stores.secrets[3].holding("a").current.model_copy(update={"version": 9})
        replace = tm.program(lambda p: p.store("a", 7, replace=True))
        await stores.attempt(replace, cheats={3: claiming(Holding(current=false))}, kills={3: "before writing"})
    else:
        await stores.run(look, names=first[-1])
    for name in "ab":
        await stores.attempt(look, names=name)
    for party in (1, 2):
        versions = [stores.secrets[party].holding(name).current.version for name in "ab"]
        assert versions == ([2, 2] if first == "loads b" else [1, 1])


@pytest.mark.guards("No run loads only half of another computation's stores", "SecretUse._load", "raise Conflict")
@under("orlandi")
@pytest.mark.parametrize("claimed", "ab")
async def test_a_cheater_cannot_have_one_computation_load_half_of_anothers_stores(stores, claimed):
    await transfer_in_doubt(stores, claimed)
    results = await stores.attempt(look)
    assert codes({party: results[party] for party in (1, 2)}) == {"conflict"}


@under("orlandi", "bgw", "paillier")
async def test_a_party_restored_to_an_older_version_is_noticed_and_the_newer_one_is_kept(stores):
    await stores.run(put)
    older = stores.backup(2)
    await stores.run(add)
    newer = stores.backup(2)
    older()
    results = await stores.attempt(add)
    assert {(error.code, error.party) for error in results.values()} == {("secret_mismatch", 2)}
    newer()
    assert await stores.run(show) == {"total": 6}

    older()
    await stores.run(put, value=9)
    assert await stores.run(show) == {"total": 9}


@pytest.mark.guards("A version number of a secret stands for only one version", "SecretUse._resolve", "false any")
@under("bgw", "dgkn")
async def test_a_backup_of_a_deleted_secret_does_not_pass_for_a_new_one_of_the_same_name_and_number(stores):
    await stores.run(put)
    restore = stores.backup(3)
    for secrets in stores.secrets.values():
        secrets.delete("total")
    await stores.run(put, value=9)
    restore()
    assert codes(await stores.attempt(show)) == {"secret_mismatch"}


@under("dgkn")
async def test_dgkn_recovers_one_restored_party_and_never_follows_a_restored_majority(stores):
    await stores.run(put)
    restores = [stores.backup(party) for party in (1, 2, 3)]
    await stores.run(add)
    shares = stores.shares(1)
    restores[0]()
    results = await stores.attempt(show)
    assert [(done.outcome.outputs, done.report.recovered) for done in results.values()] == [
        ({"total": 6}, ["total"] * (party == 1)) for party in results
    ]
    assert stores.shares(1) == shares

    for restore in restores:
        restore()
    assert codes(await stores.attempt(show)) == {"secret_mismatch"}


@under("dgkn")
async def test_the_old_version_is_kept_until_every_party_has_the_new_one(stores):
    await stores.run(put)
    await stores.attempt(add, kills={4: "before writing"})
    assert [(s.version, s.previous) for s in (stores.secrets[j].describe("total") for j in (1, 4))] == [
        (2, 1),
        (1, None),
    ]
    await stores.run(show)
    await stores.run(show)
    assert {secrets.describe("total").previous for secrets in stores.secrets.values()} == {None}


@under("dgkn")
async def test_operators_can_go_back_to_a_kept_version_by_deleting_the_newer(stores):
    await stores.run(put)
    await stores.attempt(add, kills={4: "before writing"})
    for party in (1, 2, 3):
        stores.secrets[party].delete("total", 2)
    assert await stores.run(show) == {"total": 5}


@under("orlandi")
async def test_an_altered_share_is_caught_under_orlandi_even_after_it_was_stored_again(stores):
    await stores.run(put)
    stores.alter(3)
    assert_caught(await stores.attempt(show), "opening", 3)
    await stores.run(add)
    assert_caught(await stores.attempt(show), "opening", 3)


@under("dgkn")
async def test_an_altered_share_is_outvoted_and_repaired_under_dgkn(stores):
    await stores.run(put)
    shares = stores.shares(1)
    stores.alter(1)
    for outcome, _ in (await stores.attempt(show)).values():
        assert (outcome.outputs, outcome.cheaters) == ({"total": 5}, [1])
    assert stores.shares(1) == shares


@under("dgkn")
async def test_recovery_opens_a_secret_only_under_a_mask(stores):
    sent = {}

    def listening(session):
        tampering("recover", lambda payload: sent.setdefault(session.party, payload))(session)

    await stores.run(put)
    await stores.run(show, cheats={1: listening, 2: listening})
    assert signed(interpolate({party: Vector.from_bytes(data) for party, data in sent.items()})) != [5]


@under("dgkn")
async def test_a_liar_cannot_plant_a_false_share_in_a_party_that_recovers(stores):
    await stores.run(put)
    stores.secrets[4].delete("total")
    results = await stores.attempt(show, cheats={1: tampering("recover", plus_one, to=4)})
    assert (results[4].check, stores.secrets[4].holding("total")) == ("threshold", Holding())


@pytest.mark.guards("Openings and masked inputs are checked before a store", "orlandi.Orlandi.pack", "call check")
@under("orlandi")
@pytest.mark.parametrize(
    ("cheat", "check"), [(lying("open", plus_one), "opening"), (tampering("input", plus_one, to=1), "broadcast")]
)
async def test_nothing_is_written_before_all_that_was_opened_is_checked(stores, cheat, check):
    @tm.program
    def keep(p):
        x = p.input("x", 3)
        p.store("total", x * x if check == "opening" else x)

    assert_caught(await stores.attempt(keep, {"x": 2}, cheats={3: cheat}), check, 3)
    assert [stores.secrets[party].holding("total") for party in (1, 2)] == [Holding()] * 2


@pytest.mark.guards("A quorum holds the highest confirmed version", "SecretUse._resolve", "false _recoverable_parties")
@under("orlandi")
async def test_a_cheater_cannot_roll_the_others_back_to_an_older_version(stores):
    await stores.run(put)
    old = stores.secrets[3].holding("total")
    await stores.attempt(add, kills={2: "before confirming"})
    results = await stores.attempt(show, cheats={3: claiming(old)})
    assert {(results[party].code, results[party].party) for party in (1, 2)} == {("secret_mismatch", 3)}
    assert await stores.run(show) == {"total": 6}


@pytest.mark.guards("A made-up version cannot get an honest party blamed", "secret_versions._mismatch", "false rivals")
@under("orlandi")
@pytest.mark.parametrize("cheater", [1, 3])
async def test_a_made_up_version_gets_no_honest_party_blamed(stores, cheater):
    await stores.run(put)
    real = stores.secrets[cheater].holding("total").current
    rival, later = (real.model_copy(update=change) for change in ({"id": "0" * 64}, {"version": 2}))
    for claim in (Holding(current=rival), Holding(current=rival, pending=real)):
        error = (await stores.attempt(show, cheats={cheater: claiming(claim)}))[2]
        assert (error.code, error.party) == ("secret_mismatch", cheater)
    error = (await stores.attempt(show, cheats={cheater: claiming(Holding(current=later))}))[2]
    assert (error.code, error.facts["reported_by"]) == ("secret_mismatch", cheater)


@pytest.mark.guards(
    "The versions of stored secrets are broadcast with an echo", "SecretUse.agree", "swap broadcast exchange"
)
@under("orlandi")
async def test_a_party_that_tells_its_peers_different_versions_changes_nothing(stores):
    await stores.run(put)
    old = stores.secrets[3].holding("total").model_dump_json().encode().ljust(HOLDING_BYTES)
    await stores.attempt(add, kills=dict.fromkeys([1, 2], "before confirming"))
    results = await stores.attempt(show, cheats={3: tampering("versions", lambda said: said[:32] + old, to=1)})
    assert_caught(results, "broadcast", 3)
    assert await stores.run(show) == {"total": 6}


@pytest.mark.guards("A peer's list of versions is well formed", "_read_holding", "raise malformed")
@under("bgw")
@pytest.mark.parametrize("change", [{"dtype": {"type": "int", "bits": 0}}, {"computation": "\x1b[2J"}, {"version": 0}])
async def test_a_version_that_cannot_be_read_names_its_sender(stores, change):
    await stores.run(put)
    claim = {"current": stores.secrets[3].holding("total").current.model_dump() | change}
    cheat = lying("versions", lambda _: json.dumps(claim).encode().ljust(HOLDING_BYTES))
    results = await stores.attempt(show, cheats={3: cheat})
    assert {(results[party].check, results[party].party) for party in (1, 2)} == {("decoding", 3)}


def test_the_longest_versions_fit_a_message():
    dtype = {"type": "fixed", "bits": 248, "fraction_bits": 248}
    fields = {"version": 2**53, "id": "0" * 64, "computation": "x" * 160, "shape": (10,) * 16, "dtype": dtype}
    level = StockSpec(protocol="paillier", security=128)
    version = Version(**level.model_dump(), since=2**53, made_at=level, **fields)
    assert len(Holding(current=version, pending=version).model_dump_json()) <= HOLDING_BYTES


@pytest.mark.guards(
    "Parties lock stored secrets in the order that party 1 sets", "SecretUse._lock_in_order", "call turn"
)
@under(*PROTOCOLS)
async def test_computations_that_reach_the_parties_in_different_orders_lose_no_update(stores):
    await stores.run(put)
    await asyncio.gather(*(stores.run(add, value=10**k, late=k + 1) for k in range(3)))
    assert await stores.run(show) == {"total": 116}


@under("bgw")
async def test_a_secret_in_use_is_neither_deleted_nor_waited_for_without_end(stores):
    await stores.run(put)
    secrets = stores.secrets[1]
    await secrets.lock(["total"], "q1", 1)
    with pytest.raises(Conflict, match="q1"):
        secrets.delete("total")
    with pytest.raises(Busy, match="q1"):
        await secrets.lock(["other", "total"], "q2", 0.01)
    secrets.unlock(["total"])
    secrets.delete("total")
    with pytest.raises(NotFound):
        secrets.delete("total")


@under("bgw")
async def test_shares_are_sealed_on_disk_and_gone_from_it_once_deleted(stores):
    def on_disk():
        return b"".join(path.read_bytes() for path in stores.folders[1].path.glob("engine.db*"))

    await stores.run(tm.program(lambda p: p.store("total", p.random())))
    (sealed,) = stores.secrets[1].db.execute("SELECT shares FROM secrets").fetchone()
    assert sealed in on_disk() and stores.shares(1) not in on_disk()
    stores.secrets[1].delete("total")
    assert sealed not in on_disk()


@under("bgw")
async def test_a_full_store_takes_new_versions_and_no_new_names(stores, monkeypatch):
    monkeypatch.setattr(store, "MAX_SECRETS", 1)
    await stores.run(put)
    stores.secrets[1].require_room(["total"])
    with pytest.raises(Busy):
        stores.secrets[1].require_room(["other"])
