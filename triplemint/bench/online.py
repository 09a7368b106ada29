"""The `online` suite."""

from triplemint.bench.frame import Part

PARTS: dict[str, Part] = {}
