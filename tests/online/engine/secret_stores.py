"""Parties with real secret stores and no sockets. Any of them can be made to crash during a store."""

import asyncio
import itertools
from typing import NamedTuple

import triplemint as tm
from tests.dealers import signer
from tests.online.running import CyclingStock, execute
from tests.parties import run_parties
from triplemint.common.stock import StockSpec
from triplemint.common.storage.database import Database
from triplemint.online.cost import cost
from triplemint.online.engine.result_store import MIGRATIONS
from triplemint.online.engine.secret_store import SecretStore
from triplemint.online.engine.secret_versions import SecretReport, SecretUse
from triplemint.online.interpreter import Outcome
from triplemint.online.values import read_inputs

PROTOCOLS = ["orlandi", "dgkn", "bgw", "paillier"]
POINTS = ["before writing", "after writing", "after telling one peer", "before confirming"]


@tm.program
def put(p, value=5, replace=True):
    p.store("total", value, replace=replace)


@tm.program
def add(p, value=1):
    p.store("total", p.load("total") + value)


@tm.program
def show(p):
    p.output("total", p.load("total"))


class Killed(Exception):
    pass


class Done(NamedTuple):
    outcome: Outcome
    report: SecretReport


def kill(*arguments, **options):
    raise Killed


def arm(point, use, session):
    keep, send = use.keep, session.channel.send

    def send_once(to, kind, payload):
        send(to, kind, payload)
        if kind == "stored":
            kill()

    if point == "before writing":
        use.keep = kill
    elif point == "after writing":
        use.keep = lambda packed: kill(keep(packed))
    elif point == "after telling one peer":
        session.channel.send = send_once
    elif point == "before confirming":
        use.confirm = kill


class SecretStores:
    def __init__(self, folders, protocol):
        self.folders, self.protocol = folders, protocol
        self.secrets = {}
        self._names = (f"run{k}" for k in itertools.count(1))
        self.restart()

    def close(self):
        for secrets in self.secrets.values():
            secrets.db.close()

    def restart(self):
        self.close()
        self.secrets = {j: SecretStore(Database(folder, "engine", MIGRATIONS)) for j, folder in self.folders.items()}

    def backup(self, party):
        """Returns a function that puts the party's secrets back as they are now."""
        rows = [tuple(row) for row in self.secrets[party].db.execute("SELECT * FROM secrets")]

        def restore():
            self.secrets[party].db.execute("DELETE FROM secrets")
            for row in rows:
                self.secrets[party].db.execute(f"INSERT INTO secrets VALUES ({', '.join('?' * len(row))})", *row)

        return restore

    def shares(self, party, name="total"):
        return self.secrets[party].shares(name, self.secrets[party].holding(name).current)

    def alter(self, party, name="total"):
        """Change the party's share of the first element."""
        secrets, shares = self.secrets[party], self.shares(party, name)
        version = secrets.holding(name).current
        secrets.write(name, version, bytes([shares[0] ^ 1]) + shares[1:])
        secrets.confirm(name, version, everywhere=True)

    async def attempt(
        self, function, inputs=None, *, name=None, kills=None, cheats=None, late=None, level=None, **params
    ):
        """Each party's `Done` or exception. A run that ends well must take exactly what `cost` says."""
        parties, spec = len(self.folders), StockSpec(**{"protocol": self.protocol, **(level or {})})
        program, name = function.compile(parties, params), name or next(self._names)
        expected = cost(program, spec)

        async def side(session):
            party = session.party
            own = {key: value for key, value in (inputs or {}).items() if program.inputs[key].party == party}
            stock = CyclingStock(parties, party, spec.protocol)
            creates = program.stores.keys() - program.loads.keys() - program.replaces
            with SecretUse(self.secrets[party], name, spec, program.loads, program.stores, {}, creates) as use:
                arm((kills or {}).get(party), use, session)
                await asyncio.sleep(0.02 * (party == late))
                await use.agree(session, 60)
                session.channel.backlog = expected.backlog
                given = read_inputs(program, party, own)
                outcome = await execute(program, spec, session, stock, given, signer(party), use)
                use.confirm(everywhere=outcome.stored_everywhere)
            assert outcome.used == expected.needs
            assert (outcome.rounds, outcome.check_rounds) == (expected.rounds, expected.check_rounds)
            return Done(outcome, use.report)

        return await run_parties(parties, side, cheats)

    async def run(self, function, inputs=None, **options):
        """The outputs, which must be the same at every party."""
        results = list((await self.attempt(function, inputs, **options)).values())
        for result in results:
            if isinstance(result, BaseException):
                raise result
            assert result.outcome.outputs == results[0].outcome.outputs
        return results[0].outcome.outputs
