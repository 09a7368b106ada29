"""The project's speed targets, each beside what was recorded."""

from collections.abc import Iterator

from benchmarks.recorded import recorded, rows
from triplemint.bench.tables import line_through, show

# What is measured, the target, the figure, and whether it meets the target.
Line = tuple[str, str, str, str]

_YARDSTICKS = {"ifma": 0.25, "avx2": 0.8, "portable": 1.6, "gmpy2": 1.6}
_TIMES_PHE = {"ifma": (50, 5, 15), "avx2": (30, 1.8, 7)}
_OPERATIONS = ("encrypt", "ciphertext × 253 bits", "decrypt")
# Of the largest figure: so far may a figure lie from a straight line.
_LINEAR_WITHIN_PERCENT = 10


def _line(what: str, sense: str, bound: float, unit: str, figures: list[float]) -> Line:
    goal = f"at {sense} {bound:g} {unit}".strip()
    if not figures:
        return what, goal, "not measured", "–"
    met = all(figure >= bound if sense == "least" else figure <= bound for figure in figures)
    return what, goal, "; ".join(map(show, figures)), "yes" if met else "no"


def _column(name: str, key: str, **wanted: object) -> list[float]:
    return [row[key] for row in rows(name, **wanted) if row[key] is not None]


def _on_the_clock(name: str, key: str, **wanted: object) -> list[float]:
    return [] if any(part.busy for part in recorded(name)) else _column(name, key, **wanted)


def targets() -> Iterator[Line]:
    for kernel, bound in _YARDSTICKS.items():
        figures = _column("triples/kernels", "cpu_yardsticks", kernel=kernel)
        yield _line(f"CPU for an `orlandi` triple, `{kernel}`", "most", bound, "yardsticks", figures)
    for kernel, bounds in _TIMES_PHE.items():
        for operation, bound in zip(_OPERATIONS, bounds, strict=True):
            figures = _column("paillier/batched", "times_phe", kernel=kernel, operation=operation)
            yield _line(f"Against `phe`, `{kernel}`: {operation}", "least", bound, "×", figures)
    for row in rows("wan/jobs"):
        figures = _on_the_clock("wan/jobs", "percent", **{key: row[key] for key in ("protocol", "parties", "workers")})
        crew = "one worker" if row["workers"] == 1 else f"{row['workers']} workers"
        what = f"`{row['protocol']}` triples on the slow link, {row['parties']} parties with {crew} each"
        yield _line(what, "least", 80, "% of loopback", figures)
    for protocol in ("orlandi", "dgkn"):
        what, table = f"Ten times the `{protocol}` triples", "triples/tenfold"
        yield _line(f"{what}: time", "most", 11, "×", _on_the_clock(table, "time", protocol=protocol))
        for row in rows(table, protocol=protocol):
            small, large = row["small_mb"], row["large_mb"]
            met = "yes" if large <= small else "to within 1 MB" if large <= small + 1 else "no"
            yield f"{what}: a worker's memory", "no more", f"{show(small)} MB, then {show(large)}", met
    if points := {row["parties"]: row["cpu_ms"] for row in rows("triples/parties")}:
        off = [round(100 * line_through(points)[1], 1)]
        yield _line("CPU for a triple as parties are added", "most", _LINEAR_WITHIN_PERCENT, "% off a line", off)
    yield _line(
        "`orlandi` workers that one node can feed", "least", 20, "", _on_the_clock("triples/node", "workers_fed")
    )
    for row in rows("online/*"):
        if row.get("goal"):
            yield f"Online, {row['target']}", row["goal"], show(row["measured"]), show(row["met"])
