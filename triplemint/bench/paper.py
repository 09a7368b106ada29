"""The `paper` suite: Tables 1 to 3 of the Orlandi paper and Table 1 of DGKN, beside the published figures."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from triplemint.bench import paper_dgkn, published
from triplemint.bench.child import child
from triplemint.bench.frame import Part, Run
from triplemint.bench.tables import Figure, Row, Table, line_through, rounded

# Gives a command of `party.py` to all parties. Its first argument is the number of things that the command makes.
Ask = Callable[..., dict[str, float]]

_PRODUCTS = 100
_CANDIDATES = 64
# The work of all parties together grows as n². Beyond these, only `--parties` brings every M and not just the least.
_EVERY_M = (2, 3)
_OURS = {"paper_ms": "Paper, ms", "wall_ms": "Here, ms", "cpu_ms": "A party's CPU, ms"}


def _sizes(run: Run) -> list[int]:
    return [run.parties] if run.parties else list(run.size(published.ORLANDI_PARTIES, range(2, 4)))


@contextlib.contextmanager
def _parties(run: Run, parties: int) -> Iterator[Ask]:
    with run.folders(parties) as cluster, contextlib.ExitStack() as stack:
        children = [stack.enter_context(child("triplemint.bench.party", str(f.path))) for f in cluster.folders.values()]

        def ask(count: int, *command: object) -> dict[str, float]:
            for party in children:
                party.send(command)
            answers = [party.receive() for party in children]
            return {f"{clock}_ms": 1000 * max(a[clock] for a in answers) / count for clock in ("wall", "cpu")}

        # The first command also checks the kernel and builds tables.
        ask(1, "random_triple", 1, 0, 1, 1)
        yield ask


def mul(run: Run) -> Table:
    count, times, measured = run.size(_PRODUCTS, 10), run.size(20, 2), {}
    for n in _sizes(run):
        with _parties(run, n) as ask:
            ask(count, "prepare_mul", count)
            measured[n] = run.repeat(f"Mul among {n}", partial(ask, count * times, "mul", times))
    rows: list[Row] = [{"parties": n, "paper_ms": published.MUL_MS.get(n), **ours} for n, ours in measured.items()]
    title = f"Orlandi, Table 1: one Mul of {count} at once, with its check"
    return Table(title, {"parties": "Parties", **_OURS}, rows, [published.ORLANDI_MACHINES, *_findings(measured)])


def triplegen(run: Run) -> Table:
    count, measured, rows = run.size(_CANDIDATES, 8), {}, list[Row]()
    for n in _sizes(run):
        with _parties(run, n) as ask:
            single = run.repeat(f"one TripleGen among {n}", partial(ask, 1, "triple_gen", 1))
            measured[n] = run.repeat(f"{count} TripleGens among {n}", partial(ask, count, "triple_gen", count))
        batched = {f"batched_{key}": figure for key, figure in measured[n].items()}
        rows.append({"parties": n, "paper_ms": published.TRIPLE_GEN_MS.get(n), **single, **batched})
    columns = {"parties": "Parties", **_OURS, "batched_wall_ms": f"One of {count}, ms", "batched_cpu_ms": "Its CPU, ms"}
    note = "Ours includes making a key pair, and yields both triples that a TripleTest needs."
    return Table(
        "Orlandi, Table 2: one TripleGen", columns, rows, [published.ORLANDI_MACHINES, note, *_findings(measured)]
    )


def randomtriple(run: Run) -> Table:
    rows: list[Row] = []
    measured: dict[int, dict[str, Figure]] = {}
    telling = published.Setting(16, 9, 1, 5)
    for n in _sizes(run):
        with _parties(run, n) as ask:
            for setting, seconds in published.RANDOM_TRIPLE_SECONDS.items():
                if setting.m == telling.m or ((n in _EVERY_M or run.parties) and not run.quick):
                    label = f"RandomTriple among {n}, s = {setting.s}, M = {setting.m}"
                    ours = run.repeat(label, partial(ask, setting.m, "random_triple", *setting))
                    theirs = 1000 * seconds[n] if n in seconds else None
                    rows.append({"parties": n, **setting._asdict(), "paper_ms": theirs, **ours})
                    measured |= {n: ours} if setting == telling else {}
    columns = {"parties": "Parties", "s": "s", "d": "d", "lam": "λ", "m": "M", **_OURS}
    notes = [published.ORLANDI_MACHINES, *_findings(measured, "At s = 16 and M = 5, each")]
    return Table("Orlandi, Table 3: one triple of RandomTriple, with `paper` distillation", columns, rows, notes)


def _findings(measured: Mapping[int, Mapping[str, Figure]], subject: str = "Each") -> list[str]:
    """The paper found linear growth, and two parties slower than three."""
    if not {2, 3} <= measured.keys():
        return []
    slope, error = line_through({n: ours["cpu_ms"].median for n, ours in measured.items()})
    cpu, wall = (measured[2][key].median / measured[3][key].median for key in ("cpu_ms", "wall_ms"))
    line = f", on a line to within {error:.0%} of the largest figure" if len(measured) > 2 else ""
    return [
        f"{subject} further party adds {rounded(slope, 2)} ms of CPU{line}.",
        f"Two parties take {cpu:.2f} times the CPU of three, and {wall:.2f} times the time: "
        + ("the paper's anomaly shows here too." if min(cpu, wall) > 1 else "the paper's anomaly does not show."),
    ]


PARTS: dict[str, Part] = {
    "mul": mul,
    "triplegen": triplegen,
    "randomtriple": randomtriple,
    "dgkn-online": paper_dgkn.online,
    "dgkn-triples": paper_dgkn.triples,
}
