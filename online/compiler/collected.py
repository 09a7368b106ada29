"""A closed collection is two stored secrets of the engine's own: its values, and a bit for each row that is valid."""

from collections.abc import Mapping

from triplemint.online.compiler.inputs import TableInput
from triplemint.online.compiler.stored import Layout

COLUMN = "values"


def secret_names(collection: str) -> tuple[str, str]:
    return f"collection/{collection}/{COLUMN}", f"collection/{collection}/valid"


def collections_among(loads: Mapping[str, Layout]) -> dict[str, TableInput]:
    """Each as a table of one column that is no party's."""
    names = {secret: secret.split("/")[1] for secret in loads if "/" in secret}
    return {
        name: TableInput(name, 0, {COLUMN: loads[secret].dtype}, loads[secret].shape[0])
        for secret, name in names.items()
        if secret == secret_names(name)[0]
    }
