"""The `explain` command."""

from triplemint.cli import options as opt
from triplemint.cli.account import print_account
from triplemint.cli.output import print_json
from triplemint.cli.program_loader import load_program
from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.common.party.names import count_and_names
from triplemint.common.protocols import min_parties, require_fit
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, stock_spec
from triplemint.online.disclosure import account_of
from triplemint.online.program import Program


def explain(
    target: opt.Target,
    program: opt.ProgramPath,
    param: opt.Params = None,
    parties: opt.Parties = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    as_json: opt.AsJson = False,
) -> None:
    """Say what a program takes from each party, and what it reveals to whom. Needs no cluster.

    With --party or --dir, the account is written for that party. A Python file is executed, so if you do not trust its
    author, ask for the JSON that `compile` writes.
    """
    level = stock_spec(protocol=protocol, security=security)
    me = opt.parse_party(target.party) if target.party else None
    given = None if parties is None else opt.parse_parties(parties)
    if given is None and (client := target.connect_if_named()):
        given, me = tuple(client.names), None if target.cluster and me is None else client.id
    compiled = load_program(program, param, given)
    if given:
        require_fit(level.protocol, compiled.parties)
    elif compiled.parties < (fewest := min_parties(level.protocol)):
        # Whom the parties must trust depends on their number, so assume a cluster that can run the protocol.
        compiled = Program.from_json(compiled.to_json(), fewest)
    used = {number: name for name, number in compiled.party_names.items()}
    names = count_and_names(given or compiled.parties)[1] or [
        used.get(number, f"party{number}") for number in range(1, compiled.parties + 1)
    ]
    reader = names[me - 1] if isinstance(me, int) and 1 <= me <= len(names) else me
    if reader is not None and reader not in names:
        raise InvalidInput(f"there is no party {quoted(str(reader))}.", hint=suggestion(str(reader), names))
    account = account_of(compiled, level, names)
    if as_json:
        print_json(account.model_dump(mode="json"))
    else:
        print_account(account, None if reader is None else str(reader))
