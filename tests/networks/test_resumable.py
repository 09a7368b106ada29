"""How a stream handles silent, slow and malicious peers, with its real deadlines on a virtual clock."""

import asyncio
import errno
import math

import pytest

from tests.networks.wires import carry_until, stream_pair
from tests.parties import network
from tests.virtual_time import elapsed, virtual_time
from triplemint.common.errors import PeerUnreachable, Timeout
from triplemint.common.mpc.channel import FRAME_BYTES, MAX_FRAME_BYTES
from triplemint.common.net import retransmit
from triplemint.common.net.resumable import MAX_UNREAD_BYTES
from triplemint.common.net.websocket import TEXT


async def connected():
    listener, dialler, wires = stream_pair()
    await carry_until(lambda: listener.connected and dialler.connected, wires)
    return listener, dialler, wires


def collected(stream):
    frames = []
    stream.deliver_to(lambda frame: not frames.append(frame))
    return frames


def fail_dials(problem, *streams):
    """Make every dial raise `problem`. Return a function that undoes this."""

    async def dial(*arguments):
        await asyncio.sleep(10 if problem is TimeoutError else 0)
        raise problem

    for stream in streams:
        stream._mesh.dial = dial
    return lambda: [delattr(stream._mesh, "dial") for stream in streams]


@virtual_time
async def test_a_quiet_link_is_kept_and_a_silent_one_is_replaced_within_half_a_minute():
    listener, dialler, wires = await connected()
    await carry_until(lambda: elapsed() > 3000, wires, pause=1, seconds=4000)
    assert len(wires) == 2

    wires.clear()
    frames = collected(listener)
    dialler.put(b"lost at first")
    await carry_until(lambda: frames, wires, pause=0.1, seconds=31)
    assert frames == [b"lost at first"]


@virtual_time
async def test_a_break_that_only_the_listener_sees_is_repaired_at_once():
    listener, dialler, wires = await connected()
    wires[1].abort()
    wires.clear()
    frames = collected(dialler)
    listener.put(b"frame")
    await carry_until(lambda: frames, wires, seconds=1)


@virtual_time
async def test_a_link_on_which_one_frame_takes_minutes_is_not_replaced_and_delivers_after_the_end():
    listener, dialler, wires = await connected()
    frames = collected(listener)
    for _ in range(4):
        dialler.put(bytes(FRAME_BYTES))
    closing = asyncio.create_task(dialler.close(300, 0))

    await carry_until(closing.done, wires, size=1000, pause=1, seconds=2000)
    assert (len(frames), len(wires)) == (4, 2) and elapsed() > 1000


@virtual_time
async def test_a_reader_that_is_slow_keeps_its_link_and_little_waits_for_it_however_often_the_peer_redials():
    listener, dialler, wires = await connected()
    for _ in range(30):
        dialler.put(bytes(FRAME_BYTES))
    await carry_until(lambda: elapsed() > 200, wires, pause=1)
    assert len(wires) == 2
    for _ in range(10):
        dialler._link.transport.abort()
        await asyncio.sleep(0.01)
        await carry_until(lambda: dialler.connected, wires)
    assert listener._unread_bytes < MAX_UNREAD_BYTES + MAX_FRAME_BYTES

    frames = collected(listener)
    await carry_until(lambda: len(frames) == 30, wires)


@pytest.mark.parametrize(("problem", "peer_suspected"), [(ConnectionRefusedError, True), (TimeoutError, False)])
@virtual_time
async def test_only_refused_dials_make_a_peer_suspected_and_a_new_link_clears_that(problem, peer_suspected):
    listener, dialler, wires = await connected()
    restore = fail_dials(problem, listener, dialler)
    wires.clear()
    frames = collected(listener)
    dialler.put(b"frame")
    await asyncio.sleep(3600)
    assert [listener.peer_suspected, dialler.peer_suspected] == [peer_suspected] * 2

    restore()
    await carry_until(lambda: frames, wires, pause=0.1, seconds=41)
    assert not listener.peer_suspected and not dialler.peer_suspected


@virtual_time
async def test_a_reset_and_then_no_route_do_not_make_a_peer_suspected():
    listener, dialler, _ = await connected()
    fail_dials(OSError(errno.EHOSTUNREACH, "No route to host"), listener, dialler)
    dialler._reconnect(refused=True)
    await asyncio.sleep(60)
    assert not dialler.peer_suspected


@virtual_time
async def test_a_link_is_not_redialled_beyond_the_reconnect_timeout():
    listener, dialler, _ = await connected()
    fail_dials(TimeoutError, listener, dialler)
    listener.reconnect_timeout = dialler.reconnect_timeout = lambda: 100
    await carry_until(lambda: listener.ended and dialler.ended, [], pause=1)
    assert 125 <= elapsed() < 140


@pytest.mark.parametrize("counts", [[b"4"], [b"2", b"1"], [b""], [b"-1"], [b"1" * 20], [b"0"] * 100])
@pytest.mark.parametrize("side", [0, 1])
@virtual_time
async def test_an_impossible_ack_or_a_flood_of_acks_ends_the_stream(counts, side):
    *ends, wires = await connected()
    for _ in range(3):
        ends[side].put(b"frame")
    for count in counts:
        ends[1 - side]._link.write(count, TEXT)
    wires[side].carry(1 << 20)
    assert ends[side].ended


@virtual_time
async def test_a_peer_that_reads_and_never_acks_costs_bounded_memory_and_cannot_resume(monkeypatch):
    monkeypatch.setattr(retransmit, "MAX_KEPT_BYTES", 10_000)
    listener, dialler, wires = await connected()
    frames, dialler._send_ack = collected(dialler), lambda: None
    for _ in range(100):
        listener.put(bytes(1000))
    await carry_until(lambda: len(frames) == 100, wires)
    assert 0 < listener.buffer.kept_bytes <= 10_000

    dialler._received = 0
    wires[0].abort()
    await carry_until(lambda: listener.ended, wires, seconds=5)
    assert len(frames) == 100


@virtual_time
async def test_frames_that_the_peer_has_acknowledged_are_freed():
    listener, dialler, wires = await connected()
    collected(dialler)
    listener.put(bytes(1000))
    await carry_until(lambda: listener.buffer.kept_bytes == 0, wires, pause=1, seconds=7)


@pytest.mark.parametrize("moving", ["to this party", "from it"])
@virtual_time
async def test_a_wait_lasts_while_full_frames_move_and_no_longer(moving):
    channel = network(3, timeout=10)[1]
    waiting = asyncio.create_task(channel.receive(2, "open", 1))
    for _ in range(5):
        await asyncio.sleep(9)
        channel.deliver(3, b"\x02" + bytes(FRAME_BYTES)) if moving == "to this party" else channel.note_progress()
    await asyncio.sleep(9)
    channel.deliver(3, b"\x02 a small frame")

    with pytest.raises(Timeout, match="party 2 was silent for 10 s"):
        await waiting
    assert elapsed() == pytest.approx(55)


@virtual_time
async def test_each_wait_has_the_timeout_that_held_when_it_began():
    channel, ended = network(4)[1], {}

    async def wait(peer, timeout):
        channel.timeout = timeout
        with pytest.raises(Timeout):
            await channel.receive(peer, "open", 1)
        ended[peer] = elapsed()

    await asyncio.gather(wait(2, 30), wait(3, 5), wait(4, 20))
    assert ended == pytest.approx({2: 30, 3: 5, 4: 20})


@virtual_time
async def test_suspecting_a_peer_ends_every_wait_but_one_without_a_deadline():
    channels = network(3, timeout=math.inf)
    waiting = asyncio.create_task(channels[1].receive(2, "open", 1))
    channels[1].suspect(2, True)
    channels[1].suspect(3, True)
    assert (await channels[1].failure()).party == 2
    await asyncio.sleep(3600)
    channels[1].suspect(2, False)
    channels[2].send(1, "open", b"x")
    assert await waiting == b"x"

    channels[1].timeout = 10
    with pytest.raises(PeerUnreachable, match="connection to party 3 was lost"):
        await channels[1].receive(3, "open", 1)
    with pytest.raises(Timeout):
        await channels[1].receive(2, "open", 1)
