import pytest

from triplemint.common.errors import InvalidInput
from triplemint.common.rest.strict_json import read_json


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_json_is_read_as_utf_8(encoding):
    assert read_json('{"é": 1}'.encode(encoding), "the body", "") == {"é": 1}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_json_in_another_encoding_is_refused_by_name(encoding):
    with pytest.raises(InvalidInput, match=r"not valid JSON in UTF-8 \(UTF-16 is not read\)"):
        read_json('{"é": 1}'.encode(encoding), "the body", "")
