"""Commands that need no cluster: try a program in the clear, learn what it costs, and see what the engine is given."""

import linecache
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from triplemint.cli import inputs as given
from triplemint.cli import options as opt
from triplemint.cli.compute import print_outputs
from triplemint.cli.output import duration, print_json, print_table, results
from triplemint.cli.programs import load_program
from triplemint.common.protocols import least_parties, require_fit
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, KINDS, Grade, grade
from triplemint.files import write_outputs
from triplemint.online import cost as costs
from triplemint.online import simulation
from triplemint.online.collections.planning import whole_needs
from triplemint.online.display import Outputs, fraction_bits_of
from triplemint.online.footprint import size_text
from triplemint.online.program import Program

if TYPE_CHECKING:
    from triplemint.cli.estimate import Estimate

_LINES_SHOWN = 10
_CODE_SHOWN = 70


def simulate(
    program: opt.ProgramPath,
    inputs: given.Inputs = None,
    output: given.OutputFile = None,
    param: opt.Params = None,
    parties: opt.Parties = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    decimal: given.DecimalMark = None,
    separator: given.Separator = None,
    sheet: given.Sheet = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Run a program in the clear, with all parties' inputs, and print all their outputs. Needs no cluster."""
    sources = given.InputOptions(inputs, decimal, separator, sheet)
    sources.check_output(output)
    level = grade(protocol=protocol, security=security)
    compiled = _load(program, param, level, parties or _count_parties(cluster, party, folder))
    outputs, stored = simulation.rehearse(compiled, sources.read(compiled), level)
    if as_json:
        print_json({"outputs": outputs} | ({"stored": stored} if stored else {}))
    else:
        print_outputs(outputs, fraction_bits_of(compiled.outputs))
        for name, value in stored.items():
            title = f"stored {name} ({compiled.stores[name].dtype})"
            print_outputs({title: value}, fraction_bits_of({title: compiled.stores[name]}))
    if output:
        write_outputs(output, Outputs(outputs, fraction_bits_of(compiled.outputs)))


def cost(
    program: opt.ProgramPath,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the costliest lines, and about how long the stock takes to make.")
    ] = False,
    param: opt.Params = None,
    parties: opt.Parties = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print the stock, the rounds and the memory that one run takes. Needs no cluster."""
    level = grade(protocol=protocol, security=security)
    compiled = _load(program, param, level, parties or _count_parties(cluster, party, folder))
    if explain:
        _explain(compiled, level, as_json)
    else:
        print_json(costs.cost(compiled, level).to_json() | _collections(compiled, level))


def compile(
    program: opt.ProgramPath,
    param: opt.Params = None,
    parties: opt.Parties = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print a program as the JSON that the engine takes. Needs no cluster."""
    level = grade(protocol=protocol, security=security)
    compiled = _load(program, param, level, parties or _count_parties(cluster, party, folder))
    # A program that cannot run at this level is refused here, and not first by the engine.
    costs.cost(compiled, level)
    print_json(compiled.to_json())


def _load(reference: str, params: list[str] | None, level: Grade, parties: int | None) -> Program:
    program = load_program(reference, params, parties)
    if parties:
        require_fit(level.protocol, parties)
    return program


def _collections(program: Program, level: Grade) -> dict[str, object]:
    return {"collections": whole_needs(program, level)} if program.collections else {}


def _count_parties(cluster: Path | None, party: int | None, folder: Path | None) -> int | None:
    """The size of the cluster, if one was named."""
    if cluster or folder or os.environ.get("TRIPLEMINT_TOKEN"):
        return opt.find_party(cluster, party or (1 if cluster else None), folder).parties
    return None


def _explain(program: Program, level: Grade, as_json: bool) -> None:
    from triplemint.cli.estimate import estimate

    total, lines = costs.cost(program, level), costs.explain(program, level)
    time = estimate(total.needs, level, max(program.parties, least_parties(level.protocol)))
    if as_json:
        document = total.to_json() | _collections(program, level)
        return print_json({**document, "lines": [line._asdict() for line in lines], "stock_time": asdict(time)})
    needs = ", ".join(f"{count:,} {kind}s" for kind, count in total.needs.items() if count) or "no stock"
    results.print(f"One run takes {needs} and {total.rounds:,} rounds.")
    results.print(f"Each engine needs up to {size_text(total.memory)} of memory for it.")
    for name, once in whole_needs(program, level).items():
        results.print(f'Opening "{name}" takes {once["random"]:,} randoms, and closing it {once["triple"]:,} triples.')
    if not lines:
        return None
    rows = [
        (f"{Path(line.file).name}:{line.line}", *(line.needs[kind] for kind in KINDS), _code(line))
        for line in lines[:_LINES_SHOWN]
    ]
    if rest := lines[_LINES_SHOWN:]:
        rows.append((f"{len(rest):,} more", *(sum(line.needs[kind] for line in rest) for kind in KINDS), ""))
    results.print()
    print_table(["line", *(f"{kind}s" for kind in KINDS), "code"], rows)
    return results.print(f"\n{_basis(time, total.needs['random'])}")


def _code(line: costs.LineCost) -> str:
    code = linecache.getline(line.file, line.line).strip()
    return code if len(code) <= _CODE_SHOWN else f"{code[: _CODE_SHOWN - 3]}..."


def _basis(time: "Estimate", randoms: int) -> str:
    terms = [
        f"{time.candidates:,} candidates at {1000 * time.seconds_per_candidate:.3g} ms" * bool(time.batches),
        f"{time.batches:,} batch{'es' * (time.batches > 1)} at {time.seconds_per_batch:.2g} s more"
        * bool(time.batches),
        f"{randoms:,} randoms at {1000 * time.seconds_per_random:.2g} ms" * bool(randoms),
    ]
    return (
        f"The stock takes about {duration(max(time.seconds, 1))} to make, "
        f"if each of {time.parties} parties has one worker on a core like this one.\n"
        f"Basis: {', '.join(filter(None, terms))}.\n"
        "The counts are the planner's. The speeds come from arithmetic timed here just now, and leave out the network."
    )
