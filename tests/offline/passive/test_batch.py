"""paillier stock: right among honest parties, and masked on the way."""

import pytest

from tests.parties import assert_caught, run_honestly, run_parties, tampering
from tests.plain_stock import assert_stock, making
from triplemint.common.stock import KINDS
from triplemint.offline.paillier.scheme import PrivateKey
from triplemint.offline.passive import batch

QUICK = {"key_bits": 1024, "insecure": True}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [2, 3, 5])
async def test_shares_add_up_to_good_items(n, kind, monkeypatch):
    monkeypatch.setattr(batch, "SLICE_ITEMS", 32)
    results = await run_honestly(n, making("paillier", kind, 45, **QUICK))
    assert_stock("paillier", kind, 45, results.values())


@pytest.mark.parametrize("options", [{}, {"paillier": "main", **QUICK}])
async def test_the_default_key_and_the_main_variant_serve_too(options):
    results = await run_honestly(2, making("paillier", "triple", 3, **options))
    assert_stock("paillier", "triple", 3, results.values())


async def test_what_a_party_decrypts_is_drowned_in_a_mask_far_larger_than_the_product(monkeypatch):
    seen, decrypt = [], PrivateKey.decrypt
    monkeypatch.setattr(PrivateKey, "decrypt", lambda key, c: seen.append(decrypt(key, c)) or seen[-1])

    await run_honestly(2, making("paillier", "triple", 8, **QUICK))

    plaintexts = {int.from_bytes(row.tobytes(), "little") >> 506 for rows in seen for row in rows}
    assert len(plaintexts) == 16
    assert all(200 < plaintext.bit_length() <= 251 for plaintext in plaintexts)


@pytest.mark.guards("γ lies in the key's subgroup under `paillier` too", "passive.batch", "raise decryption")
@pytest.mark.parametrize(
    ("message", "value", "check"), [("alpha", 0, "decoding"), ("gamma", 0, "decoding"), ("gamma", 2, "decryption")]
)
async def test_a_message_that_is_no_ciphertext_aborts(message, value, check):
    cheat = tampering(message, lambda data: data[:-256] + value.to_bytes(256, "little"))
    assert_caught(await run_parties(2, making("paillier", "triple", 2, **QUICK), {2: cheat}), check, 2)
