"""Print the account of what a program reveals, in words that need no knowledge of programming."""

import json
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console

from triplemint.cli.output import messages, results
from triplemint.common.errors import TooLarge
from triplemint.common.stock import StockSpec
from triplemint.online.disclosure import Account, account_of
from triplemint.online.disclosure.model import AccountInput, AccountOutput, Exposure, Result
from triplemint.online.memory_estimate import size_text
from triplemint.online.program import Program

_WIDTH = 110
# Before a run, only this many harmless outputs are listed.
_OUTPUTS_BEFORE_RUN = 20
_NO_PROOF = "That is no proof: see the last section."
_EXPOSED = {
    "value": "can learn about single values or rows of {}.",
    "row": "can see rows of {}, or a result for each row.",
    "joined": "can see which rows of {} match in a join, or what they hold.",
    "chosen": "can choose which rows of {} are counted, and so pick a single one.",
    "unchecked": "may see single values of {}. The analysis could not follow this result, so it assumes the worst.",
}

# A line of text, and how deeply it is indented.
_Line = tuple[int, str]


def print_account(account: Account, me: str | None) -> None:
    """Print an account for the party called `me`, or for no party in particular."""
    words = _Words(account, me)
    _print(results, [(0, f"The program {_quoted(account.program)} is for {words.parties(account.parties)}.")])
    sections = {
        "In short": words.summary(),
        "What goes in": words.inputs(),
        "What comes out": words.outputs(),
        "What is kept for later computations": words.stores(),
        "Whom it trusts": words.trust(),
        "What it costs": words.cost(),
        "What this account cannot see": words.blind_spots(),
    }
    for title, section in sections.items():
        if lines := list(section):
            _print(results, [(0, ""), (0, title), *lines])


def print_recipients(program: Program, spec: StockSpec, names: Sequence[str], me: int) -> None:
    """Tell a party that is about to run a program who receives what, on standard error."""
    try:
        account = account_of(program, spec, names)
    except TooLarge as error:
        return _print(messages, [(0, f"warning: {error.detail}")])
    words, lines, unlisted = _Words(account, names[me - 1]), list[_Line](), 0
    for number, output in enumerate(account.outputs):
        if number < _OUTPUTS_BEFORE_RUN or output.raw:
            lines += [(0, words.delivery(output)), *words.exposures(output)]
        else:
            unlisted += 1
    if unlisted:
        lines.append((0, f"`triplemint explain` lists {_count(unlisted, 'more output')}."))
    for store in account.stores:
        lines += [(0, f"{_quoted(store.name)} is stored."), *words.exposures(store)]
    return _print(messages, lines)


def _print(console: Console, lines: Sequence[_Line]) -> None:
    """Print each line as plain text. What does not fit is indented further, so that no name can pose as a line."""
    width, wrapped = min(_WIDTH, console.width) if console.is_terminal else math.inf, []
    for depth, line in lines:
        text, indent = "".join(char if char.isprintable() else "?" for char in line), "  " * depth
        if len(indent + text) <= width:
            wrapped.append(indent + text)
        else:
            wrapped += textwrap.wrap(text, int(width), initial_indent=indent, subsequent_indent=indent + " " * 4)
    console.out("\n".join(wrapped), highlight=False)


class _Words:
    def __init__(self, account: Account, me: str | None) -> None:
        self.account, self.me = account, me

    def party(self, name: str) -> str:
        return f"{name} (you)" if name == self.me else name

    def parties(self, names: Sequence[str]) -> str:
        return _listed([self.party(name) for name in names])

    def summary(self) -> Iterator[_Line]:
        account, me = self.account, self.me
        if me is not None:
            given = [_quoted(each.name) for each in account.inputs if each.party == me]
            received = [_quoted(each.name) for each in account.outputs if me in each.to]
            yield 1, f"You supply {_listed(given) or 'no data'}, and receive {_listed(received) or 'no result'}."
        everything: list[Result] = [*account.outputs, *account.stores]
        unowned = _exposing(everything, None)
        for party in sorted(account.parties, key=lambda name: name != me):
            if exposing := _exposing(everything, party):
                whose = "YOURS" if party == me else party
                yield 1, f"WARNING: single values of {whose} are exposed by {_listed(exposing)}."
            elif party == me and not unowned and any(each.party == me for each in account.inputs):
                yield (
                    1,
                    f"Nothing was found that exposes single values of yours. {_NO_PROOF}",
                )
        if unowned:
            yield 1, f"WARNING: single values of a collection or a stored secret are exposed by {_listed(unowned)}."
            yield 1, "Those could be anybody's values, so every party must allow it."
        if me is None and not any(each.raw for each in everything):
            yield 1, f"Nothing was found that exposes single values. {_NO_PROOF}"
        if not account.complete:
            yield (
                1,
                "The analysis could not follow some results, so it assumes the worst of them.",
            )
        if unproved := [_quoted(each.name) for each in account.inputs if each.trusted_range and each.party != me]:
            yield 1, f"WARNING: nobody checks the values of {_listed(unproved)}."
        if replaced := [_quoted(each.name) for each in account.stores if each.replaces]:
            yield 1, f"It overwrites what is stored as {_listed(replaced)}."
        if account.trust.passive:
            yield 1, "WARNING: its protocol is safe only if no party cheats."

    def inputs(self) -> Iterator[_Line]:
        for each in sorted(self.account.inputs, key=lambda each: each.party != self.me):
            yield 1, f"{_quoted(each.name)} from {self.party(each.party)}: {_contents(each)}"
            for column in each.columns or ():
                yield 2, f"{_quoted(column.name)}: {_type(column.dtype)}"
            if each.trusted_range:
                yield 2, "It has no range proof. With values outside its type, its owner could falsify the results."
                yield 2, "That could also show its owner the other parties' data."
        for load in self.account.loads:
            yield 1, f"{_quoted(load.name)}, stored by an earlier computation: {_array(load.shape, load.dtype)}"
        for table in self.account.collections:
            rows = _count(table.shape[0], "value")
            yield 1, f"{_quoted(table.name)}, collected from outsiders: up to {rows}, each {_type(table.dtype)}"

    def delivery(self, output: AccountOutput) -> str:
        fields = _listed(list(map(_quoted, output.fields)))
        if output.kind == "records":
            contents = f"a table of up to {_count(output.shape[0], 'row')}, with {fields}"
        else:
            contents = f"the figures {fields}" if output.kind == "object" else _size(output.shape)
        return f"{_quoted(output.name)} goes to {self.parties(output.to)}: {contents}."

    def outputs(self) -> Iterator[_Line]:
        for output in self.account.outputs:
            yield 1, self.delivery(output)
            yield from self._basis(output)

    def stores(self) -> Iterator[_Line]:
        for store in self.account.stores:
            replaces = " It replaces any stored secret of that name." * store.replaces
            yield 1, f"{_quoted(store.name)}: {_size(store.shape)}, which only a later computation can open.{replaces}"
            yield from self._basis(store)

    def _basis(self, result: Result) -> Iterator[_Line]:
        sources = [
            *map(_quoted, result.depends_on),
            *(f"the stored {_quoted(name)}" for name in result.loads),
            *(f"the collection {_quoted(name)}" for name in result.collections),
        ]
        yield 2, f"It is computed from {_listed(sources) or 'no input'}."
        if result.noise_scale is not None:
            yield 2, f"It carries noise of scale {result.noise_scale:g}. Judge for yourself whether that is enough."
        if (result.min_size or 1) > 1:
            yield 2, f"A group of fewer than {result.min_size:,} rows is withheld."
        elif sources and not result.raw:
            yield 2, "No smallest group is ensured, so it may be about very few rows."
        yield from self.exposures(result)

    def exposures(self, result: Result) -> Iterator[_Line]:
        start = "EXPOSES:" if isinstance(result, AccountOutput) else "EXPOSES: once the stored secrets are opened,"
        for each in result.exposes:
            yield 2, f"{start} {self.parties(each.to)} {_EXPOSED[each.reason].format(self._source(each))}"

    def _source(self, exposure: Exposure) -> str:
        if exposure.party is None:
            return f"the {'stored' if exposure.kind == 'load' else 'collection'} {_quoted(exposure.name)}"
        whose = "YOUR" if exposure.party == self.me else f"{exposure.party}'s"
        return f"{whose} {_quoted(exposure.name)}"

    def trust(self) -> Iterator[_Line]:
        trust, count = self.account.trust, len(self.account.parties)
        others = "all the other parties" if trust.threshold >= count - 1 else f"up to {trust.threshold} of the parties"
        yield 1, f"The protocol is {trust.protocol}, at {trust.security} bits of statistical security."
        if trust.passive:
            yield (
                1,
                "Every party must follow it. One that cheats is not caught, and may learn the others' data.",
            )
            yield 1, f"If all follow it, a party's data stay secret even if {others} pool what they see."
        else:
            yield 1, f"A party's data stay secret, apart from the results, even if {others} cheat."
        if trust.threshold < count - 1:
            yield 1, f"Any {trust.threshold + 1} parties together can read all the data."
        if trust.insecure:
            yield 1, "WARNING: it uses insecure stock, which is for tests and protects nothing."
        yield 1, "No protocol can check that a party's data are true."

    def cost(self) -> Iterator[_Line]:
        needs = _listed([_count(count, kind) for kind, count in self.account.needs.items() if count])
        price = self.account.cost
        yield (
            1,
            f"It uses {needs} from stock, the random numbers that the parties make beforehand."
            if needs
            else "It uses no stock.",
        )
        yield 1, f"It takes {_count(price.rounds, 'round')} of messages, and up to {size_text(price.memory)} of memory."

    def blind_spots(self) -> Iterator[_Line]:
        yield 1, "A result that has no warning may still give values away."
        for text in self.account.cannot_see:
            yield 1, text


def _exposing(everything: Sequence[Result], owner: str | None) -> list[str]:
    """Return the quoted names of the results that expose this owner's values, or values that have no owner."""
    names = (each.name for each in everything if any(found.party == owner for found in each.exposes))
    return list(map(_quoted, dict.fromkeys(names)))


def _quoted(name: object) -> str:
    """Quote a name, with escapes for any quotation marks in it, so that it cannot pose as the account's own words."""
    return json.dumps(name, ensure_ascii=False)


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _size(shape: Sequence[int]) -> str:
    if len(shape) > 1:
        return f"{_count(shape[0], 'row')} of {' by '.join(f'{length:,}' for length in shape[1:])} values"
    return _count(shape[0], "value") if shape else "one value"


def _array(shape: Sequence[int], dtype: dict[str, Any]) -> str:
    return f"{_size(shape)}, each {_type(dtype)}" if shape else _type(dtype)


def _contents(given: AccountInput) -> str:
    if given.columns is None:
        return _array(given.shape, given.dtype)
    return f"a table of up to {_count(given.shape[0], 'row')}, with these columns"


def _type(dtype: dict[str, Any]) -> str:
    match dtype["type"]:
        case "int" | "fixed":
            kind, bits = "a whole number" if dtype["type"] == "int" else "a number", dtype["bits"] - 1
            bits -= dtype.get("fraction_bits", 0)
            text = f"{kind} smaller than {f'{2**bits:,}' if bits <= 40 else f'2^{bits}'}, positive or negative"
        case "category":
            text = f"one of {', '.join(map(_quoted, dtype['labels']))}"
        case other:
            plain = {"bit": "0 or 1", "date": "a date", "key": "an identifier, which is only matched with others"}
            text = plain.get(other, "any whole number, with no check of its size")
    return f"{text}, or empty" if dtype.get("nullable") else text
