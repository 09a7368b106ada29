"""The requests and answers of the routes for proposals."""

from datetime import datetime
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from triplemint.common.errors import InvalidInput, explain
from triplemint.common.stock import DEFAULT_TIMEOUT, Kind, ProtocolName, Seconds, StrictModel
from triplemint.online.engine.submission import BODY_HINT, Submission, SubmissionBody, read_body, submission_from
from triplemint.online.proposals import DEFAULT_LIFETIME
from triplemint.online.proposals.messages import MAX_LIFETIME, Note, Reason, State, Terms

Model = TypeVar("Model", bound=BaseModel)

_ALLOW_RAW = "Must name each output that exposes values or rows of this party, a stored secret or a collection."


class ProposeRequest(SubmissionBody):
    note: Note = Field("", description="For the other parties to read.")
    expires_in: int = Field(DEFAULT_LIFETIME, strict=True, ge=1, le=MAX_LIFETIME, description="Seconds.")
    allow_raw: list[str] = Field([], description=_ALLOW_RAW)


class ApproveRequest(StrictModel):
    inputs: dict[str, Any] = Field({}, description="This party's, by name. Give integers beyond 2^53 as strings.")
    digest: str | None = Field(None, description="Of the proposal that was read. Needed if its name was used before.")
    allow_raw: list[str] = Field([], description=_ALLOW_RAW)
    timeout: Seconds = Field(DEFAULT_TIMEOUT, description="Seconds to wait for any message, once it runs.")


class RejectRequest(StrictModel):
    reason: Reason = Field("", description="For the other parties to read.")


class ProposalSummary(BaseModel):
    name: str
    proposer: str
    state: State
    digest: str = Field(description="Covers the program, its parameters, the protocol, the expiry and a nonce.")
    approved_by: list[str]
    awaits_this_party: bool = Field(description="Whether it waits for this party to approve.")
    succeeded: bool = Field(description="Whether its computation has succeeded at this party.")
    waiting: str | None = Field(description="Why it has not run yet, if all have approved.")
    ended_by: str | None = Field(description="The party that ended it, or at which its computation failed.")
    reason: str | None = Field(description="That party's words.")
    note: str = Field(description="The proposer's words.")
    params: dict[str, str] = Field(description="The proposer's words. The program is already compiled with them.")
    protocol: ProtocolName
    security: int
    insecure: bool
    transcript: bool = Field(description="Whether all parties are to sign a transcript for an audit.")
    created_at: datetime
    expires_at: datetime


class Proposal(ProposalSummary):
    """A proposal, with all the fields of this party's own account of what its program reveals."""

    model_config = ConfigDict(extra="allow")

    party: str = Field(description="This party's name.")
    reviewed: bool = Field(description="If false, this engine has no account of the program, and these are empty.")
    program_digest: str | None = None
    needs: dict[Kind, int] = {}
    inputs: list[dict[str, Any]] = []
    outputs: list[dict[str, Any]] = []


class ProposalList(BaseModel):
    proposals: list[ProposalSummary]


def parse_request(model: type[Model], body: bytes) -> Model:
    """Parse a request that may hold inputs. This blocks."""
    try:
        return model.model_validate(read_body(body))
    except ValidationError as problems:
        raise InvalidInput(explain(problems.errors()), hint=BODY_HINT) from None


def submission_for(terms: Terms, program: bytes, consent: bytes, party: int, names: list[str]) -> Submission:
    """Compile what this party consented to. Only the inputs and the timeout come from `consent`. This blocks."""
    own = {key: value for key, value in read_body(consent).items() if key in ("inputs", "timeout")}
    transcript = {"transcript": terms.transcript, "refuse_transcript": not terms.transcript}
    document = {**terms.spec.model_dump(), **transcript, **own, "program": read_body(program)}
    return submission_from(document, party, len(names), names)
