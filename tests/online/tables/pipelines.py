"""Random chains of table operations, each written once for triplemint and once for pandas."""

import datetime
import itertools
import random
from dataclasses import dataclass, field

import pandas as pd
import pytest

import triplemint as tm

RANKS, SEXES, KINDS = ["Asst", "Prof", "Dean"], ["F", "M"], ["x", "y"]
LABELS = {"rank": RANKS, "sex": SEXES, "kind": KINDS, "flag": [0, 1]}
PEOPLE = {
    "id": tm.Nullable(tm.Key),
    "site": tm.Int(3),
    "rank": tm.Category(RANKS),
    "sex": tm.Nullable(tm.Category(SEXES)),
    "pay": tm.Int(6),
    "bonus": tm.Nullable(tm.Fixed(8, 2)),
    "flag": tm.Bit,
    "since": tm.Date,
}
ACCOUNTS = {"id": tm.Nullable(tm.Key), "site": tm.Int(4), "kind": tm.Category(KINDS), "debt": tm.Nullable(tm.Int(5))}
IDS = ["ann", "Bo", "Σοφία", "иван", "李雷", "محمد", "7", "straße", "zoë", "x y", "k", "l"]
HOWS = ["count", "sum", "mean", "var", "std", "min", "max", "median", 0.25, 0.9, 1 / 3]
EPOCH = datetime.date(1970, 1, 1)


def people(rng, count):
    return [
        {
            "id": rng.choice([None, *IDS[:8], " ANN ", "ΣΟΦΊΑ", "ИВАН", 7]),
            "site": rng.choice([-4, 0, 3]),
            "rank": rng.choice(RANKS[: rng.choice([2, 3])]),
            "sex": rng.choice([None, *SEXES, *SEXES]),
            "pay": rng.choice([-32, 31, 0, 5, 5, rng.randint(-32, 31)]),
            "bonus": rng.choice([None, -32, 31.75, 0, 1.25, rng.randint(-128, 127) / 4]),
            "flag": rng.randint(0, 1),
            "since": EPOCH + datetime.timedelta(rng.randint(-2, 2) * 9000),
        }
        for _ in range(count)
    ]


def accounts(rng, count):
    ids = rng.sample(rng.choice([IDS, IDS, [f"nobody{k}" for k in range(12)]]), count)
    return [
        {
            "id": None if rng.random() < 0.2 else each,
            "site": rng.choice([-4, 0, 3, 7]),
            "kind": rng.choice(KINDS),
            "debt": rng.choice([None, -16, 15, 0, rng.randint(-16, 15)]),
        }
        for each in ids
    ]


def as_pandas(rows, columns, side):
    """The rows in pandas' nullable types. The column `side` numbers them, so that they can be counted after a join."""
    frame = pd.DataFrame(rows, columns=list(columns), dtype=object)
    for name in frame:
        if name == "id":
            frame[name] = pd.array([None if x is None else str(x).strip().casefold() for x in frame[name]], "string")
        elif name in ("rank", "sex", "kind"):
            frame[name] = pd.Categorical(frame[name], LABELS[name])
        else:
            cells = [(x - EPOCH).days for x in frame[name]] if name == "since" else list(frame[name])
            frame[name] = pd.array(cells, "Float64")
    return frame.assign(**{side: range(len(frame))})


@dataclass
class Pipeline:
    """`steps` apply to a table and the table of accounts. `frame` is their result in pandas."""

    frame: pd.DataFrame
    accounts: pd.DataFrame
    steps: list = field(default_factory=list)
    # The numeric columns, each with the sides of the join that it comes from.
    numbers: dict = field(default_factory=lambda: dict.fromkeys(["pay", "bonus", "since"], ("left",)))
    # Whether an output shows the rows sorted by their cells, as it does after a join.
    unordered: bool = False
    groups: list = field(default_factory=lambda: ["rank", "sex", "flag"])

    def both(self, step):
        self.steps.append(lambda table, _: step(table))
        self.frame = step(self.frame)

    def filter(self, rng):
        name = rng.choice([name for name in self.numbers if name != "ratio"])
        condition = rng.choice(
            [
                lambda t: t[name] > 0,
                lambda t: t[name] != 0,
                lambda t: ~(t[name] <= 1),
                lambda t: (t.bonus > 0) | (t.pay < 5),
                lambda t: ~((t.bonus < 0) & (t.flag == 1)),
                lambda t: t[name].isna(),
                lambda t: t.sex.notna() & (t["rank"] == "Prof"),
                lambda t: t.sex.isin(["F"]),
                lambda t: t.pay > 99,
            ]
        )
        self.both(lambda t: t[condition(t)])

    def assign(self, rng):
        other = rng.choice([name for name in self.numbers if name in ("bonus", "debt")])
        name, formula = rng.choice(
            [
                ("total", lambda t: t.pay * 3 - t[other] + 1),
                ("product", lambda t: t.pay * t[other]),
                ("ratio", lambda t: t[other] / (t.pay + 40)),
                ("filled", lambda t: t[other].fillna(-1) + t.pay),
            ]
        )
        self.numbers[name] = tuple({"left", *self.numbers[other]})
        self.both(lambda t: t.assign(**{name: formula}))

    def sort(self, rng):
        by = rng.sample([*self.numbers, *self.groups], rng.randint(1, 3))
        options = {"ascending": [rng.random() < 0.5 for _ in by], "na_position": rng.choice(["last", "first"])}
        self.steps.append(lambda table, _: table.sort_values(by, **options))
        self.frame, self.unordered = self.frame.sort_values(by, kind="stable", **options), False

    def head(self, rng):
        count = rng.choice([1, 3, 50])
        self.both(lambda t: t.head(count))

    def dropna(self, rng):
        self.both(lambda t: t.dropna(subset=["bonus", "sex"]))

    def merge(self, rng):
        if "debt" in self.numbers:
            return
        on, how = rng.choice([["id"], ["id", "site"], ["site", "id"]]), rng.choice(["inner", "left"])
        chosen = rng.choice([lambda t: t, lambda t: t[t.site < 7], lambda t: t.dropna(subset=["debt"])])

        def right(table, *more):
            return chosen(table)[[*on, "kind", "debt", *more]]

        self.steps.append(lambda table, other: table.merge(right(other), on=on, how=how))
        self.frame = self.frame.merge(right(self.accounts, "right").dropna(subset=on), on=on, how=how)
        self.numbers["debt"] = ("right",)
        self.groups.append("kind")
        self.unordered = True

    def aggregate(self, by, wanted, min_size):
        def value(rows, name, how):
            rows = rows[rows[name].notna()]
            if min(rows[side].nunique() for side in self.numbers[name]) < min_size:
                return None
            return cell(rows[name].agg(how) if isinstance(how, str) else rows[name].astype(float).quantile(how))

        records = []
        for labels in itertools.product(*(LABELS[name] for name in by)):
            rows = self.frame
            for name, label in zip(by, labels, strict=True):
                rows = rows[rows[name] == label]
            records.append(dict(zip(by, labels, strict=True)) | {k: value(rows, *pair) for k, pair in wanted.items()})
        return records


def cell(value):
    if pd.isna(value):
        return None
    return value if isinstance(value, str) else float(value)


def case(seed, longest=9):
    """Return a program, its inputs, and a function that checks its outputs against pandas."""
    rng = random.Random(seed)
    sizes = [rng.randint(1, longest) for _ in range(rng.choice([1, 2, 3]))]
    lists = [people(rng, rng.choice([0, size, size, rng.randint(0, size)])) for size in sizes]
    room = rng.randint(1, 9)
    other = accounts(rng, rng.choice([0, room, room, rng.randint(0, room)]))
    everyone = [row for rows in lists for row in rows]
    pipeline = Pipeline(as_pandas(everyone, PEOPLE, "left"), as_pandas(other, ACCOUNTS, "right"))
    for step in rng.choices(["filter", "assign", "sort", "head", "dropna", "merge"], [2, 3, 3, 1, 1, 4], k=seed % 5):
        getattr(pipeline, step)(rng)
    by, min_size = rng.sample(pipeline.groups, rng.randint(0, 2)), rng.choice([1, 1, 2, 3])
    wanted = {f"a{k}": (rng.choice(list(pipeline.numbers)), rng.choice(HOWS)) for k in range(3)}
    shown, column = [*pipeline.groups, *pipeline.numbers], rng.choice(list(pipeline.numbers))

    @tm.program
    def program(p):
        table = tm.concatenate([p.table(f"t{k}", 1 + k % 2, PEOPLE, size) for k, size in enumerate(sizes)])
        if seed % 7 == 0:
            # This changes no number, but the owners can no longer sort by it.
            table["pay"] = tm.maximum(table.pay, -32)
        second = p.table("accounts", 2, ACCOUNTS, room)
        for step in pipeline.steps:
            table = step(table, second)
        p.output("rows", table[shown])
        p.output("groups", table.groupby(by, min_size).agg(**wanted) if by else table.agg(min_size=min_size, **wanted))
        p.output("column", table[column])
        p.output("sum", table[column].sum())

    def check(outputs):
        frame, bits = pipeline.frame, dict(outputs.fraction_bits)
        bits |= {(name, m.name): m.fraction_bits for name, found in outputs.structures.items() for m in found.members}

        def near(expected, fraction_bits):
            return pytest.approx(expected, abs=2.0 ** (1 - fraction_bits) if fraction_bits else 1e-9)

        table = frame[shown].sort_values(shown) if pipeline.unordered else frame[shown]
        rows = [{name: cell(value) for name, value in row.items()} for row in table.to_dict("records")]
        for name, records in (("rows", rows), ("groups", pipeline.aggregate(by, wanted, min_size))):
            expected = [{k: near(x, bits.get((name, k))) for k, x in record.items()} for record in records]
            assert outputs[name] == expected
        cells = [cell(value) for value in frame[column]]
        assert outputs["column"] == near(cells + [0] * (len(outputs["column"]) - len(cells)), bits.get("column"))
        assert outputs["sum"] == near(frame[column].sum(), bits.get("sum"))

    return program, {f"t{k}": rows for k, rows in enumerate(lists)} | {"accounts": other}, check
