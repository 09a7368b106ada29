import os
import signal

from hypothesis import settings

from triplemint import local_cluster

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A port is chosen some time before it is bound, so test processes that run side by side each choose among their own.
_first = 10_000 + 2000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 5)
local_cluster._FREE_PORTS = range(_first, _first + 2000)
