"""Typed programs through the client and real engines."""

from fractions import Fraction

import triplemint as tm
from tests.system.clusters import at_every_party, running
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost

INPUTS = {
    1: {"staff": [{"grade": "G2", "pay": "10.25"}, {"grade": "G2", "pay": -3}, {"grade": 7, "pay": 0.5}]},
    2: {"scale": 2**60 + 1},
}


@tm.program
def means(p):
    staff = p.table("staff", 1, {"grade": tm.Category(["G1", "G2", 7]), "pay": tm.Fixed(10, 4)}, max_rows=4)
    by_grade = staff.pay @ staff.grade / staff.grade.sum(0)
    p.output("means", by_grade)
    p.output("scaled", by_grade[1:].max() * p.input("scale", 2, dtype=tm.Int(64)))


def test_a_cluster_gives_the_simulators_outputs_at_the_predicted_cost(tmp_path):
    price = cost(means.compile(2), StockSpec())
    with running(tmp_path, 2, workers=0, stock=price.needs) as cluster:
        outputs = at_every_party(cluster, lambda client: client.run(means, name="means", inputs=INPUTS[client.id]))
        stats = at_every_party(cluster, lambda client: client.computation("means")["stats"])

    expected = {"means": [None, 3.625, 0.5], "scaled": Fraction(29, 8) * (2**60 + 1)}
    assert outputs == [expected, expected]
    assert tm.simulate(means, INPUTS[1] | INPUTS[2]) == expected
    assert [(each["used"], each["rounds"]) for each in stats] == [(price.needs, price.rounds)] * 2
