"""Telling a file of a newer triplemint from a damaged one. docs/formats.md lists the formats."""

import contextlib
import json

from triplemint.common.errors import InvalidInput, TriplemintError


def refuse_newer(what: object, version: object, known: int, error: type[TriplemintError] = InvalidInput) -> None:
    """Anything but a higher number is left to the format's own reader."""
    if type(version) is int and known < version < 2**63:
        raise error(
            f"{what} is from a newer triplemint: it has format {version}, and this one knows formats up to {known}.",
            hint="upgrade triplemint.",
        )


def refuse_newer_json(what: object, text: str | bytes, known: int, error: type[TriplemintError] = InvalidInput) -> None:
    """For a JSON object with a "version"."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(text), dict):
            refuse_newer(what, document.get("version"), known, error)
