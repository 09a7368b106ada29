"""Removing one security check from the running code, so that its test can be seen to fail.

A place is the end of the dotted name of a function, class or module. An edit is one of these, and a number after it
picks one of several matches:

    raise X             removes the `raise` of the check, or of the error, that is called X
    call X              removes the call, made for its effect, that mentions X
    true X, false X     replaces the condition that mentions X with a constant
    unbind X            leaves X out of what is hashed
    swap X Y            replaces the attribute X with Y
"""

import ast
import contextlib
import importlib
import inspect
from types import CodeType

from tests.cheating.source import callee, functions, functions_in, labels, words

_HASHES = ("digest", "derived_vector")


def scope(place, among=None):
    """The functions that a place stands for. It is the end of the dotted name of a function, class or module."""
    among = among or functions(place.rpartition(".")[2])
    found = {function.name[: at + len(place)] for function in among if (at := _position(place, function)) >= 0}
    assert len(found) == 1, f"{place} names {sorted(found) or 'nothing'}"
    return [function for function in among if _position(place, function) >= 0]


def _position(place, function):
    return f".{function.name}.".find(f".{place}.")


def changes(edit, within):
    """Each node that an edit replaces, with what takes its place."""
    verb, word, *rest = edit.split()
    number = int(rest.pop()) if rest and rest[-1].isdigit() else None
    found = [pair for function in within for pair in _VERBS[verb](function, word, *rest)]
    found = found[number - 1 : number] if number else found
    assert found, f'"{edit}" finds nothing in {within[0].name}'
    return dict(found)


def _raises(function, word):
    return [(node, ast.Pass()) for node in function.nodes(ast.Raise) if word in labels(node)]


def _calls(function, word):
    for node in function.nodes(ast.Expr):
        call = node.value.value if isinstance(node.value, ast.Await) else node.value
        if isinstance(call, ast.Call) and word in words(call):
            yield node, ast.Pass()


def _conditions(value):
    def atoms(node):
        if isinstance(node, ast.BoolOp):
            return [atom for operand in node.values for atom in atoms(operand)]
        return atoms(node.operand) if isinstance(node, ast.UnaryOp) else [node]

    def find(function, word):
        tests = [getattr(node, "test", node) for node in function.nodes((ast.If, ast.IfExp, ast.While, ast.BoolOp))]
        found = dict.fromkeys(atom for test in tests for atom in atoms(test))
        return [(atom, ast.Constant(value)) for atom in found if word in words(atom)]

    return find


def _hashed(function, word):
    hashes = [call for call in function.nodes(ast.Call) if callee(call) in _HASHES]
    return [(field, ast.Constant(bytes(32))) for call in hashes for field in call.args if callee(field) == word]


def _renamed(function, word, new):
    return [
        (node, ast.Attribute(node.value, new, ast.Load()))
        for node in function.nodes(ast.Attribute)
        if node.attr == word
    ]


_VERBS = {
    "raise": _raises,
    "call": _calls,
    "true": _conditions(True),
    "false": _conditions(False),
    "unbind": _hashed,
    "swap": _renamed,
}


@contextlib.contextmanager
def without(place, *edits):
    """Compiles the edited module, and gives the functions in place their new code, whoever has imported them."""
    path = scope(place)[0].path
    tree = ast.parse(path.read_text())
    within = scope(place, list(functions_in(path, tree)))
    replacements = {old: new for edit in edits for old, new in changes(edit, within).items()}

    class Editor(ast.NodeTransformer):
        def visit(self, node):
            return ast.copy_location(replacements[node], node) if node in replacements else self.generic_visit(node)

    compiled = dict(_codes(compile(ast.fix_missing_locations(Editor().visit(tree)), path, "exec")))
    with contextlib.ExitStack() as stack:
        for function in within:
            stack.enter_context(_recoded(_live(function), compiled[function.qualified]))
        yield


def _codes(code):
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner.co_qualname, inner
            yield from _codes(inner)


def _live(function):
    found = importlib.import_module(f"triplemint.{function.module}")
    for name in function.qualified.split("."):
        found = inspect.getattr_static(found, name)
    return inspect.unwrap(getattr(found, "fget", None) or getattr(found, "func", found))


@contextlib.contextmanager
def _recoded(function, code):
    original, function.__code__ = function.__code__, code
    try:
        yield
    finally:
        function.__code__ = original
