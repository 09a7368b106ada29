"""Parties that go by name, without a cluster."""

import json

import pytest

import triplemint as tm
from triplemint.online.engine.submission import read_submission
from triplemint.online.program import Program


@tm.program
def difference(p, first="beta", second="acme"):
    p.output("d", p.input("x", first, (), tm.Int(8)) - p.input("y", second, (), tm.Int(8)), to=[first])


def test_names_and_numbers_give_one_program():
    numbered = difference.compile(2, {"first": 2, "second": 1})
    mixed = difference.compile(["acme", "beta"], {"first": 2})
    for named in (difference.compile(), difference.compile(2), difference.compile(["beta", "acme"]), mixed):
        assert (named.digest, named.graph_json) == (numbered.digest, numbered.graph_json)
    assert "party_names" not in numbered.to_json()
    assert tm.simulate(difference, {"x": 5, "y": 3}) == {"d": 2}


def test_names_are_numbered_as_a_cluster_numbers_them():
    compiled = difference.compile(["site10", "site9", "acme"], {"first": "site10"})
    assert compiled.to_json()["party_names"] == {"acme": 1, "site10": 3}
    assert (compiled.inputs["x"].party, compiled.outputs["d"].to) == (3, (3,))


@pytest.mark.parametrize(
    ("parties", "params", "problem"),
    [
        (None, {"first": 1}, "both names and numbers.*--parties acme,beta"),
        (["acme", "beta"], {"first": "Beta"}, 'test_party_names.py, line 14: there is no party .*mean "beta"'),
        (None, {"first": "Beta"}, "cannot be the name of a party"),
        (["acme", "acme"], {}, "the same name"),
        (["acme"], {}, "2 to 25 parties"),
        ("acme,beta", {}, "a list of all their names"),
    ],
)
def test_an_unclear_party_is_refused(parties, params, problem):
    with pytest.raises(tm.InvalidInput, match=problem):
        difference.compile(parties, params)


@pytest.mark.parametrize("names", [["acme", "alpha", "beta"], ["acme", "gamma"], []])
def test_an_engine_refuses_a_program_whose_names_are_other_parties_there(names):
    body = json.dumps({"program": difference.compile().to_json(), "inputs": {"y": 1}}).encode()
    assert read_submission(body, 1, 3, ["acme", "beta", "gamma"]).program.party_names == {"acme": 1, "beta": 2}
    with pytest.raises(tm.InvalidInput, match=r"was compiled with .* as party .*--parties"):
        read_submission(body, 1, len(names) or 2, names)


@pytest.mark.parametrize("party_names", [[], None, {"acme": 0}, {"acme": True}, {"acme": "1"}, {"\x1b": 1}])
def test_malformed_names_in_a_document_are_refused(party_names):
    with pytest.raises(tm.InvalidInput, match="not valid"):
        Program.from_json(difference.compile().to_json() | {"party_names": party_names}, 2)
