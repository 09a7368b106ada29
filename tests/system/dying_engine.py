"""`triplemint engine`, killed at the point of its first store that the first argument names."""

import os
import signal
import sys

from triplemint.cli.main import main
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.secret_store import SecretStore
from triplemint.online.engine.secret_versions import SecretUse

# The method, and whether it runs first.
POINTS = {
    "while writing": (SecretStore, "write", True),
    "after writing": (SecretUse, "keep", True),
    "while confirming": (SecretUse, "confirm", True),
    "after confirming": (Engine, "_end", False),
}

if __name__ == "__main__":
    owner, name, runs = POINTS[sys.argv.pop(1)]
    honest = getattr(owner, name)

    def die(*arguments, **options):
        if runs:
            honest(*arguments, **options)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, die)
    main()
