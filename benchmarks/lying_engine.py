"""`triplemint engine`, but every share that it sends after dgkn's synchronisation point is false."""

from triplemint.cli.main import main
from triplemint.common.channel import FrameChannel
from triplemint.common.field import ELEMENT_BYTES

_honest_send = FrameChannel.send
_FLIPPED = bytes(byte ^ 1 for byte in range(256))


def _send(channel: FrameChannel, to: int, kind: str, payload: bytes) -> None:
    if kind in ("open", "range", "output"):
        lie = bytearray(payload)
        lie[::ELEMENT_BYTES] = lie[::ELEMENT_BYTES].translate(_FLIPPED)
        payload = bytes(lie)
    _honest_send(channel, to, kind, payload)


if __name__ == "__main__":
    FrameChannel.send = _send  # type: ignore[method-assign, assignment]
    main()
