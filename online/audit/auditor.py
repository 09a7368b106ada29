"""Verifies a transcript. This needs no cluster and no secret."""

import hashlib
from collections.abc import Sequence
from math import prod
from typing import Any

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector
from triplemint.common.errors import CheckFailed, InvalidInput, TooLarge, quoted
from triplemint.common.mpc.hashing import digest
from triplemint.common.rest.strict_json import read_json
from triplemint.online.audit.linear_check import Equation, commitment_places
from triplemint.online.audit.replay import trace
from triplemint.online.audit.sections import Section, chunks
from triplemint.online.audit.steps import Op, Step, opened_by, read_steps
from triplemint.online.audit.transcript import (
    COMPILER,
    PROTOCOL,
    Body,
    Header,
    NotATranscript,
    Ports,
    Transcript,
    refusal,
)
from triplemint.online.backends.wide_masks import are_in_range
from triplemint.online.compiler.stored_types import UNDEFINED_STORE
from triplemint.online.io.dtypes import DType, Field, Fixed, fraction_bits
from triplemint.online.io.limits import MAX_BITS
from triplemint.online.io.specs import Output
from triplemint.online.program import Program
from triplemint.online.signatures import SIGNATURE_BYTES, is_signed
from triplemint.online.values import arrays_to_json


def verify(transcript: Transcript, fingerprint: bytes | None = None, agreed: Program | None = None) -> dict[str, Any]:
    """Return the report on a transcript, or raise `CheckFailed` if it fails any check.

    `fingerprint` is that of the expected cluster, and `agreed` is the expected program.
    """
    body, header = transcript.body, transcript.body.read_header()
    if fingerprint not in (None, header.fingerprint):
        raise refusal("fingerprint", f"it names other signers, whose fingerprint is {header.fingerprint.hex()}")
    verify_signatures(transcript, header)
    if header.compiler > COMPILER:
        detail = f"the transcript is from a newer triplemint, with compiler {header.compiler}. This has {COMPILER}."
        raise NotATranscript(detail, hint="upgrade triplemint.")

    program_digest = digest("program", body.read_program())
    if agreed and agreed.digest != program_digest:
        raise CheckFailed(
            f"the transcript is of another program: {quoted(header.program)}, with digest {program_digest.hex()}.",
            hint="give the same --param values as the parties did, or their JSON from `triplemint compile`.",
            check="program",
        )

    try:
        steps = read_steps(body.steps, body.format)
    except TooLarge:
        raise refusal("format", "its steps are beyond the limits") from None
    _require_named(header, steps)
    opened = opened_by(steps, body.opened)
    Equation.of(body, steps).verify(transcript.proof)
    _require_masks_in_range(steps, opened, len(header.parties))

    recompiled = _compiles_to_its_steps(body, header)
    if not recompiled and header.compiler == COMPILER:
        raise refusal("steps", "its steps are not those of its program")

    return {
        "ok": True,
        "format": body.format,
        "digest": transcript.digest.hex(),
        "computation": header.computation,
        "program": header.program,
        "program_digest": program_digest.hex(),
        "program_verified": agreed is not None and recompiled,
        "recompiled": recompiled,
        "protocol": PROTOCOL,
        "security": header.security,
        "insecure": header.insecure,
        "parties": [{"id": k, **party.model_dump()} for k, party in enumerate(header.parties, 1)],
        "fingerprint": header.fingerprint.hex(),
        "signers_verified": fingerprint is not None,
        "inputs": {port.name: port.party for port in header.ports.inputs},
        "outputs": _outputs(header.ports, steps, opened),
        "private_outputs": {port.name: list(port.to) for port in header.ports.outputs if port.to},
        **_secrets(header.ports, steps, body.commitments),
    }


def verify_signatures(transcript: Transcript, header: Header) -> None:
    if len(transcript.signatures) != SIGNATURE_BYTES * len(header.parties):
        raise refusal("signature", "it does not end with one signature for each party")
    for k, signer in enumerate(header.parties):
        signature = bytes(transcript.signatures[k * SIGNATURE_BYTES : (k + 1) * SIGNATURE_BYTES])
        if not is_signed(bytes.fromhex(signer.signing_key), transcript.statement(k + 1), signature):
            raise refusal("signature", f"it is not what party {k + 1} signed", k + 1)


def output_layouts(ports: Ports) -> dict[str, Output]:
    def dtype(bits: int | None) -> DType:
        return Field if bits is None else Fixed(MAX_BITS, bits)

    return {o.name: Output(o.name, o.to, o.shape, dtype(o.fraction_bits), o.structure) for o in ports.outputs}


def _require_named(header: Header, steps: Sequence[Step]) -> None:
    ports = header.ports
    sizes = {op: [step.size for step in steps if step.op == op] for op in (Op.INPUT, Op.LOAD, Op.STORE, Op.OUTPUT)}
    named = [port.party for port in ports.inputs] + [party for port in ports.outputs for party in port.to or ()]
    counts = {Op.INPUT: len(ports.inputs), Op.LOAD: len(ports.loads), Op.STORE: len(ports.stores)}
    if (
        any(len(sizes[op]) != count for op, count in counts.items())
        or sizes[Op.OUTPUT] != [prod(port.shape) for port in ports.outputs]
        or max(named, default=0) > len(header.parties)
    ):
        raise refusal("format", "its header does not fit its steps")


def _require_masks_in_range(steps: Sequence[Step], opened: Sequence[Section], parties: int) -> None:
    """Repeat the parties' range check. The linear check has shown that the rows are those of the masks."""
    for step, rows in zip(steps, opened, strict=True):
        if step.op == Op.BOUND and not are_in_range(Vector.from_bytes(bytes(rows)), step.argument, parties):
            raise refusal("mask-range", "a mask is out of range, so a comparison or a rounding may be wrong")


def _compiles_to_its_steps(body: Body, header: Header) -> bool:
    """Return whether the program compiles to these steps. An earlier compiler's may differ or exceed today's limits."""
    try:
        graph = read_json(text := body.read_program(), "the program", "")
    except InvalidInput:
        raise refusal("format", "its program is not JSON") from None
    traced, recorded = hashlib.sha256(), hashlib.sha256()
    try:
        document = graph | {"name": header.program} if isinstance(graph, dict) else graph
        program = Program.from_json(document, len(header.parties))
        shifts = {load.name: load.shift for load in header.ports.loads}
        ports = trace(program, header.security, shifts, body.opened, lambda step: traced.update(step.to_bytes()))
    except (InvalidInput, CheckFailed):
        return False
    if any(shifts.get(name, 0) > fraction_bits(layout.dtype) for name, layout in program.loads.items()):
        raise refusal("steps", "a load adds more fraction bits than its type has")
    for chunk in chunks(body.steps):
        recorded.update(chunk)
    return program.graph_json == text and ports == header.ports and traced.digest() == recorded.digest()


def _outputs(ports: Ports, steps: Sequence[Step], opened: Sequence[Section]) -> dict[str, Any]:
    """Read the public outputs from the opened values, which the linear check has covered."""
    values, named = {}, iter(ports.outputs)
    for step, data in zip(steps, opened, strict=True):
        if step.op == Op.OUTPUT and not (port := next(named)).to:
            values[port.name] = Vector.from_bytes(bytes(data))
    values.pop(UNDEFINED_STORE, None)
    return arrays_to_json(output_layouts(ports), values)


def _secrets(ports: Ports, steps: Sequence[Step], commitments: Section) -> dict[str, Any]:
    """Return digests of the commitments of loads and stores. They link a store to the computation that loads it."""
    places = commitment_places(steps)

    def digests(op: Op) -> list[str]:
        spans = [(places[k], places[k] + step.size) for k, step in enumerate(steps) if step.op == op]
        parts = (commitments[start * ELEMENT_BYTES : stop * ELEMENT_BYTES] for start, stop in spans)
        return [digest("transcript-secret", bytes(part)).hex() for part in parts]

    loads = zip(ports.loads, digests(Op.LOAD), strict=True)
    return {
        "loaded": {port.name: {"digest": value, "shift": port.shift} for port, value in loads},
        "stored": {name: {"digest": value} for name, value in zip(ports.stores, digests(Op.STORE), strict=True)},
    }
