"""The figures that the two papers published.

Jakobsen, Makkes and Nielsen, "Efficient Implementation of the Orlandi Protocol": one 1 GHz Opteron for each party,
1024-bit Paillier. Damgård, Geisler, Krøigaard and Nielsen (DGKN), "Asynchronous Multiparty Computation: Theory and
Implementation": one 2.4 GHz Celeron for each party.
"""

from typing import NamedTuple

ORLANDI_PARTIES = range(2, 10)
DGKN_PARTIES = range(4, 26, 3)


def _by(parties: range, *values: float) -> dict[int, float]:
    return dict(zip(parties, values, strict=False))


class Setting(NamedTuple):
    """The parameters of RandomTriple: the security level s, d, λ, and the number M of triples."""

    s: int
    d: int
    lam: int
    m: int


# Table 1.
MUL_MS = _by(ORLANDI_PARTIES, 27.4, 15.9, 19.7, 22.8, 25.6, 26.7, 28.2, 35.9)
# Table 2 in its full form, Table 5, at the last revision.
TRIPLE_GEN_MS = _by(ORLANDI_PARTIES, 224.2, 170.9, 206.1, 165.1, 155.6, 167.0, 173.6, 188.4)
# Table 3 in its full form, Table 6: seconds for one triple.
RANDOM_TRIPLE_SECONDS = {
    Setting(1, 0, 1, 5): _by(ORLANDI_PARTIES, 1.872, 1.598, 1.211, 1.280, 1.464, 1.568, 1.767, 2.238),
    Setting(1, 0, 1, 10): _by(ORLANDI_PARTIES, 1.511, 0.952, 1.230, 1.356, 1.169, 1.165, 1.606, 1.799),
    Setting(1, 0, 1, 30): _by(ORLANDI_PARTIES, 1.370, 1.059, 1.019, 1.472, 1.211, 1.510, 1.826, 1.794),
    Setting(16, 9, 1, 5): _by(ORLANDI_PARTIES, 15.879, 11.796, 13.289, 16.460, 17.108, 21.643, 18.677, 25.931),
    Setting(16, 9, 1, 10): _by(ORLANDI_PARTIES, 15.157, 11.883, 12.203, 15.156, 15.998, 17.023, 22.755, 24.444),
    Setting(16, 9, 1, 30): _by(ORLANDI_PARTIES, 11.641, 10.944, 11.999, 13.138, 14.963, 18.271, 22.319, 25.638),
    Setting(21, 8, 2, 5): _by(ORLANDI_PARTIES, 20.959, 16.931, 16.960, 19.712, 20.838, 28.218, 31.572, 31.901),
    Setting(21, 8, 2, 10): _by(ORLANDI_PARTIES, 16.560, 15.981, 15.334, 18.856, 22.848, 25.139, 26.847, 32.572),
    Setting(21, 8, 2, 30): _by(ORLANDI_PARTIES, 16.453, 15.269, 16.869, 19.211, 21.400, 25.469, 30.479, 37.545),
}
# Table 4 at 2048 bits, on a 2 GHz Pentium. It misprints k as 2 in most rows; here k counts up from 2.
TABLE_BUILD_MS: dict[tuple[str, int | None], float] = {
    (method, k): ms
    for method, times in (
        ("2^k-ary", (0.11, 0.34, 0.80, 1.72)),
        ("2^k-ary matrix", (0.38, 1.77, 7.31, 29.54)),
        ("sliding window", (0.12, 0.87, 1.22, 16.78)),
    )
    for k, ms in enumerate(times, 2)
}

# DGKN's Table 1: one product online, or one triple. It has no figures for PRSS above 13 parties.
DGKN_MS = {
    "passive": _by(DGKN_PARTIES, 2, 3, 4, 6, 8, 10, 12, 15),
    "active": _by(DGKN_PARTIES, 4, 6, 8, 10, 12, 14, 17, 19),
    "prss": _by(DGKN_PARTIES, 5, 22, 130, 893),
    "hyper": _by(DGKN_PARTIES, 20, 42, 82, 136, 208, 287, 377, 501),
}
