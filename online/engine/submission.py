"""Parses a submission, which is a party's program and inputs, and validates it as far as one party can."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from pydantic import Field, ValidationError

from triplemint.common.errors import InvalidInput, explain
from triplemint.common.mpc.hashing import digest
from triplemint.common.protocols import require_fit
from triplemint.common.rest.strict_json import read_json
from triplemint.common.stock import DEFAULT_TIMEOUT, Seconds, StockSpec
from triplemint.online.audit.replay import require_recordable
from triplemint.online.audit.transcript import PROTOCOL
from triplemint.online.cost import Cost, cost
from triplemint.online.engine.agreement import TranscriptPreference
from triplemint.online.engine.parameters import MAX_PARAM_TEXT, MAX_PARAMS_COMPARED
from triplemint.online.engine.runner import RunSpec
from triplemint.online.io.limits import check_stock
from triplemint.online.program import Program
from triplemint.online.values import Inputs, outputs_to_json, read_inputs

BODY_HINT = "/docs describes this request."
_ParamText = Annotated[str, Field(max_length=MAX_PARAM_TEXT)]


class SubmissionBody(StockSpec):
    program: dict[str, Any] = Field(description="As `triplemint compile` prints it.")
    inputs: dict[str, Any] = Field({}, description="This party's, by name. Give integers beyond 2^53 as strings.")
    params: dict[_ParamText, _ParamText] | None = Field(
        None,
        max_length=MAX_PARAMS_COMPARED,
        description="The parameters that it was compiled with, as text. They only explain a `program_mismatch`.",
    )
    timeout: Seconds = Field(DEFAULT_TIMEOUT, description="Seconds to wait for the other parties, and for any message.")
    transcript: bool = Field(
        False, strict=True, description="orlandi: have all parties sign a transcript for an audit."
    )
    refuse_transcript: bool = Field(False, strict=True, description="Fail rather than sign one that another asks for.")


@dataclass(frozen=True, repr=False)
class Submission:
    program: Program
    spec: StockSpec
    cost: Cost
    inputs: Inputs
    timeout: float
    preference: TranscriptPreference = TranscriptPreference.NONE
    params: Mapping[str, str] | None = None

    @property
    def terms(self) -> str:
        """A digest of the public parts. It must not cover the inputs, or anyone who can submit could test guesses."""
        return digest("submission", self.program.digest, self.spec.model_dump_json(), self.preference.value).hex()

    @property
    def creates(self) -> set[str]:
        """The stores that must not overwrite a secret."""
        return self.program.stores.keys() - self.program.loads.keys() - self.program.replaces

    def run_spec(self, name: str) -> RunSpec:
        program = self.program
        return RunSpec(
            *(name, program.digest, self.spec, program.schedule(self.spec.security), self.cost, self.timeout),
            inputs=self.inputs.encoded,
            loads=program.loads,
            stores=program.stores,
            finish=partial(outputs_to_json, program),
            program=program,
            preference=self.preference,
            creates=self.creates,
            params=self.params,
        )


def read_submission(data: bytes, party: int, parties: int, names: Sequence[str] = ()) -> Submission:
    """Parse and compile a request body. This blocks. A program that names parties needs their `names`."""
    return submission_from(read_body(data), party, parties, names)


def read_body(data: bytes) -> Any:
    """Parse a request body. Decimals are read exactly, never through a float."""
    document = read_json(data, "the body", BODY_HINT, Decimal)
    if isinstance(document, dict) and isinstance(document.get("timeout"), Decimal):
        document["timeout"] = float(document["timeout"])
    return document


def submission_from(document: object, party: int, parties: int, names: Sequence[str]) -> Submission:
    """Validate and compile what `read_body` returned. This blocks."""
    try:
        body = SubmissionBody.model_validate(document)
    except ValidationError as problems:
        raise InvalidInput(explain(problems.errors()), hint=BODY_HINT) from None

    require_fit(body.protocol, parties)
    preference = _transcript_preference(body)
    program = Program.from_json(body.program, names or parties)
    program.require_party_names(names)
    spec = StockSpec(protocol=body.protocol, security=body.security, insecure=body.insecure)
    inputs = read_inputs(program, party, body.inputs)
    run_cost = cost(program, spec)
    check_stock(sum(run_cost.needs.values()), spec.protocol)
    if preference == TranscriptPreference.ASK:
        require_recordable(program, spec.security)
    return Submission(program, spec, run_cost, inputs, body.timeout, preference, body.params)


def _transcript_preference(body: SubmissionBody) -> TranscriptPreference:
    if not body.transcript:
        return TranscriptPreference.REFUSE if body.refuse_transcript else TranscriptPreference.NONE
    if body.refuse_transcript:
        raise InvalidInput("the submission both asks for a transcript and refuses one.", hint="choose one.")
    if body.protocol != PROTOCOL:
        raise InvalidInput(
            f"there is no transcript under {body.protocol}: its stock has no public commitments, so an outsider has "
            "nothing to check the opened values against.",
            hint=f"use the protocol {PROTOCOL}, or run it without a transcript.",
        )
    return TranscriptPreference.ASK
