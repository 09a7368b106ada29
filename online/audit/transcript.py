"""The transcript file: its sections, its header, and what the parties sign. docs/reference/transcript-format.md has the
format.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from triplemint.common.algebra.field import ELEMENT_BYTES
from triplemint.common.errors import CheckFailed, InvalidInput, TooLarge
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.format_version import refuse_newer
from triplemint.common.stock import MAX_PARTIES, NAME_PATTERN, Security, StrictModel
from triplemint.online.audit.sections import Section, Span, chunks, joined
from triplemint.online.io.limits import MAX_AXES, MAX_BITS, MAX_LABEL_BYTES, MAX_NAME
from triplemint.online.io.specs import Structure, shown_elements

# The only protocol whose stock has public commitments, which bind a party to its shares.
PROTOCOL = "orlandi"
FORMAT = 2
# Raise this whenever any program compiles to different steps than before. Earlier transcripts then stay auditable.
COMPILER = 2
MAX_BYTES = 128 << 30
MAX_PROGRAM_BYTES = 256 << 20
MAX_HEADER_BYTES = 16 << 20
MAX_OUTPUT_ELEMENTS = 2**22
MEDIA_TYPE = "application/vnd.triplemint.transcript"

PROOF_BYTES = 2 * ELEMENT_BYTES

_MAGIC = b"triplemint transcript "
HEADING_BYTES = len(_MAGIC) + 10
# The bytes in a section's length, by format.
_LENGTH_BYTES = {1: 4, 2: 8}
_SECTIONS = 5

_Name = Annotated[str, Field(min_length=1, max_length=2 * MAX_NAME)]
_Party = Annotated[int, Field(ge=1, le=MAX_PARTIES)]
_Hex = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class NotATranscript(InvalidInput):
    code = "not_a_transcript"


def refusal(check: str, reason: str, party: int | None = None) -> CheckFailed:
    """Build the error with which an auditor refuses a transcript."""
    hint = "do not rely on it. Ask each party for its own copy: `triplemint computations transcript NAME FILE`."
    return CheckFailed(f"the transcript is refused: {reason}.", hint=hint, party=party, check=check)


def require_within(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise TooLarge(
            f"the transcript of this program could take more than {limit:,} {what}, which is the limit.",
            hint="split the program into several computations with p.store and p.load, or run it without a transcript.",
        )


class _Part(StrictModel):
    model_config = ConfigDict(strict=True)


class Signer(_Part):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,62}$")
    signing_key: _Hex


class InputPort(_Part):
    name: _Name
    party: _Party


class LoadPort(_Part):
    """A stored secret. The program multiplies it by 2^shift if it loads it with more fraction bits."""

    name: _Name
    shift: int = Field(ge=0, le=MAX_BITS)


class OutputPort(_Part):
    """An output, for all parties if `to` is None. Otherwise it is opened under a mask that only `to` know."""

    name: _Name
    to: tuple[_Party, ...] | None = Field(min_length=1)
    shape: tuple[Annotated[int, Field(ge=0, le=MAX_OUTPUT_ELEMENTS)], ...] = Field(max_length=MAX_AXES)
    fraction_bits: int | None = Field(ge=0, le=MAX_BITS)
    structure: Structure | None = None

    @model_validator(mode="after")
    def _fits_its_structure(self) -> Self:
        if self.structure and self.shape != (self.structure.size,):
            raise ValueError("the structure does not fit the shape")
        return self


class Ports(_Part):
    """The names of the inputs, loads, outputs and stores, in the order of their steps."""

    inputs: tuple[InputPort, ...]
    loads: tuple[LoadPort, ...]
    outputs: tuple[OutputPort, ...]
    stores: tuple[_Name, ...]

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        names = [[port.name for port in ports] for ports in (self.inputs, self.loads, self.outputs)]
        if any(len(set(listed)) != len(listed) for listed in (*names, self.stores)):
            raise ValueError("a name is given twice")
        if sum(shown_elements(port.shape, port.structure) for port in self.outputs) > MAX_OUTPUT_ELEMENTS:
            raise ValueError("the outputs are too large")
        if sum(port.structure.text_bytes for port in self.outputs if port.structure) > MAX_LABEL_BYTES:
            raise ValueError("the outputs' names and labels are too long")
        return self


class Header(_Part):
    compiler: int = Field(ge=1, lt=2**31)
    computation: str = Field(pattern=NAME_PATTERN)
    session: _Hex
    security: Security
    insecure: bool
    parties: tuple[Signer, ...] = Field(min_length=2, max_length=MAX_PARTIES)
    program: _Name
    ports: Ports

    @model_validator(mode="after")
    def _has_distinct_parties(self) -> Self:
        if any(len({getattr(party, key) for party in self.parties}) < len(self.parties) for key in Signer.model_fields):
            raise ValueError("a party is listed twice")
        return self

    @property
    def names(self) -> list[str]:
        return [party.name for party in self.parties]

    @property
    def fingerprint(self) -> bytes:
        """The cluster's fingerprint, computed from the names and keys as `Cluster.id` is."""
        return digest("cluster", *(field for party in self.parties for field in (party.name, party.signing_key)))


@dataclass(frozen=True, repr=False)
class Body:
    """Everything that the check's coefficients depend on. It holds no party's share."""

    header: Section
    program: Section
    steps: Section
    commitments: Section
    opened: Section
    format: int = FORMAT

    @property
    def sections(self) -> tuple[Section, ...]:
        return self.header, self.program, self.steps, self.commitments, self.opened

    @cached_property
    def digest(self) -> bytes:
        """The `digest` of the format and the sections, which are read a chunk at a time."""
        state = hashlib.sha256()
        for field in (b"triplemint/v1/transcript-body", b"%d" % self.format, *self.sections):
            state.update(len(field).to_bytes(8, "big"))
            for chunk in chunks(field):
                state.update(chunk)
        return state.digest()

    def read_program(self) -> bytes:
        if len(self.program) > MAX_PROGRAM_BYTES:
            raise refusal("format", "its program is too long")
        return bytes(self.program)

    def read_header(self) -> Header:
        if len(self.header) > MAX_HEADER_BYTES:
            raise refusal("format", "its header is too long")
        try:
            return Header.model_validate_json(bytes(self.header))
        except ValidationError:
            raise refusal("format", "its header cannot be read") from None


@dataclass(frozen=True, repr=False)
class Transcript:
    """`proof` is the two ρ's of the linear check. `signatures` are all parties', concatenated in party order."""

    body: Body
    proof: bytes
    signatures: Section = b""

    @classmethod
    def from_bytes(cls, data: Section) -> Self:
        """Split a file into sections. Raise `NotATranscript` for another kind of file, and `CheckFailed` for damage."""
        version = read_format(bytes(data[:HEADING_BYTES]))
        if len(data) > MAX_BYTES:
            raise refusal("format", f"it is longer than the limit of {MAX_BYTES:,} bytes")
        sections, place = [], len(_heading(version))
        for _ in range(_SECTIONS):
            start = place + _LENGTH_BYTES[version]
            place = start + int.from_bytes(bytes(data[place:start]), "little")
            if place + PROOF_BYTES > len(data):
                raise refusal("format", "it is cut short, or the length of a section was changed")
            sections.append(data[start:place])
        header, program, steps, commitments, opened = sections
        body = Body(header, program, steps, commitments, opened, version)
        return cls(body, bytes(data[place : place + PROOF_BYTES]), data[place + PROOF_BYTES :])

    def to_bytes(self) -> bytes:
        return bytes(self.file())

    def file(self) -> Span:
        width = _LENGTH_BYTES[self.body.format]
        parts = [part for data in self.body.sections for part in (len(data).to_bytes(width, "little"), data)]
        return joined([_heading(self.body.format), *parts, self.proof, self.signatures])

    @property
    def digest(self) -> bytes:
        """The transcript's identifier, which covers everything but the signatures."""
        return digest("transcript-digest", self.body.digest, self.proof)

    def statement(self, party: int) -> bytes:
        """Return the bytes that a party signs. They cover the header, which names the cluster and the run."""
        return digest("transcript-signature", self.digest, party)


def read_format(start: bytes) -> int:
    """Return the format of a file, given its first `HEADING_BYTES`."""
    for known in _LENGTH_BYTES:
        if start.startswith(_heading(known)):
            return known
    version, end, _ = start[len(_MAGIC) :].partition(b"\n")
    if start.startswith(_MAGIC) and end and version.isdigit():
        refuse_newer("the transcript", int(version), FORMAT, NotATranscript)
    raise NotATranscript("this is not a transcript.", hint="give a file that `triplemint run --transcript` wrote.")


def _heading(version: int) -> bytes:
    return _MAGIC + b"%d\n" % version
