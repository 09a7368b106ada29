"""The sizes that the suites and the command line share."""

from triplemint.common.stock import ProtocolName

# Enough that what a job or a computation costs by itself does not count.
COUNTS: dict[ProtocolName, int] = {"orlandi": 12_000, "dgkn": 600_000, "bgw": 600_000, "paillier": 30_000}
QUICK_SHARE = 100
# While other programs use more than this, times on the clock say little.
QUIET_CORES = 0.2
