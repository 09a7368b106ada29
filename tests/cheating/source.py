"""The product's source as syntax trees: its functions, the places that send a message, and those that refuse one."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests import ROOT

_SOURCE = ROOT / "triplemint"
_PACKAGES = ("api", "common", "offline", "online")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Function(NamedTuple):
    """A function or a method. Those that are nested in it count as part of it."""

    path: Path
    module: str
    qualified: str
    node: ast.AST

    @property
    def name(self):
        return f"{self.module}.{self.qualified}"

    def nodes(self, kind):
        found = (node for node in ast.walk(self.node) if isinstance(node, kind))
        return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def functions_in(path, tree):
    module = ".".join(path.relative_to(_SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for node in tree.body:
        prefix, members = (f"{node.name}.", node.body) if isinstance(node, ast.ClassDef) else ("", [node])
        yield from (Function(path, module, prefix + f.name, f) for f in members if isinstance(f, _FUNCTIONS))


@cache
def _texts():
    return {path: path.read_text() for package in _PACKAGES for path in sorted((_SOURCE / package).rglob("*.py"))}


@cache
def _parsed(path):
    return list(functions_in(path, ast.parse(_texts()[path])))


def functions(*clues):
    """Those of the files whose name or text holds one of `clues`."""
    paths = [path for path, text in _texts().items() if any(clue in text or clue == path.stem for clue in clues)]
    return [function for path in paths for function in _parsed(path)]


def callee(node):
    """The last name of what is called."""
    called = node.func if isinstance(node, ast.Call) else node
    return getattr(called, "attr", None) or getattr(called, "id", None)


def words(node):
    """The names, attributes and strings in an expression."""
    found = (callee(each) or getattr(each, "value", None) for each in ast.walk(node))
    return {word for word in found if isinstance(word, str)}


def refusals():
    """Each `raise` that accuses a peer, with its function."""
    makers = {f.node.name: f for f in functions("-> CheckFailed") if callee(f.node.returns) == "CheckFailed"}
    errors = {"CheckFailed", "ProgramMismatch"}

    def accuses(function, name):
        """Another module may have a function of the maker's name."""
        maker = makers.get(name)
        return name in errors or (maker and (maker.path == function.path or maker.module in _texts()[function.path]))

    found = [(f, n) for f in functions(*errors, *makers) for n in f.nodes(ast.Raise) if accuses(f, callee(n.exc))]
    # A transcript that cannot be parsed is a matter for the fuzzer.
    return [(function, node) for function, node in found if "format" not in labels(node)]


def labels(node):
    """What a `raise` may be called by: its error's class, and the name of its check."""
    named = [keyword.value for keyword in getattr(node.exc, "keywords", []) if keyword.arg == "check"]
    first = [each for each in getattr(node.exc, "args", [])[:1] if isinstance(each, ast.Constant)]
    return {callee(node.exc)}.union(*map(words, named + first))


def senders():
    """Each call that chooses the kind of a message, with its function.

    `Channel.send` and `multicast` take a kind. So does any function that hands one of its parameters on as a kind,
    and then its callers are looked at in its place.
    """
    first = [f for f in functions("class Channel") if f.qualified in ("Channel.send", "Channel.multicast")]
    speaking = {
        path for path, text in _texts().items() if re.search(r"\b_?(session|channel)\.\w|\bProtocolSession\b", text)
    }
    calls = [(f, call) for path in sorted(speaking) for f in _parsed(path) for call in f.nodes(ast.Call)]
    takers, due, found = set(), [(taker, "kind") for taker in first], {}
    while due:
        taker, parameter = due.pop()
        if (taker.name, parameter) in takers:
            continue
        takers.add((taker.name, parameter))
        for function, call in calls:
            if callee(call) == taker.node.name and (kind := _arguments(taker, call).get(parameter)):
                handed = {each.id for each in ast.walk(kind) if isinstance(each, ast.Name)} & {*_parameters(function)}
                due += [(function, name) for name in handed]
                if not handed:
                    found[call] = function
    return [(function, call) for call, function in found.items()]


def _parameters(function):
    return [argument.arg for argument in function.node.args.args if argument.arg not in ("self", "cls")]


def _arguments(function, call):
    """Empty if the call cannot be of this function, but only of another of its name."""
    names = _parameters(function)
    given = dict(zip(names, call.args, strict=False)) | {keyword.arg: keyword.value for keyword in call.keywords}
    required = names[: len(names) - len(function.node.args.defaults)]
    return given if len(call.args) <= len(names) and given.keys() >= {*required} else {}
