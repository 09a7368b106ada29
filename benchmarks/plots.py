"""Draw the plots of docs/performance.md from the recorded figures. `make bench-page` runs it, with matplotlib."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from benchmarks.recorded import DOCS, recorded, rows

# Told apart with any colour vision.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"]
GREY = "#666666"


def phases(axes: Axes) -> None:
    table = recorded("triples/phases")[0]
    spent = table.rows[:-1]
    names = [row["phase"] for row in spent]
    axes.barh(names, [row["cpu_ms"] for row in spent], label="in a job")
    alone = [row["alone_ms"] or 0 for row in spent]
    axes.barh(names, alone, height=0.3, color=COLOURS[4], label="the kernel alone")
    axes.set(title=table.table["title"], xlabel="ms of CPU at one of three parties")
    axes.invert_yaxis()
    axes.grid(False)
    axes.legend(loc="lower right")


def parties(axes: Axes) -> None:
    for table in recorded("triples/parties"):
        axes.plot([row["parties"] for row in table.rows], [row["cpu_ms"] for row in table.rows], "o-")
        axes.set(title=table.table["title"], xlabel="parties", ylabel="ms of CPU for a triple", ylim=0)


def beside_the_paper(axes: Axes, title: str, series: dict[str, tuple[list[dict], str, str]]) -> None:
    """Each series has its rows, and the keys of the paper's figure and of ours."""
    for colour, (label, (table, theirs, ours)) in zip(COLOURS, series.items(), strict=False):
        for key, style, whose in ((theirs, "x--", "paper"), (ours, "o-", "here")):
            ms = {row["parties"]: row[key] / (1000 if key.endswith("_us") else 1) for row in table if row[key]}
            axes.plot(list(ms), list(ms.values()), style, color=colour, label=f"{label}, {whose}", markersize=4)
    axes.set(title=title, xlabel="parties", ylabel="ms: the paper's time, and a party's CPU here", yscale="log")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2)


def orlandi(axes: Axes) -> None:
    series = {
        "RandomTriple, s = 16": (rows("paper/randomtriple", s=16, m=5), "paper_ms", "cpu_ms"),
        "TripleGen": (rows("paper/triplegen"), "paper_ms", "cpu_ms"),
        "Mul": (rows("paper/mul"), "paper_ms", "cpu_ms"),
    }
    beside_the_paper(axes, "Orlandi", series)


def dgkn(axes: Axes) -> None:
    labels = {
        "prss": ("PRSS triple", "triples"),
        "hyper": ("hyper triple", "triples"),
        "active": ("active product", "online"),
        "passive": ("passive product", "online"),
    }
    series = {text: (rows(f"paper/dgkn-{t}"), f"{key}_paper_ms", f"{key}_cpu_us") for key, (text, t) in labels.items()}
    beside_the_paper(axes, "DGKN", series)


def windows(axes: Axes, key: str, title: str, unit: str) -> None:
    table = rows("paillier/multiexp")
    for method in dict.fromkeys(row["method"] for row in table if row["k"]):
        points = [(row["k"], row[key]) for row in table if row["method"] == method]
        axes.plot(*zip(*points, strict=True), "o-", label=method, markersize=4)
    axes.set(title=title, xlabel="k", ylabel=unit)


def encryptions(axes: Axes) -> None:
    windows(axes, "ms_2048", "One g^(m + rN) at 2048 bits", "ms of CPU")
    (plain,) = rows("paillier/multiexp", method="two calls of powmod")
    axes.axhline(plain["ms_2048"], color=GREY, linestyle=":", label=plain["method"])
    axes.set_ylim(0)
    axes.legend(loc="lower left", ncols=2)


def tables(axes: Axes) -> None:
    windows(axes, "table_ms", "Building the table, once a key", "ms of CPU")
    axes.set_ylim(0)


def main() -> None:
    plt.switch_backend("agg")
    plt.rcParams.update(
        {
            "axes.prop_cycle": plt.cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "grid.alpha": 0.25,
            "legend.frameon": False,
            "font.size": 9,
        }
    )
    for name, height, panels in (
        ("triples", 3.6, (phases, parties)),
        ("papers", 5, (orlandi, dgkn)),
        ("multiexp", 3.4, (encryptions, tables)),
    ):
        figure, row = plt.subplots(1, 2, figsize=(10, height), layout="constrained")
        for draw, axes in zip(panels, row, strict=True):
            draw(axes)
            if draw is not phases:
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.savefig(DOCS / f"performance-{name}.png", dpi=100, metadata={"Software": None})


if __name__ == "__main__":
    main()
