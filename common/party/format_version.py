"""Tell a file from a newer triplemint apart from a damaged one. docs/reference/file-versions.md lists the formats."""

import contextlib
import json

from triplemint.common.errors import InvalidInput, TriplemintError


def refuse_newer(what: object, version: object, known: int, error: type[TriplemintError] = InvalidInput) -> None:
    """Raise `error` if `version` is an integer above `known`. The format's own reader must check any other value."""
    if type(version) is int and known < version < 2**63:
        raise error(
            f"{what} is from a newer triplemint: it has format {version}, and this one knows formats up to {known}.",
            hint="upgrade triplemint.",
        )


def refuse_newer_json(what: object, text: str | bytes, known: int, error: type[TriplemintError] = InvalidInput) -> None:
    """Apply `refuse_newer` to the "version" field, if `text` is a JSON object."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(text), dict):
            refuse_newer(what, document.get("version"), known, error)
