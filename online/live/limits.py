"""How much a session may hold. One step is bound by the limits of a program too."""

MAX_SESSIONS = 32
MAX_VALUES = 65_536
MAX_HELD_ELEMENTS = 2**22
MAX_STEP_BYTES = 2**20
# The node keeps a reservation for a day after it was last drawn on.
MAX_SESSION_TIMEOUT = 43_200
MAX_RESERVATIONS = 16

# Beyond these the engine reads no further until it has caught up.
MAX_STEPS_AHEAD = 4096
MAX_BYTES_AHEAD = 8 * 2**20

# A batch takes no further step once it has so many, or so much work in elements.
MAX_BATCH_STEPS = 1024
MAX_BATCH_WORK = 2**20

# For a socket whose token is yet to come.
START_SECONDS = 10.0
MAX_START_BYTES = 4096
MAX_STRANGERS = 64
