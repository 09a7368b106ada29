"""Protocol tests sign with a dealer's keys. These are the cluster's own."""

import pytest

from triplemint.common.errors import CheckFailed
from triplemint.local import LocalCluster


def test_a_signature_is_good_for_one_party_and_statement(tmp_path):
    first, second = LocalCluster.prepare(tmp_path, 2).folders.values()
    signature = first.signing_key.sign(b"statement")
    second.cluster.verify(1, b"statement", signature)
    for party, statement, given in ((2, b"statement", signature), (1, b"other", signature), (1, b"statement", b"")):
        with pytest.raises(CheckFailed, match=f"party {party}"):
            second.cluster.verify(party, statement, given)
