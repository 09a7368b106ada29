"""The limits of a live session. The limits of a program also apply to each step."""

MAX_SESSIONS = 32
MAX_VALUES = 65_536
MAX_HELD_ELEMENTS = 2**22
MAX_STEP_BYTES = 2**20
# The node keeps a reservation for a day after it was last drawn on.
MAX_SESSION_TIMEOUT = 43_200
MAX_RESERVATIONS = 16

# Beyond these limits, the engine stops reading from the client until it has caught up.
MAX_STEPS_AHEAD = 4096
MAX_BYTES_AHEAD = 8 * 2**20

# A batch is full once it has this many steps, or this much work in elements.
MAX_BATCH_STEPS = 1024
MAX_BATCH_WORK = 2**20

# Limits on a connection that has not yet sent its token.
START_SECONDS = 10.0
MAX_START_BYTES = 4096
MAX_UNAUTHENTICATED = 64
