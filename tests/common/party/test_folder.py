import stat

import pytest

from triplemint.common.errors import Conflict, InvalidInput
from triplemint.common.party.folder import PartyFolder, read_card
from triplemint.common.rest.app import create_app, serve_app


def party(path, name):
    return PartyFolder.create(path / name, name, f"{name}.example", range(8100, 8104))


def test_parties_that_swap_cards_in_any_order_agree_on_ids_and_on_the_cluster(tmp_path):
    folders = [party(tmp_path, name) for name in ("party10", "zeta", "party2", "acme")]
    for folder in folders:
        folder.add_peers([read_card(other.path / "card.json") for other in folders])

    assert [folder.party for folder in folders] == [3, 4, 2, 1]
    assert len({folder.cluster.id for folder in folders}) == 1


def test_keys_are_private_and_never_overwritten(tmp_path):
    folder = party(tmp_path, "acme")

    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder.path / "keys").iterdir()} == {0o600}
    with pytest.raises(Conflict, match="not empty"):
        party(tmp_path, "acme")


def test_a_card_cannot_take_over_a_name_or_join_a_cluster_that_has_run(tmp_path):
    acme, beta = party(tmp_path, "acme"), party(tmp_path, "beta")
    acme.add_peers([beta.card])
    acme.store_path("node").touch()

    with pytest.raises(Conflict, match="already called"):
        acme.add_peers([party(tmp_path / "elsewhere", "beta").card])
    with pytest.raises(Conflict, match="cannot join"):
        acme.add_peers([party(tmp_path, "gamma").card])
    with pytest.raises(InvalidInput, match="name"):
        PartyFolder.create(tmp_path / "x", "../../x", "host", range(1, 5))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('brokr = "x"', 'unknown setting "brokr"'),
        ("round_timeout = -1", "round_timeout: input should be greater than 0"),
        ('broker = "amqp://user:secret@host"', "broker: string should match"),
        ("kernel = ", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, line, complaint):
    path = party(tmp_path, "acme").path
    with (path / "triplemint.toml").open("a") as settings:
        settings.write(line + "\n")

    with pytest.raises(InvalidInput, match=complaint) as refusal:
        PartyFolder(path)
    assert "secret" not in str(refusal.value)


def test_a_variable_overrides_the_file_and_a_newer_folder_is_refused(tmp_path, monkeypatch):
    folder = party(tmp_path, "acme").reconfigure(kernel="avx2")
    assert folder.settings.kernel == "avx2"
    monkeypatch.setenv("TRIPLEMINT_KERNEL", "gmpy2")
    assert PartyFolder(folder.path).settings.kernel == "gmpy2"

    with pytest.raises(InvalidInput, match="newer triplemint"):
        folder.reconfigure(settings_version=2)


async def test_rest_is_not_served_off_loopback_without_tls(tmp_path):
    folder = party(tmp_path, "acme").reconfigure(api_host="0.0.0.0")

    with pytest.raises(InvalidInput, match="in the clear"):
        await serve_app(create_app(folder, "node", max_body=1), folder, "node")
