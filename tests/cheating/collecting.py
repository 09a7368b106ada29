"""Scenarios of a collection: opening it, contributing to it, and closing it."""

import contextlib
import time
from datetime import UTC, datetime
from functools import partial

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import ValidationError

import triplemint as tm
from tests.cheating.adversary import CONTRIBUTOR, TIMEOUT
from tests.cheating.chance import acting
from tests.cheating.engines import CompleteRendezvous, WithEngines
from tests.online.collections.engines import NAME, reveal
from triplemint.client.contributor import _parse_response
from triplemint.common.algebra.field import vector
from triplemint.common.errors import InvalidInput, PeerUnreachable
from triplemint.online.collections import messages
from triplemint.online.collections.contributor import Contribution
from triplemint.online.collections.coordination import OpenCloseProtocol
from triplemint.online.collections.invitations import Invitation
from triplemint.online.collections.messages import SEALING, Answer, Request
from triplemint.online.collections.schemas import OpenRequest
from triplemint.online.collections.store import CollectionRecord, CollectionStore
from triplemint.online.collections.submission_handler import SubmissionHandler
from triplemint.online.collections.terms import attributed
from triplemint.online.io.dtypes import dtype_to_json

ROWS, DTYPE = 3, tm.Int(2)
BITS = {1: [1, 0], -1: [1, 1], "spoiled": [2, 0]}


class _Collection(WithEngines):
    async def prepare(self):
        await super().prepare()
        self.stores = {party: CollectionStore(engine.folder) for party, engine in self.engines.items()}
        self.handlers = {
            party: SubmissionHandler(self.engines[party].folder, store) for party, store in self.stores.items()
        }
        self._protocols = {party: OpenCloseProtocol(self.engines[party], store) for party, store in self.stores.items()}
        self._request = OpenRequest(protocol=self.protocol, max_rows=ROWS, dtype=dtype_to_json(DTYPE))
        self._reveal = self.tasks("reveal", reveal, {}, max_rows=ROWS, dtype=DTYPE)
        for store in self.stores.values():
            self.watch(store._db)
            store.save(CollectionRecord(name=NAME, terms=self._request.terms, created_at=datetime.now(UTC)))

    def snapshot(self):
        super().snapshot()
        self._records = {party: dict(store.records) for party, store in self.stores.items()}

    def restore(self):
        super().restore()
        for party, store in self.stores.items():
            store.records = dict(self._records[party])

    def manifest(self, party=1):
        return self.stores[party].records[NAME].charter

    def open(self, adversary):
        def side(channel):
            request = self._request.model_copy(update={"url": _url(channel.party)})
            return self._protocols[channel.party].open(NAME, request, CompleteRendezvous(channel))

        return adversary.run(side)

    def shut(self, adversary):
        return adversary.run(
            lambda channel: self._protocols[channel.party].close(self.manifest(), TIMEOUT, CompleteRendezvous(channel))
        )

    def invite(self, row):
        return Invitation.issue(self.manifest(), row, int(time.time()) + 10**7, self.engines[1].folder.signing_key)

    def contribute(self, row, value, receipts=None):
        """The last step reaches only the parties in `receipts`."""

        def ask(step, request, parties=self.handlers):
            return {party: self.handlers[party].answer(step, request) for party in parties}

        contribution = Contribution(self.invite(row), ask)
        sent = contribution.send(vector(BITS[value]))
        ask(
            "receipt",
            contribution.request("receipt", 1, sent.body(self.manifest()), sent.endorsements),
            receipts or self.handlers,
        )

    async def rows(self):
        """A value for each row, or None for one that is not valid."""
        outputs = await self.afterwards(self._reveal)
        assert outputs, "wrong output: the closed collection cannot be read"
        pairs = list(zip(outputs["values"], outputs["valid"], strict=True))
        assert all(pair == (0, 0) or (pair[1] == 1 and -2 <= pair[0] < 2) for pair in pairs), f"wrong output: {pairs}"
        return [value if valid else None for value, valid in pairs]


class Opening(_Collection):
    async def prepare(self):
        await super().prepare()
        self.snapshot()

    async def play(self, adversary):
        self.restore()
        return await self.open(adversary)

    async def judge(self, adversary, results):
        opened = [party for party in self.honest if self.stores[party].records[NAME].state == "open"]
        assert opened == list(self.finished(results)), "wrong output: a party failed, and is open"
        for manifest in map(self.manifest, opened):
            assert manifest == self.manifest(opened[0]), "wrong output: the manifests differ"
            assert manifest.terms == self._request.terms, "wrong output: other terms"
            assert all(manifest.members[j - 1].url == _url(j) for j in self.honest), "wrong output: a false address"


class Closing(_Collection):
    """Row 0 has all its receipts, row 1 has only the cheater's, and row 2 is not of the type."""

    async def prepare(self):
        await super().prepare()
        await self.open(self.bystander())
        self.contribute(0, 1)
        self.contribute(1, -1, [self.cheater])
        self.contribute(2, "spoiled")
        self.snapshot()

    async def play(self, adversary):
        self.restore()
        return await self.shut(adversary)

    async def judge(self, adversary, results):
        for party in self.finished(results):
            self.require_only_cheater(self.stores[party].records[NAME].cheaters)
        if self.finished(results):
            assert (rows := await self.rows()) in ([1, -1, None], [1, None, None]), f"wrong output: {rows}"


class _Contributing(_Collection):
    """Row 0 is filled already, and row 1 is being sent."""

    whole_ways = ("dropped", "cut short", "lengthened", "repeated", "replayed", "copied")

    async def prepare(self):
        await super().prepare()
        await self.open(self.bystander())
        self.contribute(0, 1)
        self._invitation, self._closed = self.invite(1), {}
        self.snapshot()

    async def play(self, adversary):
        self.restore()
        self._errors = {}
        with acting(CONTRIBUTOR):
            self._contribution = Contribution(self._invitation, partial(self._ask, adversary))
            try:
                receipt = self._contribution.complete(self._contribution.send(vector(BITS[-1])))
            except Exception as error:
                receipt = error
        return {CONTRIBUTOR: receipt} | {party: self._errors.get(party) for party in self.handlers}

    async def closed_row(self):
        """Closing depends only on the rows that the parties hold."""
        held = tuple(
            row.model_dump_json() for store in self.stores.values() for row in store.rows(self.manifest()).values()
        )
        if held not in self._closed:
            self._closed[held] = await self._second_row()
        return self._closed[held]

    async def _second_row(self):
        results = await self.shut(self.bystander())
        assert not any(results.values()), f"wrong output: closing is blocked by {results}"
        first, second, third = await self.rows()
        assert (first, third) == (1, None), "wrong output: another row has changed"
        return second

    def is_held(self):
        return any(1 in store.filled(NAME) for store in self.stores.values())

    def _ask(self, adversary, step, request):
        answers = {party: [] for party in self.handlers}
        for party in self.handlers:
            for signed in self.signed_requests(adversary, party, step, request):
                for data in adversary.pass_on(CONTRIBUTOR, party, "wire", step, signed):
                    answers[party] += self._serve(adversary, party, step, data)
        for party, given in answers.items():
            if not given:
                raise self._errors.get(party) or PeerUnreachable("no answer", party=party)
        return {party: _parse_response(party, _url(party), 200, given[-1]) for party, given in answers.items()}

    def _serve(self, adversary, party, step, data):
        try:
            request = Request.model_validate_json(data)
            answer = self.handlers[party].answer(step, request)
        except Exception as error:
            self._errors[party] = InvalidInput("unreadable") if isinstance(error, ValidationError) else error
            return []
        signed = self.signed_answers(adversary, party, step, request, answer)
        return [data for each in signed for data in adversary.pass_on(party, CONTRIBUTOR, "wire", step, _json(each))]

    def signed_requests(self, adversary, party, step, request):
        return [_json(request)]

    def signed_answers(self, adversary, party, step, request, answer):
        return [answer]


class Answering(_Contributing):
    """A party cheats the contributor."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.honest.append(CONTRIBUTOR)

    def signed_answers(self, adversary, party, step, request, answer):
        """A seed is altered before it is sealed."""
        caller, attempt, payload = request.caller, request.attempt, answer.payload
        if not payload:
            return [answer]
        context, key = messages.seed_context(caller, attempt, party), self._contribution._sealing
        if step == "mask":
            payload = SEALING.decrypt(payload, key, context)
        statement = {
            "hello": partial(messages.hello_statement, caller),
            "mask": partial(messages.seed_statement, caller, attempt),
        }[step]
        lies = adversary.pass_on(party, CONTRIBUTOR, "signed", step, payload)
        lies = [SEALING.encrypt(lie, key.public_key(), context) for lie in lies] if step == "mask" else lies
        sign = self.engines[party].folder.signing_key.sign
        return [Answer(payload=lie, signature=sign(attributed(statement(lie), party))) for lie in lies]

    def outcomes(self, results):
        return [results[CONTRIBUTOR]]

    async def judge(self, adversary, results):
        if not isinstance(receipt := results[CONTRIBUTOR], Exception):
            receipt.verify()
            assert await self.closed_row() == -1, "wrong output: a row with a receipt is not the value"
        elif self.is_held():
            assert await self.closed_row() in (-1, None), "wrong output: a row is not the value"


class Asking(_Contributing):
    """The contributor cheats, or someone on the way. It may fill its own row as it likes."""

    def __init__(self, protocol, path):
        super().__init__(protocol, "first", path)
        self.cheater, self.honest = CONTRIBUTOR, list(range(1, self.parties + 1))

    def signed_requests(self, adversary, party, step, request):
        vouching, signed = Ed25519PrivateKey.from_private_bytes(self._invitation.secret), []
        for data in adversary.pass_on(CONTRIBUTOR, party, "signed", step, _json(request)):
            with contextlib.suppress(ValidationError):
                lie = Request.model_validate_json(data)
                caller = lie.caller.model_copy(update={"signature": vouching.sign(lie.caller.id)})
                statement = messages.request_statement(step, caller, lie.attempt, lie.payload, lie.signatures)
                signature = self._contribution._signing.sign(statement)
                data = _json(lie.model_copy(update={"caller": caller, "signature": signature}))
            signed.append(data)
        return signed

    async def judge(self, adversary, results):
        if self.is_held():
            row = await self.closed_row()
            forged = adversary.fault and adversary.fault.spot.layer == "signed"
            assert forged or row == -1, "wrong output: someone without the keys changed the row"


def _url(party):
    return f"https://party{party}.example/0"


def _json(document):
    return document.model_dump_json().encode()
