"""`triplemint engine`, except that every share it sends after dgkn's synchronisation point is wrong."""

import runpy

from triplemint.common.algebra.field import ELEMENT_BYTES
from triplemint.common.mpc.channel import FrameChannel

_honest_send = FrameChannel.send
_FLIP_LOWEST_BIT = bytes(byte ^ 1 for byte in range(256))


def _send(channel: FrameChannel, to: int, kind: str, payload: bytes) -> None:
    if kind in ("open", "range", "output"):
        forged = bytearray(payload)
        forged[::ELEMENT_BYTES] = forged[::ELEMENT_BYTES].translate(_FLIP_LOWEST_BIT)
        payload = bytes(forged)
    _honest_send(channel, to, kind, payload)


if __name__ == "__main__":
    FrameChannel.send = _send  # type: ignore[method-assign, assignment]
    runpy.run_module("triplemint", run_name="__main__")
