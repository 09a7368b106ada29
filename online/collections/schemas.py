"""The request and response bodies of the parties' routes for collections."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from triplemint.common.errors import ErrorInfo
from triplemint.common.stock import DEFAULT_TIMEOUT, Kind, Seconds, StrictModel
from triplemint.online.collections.terms import MAX_ROWS, Terms, Url

DEFAULT_LIFETIME = 7 * 86_400
MAX_LIFETIME = 366 * 86_400
MAX_INVITATIONS_AT_ONCE = 1000


class OpenRequest(Terms):
    """All parties send the same, but for `url` and `timeout`."""

    url: Url | None = Field(None, description="Where contributors reach this engine, if not at its own address.")
    timeout: Seconds = Field(DEFAULT_TIMEOUT, description="Seconds to wait for the other parties.")

    @property
    def terms(self) -> Terms:
        return Terms(**self.model_dump(exclude={"url", "timeout"}))


class CloseRequest(StrictModel):
    timeout: Seconds = Field(DEFAULT_TIMEOUT, description="Seconds to wait for the other parties.")


class InviteRequest(StrictModel):
    count: int = Field(1, strict=True, ge=1, le=MAX_INVITATIONS_AT_ONCE)
    expires_in: int = Field(DEFAULT_LIFETIME, strict=True, ge=1, le=MAX_LIFETIME, description="Seconds.")
    row: int | None = Field(None, strict=True, ge=0, lt=MAX_ROWS, description="Invite to this row again.")


class IssuedInvitation(BaseModel):
    row: int
    expires_at: datetime
    invitation: str = Field(description="A secret, for one contributor. No party keeps it.")


class InvitationList(BaseModel):
    invitations: list[IssuedInvitation]


class Collection(Terms):
    name: str
    state: Literal["opening", "open", "closing", "stopped", "closed", "failed"] = Field(
        description="`stopped`: it takes no more rows, and has yet to be closed. `failed`: it never opened."
    )
    waiting_for: list[int] = Field(description="Parties that have not yet asked to open it, or to close it.")
    invited: int = Field(description="Rows for which this party has issued invitations.")
    rows: int = Field(description="Rows that have arrived at this party.")
    filled: list[int] | None = Field(description="Their numbers, from 0. Left out of lists.")
    spoiled: list[int] = Field(description="Rows that closing found not to be of the type. They count as absent.")
    cheaters: list[int] = Field(description="dgkn: parties whose false shares closing corrected.")
    needs: dict[Kind, int] = Field(description="The most stock that it will still take.")
    error: ErrorInfo | None = Field(description="Why the last try to open or close it failed.")
    created_at: datetime


class CollectionList(BaseModel):
    collections: list[Collection]
