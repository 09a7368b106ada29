"""The commands that need no cluster: `simulate`, `cost` and `compile`."""

import contextlib
import linecache
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli import program_io
from triplemint.cli.output import (
    LATTICE_CAVEAT,
    LATTICE_SETTING,
    duration,
    messages,
    print_json,
    print_table,
    printable,
    results,
)
from triplemint.cli.program_loader import load_program
from triplemint.common.errors import TooLarge, TriplemintError
from triplemint.common.party.names import Parties
from triplemint.common.protocols import min_parties, require_fit
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, KINDS, StockSpec, stock_spec
from triplemint.files import write_outputs
from triplemint.online import cost as costs
from triplemint.online import simulation
from triplemint.online.collection_estimate import collection_needs
from triplemint.online.io.limits import check_stock
from triplemint.online.io.results import Outputs
from triplemint.online.memory_estimate import size_text
from triplemint.online.program import Program

if TYPE_CHECKING:
    from triplemint.cli.estimate import Estimate

_LINES_SHOWN = 10
_CHARACTERS_SHOWN = 70


def simulate(
    target: opt.Target,
    program: opt.ProgramPath,
    inputs: program_io.Inputs = None,
    output: program_io.OutputFile = None,
    param: opt.Params = None,
    parties: opt.Parties = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    decimal: program_io.DecimalMark = None,
    separator: program_io.Separator = None,
    sheet: program_io.Sheet = None,
    as_json: opt.AsJson = False,
) -> None:
    """Run a program in the clear, with all parties' inputs, and print all their outputs. Needs no cluster."""
    sources = program_io.InputOptions(inputs, decimal, separator, sheet)
    sources.check_output(output)
    level = stock_spec(protocol=protocol, security=security)
    compiled = _load(program, param, level, _parties(parties, target))
    outputs, stored = simulation.simulate_with_stores(compiled, sources.read(compiled), level)
    if as_json:
        print_json({"outputs": outputs} | ({"stored": stored} if stored else {}))
    else:
        program_io.print_outputs(Outputs.of(compiled.outputs, outputs))
        for name, value in stored.items():
            title = f"stored {name} ({compiled.stores[name].dtype})"
            program_io.print_outputs(Outputs.of({title: compiled.stores[name]}, {title: value}))
    if output:
        write_outputs(output, Outputs.of(compiled.outputs, outputs))


def cost(
    target: opt.Target,
    program: opt.ProgramPath,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the costliest lines, and about how long the stock takes to make.")
    ] = False,
    param: opt.Params = None,
    parties: opt.Parties = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    generator: Annotated[
        str | None,
        typer.Option(help="For --explain: the parties' setting, paillier or lattice. Default: the named cluster's."),
    ] = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print the stock, the rounds and the memory that one run needs. Needs no cluster."""
    opt.generator_setting(generator)
    level = stock_spec(protocol=protocol, security=security)
    compiled = _load(program, param, level, _parties(parties, target))
    if explain:
        _explain(compiled, level, generator or _cluster_generator(target), as_json)
    else:
        print_json(costs.cost(compiled, level).to_json() | _collection_needs(compiled, level))
    try:
        check_stock(sum(costs.cost(compiled, level).needs.values()), level.protocol)
    except TooLarge as refusal:
        messages.print(f"This cannot be run: {refusal.detail}")


def compile(
    target: opt.Target,
    program: opt.ProgramPath,
    param: opt.Params = None,
    parties: opt.Parties = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    as_json: opt.AsJson = False,
) -> None:
    """Print a program as the JSON that the engine's REST API accepts. Needs no cluster."""
    level = stock_spec(protocol=protocol, security=security)
    compiled = _load(program, param, level, _parties(parties, target))
    # A program that cannot run at this level is refused now, before it reaches an engine.
    costs.cost(compiled, level)
    print_json(compiled.to_json())


def _load(reference: str, params: list[str] | None, level: StockSpec, parties: Parties | None) -> Program:
    program = load_program(reference, params, parties)
    if parties:
        require_fit(level.protocol, program.parties)
    return program


def _collection_needs(program: Program, level: StockSpec) -> dict[str, object]:
    return {"collections": collection_needs(program, level)} if program.collections else {}


def _parties(option: str | None, target: opt.Target) -> Parties | None:
    """Return the parties of --parties, or else those of the cluster, if one was named."""
    if option is not None:
        return opt.parse_parties(option)
    return party.names if (party := target.connect_if_named()) else None


def _cluster_generator(target: opt.Target) -> str:
    """Return `lattice` if a cluster was named, and its node says that every party has chosen it."""
    with contextlib.suppress(TriplemintError):
        if (party := target.connect_if_named()) and not party.status()["without_lattice"]:
            return "lattice"
    return "paillier"


def _explain(program: Program, level: StockSpec, setting: str, as_json: bool) -> None:
    from triplemint.cli.estimate import estimate
    from triplemint.offline.orlandi.lattice.planner import SECURITY_BITS

    total, lines = costs.cost(program, level), costs.explain(program, level)
    time_under = partial(estimate, total.needs, level, max(program.parties, min_parties(level.protocol)))
    times = {"paillier": time_under("paillier")} if level.protocol == "orlandi" else {}
    if times and level.security <= SECURITY_BITS:
        times["lattice"] = time_under("lattice")
    generator = setting if setting in times else next(iter(times), None)
    time = times[generator] if generator else time_under()
    notes = program.precision_notes(level.security)
    if as_json:
        document = total.to_json() | _collection_needs(program, level)
        document["precision"] = [{**source._asdict(), "note": note} for source, note in notes]
        if times:
            document |= {"generator": generator, "stock_times": {name: asdict(each) for name, each in times.items()}}
        return print_json({**document, "lines": [line._asdict() for line in lines], "stock_time": asdict(time)})
    needs = ", ".join(f"{count:,} {kind}s" for kind, count in total.needs.items() if count) or "no stock"
    results.print(f"One run takes {needs} and {total.rounds:,} rounds.")
    results.print(f"Each engine needs up to {size_text(total.memory)} of memory for it.")
    if total.transcript_bytes:
        results.print(f"A transcript of it takes up to {size_text(max(total.transcript_bytes, 10**6))}.")
    for name, closing in collection_needs(program, level).items():
        results.print(f'Closing "{name}" takes {closing["triple"]:,} triples.')
    if not lines:
        return None
    rows = [
        (f"{Path(line.file).name}:{line.line}", *(line.needs[kind] for kind in KINDS), _source_line(line))
        for line in lines[:_LINES_SHOWN]
    ]
    if rest := lines[_LINES_SHOWN:]:
        rows.append((f"{len(rest):,} more", *(sum(line.needs[kind] for line in rest) for kind in KINDS), ""))
    results.print()
    print_table(["line", *(f"{kind}s" for kind in KINDS), "code"], rows)
    if notes:
        results.print("\nAt these lines the field cannot hold the worst case:")
    for source, note in notes[:_LINES_SHOWN]:
        results.print(printable(f"{Path(source.file).name}:{source.line}: {note}"))
    if len(notes) > _LINES_SHOWN:
        results.print(f"--json lists {len(notes) - _LINES_SHOWN:,} more.")
    results.print(f"\n{_describe_estimate(time, total.needs['random'], generator)}")
    if generator:
        results.print(_describe_other_generator(times, generator, SECURITY_BITS))
    return None


def _source_line(line: costs.LineCost) -> str:
    code = linecache.getline(line.file, line.line).strip()
    return code if len(code) <= _CHARACTERS_SHOWN else f"{code[: _CHARACTERS_SHOWN - 3]}..."


def _describe_other_generator(times: dict[str, "Estimate"], generator: str, lattice_bits: int) -> str:
    if "lattice" not in times:
        return f"The lattice generator does not apply above security {lattice_bits}."
    if generator == "lattice":
        return (
            f"With the paillier generator it takes about {_wait(times['paillier'])}. "
            f"Jobs use lattice only while every party has {LATTICE_SETTING}. {LATTICE_CAVEAT}"
        )
    return (
        f"With the lattice generator it takes about {_wait(times['lattice'])}. "
        f"To use that one, every party must set {LATTICE_SETTING}. {LATTICE_CAVEAT}"
    )


def _wait(time: "Estimate") -> str:
    return duration(max(time.seconds, 1))


def _describe_estimate(time: "Estimate", randoms: int, generator: str | None) -> str:
    method = f" with the {generator} generator" if generator else ""
    unit = "items" if generator == "lattice" else "candidates"
    terms = [
        f"{time.candidates:,} {unit} at {1000 * time.seconds_per_candidate:.3g} ms" * bool(time.batches),
        f"{time.batches:,} batch{'es' * (time.batches > 1)} at {time.seconds_per_batch:.2g} s more"
        * bool(time.batches),
        f"{randoms:,} randoms at {1000 * time.seconds_per_random:.2g} ms" * bool(randoms),
    ]
    return (
        f"The stock takes about {_wait(time)} to make{method}, "
        f"if each of {time.parties} parties has one worker on a core like this one.\n"
        f"Basis: {', '.join(filter(None, terms))}.\n"
        "The counts are the planner's. The speeds come from arithmetic timed here just now, and leave out the network."
    )
