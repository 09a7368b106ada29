"""The routes for proposals, and the metric of those that wait for this party."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from prometheus_client import Gauge
from pydantic import BaseModel

from triplemint.common.rest.app import Name, Wait, v1_router
from triplemint.online.proposals.review import Review
from triplemint.online.proposals.schemas import (
    ApproveRequest,
    Proposal,
    ProposalList,
    ProposalSummary,
    ProposeRequest,
    RejectRequest,
)
from triplemint.online.proposals.service import Proposals
from triplemint.online.proposals.store import Entry

_Digest = Annotated[str | None, Query(max_length=64, description="Selects one of the proposals that had this name.")]


def add_proposal_routes(app: FastAPI, proposals: Proposals) -> None:
    v1 = v1_router()

    @v1.put("/proposals/{name}", status_code=202, openapi_extra=_large_body(ProposeRequest))
    async def propose(name: Name, request: Request) -> Proposal:
        """Offer a computation to the other parties. This is also this party's approval, with its inputs."""
        return describe(proposals, await proposals.propose(name, await request.body(), request.is_disconnected))

    @v1.get("/proposals")
    async def list_proposals() -> ProposalList:
        """Newest first, without the accounts of their programs."""
        return ProposalList(proposals=[summarise(proposals, entry) for entry in proposals.all()])

    @v1.get("/proposals/{name}")
    async def show_proposal(name: Name, wait: Wait = 0, digest: _Digest = None) -> Proposal:
        """`wait` holds the answer until it has ended. Any answer waits up to 30 seconds for this engine's review."""
        entry = await proposals.reviewed(name, digest)
        await proposals.ledger.changes.until(lambda: not entry.is_open, wait)
        return describe(proposals, entry)

    @v1.get("/proposals/{name}/program")
    async def show_proposed_program(name: Name) -> Response:
        """The compiled program of a proposal that waits for this party, as `triplemint compile` prints it."""
        _, program = await proposals.program(name)
        return Response(program, media_type="application/json")

    @v1.post("/proposals/{name}/approve", openapi_extra=_large_body(ApproveRequest))
    async def approve_proposal(name: Name, request: Request) -> Proposal:
        """Consent, with this party's inputs. Once all have, it runs as a computation of the same name."""
        return describe(
            proposals, await proposals.approve(name, await request.body() or b"{}", request.is_disconnected)
        )

    @v1.post("/proposals/{name}/reject")
    async def reject_proposal(name: Name, request: RejectRequest | None = None) -> Proposal:
        """End it at every party."""
        return describe(proposals, await proposals.veto(name, "reject", request.reason if request else ""))

    @v1.post("/proposals/{name}/withdraw")
    async def withdraw_proposal(name: Name) -> Proposal:
        """Take back this party's proposal or approval, which ends it at every party."""
        return describe(proposals, await proposals.veto(name, "withdraw"))

    app.include_router(v1)
    registry = proposals.engine.counters.registry
    waiting = Gauge("triplemint_proposals_waiting", "Proposals that wait for this party's approval.", registry=registry)
    waiting.set_function(lambda: sum(map(proposals.awaits_this_party, proposals.ledger.store.entries.values())))


def summarise(proposals: Proposals, entry: Entry) -> ProposalSummary:
    terms, record, names = entry.terms, entry.record, proposals.names
    ending = None if record.deciders("finish") and proposals.ledger.state(entry) == "approved" else record.ending
    execution = proposals.executions.get(entry.id)
    return ProposalSummary(
        **terms.model_dump(include={"name", "note", "params", "transcript"}),
        **terms.spec.model_dump(),
        proposer=names[terms.proposer - 1],
        state=proposals.ledger.state(entry),
        digest=entry.id.hex(),
        approved_by=[names[party - 1] for party in record.deciders("approve")],
        awaits_this_party=proposals.awaits_this_party(entry),
        succeeded=proposals.ledger.has_decided(entry, "finish"),
        waiting=execution.waiting if execution and entry.is_open else None,
        ended_by=names[ending.party - 1] if ending else None,
        reason=ending.reason if ending else None,
        created_at=datetime.fromtimestamp(terms.created // 1000, UTC),
        expires_at=datetime.fromtimestamp(terms.expires // 1000, UTC),
    )


def describe(proposals: Proposals, entry: Entry) -> Proposal:
    fields: dict[str, Any] = {"party": proposals.engine.folder.card.name, "reviewed": "review" in entry.parts}
    if fields["reviewed"]:
        review = Review.model_validate_json(proposals.ledger.store.read(entry, "review"))
        fields |= review.account.model_dump() | {"program_digest": review.program_digest}
    return Proposal(**fields | summarise(proposals, entry).model_dump())


def _large_body(model: type[BaseModel]) -> dict[str, Any]:
    """Document a body that the route parses itself, because it may be large and its decimals must stay exact."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": model.model_json_schema()}}}}
