"""A triplemint command that logs at every level, and notes its shares and keys in the folder that is named first.

While that folder has a file called after this process's party, the process also falsifies its long messages.
"""

import logging
import os
import sys
from pathlib import Path

from triplemint.cli import services
from triplemint.cli.main import main
from triplemint.common.mpc.channel import FrameChannel
from triplemint.offline.paillier.scheme import PrivateKey
from triplemint.online.engine.secret_versions import SecretUse
from triplemint.online.engine.stock_client import ReservationClient


def overhear(notes):
    start_logging, make_key = services.start_logging, PrivateKey.__init__
    take, keep, send = ReservationClient.take, SecretUse.keep, FrameChannel.send

    def note(kind, data):
        with (notes / f"{os.getpid()}.{kind}").open("ab") as file:
            file.write(data)

    def logging_all(*arguments):
        start_logging(*arguments)
        for name in (None, "triplemint"):
            logging.getLogger(name).setLevel(logging.DEBUG)

    def making_key(self, scheme, p, q):
        note("primes", b"".join(int(factor.prime).to_bytes(64, "little") for factor in (p, q)))
        make_key(self, scheme, p, q)

    async def taking(self, kind, count):
        note("stock", items := await take(self, kind, count))
        return items

    def keeping(self, packed):
        note("stored", b"".join(packed.values()))
        return keep(self, packed)

    def sending(self, to, kind, payload):
        if len(payload) >= 1024 and (notes / f"cheat{self.party}").exists():
            payload = bytes([payload[0] ^ 2]) + bytes(payload[1:])
        return send(self, to, kind, payload)

    services.start_logging, PrivateKey.__init__ = logging_all, making_key
    ReservationClient.take, SecretUse.keep, FrameChannel.send = taking, keeping, sending


if __name__ == "__main__":
    overhear(Path(sys.argv.pop(1)))
    main()
