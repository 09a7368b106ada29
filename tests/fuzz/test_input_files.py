"""A damaged input file is refused, or gives a value that the engine would accept."""

import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import triplemint as tm
from tests.files.reading import Files, taking, taking_table, workbook
from tests.fuzz.mutation import ODD_TEXTS, damaged_bytes, damaged_document
from triplemint.common.errors import InvalidInput
from triplemint.online.values import inputs_to_json

ROWS = [["grade", "salary", "bonus"], ["G1", 52000, 1.5], ["Gérant", 61000, -1234.25]]
WORKBOOK = workbook(staff=ROWS, notes=[["=1+1"]])
TABLE = taking_table().compile()
READS = [
    *[(TABLE, ())] * 3,
    *[(taking(2).compile(), "bonus")] * 2,
    (taking((2, 2), tm.Int(32)).compile(), ("salary", "salary")),
    *((taking(shape).compile(), ()) for shape in ((), 0, 2, (2, 3), (2, 3), (1, 2, 3))),
]
NUMPY_TYPES = [
    "?",
    "i1",
    ">i8",
    "u8",
    "f2",
    "f4",
    "g",
    "c8",
    "U3",
    "S3",
    "U0",
    "V4",
    "V0",
    "M8[s]",
    "m8",
    "2f8",
    "(0,)i4",
]


def delimited(rng):
    rows = [[str(cell) for cell in row] for row in rng.choice([ROWS, ROWS, [[1, 2, 3], ["4,5", "(5)", "6 €"]]])]
    if rng.random() < 0.5:
        rng.choice(rows)[rng.randrange(3)] = rng.choice(ODD_TEXTS)
    text = rng.choice(["\n", "\r\n", "\r"]).join(map(rng.choice(",;\t| ").join, rows))
    data = text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]), "backslashreplace")
    return damaged_bytes(rng, data) if rng.random() < 0.7 else data


def json_file(rng):
    columns = {name: list(cells) for name, *cells in zip(*ROWS, strict=True)}
    records = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
    return damaged_document(
        rng, rng.choice([columns, records, {"x": records}, [[1, 2, 3], [4, 5, 6.5]], {"x": [1, 2]}])
    )


def frame(rng):
    table = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    return rng.choice([table, table.set_index("grade"), table.set_axis([7, 3]), table[["bonus"]], table[:0]])


def pandas_json(rng):
    text = frame(rng).to_json(orient=rng.choice(["columns", "index", "split", "table"]))
    return damaged_document(rng, json.loads(text))


def json_lines(rng):
    return damaged_bytes(rng, frame(rng).to_json(orient="records", lines=True).encode() or b"{}")


def gzipped(rng):
    data = gzip.compress(rng.choice([delimited(rng), frame(rng).to_csv().encode()]), mtime=0)
    return rng.choice([data, damaged_bytes(rng, data)])


def parquet(rng):
    data = frame(rng).to_parquet(compression=rng.choice([None, "snappy"]))
    return rng.choice([data, damaged_bytes(rng, data), damaged_bytes(rng, data)])


def npy(rng):
    dtype = rng.choice([rng.choice(NUMPY_TYPES), [(name, rng.choice(NUMPY_TYPES)) for name in ROWS[0]]])
    array = np.zeros(rng.choice([(), 0, 2, 2, (2, 3), (1, 2, 3), (0, 3)]), dtype, rng.choice("CF"))
    np.save(stream := io.BytesIO(), array)
    data = stream.getvalue()
    return rng.choice([data, damaged_bytes(rng, data), data[: len(data) - array.nbytes] + rng.randbytes(array.nbytes)])


def xlsx(rng):
    if rng.random() < 0.1:
        return damaged_bytes(rng, WORKBOOK)
    with zipfile.ZipFile(io.BytesIO(WORKBOOK)) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        victim = rng.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 10])
        for name in old.namelist():
            new.writestr(name, damaged_bytes(rng, old.read(name)) if name == victim else old.read(name))
    return stream.getvalue()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("suffix", "make", "count"),
    [
        (".csv", delimited, 250),
        (".tsv", delimited, 50),
        (".json", json_file, 400),
        (".npy", npy, 400),
        (".xlsx", xlsx, 50),
        (".json", pandas_json, 150),
        (".jsonl", json_lines, 100),
        (".csv.gz", gzipped, 50),
        (".parquet", parquet, 100),
    ],
    ids=["csv", "tsv", "json", "npy", "xlsx", "pandas-json", "jsonl", "gzip", "parquet"],
)
def test_damaged_files(sweep, tmp_path, suffix, make, count):
    def read(given):
        data, (program, columns), decimal = given
        value = Files(tmp_path).read(program, data, suffix, columns, decimal=decimal)
        try:
            inputs_to_json(program, 1, {"x": value})
        except InvalidInput as error:
            raise AssertionError from error

    sweep(count, lambda rng: (make(rng), rng.choice(READS), rng.choice([None, None, "point", "comma"])), read)
