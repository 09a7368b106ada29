"""Frames between parties: what arrives is what was due, or the sender is named."""

import asyncio
import json
import os

import pytest

from tests.parties import network
from triplemint.common.errors import CheckFailed, PeerUnreachable, Timeout, TriplemintError, Unavailable
from triplemint.common.mpc.channel import FRAME_BYTES, MAX_FRAME_BYTES, FrameChannel


async def assert_malformed(receiving, match):
    with pytest.raises(CheckFailed, match=match) as caught:
        await receiving
    assert (caught.value.check, caught.value.party) == ("decoding", 2)


@pytest.mark.parametrize("size", [0, 1, FRAME_BYTES - 1, FRAME_BYTES, FRAME_BYTES + 1, 3 * FRAME_BYTES])
async def test_messages_of_any_size_arrive_whole_and_in_order_in_small_frames(size):
    frames, payload = [], os.urandom(size)
    sender = FrameChannel(2, 2, lambda _, frame: frames.append(frame), timeout=60, backlog=0)
    sender.send(1, "first", payload)
    sender.send(1, "second", b"!")
    receiver = network(2)[1]
    for frame in frames:
        receiver.deliver(2, frame)

    assert [await receiver.receive(2, "first", size), await receiver.receive(2, "second", 1)] == [payload, b"!"]
    assert max(map(len, frames)) <= MAX_FRAME_BYTES
    assert sender.bytes_sent == sum(map(len, frames))


@pytest.mark.guards("A message has the kind and length that are due", "FrameChannel.receive", "raise malformed")
@pytest.mark.parametrize(("kind", "size"), [("coin", 8), ("opens", 8), ("open", 7), ("open", 9), ("open", 0)])
async def test_a_message_of_another_kind_or_length_is_refused(kind, size):
    channels = network(2)
    channels[2].send(1, kind, bytes(size))
    await assert_malformed(channels[1].receive(2, "open", 8), '8 bytes of "open" were due')


@pytest.mark.parametrize("last", [b"", b"\x02", b"\x02xy", b"\x01x", b"\x09x"])
async def test_a_frame_that_belies_its_header_is_refused(last):
    channel = network(2)[1]
    channel.deliver(2, b"\x01\x04open" + (FRAME_BYTES + 1).to_bytes(8, "big") + bytes(FRAME_BYTES))
    channel.deliver(2, last)
    await assert_malformed(channel.receive(2, "open", FRAME_BYTES + 1), "were due")


@pytest.mark.guards("A peer's backlog is bounded", "FrameChannel.deliver", "false backlog")
@pytest.mark.parametrize(("count", "size"), [(1, 10_001), (11, 1000), (100, 0)])
async def test_a_flood_of_large_or_tiny_messages_cuts_off_its_sender_alone(count, size):
    channels = network(3)
    channels[1].backlog = 10_000
    for _ in range(count):
        channels[2].send(1, "open", bytes(size))
    channels[3].send(1, "open", b"3")

    await assert_malformed(channels[1].receive(2, "open", size), "far more than the protocol calls for")
    assert await channels[1].receive(3, "open", 1) == b"3"


async def test_what_has_been_received_no_longer_counts_as_backlog():
    channels = network(2)
    channels[1].backlog = 1000
    for k in range(50):
        channels[2].send(1, "open", bytes([k]) * 500)
        assert await channels[1].receive(2, "open", 500) == bytes([k]) * 500


async def test_a_silent_party_is_named():
    with pytest.raises(Timeout, match="party 3 was silent") as caught:
        await network(3, timeout=0.01)[1].receive(3, "open", 1)
    assert caught.value.party == 3


async def test_what_came_before_a_lost_connection_is_still_received():
    channels = network(2)
    channels[2].send(1, "open", b"x")
    channels[1].disconnect(2)
    channels[2].send(1, "open", b"y")

    assert await channels[1].receive(2, "open", 1) == b"x"
    with pytest.raises(PeerUnreachable, match="connection to party 2 was lost") as caught:
        await channels[1].receive(2, "open", 1)
    assert await channels[1].failure() is caught.value


async def test_a_party_that_has_finished_may_hang_up_but_cannot_be_waited_for():
    channels = network(3)
    with channels[2].concluding():
        pass
    channels[1].disconnect(2)
    channels[1].disconnect(3)

    assert (await channels[1].failure()).party == 3
    with pytest.raises(PeerUnreachable, match="party 2 left before the protocol ended"):
        await channels[1].receive(2, "open", 1)


@pytest.mark.parametrize(
    ("error", "code", "party", "words"),
    [
        (CheckFailed("secret", check="gamma", party=3), "check_failed", None, "gamma check failed, naming party 3"),
        (Timeout("secret", party=3), "timeout", 3, "party 2 no longer hears from party 3"),
        (PeerUnreachable("secret", party=3), "peer_unreachable", 3, "party 2 no longer hears from party 3"),
        (Unavailable("secret"), "peer_unreachable", 2, "the node of party 2 is down"),
        (TriplemintError("secret"), "peer_aborted", 2, "giving the reason failed"),
        (RuntimeError("secret"), "peer_aborted", 2, "giving the reason interrupted"),
    ],
)
async def test_an_abort_wakes_a_waiting_party_with_its_reason_and_none_of_its_text(error, code, party, words):
    channels = network(3)
    waiting = asyncio.create_task(channels[1].receive(2, "open", 1))
    await asyncio.sleep(0)
    with pytest.raises(type(error)), channels[2].concluding():
        raise error

    with pytest.raises(TriplemintError, match=words) as caught:
        await waiting
    assert (caught.value.code, caught.value.party) == (code, party)
    assert "secret" not in str(caught.value)


@pytest.mark.guards("An abort names no party that does not exist", "_Abort.error", "false parties")
@pytest.mark.parametrize(
    "reason",
    [
        "text",
        {},
        {"code": "Run this command"},
        {"code": "check_failed", "check": "gamma\n"},
        {"code": "timeout", "party": 0},
        {"code": "timeout", "party": 4},
    ],
)
async def test_an_abort_with_free_text_or_an_unknown_party_is_held_against_its_sender(reason):
    channel = network(3)[1]
    channel.deliver(2, b"\x03" + json.dumps(reason).encode())
    await assert_malformed(channel.receive(2, "open", 1), "an abort that cannot be read")


async def test_a_report_of_a_failed_check_need_not_say_which():
    channel = network(2)[1]
    channel.deliver(2, b'\x03{"code": "check_failed"}')
    with pytest.raises(CheckFailed, match="party 2 reports that a check failed"):
        await channel.receive(2, "open", 1)


async def test_an_abort_that_is_passed_on_names_the_party_that_stopped_and_not_the_messenger():
    channels = network(3)
    channels[1].deliver(3, b'\x03{"code": "interrupted"}')
    with pytest.raises(TriplemintError), channels[1].concluding():
        await channels[1].receive(3, "open", 1)

    error = await channels[2].failure()

    assert (error.code, error.party, error.facts) == ("peer_aborted", 3, {"reported_by": 1})
