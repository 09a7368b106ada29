"""A small data frame, and every way in which pandas saves one."""

import pandas as pd
import pytest

import triplemint as tm
from tests.files.reading import taking, taking_table
from triplemint.files import read_input

AMOUNT = tm.Fixed(48, 8)
TABLE, VECTOR = taking_table({"cost": AMOUNT}).compile(), taking(3, AMOUNT).compile()
COSTS = [310, 125, 640]
FRAME = pd.DataFrame({"age": [31, 45, 27], "cost": COSTS, "team": ["red", "blue", "green"]})

WRITERS = {
    "a.csv": lambda data, path: data.to_csv(path),
    "a.tsv": lambda data, path: data.to_csv(path, sep="\t"),
    "german.csv": lambda data, path: data.to_csv(path, sep=";", decimal=","),
    "a.csv.gz": lambda data, path: data.to_csv(path),
    "a.xlsx": lambda data, path: data.to_excel(path),
    "a.parquet": lambda data, path: pd.DataFrame(data).to_parquet(path),
    **{
        f"{orient}.json": lambda data, path, orient=orient: data.to_json(path, orient=orient)
        for orient in ("columns", "index", "split", "table")
    },
}
WRITERS_WITHOUT_INDEX = {
    "plain.csv": lambda data, path: data.to_csv(path, index=False),
    "plain.xlsx": lambda data, path: data.to_excel(path, index=False),
    "records.json": lambda data, path: data.to_json(path, orient="records"),
    **dict.fromkeys(
        ["a.jsonl", "a.ndjson.gz", "lines.json"], lambda data, path: data.to_json(path, orient="records", lines=True)
    ),
}
ALL_WRITERS = WRITERS | WRITERS_WITHOUT_INDEX


def refusal(program, path, *columns):
    with pytest.raises(tm.InvalidInput) as caught:
        read_input(program, "x", path, columns)
    return str(caught.value)
