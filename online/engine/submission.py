"""A party's consent to a computation: its program and its own inputs, checked as far as one party can."""

import json
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import Field, ValidationError

from triplemint.common.errors import InvalidInput, explain
from triplemint.common.json_text import read_json
from triplemint.common.labels import digest
from triplemint.common.protocols import require_fit
from triplemint.common.stock import DEFAULT_TIMEOUT, Grade, Seconds
from triplemint.online.cost import Cost, cost
from triplemint.online.engine.runs import Task
from triplemint.online.program import Program
from triplemint.online.values import Inputs, outputs_to_json, read_inputs


class SubmissionBody(Grade):
    program: dict[str, Any] = Field(description="As `triplemint compile` prints it.")
    inputs: dict[str, Any] = Field({}, description="This party's, by name. Give integers beyond 2^53 as strings.")
    timeout: Seconds = Field(DEFAULT_TIMEOUT, description="Seconds to wait for the other parties, and for any message.")


@dataclass(frozen=True, repr=False)
class Submission:
    program: Program
    grade: Grade
    cost: Cost
    inputs: Inputs
    timeout: float
    fingerprint: str

    def task(self, name: str) -> Task:
        program = self.program
        return Task(
            *(name, program.digest, self.grade, program.schedule(self.grade.security), self.cost, self.timeout),
            inputs=self.inputs.entered,
            loads=program.loads,
            stores=program.stores,
            finish=partial(outputs_to_json, program),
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
    program = Program.from_json(body.program, parties)
    grade = Grade(protocol=body.protocol, security=body.security, insecure=body.insecure)
    inputs = read_inputs(program, party, body.inputs)
    given = json.dumps(body.inputs, sort_keys=True, default=str)
    fingerprint = digest("submission", program.digest, grade.model_dump_json(), given).hex()
    return Submission(program, grade, cost(program, grade), inputs, body.timeout, fingerprint)
