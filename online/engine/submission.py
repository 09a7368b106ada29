"""A party's consent to a computation: its program and its own inputs, checked as far as one party can."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from pydantic import Field, ValidationError

from triplemint.common.errors import InvalidInput, explain
from triplemint.common.json_text import read_json
from triplemint.common.labels import digest
from triplemint.common.protocols import require_fit
from triplemint.common.stock import DEFAULT_TIMEOUT, Grade, Seconds
from triplemint.online.audit.tracing import require_recordable
from triplemint.online.audit.transcript import PROTOCOL
from triplemint.online.cost import Cost, cost
from triplemint.online.engine.agreement import Wish
from triplemint.online.engine.parameters import MAX_PARAM_TEXT, MAX_PARAMS_COMPARED
from triplemint.online.engine.runs import Task
from triplemint.online.program import Program
from triplemint.online.values import Inputs, outputs_to_json, read_inputs

_ParamText = Annotated[str, Field(max_length=MAX_PARAM_TEXT)]


class SubmissionBody(Grade):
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
    grade: Grade
    cost: Cost
    inputs: Inputs
    timeout: float
    wish: Wish = Wish.NONE
    params: Mapping[str, str] | None = None

    @property
    def terms(self) -> str:
        """A digest of what is public. It must not cover the inputs, or whoever can submit could test guesses."""
        return digest("submission", self.program.digest, self.grade.model_dump_json(), self.wish.value).hex()

    @property
    def creates(self) -> set[str]:
        """The stores that must not overwrite a secret."""
        return self.program.stores.keys() - self.program.loads.keys() - self.program.replaces

    def task(self, name: str) -> Task:
        program = self.program
        return Task(
            *(name, program.digest, self.grade, program.schedule(self.grade.security), self.cost, self.timeout),
            inputs=self.inputs.entered,
            loads=program.loads,
            stores=program.stores,
            finish=partial(outputs_to_json, program),
            program=program,
            wish=self.wish,
            creates=self.creates,
            params=self.params,
        )


def read_submission(data: bytes, party: int, parties: int) -> Submission:
    """Blocks. Decimals are read exactly, never through a float."""
    hint = "/docs describes this request."
    document = read_json(data, "the body", hint, Decimal)
    if isinstance(document, dict) and isinstance(document.get("timeout"), Decimal):
        document["timeout"] = float(document["timeout"])
    try:
        body = SubmissionBody.model_validate(document)
    except ValidationError as problems:
        raise InvalidInput(explain(problems.errors()), hint=hint) from None

    require_fit(body.protocol, parties)
    wish = _wish(body)
    program = Program.from_json(body.program, parties)
    grade = Grade(protocol=body.protocol, security=body.security, insecure=body.insecure)
    inputs = read_inputs(program, party, body.inputs)
    price = cost(program, grade)
    if wish == Wish.ASK:
        require_recordable(program, grade.security, price)
    return Submission(program, grade, price, inputs, body.timeout, wish, body.params)


def _wish(body: SubmissionBody) -> Wish:
    if not body.transcript:
        return Wish.REFUSE if body.refuse_transcript else Wish.NONE
    if body.refuse_transcript:
        raise InvalidInput("a transcript is both asked for and refused.", hint="choose one.")
    if body.protocol != PROTOCOL:
        raise InvalidInput(
            f"there is no transcript under {body.protocol}: its stock has no public commitments, so an outsider has "
            "nothing to check the opened values against.",
            hint=f"use the protocol {PROTOCOL}, or run it without a transcript.",
        )
    return Wish.ASK
