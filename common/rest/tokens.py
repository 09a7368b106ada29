"""Tokens for a party's REST services. The folder holds only their digests, in one file that both services read."""

import contextlib
import fcntl
import hmac
import os
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

from pydantic import AwareDatetime, Field, ValidationError

from triplemint.common.errors import Busy, Conflict, NotFound, StoreDamaged, Unauthorized
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.folder import PartyFolder, write_private
from triplemint.common.party.format_version import refuse_newer_json
from triplemint.common.stock import NAME_PATTERN, StrictModel

TokenScope = Literal["read", "jobs", "compute", "worker", "admin"]
SCOPES: tuple[TokenScope, ...] = get_args(TokenScope)

TOKENS_FILE = "tokens.json"
MAX_TOKENS = 1000
DEFAULT_LIFETIME = 90 * 86_400
MAX_LIFETIME = 3650 * 86_400

_INCLUDED: dict[TokenScope, tuple[TokenScope, ...]] = {"jobs": ("read",), "compute": ("read",), "admin": SCOPES}


class TokenRequest(StrictModel):
    name: str = Field(pattern=NAME_PATTERN, description="Whose it is: up to 128 letters, digits and . _ -")
    scopes: list[TokenScope] = Field(min_length=1, max_length=len(SCOPES))
    expires_in: Annotated[int, Field(strict=True, ge=1, le=MAX_LIFETIME)] | None = Field(
        DEFAULT_LIFETIME, description="Seconds from now, or null for never."
    )


class TokenInfo(StrictModel):
    name: str
    scopes: list[TokenScope] = Field(min_length=1)
    created_at: AwareDatetime
    expires_at: AwareDatetime | None

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)


class NewToken(TokenInfo):
    token: str = Field(repr=False, description="Shown only this once.")


class _File(StrictModel):
    version: Literal[1] = 1
    # By digest. A token has 256 random bits, so a slow hash would add nothing.
    tokens: dict[str, TokenInfo] = {}


class Tokens:
    def __init__(self, folder: PartyFolder) -> None:
        self._path = folder.path / TOKENS_FILE
        self._own = digest_of(folder.token)
        self._parsed: tuple[bytes, _File] | None = None

    def is_own(self, token: str) -> bool:
        """Return whether `token` is the folder's own, in keys/token."""
        return hmac.compare_digest(digest_of(token), self._own)

    def scopes(self, token: str) -> list[TokenScope]:
        """Return every scope that `token` has now. Raises `Unauthorized` if it is unknown, revoked or expired."""
        if self.is_own(token):
            return list(SCOPES)
        hint = "send Authorization: Bearer TOKEN, with keys/token of this party or one from `triplemint tokens create`."
        info = self._read().get(digest_of(token))
        if info is None:
            raise Unauthorized("the token is missing, wrong or revoked.", hint=hint)
        if info.expired:
            detail = f'the token "{info.name}" expired on {info.expires_at:%Y-%m-%d at %H:%M} UTC.'
            raise Unauthorized(detail, hint="ask this party's operator for a new one.")
        return [s for s in SCOPES if any(s == held or s in _INCLUDED.get(held, ()) for held in info.scopes)]

    def issued(self) -> list[TokenInfo]:
        return list(self._read().values())

    def create(self, request: TokenRequest) -> NewToken:
        now, token = datetime.now(UTC), _new_token()
        info = TokenInfo(
            name=request.name,
            scopes=[scope for scope in SCOPES if scope in request.scopes],
            created_at=now,
            expires_at=None if request.expires_in is None else now + timedelta(seconds=request.expires_in),
        )
        with self._editing() as tokens:
            if any(other.name == info.name for other in tokens.values()):
                raise Conflict(f'there is a token called "{info.name}".', hint="revoke it, or choose another name.")
            if len(tokens) >= MAX_TOKENS:
                raise Busy(f"there are {MAX_TOKENS:,} tokens, which is the limit.", hint="revoke some.")
            tokens[digest_of(token)] = info
        return NewToken(**info.model_dump(), token=token)

    def revoke(self, name: str) -> TokenInfo:
        with self._editing() as tokens:
            for key, info in tokens.items():
                if info.name == name:
                    return tokens.pop(key)
            raise NotFound(f'there is no token called "{name[:128]}".', hint="`triplemint tokens list` shows all.")

    def revoke_all(self) -> list[TokenInfo]:
        """Revoke every token, and replace keys/token. The party's services must not be running."""
        issued = []
        with contextlib.suppress(StoreDamaged):
            issued = self.issued()
        self._path.unlink(missing_ok=True)
        write_private(self._path.parent / "keys/token", f"{_new_token()}\n")
        return issued

    def _read(self) -> dict[str, TokenInfo]:
        """Read the file. The cache compares its bytes, as two versions can have the same size, mtime and inode."""
        try:
            data = self._path.read_bytes()
            if self._parsed is None or self._parsed[0] != data:
                refuse_newer_json(f"this party's {TOKENS_FILE}", data, _File().version, StoreDamaged)
                self._parsed = (data, _File.model_validate_json(data))
        except FileNotFoundError:
            return {}
        except (OSError, ValidationError):
            raise StoreDamaged(
                f"this party's {TOKENS_FILE} is damaged or unreadable.",
                hint="check its owner; or delete it, which revokes all tokens but keys/token.",
            ) from None
        return self._parsed[1].tokens

    @contextlib.contextmanager
    def _editing(self) -> Iterator[dict[str, TokenInfo]]:
        """Yield the tokens and save them, under a lock, so that a concurrent edit cannot restore a revoked token."""
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            tokens = dict(self._read())
            yield tokens
            write_private(self._path, _File(tokens=tokens).model_dump_json(indent=2) + "\n")
        finally:
            os.close(folder)


def _new_token() -> str:
    return f"tm1_{secrets.token_urlsafe(32)}"


def digest_of(token: str) -> str:
    return digest("token", token.strip().encode(errors="replace")).hex()
