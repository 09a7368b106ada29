"""What the parties sign about a proposal, and the state that follows from it.

A record is the proposer's terms and a set of signed decisions. That set only grows, and the state depends on nothing
else. So parties that have exchanged their records agree, in whatever order the decisions were made or arrived.
"""

from functools import cached_property
from typing import Annotated, Literal, get_args

from pydantic import Field

from triplemint.common.mpc.hashing import digest
from triplemint.common.stock import MAX_PARTIES, NAME_PATTERN, StockSpec
from triplemint.online.collections.terms import Key, PartyNumber, Signature, Signed
from triplemint.online.engine.parameters import MAX_PARAM_TEXT, MAX_PARAMS_COMPARED

MAX_NOTE = 2000
MAX_REASON = 500
MAX_PROGRAM_BYTES = 8 << 20
MAX_LIFETIME = 90 * 86_400

# A party is `ready` when it joins the run. From then on it never rejects, withdraws or expires the proposal.
# `finish` and `stop` say that the computation succeeded there, or ended otherwise.
DecisionKind = Literal["approve", "ready", "reject", "withdraw", "expire", "finish", "stop"]
State = Literal["pending", "approved", "rejected", "withdrawn", "expired"]

# The decisions that end a proposal before it runs. If they race, the first in this order gives the state.
VETOES: dict[DecisionKind, State] = {"reject": "rejected", "withdraw": "withdrawn", "expire": "expired"}
_ENDINGS: tuple[DecisionKind, ...] = (*VETOES, "stop", "finish")

Note = Annotated[str, Field(max_length=MAX_NOTE)]
Reason = Annotated[str, Field(max_length=MAX_REASON)]
_ParamText = Annotated[str, Field(max_length=MAX_PARAM_TEXT)]
_Time = Annotated[int, Field(strict=True, ge=0, lt=2**45, description="Milliseconds since 1970.")]


class Terms(Signed):
    """Everything that a party consents to. `note` and `params` are only the proposer's words."""

    name: str = Field(pattern=NAME_PATTERN)
    proposer: PartyNumber
    nonce: Key
    created: _Time
    expires: _Time
    program: Key = Field(description="The `program_hash` of the compiled program's JSON.")
    params: dict[_ParamText, _ParamText] = Field(max_length=MAX_PARAMS_COMPARED)
    spec: StockSpec
    transcript: bool = Field(strict=True)
    note: Note

    def id(self, cluster_id: bytes) -> bytes:
        """Return the digest that every decision signs, and that an approver is shown."""
        origin = (self.name, self.proposer, self.created, self.expires)
        level = (self.spec.protocol, self.spec.security, self.spec.insecure, self.transcript)
        params = (text for pair in sorted(self.params.items()) for text in pair)
        return digest("proposal", cluster_id, self.nonce, *origin, self.program, *level, self.note, *params)


class Decision(Signed):
    """`code` is that of the error with which the computation stopped."""

    party: PartyNumber
    kind: DecisionKind
    reason: Reason = ""
    code: str = Field("", pattern=r"^[a-z_]{0,40}$")
    signature: Signature = bytes(64)

    def statement(self, proposal_id: bytes) -> bytes:
        return digest("proposal-decision", proposal_id, self.party, self.kind, self.reason, self.code)


class Record(Signed):
    """A proposal as one party knows it. The proposer's approval is its signature on the terms."""

    terms: Terms
    decisions: list[Decision] = Field(max_length=MAX_PARTIES * len(get_args(DecisionKind)))

    @cached_property
    def keys(self) -> frozenset[tuple[int, DecisionKind]]:
        """Who has decided what. A record holds one decision for each key."""
        return frozenset((decision.party, decision.kind) for decision in self.decisions)

    @cached_property
    def ending(self) -> Decision | None:
        """The decision after which no run starts, if there is one."""
        endings = [decision for decision in self.decisions if decision.kind in _ENDINGS]
        return min(endings, key=lambda decision: (_ENDINGS.index(decision.kind), decision.party), default=None)

    def deciders(self, kind: DecisionKind) -> list[int]:
        return sorted(party for party, decided in self.keys if decided == kind)

    def state(self, parties: int) -> State:
        """Return the state. No veto counts once all are ready, so a cheater cannot disown a run that took place."""
        if len(self.deciders("ready")) == parties:
            return "approved"
        if self.ending and self.ending.kind in VETOES:
            return VETOES[self.ending.kind]
        if len(self.deciders("approve")) == parties:
            return "approved"
        return "withdrawn" if self.ending else "pending"


class Update(Signed):
    """The message by which a party tells a peer all that it knows of one proposal."""

    record: Record
    wants_program: bool = Field(strict=True)


def program_hash(program: bytes) -> bytes:
    return digest("proposal-program", program)
