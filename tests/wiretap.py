"""Watching what a party sends, and altering one message of it."""

from typing import NamedTuple

from triplemint.common.mpc.hashing import DIGEST_BYTES


class Message(NamedTuple):
    kind: str
    payload: bytes

    @property
    def body(self):
        """What follows the echo, in a message to all."""
        return self.payload[DIGEST_BYTES:]


def recording(messages, to):
    """Goes where a cheat does, but only appends to `messages` what its party sends to party `to`."""

    def tap(session):
        send = session.channel.send

        def recorded(receiver, kind, payload):
            if receiver == to:
                messages.append(Message(kind, payload))
            send(receiver, kind, payload)

        session.channel.send = recorded

    return tap


def kinds(messages):
    return [message.kind for message in messages]


def flip(data, position=-1):
    """The same bytes but for the lowest bit of one."""
    altered = bytearray(data)
    altered[position] ^= 1
    return bytes(altered)


def equivocating(number, to):
    """A cheat that flips a bit of its message `number` to party `to` alone: in the body, or else in the echo."""

    def cheat(session):
        send, sent = session.channel.send, []

        def altered(receiver, kind, payload):
            if receiver == to:
                if len(sent) == number:
                    payload = flip(payload, DIGEST_BYTES + 1 if len(payload) > DIGEST_BYTES else 0)
                sent.append(kind)
            send(receiver, kind, payload)

        session.channel.send = altered

    return cheat
