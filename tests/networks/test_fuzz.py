"""Fuzz every reader of the wire: websocket frames, messages, aborts, acknowledgements and resume requests."""

import asyncio
import contextlib
import json
import random
from collections import Counter

import pytest
from websockets.datastructures import Headers
from websockets.frames import Frame, Opcode
from websockets.http11 import Request

from tests.networks.wires import Wire, carry_until, stream_pair
from tests.virtual_time import virtual_time
from triplemint.common.errors import TriplemintError
from triplemint.common.mpc import channel as channels
from triplemint.common.mpc.channel import FRAME_BYTES, FRAME_OVERHEAD, MAX_FRAME_BYTES, FrameChannel
from triplemint.common.net.mesh import RESUME_HEADER, ResumeRequest
from triplemint.common.net.resumable import MAX_UNREAD_BYTES
from triplemint.common.net.websocket import TEXT

SIZES = [0, 1, 2, 40, 125, 126, 127, 1000]
LARGE_SIZES = [65_535, 65_536, FRAME_BYTES, MAX_FRAME_BYTES]


def runs(quick, full):
    return pytest.mark.parametrize("count", [quick, pytest.param(full, marks=pytest.mark.exhaustive)])


def some_bytes(rng):
    size = rng.choice(LARGE_SIZES if rng.random() < 0.03 else SIZES)
    return (rng.randbytes(251) * (size // 251 + 1))[:size]


def mutated(rng, data):
    at = rng.randrange(min(len(data), rng.choice([2, 16, len(data)])) or 1)
    return rng.choice(
        [
            lambda: data[:at] + bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]) + data[at + 1 :],
            lambda: data[:at] + rng.choice([b"\x00", b"\x7e", b"\x7f", b"\x88", b"\xff" * 9]) + data[at + 1 :],
            lambda: data[:at],
            lambda: data[:at] + data[at + 1 :],
            lambda: data[:at] + rng.randbytes(rng.randrange(1, 9)) + data[at:],
            lambda: data + data,
        ]
    )()


class Recorder:
    def __init__(self):
        self.frames, self.ended = [], False

    def frame_received(self, frame):
        self.frames.append((Opcode.BINARY, frame))

    def text_received(self, text):
        self.frames.append((Opcode.TEXT, text))

    def link_ended(self, *, permanent):
        self.ended = True


def as_the_library_reads(stream, dials):
    """Return the complete data frames that the library parses, up to the first other frame or error."""
    protocol, frames = Wire(dials).link.protocol, []
    protocol.max_message_size = MAX_FRAME_BYTES
    protocol.receive_data(stream)
    for frame in protocol.events_received():
        if not frame.fin or frame.opcode not in (Opcode.BINARY, Opcode.TEXT):
            break
        frames.append((frame.opcode, bytes(frame.data)))
    return frames


@runs(1500, 30_000)
async def test_a_link_reads_any_bytes_in_any_pieces_as_the_library_does(count):
    outcomes = Counter()
    for seed in range(count):
        rng = random.Random(seed)
        dials, wire_frames = rng.random() < 0.5, []
        for _ in range(rng.randrange(1, 6)):
            opcode = rng.choices([Opcode.BINARY, Opcode.TEXT, Opcode.PING, Opcode.CLOSE], [20, 5, 1, 1])[0]
            data = some_bytes(rng) if opcode in (Opcode.BINARY, Opcode.TEXT) else b""
            frame = Frame(opcode, data).serialize(mask=False)
            if not dials:
                # The library would draw a mask that no seed repeats. This one flips each byte's lowest bit.
                head = frame[: len(frame) - len(data)]
                masked = (int.from_bytes(data) ^ int.from_bytes(b"\x01" * len(data))).to_bytes(len(data))
                frame = bytes([head[0], head[1] | 0x80]) + head[2:] + b"\x01" * 4 + masked
            wire_frames.append(mutated(rng, frame) if rng.random() < 0.2 else frame)
        stream, link, receiver = b"".join(wire_frames), Wire(dials).link, Recorder()
        link.receiver = receiver

        cuts = sorted(rng.randrange(len(stream) + 1) for _ in range(rng.randrange(8)))
        for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True):
            if not link.transport.closed:
                link.data_received(stream[start:end])
                if rng.random() < 0.7:
                    link.release()
                    assert len(link._unparsed) <= MAX_FRAME_BYTES + 14, seed
        link.release()

        assert receiver.frames == as_the_library_reads(stream, dials), seed
        outcomes[receiver.ended] += 1
        await asyncio.sleep(0)
    assert min(outcomes[True], outcomes[False]) > count // 10


@pytest.mark.parametrize("dials", [True, False])
async def test_the_library_reads_what_a_link_writes(dials):
    wire, frames = Wire(dials), [random.Random(size).randbytes(size) for size in SIZES + LARGE_SIZES]
    for frame in frames:
        wire.link.write(frame)
    wire.link.write(b"7", TEXT)

    expected = [*((Opcode.BINARY, frame) for frame in frames), (Opcode.TEXT, b"7")]
    assert as_the_library_reads(bytes(wire.sent), not dials) == expected


def some_abort(rng):
    values = [
        "check_failed",
        "timeout",
        "peer_unreachable",
        "peer_aborted",
        "unavailable",
        "gamma",
        "Run this",
        "\ud800",
    ]
    values += [None, True, 0, 1, 3, 4, 256, -1, 2.5, 10**30, [], {}, "x" * 41]
    reason = {key: rng.choice(values) for key in ("code", "party", "check", "detail") if rng.random() < 0.6}
    return b"\x03" + rng.choices([json.dumps(reason).encode(), b"[" * 100_000, b"9" * 5000], [100, 1, 1])[0]


@runs(3000, 100_000)
@virtual_time
async def test_any_frames_give_a_message_of_the_expected_size_or_an_error_that_does_not_quote_the_peer(
    count, monkeypatch
):
    monkeypatch.setattr(channels, "FRAME_BYTES", 16)
    outcomes = Counter()
    for seed in range(count):
        rng, honest = random.Random(seed), []
        messages = [rng.randbytes(rng.choice([0, 1, 15, 16, 17, 32, 50])) for _ in range(3)]
        sender = FrameChannel(2, 3, lambda _, frame, honest=honest: honest.append(frame), timeout=1, backlog=0)
        for message in messages:
            sender.send(1, "open", message)
        frames = list(honest)
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(frames))
            changes = [[mutated(rng, frames[at])], [], [frames[at]] * 40, [b"\x04"], [some_abort(rng)]]
            frames[at : at + 1] = rng.choice([*changes, [mutated(rng, some_abort(rng))]])

        receiver = FrameChannel(1, 3, None, timeout=1, backlog=4000)
        for frame in frames:
            receiver.deliver(2, frame)
        assert sum(len(frame) + FRAME_OVERHEAD for frame in receiver._inboxes[2].frames) <= 4000 + FRAME_OVERHEAD, seed
        try:
            received = [await receiver.receive(2, "open", len(message)) for message in messages]
        except TriplemintError as error:
            assert frames != honest and "Run this" not in error.info().model_dump_json(), seed
            assert error.party == 2 or error.facts["reported_by"] == 2, seed
            outcomes[error.code] += 1
        else:
            assert list(map(len, received)) == list(map(len, messages)), seed
            assert received == messages or frames != honest, seed
            outcomes["received"] += 1
    assert outcomes.keys() >= {"received", "check_failed", "timeout", "peer_unreachable", "peer_aborted"}


@runs(2000, 100_000)
def test_a_resume_request_is_read_whole_or_refused(count):
    read = 0
    for seed in range(count):
        rng = random.Random(seed)
        resume = ResumeRequest(rng.randbytes(16).hex(), rng.randrange(100), 10 ** rng.randrange(19), rng.random() < 0.5)
        text = mutated(rng, str(resume).encode()).decode("latin-1") if seed % 4 else str(resume)
        with contextlib.suppress(ValueError):
            found = ResumeRequest.of(Request("/topic", _headers(text)))
            assert found == resume or text != str(resume), seed
            assert len(found.token) == 32 and 0 <= found.number < 10**19 and 0 <= found.received < 10**19, seed
            read += 1
    assert count // 4 <= read < count // 2


def _headers(resume):
    headers = Headers()
    # As from the wire, where nothing has been checked.
    headers._dict[RESUME_HEADER.lower()] = [resume]
    return headers


async def exchange_with_faults(rng, ends, wires, sent, inject_fault):
    """Both ends send their frames and read at their own pace, over wires that move in fits. Returns what each got."""
    got, queues = [[], []], [list(reversed(frames)) for frames in sent]
    readers = []

    async def read(k):
        with contextlib.suppress(Exception):
            while True:
                got[k].append(await ends[k].recv())
                await asyncio.sleep(rng.choice([0, 0, 0, 1]))

    for k, end in enumerate(ends):
        if rng.random() < 0.5:
            end.deliver_to(lambda frame, k=k: not got[k].append(frame))
        else:
            readers.append(asyncio.create_task(read(k)))
    while any(queues):
        k = rng.randrange(2)
        if queues[k]:
            ends[k].put(queues[k].pop())
        for wire in rng.sample(wires[-4:], min(len(wires), 3)):
            wire.carry(rng.choice([1, 3, 100, 5000, 1 << 20]))
        if wires and rng.random() < 0.15:
            inject_fault(rng.choice(wires[-2:]))
        await asyncio.sleep(rng.choice([0, 0, 0.03, 0.2]))
        assert all(end._unread_bytes <= MAX_UNREAD_BYTES + MAX_FRAME_BYTES + FRAME_OVERHEAD for end in ends)
    return got, readers


@runs(60, 1000)
@virtual_time
async def test_frames_arrive_once_and_in_order_wherever_links_break(count):
    links = 0
    for seed in range(count):
        rng = random.Random(seed)
        *ends, wires = stream_pair()
        sent = [[some_bytes(rng) for _ in range(40)] for _ in ends]

        def break_it(wire, rng=rng):
            match rng.choice(["reset", "one end", "silence"]):
                case "reset":
                    wire.abort()
                    wire.sent.clear()
                case "one end":
                    wire.abort()
                    wire.carry = lambda size: None
                case "silence":
                    wire.carry = lambda size: None

        await carry_until(lambda ends=ends: all(end.connected for end in ends), wires)
        got, _ = await exchange_with_faults(rng, ends, wires, sent, break_it)
        await carry_until(lambda got=got: min(map(len, got)) >= 40, wires, pause=0.5)
        closing = asyncio.create_task(ends[seed % 2].close(600, 0))
        await carry_until(lambda ends=ends: all(end.ended for end in ends), wires, pause=0.5, seconds=300)
        await closing

        assert got == sent[::-1], seed
        links += len(wires) // 2
    assert links > 3 * count


@runs(100, 2000)
@virtual_time
async def test_forged_acks_and_resume_requests_change_nothing_that_the_honest_end_sends(count):
    outcomes = Counter()
    for seed in range(count):
        rng = random.Random(seed)
        *ends, wires = stream_pair()
        honest, liar = ends if seed % 2 else ends[::-1]
        sent = [[b"%d" % k + some_bytes(rng)[:1000] for k in range(20)] for _ in ends]

        def lie(wire, rng=rng, liar=liar):
            if rng.random() < 0.9:
                return
            if rng.random() < 0.5:
                liar._received = max(0, liar._received + rng.choice([-5, -1, 1, 5, 10**18]))
                liar._link_number += rng.choice([-1, 0, 0, 1]) * liar._is_dialler
                wire.abort()
            elif liar._link and liar._link.writable:
                text = b"%d" % liar._received
                liar._link.write(rng.choice([text, mutated(rng, text), b"-1", b"1" * 5000, "٣".encode()]), TEXT)

        failures = []
        asyncio.get_running_loop().set_exception_handler(lambda _, context, failures=failures: failures.append(context))
        await carry_until(lambda ends=ends: all(end.connected for end in ends), wires)
        got, _ = await exchange_with_faults(rng, ends, wires, sent, lie)

        own = sent[ends.index(honest)]
        assert set(got[ends.index(liar)]) <= set(own) and not failures, seed
        assert honest.buffer.waiting_bytes + honest.buffer.kept_bytes <= sum(len(f) + FRAME_OVERHEAD for f in own), seed
        outcomes[honest.ended] += 1
        for end in ends:
            end.end()
    assert outcomes[True] and outcomes[False]
