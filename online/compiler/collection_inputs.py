"""A program reads a closed collection as two internal stored secrets: its values, and a validity bit for each row."""

from collections.abc import Mapping

from triplemint.online.compiler.stored_types import Layout
from triplemint.online.io.specs import TableInput

COLUMN = "values"


def secret_names(collection: str) -> tuple[str, str]:
    return f"collection/{collection}/{COLUMN}", f"collection/{collection}/valid"


def collections_among(loads: Mapping[str, Layout]) -> dict[str, TableInput]:
    """Return the collections among the loaded secrets, each as a one-column table that belongs to no party."""
    names = {secret: secret.split("/")[1] for secret in loads if "/" in secret}
    return {
        name: TableInput(name, 0, {COLUMN: loads[secret].dtype}, loads[secret].shape[0])
        for secret, name in names.items()
        if secret == secret_names(name)[0]
    }
