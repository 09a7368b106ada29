"""Reads the cluster.json that `dev` writes, which has the addresses and the token of every party."""

import json
from pathlib import Path

from triplemint.client import JsonObject
from triplemint.common.errors import InvalidInput, quoted
from triplemint.common.party.format_version import refuse_newer_json

CLUSTER_FILE_VERSION = 1


def cluster_entry(source: Path, party: int | str | None) -> JsonObject:
    """Return the entry of the party with this number or name. `source` is the file or its folder."""
    path = source / "cluster.json" if source.is_dir() else source
    hint = "give the cluster.json that `triplemint dev` wrote."
    try:
        refuse_newer_json(path, text := path.read_bytes(), CLUSTER_FILE_VERSION)
        entries = [
            {key: str(entry[key]) for key in ("url", "engine_url", "token")}
            | {"id": entry["id"], "name": entry.get("name")}
            for entry in json.loads(text)["parties"]
        ]
    except OSError as problem:
        raise InvalidInput(f"cannot read {path}: {problem.strerror}.", hint=hint) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InvalidInput(f"{path} is not a cluster file.", hint=hint) from None
    for entry in entries:
        if party == entry["name" if isinstance(party, str) else "id"]:
            return entry
    lack = "none was chosen" if party is None else f"no party {quoted(party) if isinstance(party, str) else party}"
    names = ", ".join(quoted(entry["name"]) for entry in entries if entry["name"])
    raise InvalidInput(
        f"{path} has {len(entries)} parties, and {lack}.",
        hint=f"give --party with a number from 1 to {len(entries)}{f', or one of {names}' * bool(names)}.",
    )
