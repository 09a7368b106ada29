"""The security checks that tests declare with the `guards` marker, read from the tests' source.

`@pytest.mark.guards(promise, place, *edits)` says that the test fails once `edits` are made to the code at `place`.
With a promise alone, it marks the test of a rule that no simple edit removes. `removal` describes places and edits.
"""

import ast
from functools import cache
from typing import NamedTuple

from tests import ROOT


class Check(NamedTuple):
    test: str
    promise: str
    place: str = ""
    edits: tuple[str, ...] = ()

    def __str__(self):
        return f"{self.place}: {', '.join(self.edits)}"


@cache
def catalogue():
    found = []
    for path in sorted((ROOT / "tests").rglob("test_*.py")):
        text = path.read_text()
        for node in ast.parse(text).body if "mark.guards" in text else ():
            for marker in getattr(node, "decorator_list", ()):
                if isinstance(marker, ast.Call) and ast.unparse(marker.func) == "pytest.mark.guards":
                    words = [ast.literal_eval(argument) for argument in marker.args]
                    found.append(Check(f"{path.relative_to(ROOT)}::{node.name}", *words[:2], edits=tuple(words[2:])))
    return found


def removable_checks():
    return [check for check in catalogue() if check.place]
