"""Verifies a transcript. This needs no cluster and no secret."""

from collections.abc import Sequence
from math import prod
from typing import Any

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector
from triplemint.common.errors import CheckFailed, InvalidInput, TooLarge, quoted
from triplemint.common.mpc.hashing import digest
from triplemint.common.rest.strict_json import read_json
from triplemint.online.audit.linear_check import Equation, commitment_places
from triplemint.online.audit.replay import Replay, program_text, trace
from triplemint.online.audit.steps import Op, Step, read_steps
from triplemint.online.audit.transcript import (
    COMPILER,
    FORMAT,
    PROTOCOL,
    Body,
    Header,
    NotATranscript,
    Ports,
    Transcript,
    refusal,
)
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

    program_digest = digest("program", body.program)
    if agreed and agreed.digest != program_digest:
        raise CheckFailed(
            f"the transcript is of another program: {quoted(header.program)}, with digest {program_digest.hex()}.",
            hint="give the same --param values as the parties did, or their JSON from `triplemint compile`.",
            check="program",
        )

    try:
        steps, opened = read_steps(body.steps), Vector.from_bytes(body.opened)
    except TooLarge:
        raise refusal("format", "its steps are beyond the limits") from None
    except ValueError as problem:
        raise refusal("format", str(problem)) from None
    _require_named(header, steps)
    Equation.of(body, steps, opened).verify(body.commitments, transcript.proof)

    recompiled = _compiles_to_its_steps(body, header, opened)
    if not recompiled and header.compiler == COMPILER:
        raise refusal("steps", "its steps are not those of its program")

    return {
        "ok": True,
        "format": FORMAT,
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
        signature = transcript.signatures[k * SIGNATURE_BYTES : (k + 1) * SIGNATURE_BYTES]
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


def _compiles_to_its_steps(body: Body, header: Header, opened: Vector) -> bool:
    """Return whether the program compiles to these steps. An earlier compiler's may differ or exceed today's limits."""
    try:
        graph = read_json(body.program, "the program", "")
    except InvalidInput:
        raise refusal("format", "its program is not JSON") from None
    try:
        document = graph | {"name": header.program} if isinstance(graph, dict) else graph
        program = Program.from_json(document, len(header.parties))
        shifts = {load.name: load.shift for load in header.ports.loads}
        traced = trace(program, header.security, shifts, opened)
    except (InvalidInput, CheckFailed):
        return False
    if any(shifts.get(name, 0) > fraction_bits(layout.dtype) for name, layout in program.loads.items()):
        raise refusal("steps", "a load adds more fraction bits than its type has")
    return program_text(program) == body.program and traced == Replay(header.ports, body.steps)


def _outputs(ports: Ports, steps: Sequence[Step], opened: Vector) -> dict[str, Any]:
    """Read the public outputs from the opened values, which the linear check has covered."""
    values, place, named = {}, 0, iter(ports.outputs)
    for step in steps:
        if step.op == Op.OUTPUT and not (port := next(named)).to:
            values[port.name] = opened[place : place + step.size]
        place += step.opened
    values.pop(UNDEFINED_STORE, None)
    return arrays_to_json(output_layouts(ports), values)


def _secrets(ports: Ports, steps: Sequence[Step], commitments: bytes) -> dict[str, Any]:
    """Return digests of the commitments of loads and stores. They link a store to the computation that loads it."""
    places = commitment_places(steps)

    def digests(op: Op) -> list[str]:
        spans = [(places[k], places[k] + step.size) for k, step in enumerate(steps) if step.op == op]
        return [digest("transcript-secret", commitments[a * ELEMENT_BYTES : b * ELEMENT_BYTES]).hex() for a, b in spans]

    loads = zip(ports.loads, digests(Op.LOAD), strict=True)
    return {
        "loaded": {port.name: {"digest": value, "shift": port.shift} for port, value in loads},
        "stored": {name: {"digest": value} for name, value in zip(ports.stores, digests(Op.STORE), strict=True)},
    }
