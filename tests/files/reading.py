"""Small programs, and files to read into them."""

import io

import openpyxl
import pytest

import triplemint as tm
from triplemint.files import read_input

MONEY = tm.Fixed(48, 16)
STAFF = {"grade": tm.Category(["G1", "G2", "Gérant"]), "salary": tm.Int(24), "bonus": MONEY}


def taking(shape=(), dtype=MONEY):
    return tm.program(lambda p: p.output("x", p.input("x", 1, shape, dtype)))


def taking_table(columns=STAFF, max_rows=5):
    return tm.program(lambda p: p.output("rows", p.table("x", 1, columns, max_rows).valid.sum()))


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


class Files:
    """Reads some content as the input "x"."""

    def __init__(self, folder):
        self.folder = folder

    def read(self, program, content, suffix=".csv", columns=(), **options):
        path = self.folder / f"data{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_input(program, "x", path, columns, **options)

    def refusal(self, *arguments, **options):
        with pytest.raises(tm.InvalidInput) as caught:
            self.read(*arguments, **options)
        assert caught.value.hint
        return str(caught.value).replace(f"{self.folder}/", "")
