"""The checks that an approval is what its user meant: for this proposal, with what it exposes, and still wanted."""

import shlex
from collections.abc import Awaitable, Callable, Collection, Iterable

from triplemint.common.errors import Cancelled, Conflict, InvalidInput, quoted, suggestion
from triplemint.online.proposals.review import Review
from triplemint.online.proposals.store import Entry

HasLeft = Callable[[], Awaitable[bool]]

_NAMES_SHOWN = 20


def require_digest(entry: Entry, namesakes: Iterable[Entry], given: str | None) -> None:
    """Refuse an approval that may be meant for another proposal than the one that has this name now."""
    terms, name = entry.terms, entry.terms.name
    hint = f"read it with `triplemint proposals show {name}`, and give the digest that it shows as --digest."
    if given is not None and given.strip().lower() != entry.id.hex():
        raise Conflict(f'the proposal "{name}" has another digest, so nothing was approved.', hint=hint)
    versions = {(other.terms.program, other.terms.spec, other.terms.transcript) for other in namesakes}
    if given is None and versions != {(terms.program, terms.spec, terms.transcript)}:
        raise Conflict(f'an earlier proposal called "{name}" had another program or protocol.', hint=hint)


def require_raw_allowed(review: bytes, party: str, allowed: Collection[str]) -> None:
    """Raise unless `allowed` names every output and stored secret that exposes this party's values or rows."""
    account = Review.model_validate_json(review).account
    known = {result.name for result in (*account.outputs, *account.stores)}
    if unknown := [name for name in allowed if name not in known]:
        detail = f"the program has no output {quoted(unknown[0])} to allow."
        raise InvalidInput(detail, hint=suggestion(unknown[0], sorted(known)))
    if raw := [name for name in account.raw_names(party) if name not in allowed][:_NAMES_SHOWN]:
        options = shlex.join(word for name in raw for word in ("--allow-raw", name))
        raise InvalidInput(
            f"{', '.join(map(quoted, raw))} would expose single values or rows that may be this party's.",
            hint=f"if that is intended, add {options} (in Python, allow_raw).",
        )


async def require_client(name: str, has_left: HasLeft) -> None:
    """Drop a request whose client has disconnected, because that client cannot know that it has consented."""
    if await has_left():
        raise Cancelled(f'the client left before "{name}" was approved.')


async def never() -> bool:
    return False
