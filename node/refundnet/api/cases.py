"""Routes for cases and arbitration."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query

from refundnet.api import case_views
from refundnet.api.case_views import case_view
from refundnet.api.parameters import Node, Paging, from_did, parse_id
from refundnet.api.problems import not_found
from refundnet.api.rendering import decimals_of, event_view
from refundnet.views.cases import (
    MAX_LISTED_PARTIES,
    Case,
    Evidence,
    Preview,
    ReviewedRefund,
    signed_form,
)
from refundnet.views.pages import Page
from refundnet.views.receipts import Event
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases import records, reviewed
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["cases"])


@router.get("/cases")
async def list_cases(
    service: Node,
    paging: Paging,
    agent: Annotated[str | None, Query(description="Only those where it is a party or on a panel.")] = None,
    open: Annotated[bool, Query(description="Only those that have not ended.")] = False,
    waiting: Annotated[bool, Query(description="Only those that wait for `agent` to vote.")] = False,
    queued: Annotated[bool, Query(description="Only those that wait for their first panel.")] = False,
) -> Page[Case]:
    """Cases, oldest first, each with up to 32 of its parties. A short page may still have a `next`.

    Without an `agent`, the `open` ones are those before arbiters, and the `queued` ones are listed apart.
    """
    if waiting and agent is None:
        raise Malformed("waiting: name the arbiter as `agent`")
    state, key = service.ledger.state, None if agent is None else from_did(agent)
    if queued and key is None:
        rows = records.queued_cases(state, after=paging.after, limit=paging.limit)
    else:
        only_open = open or waiting or queued
        rows = records.list_cases(state, key, only_open=only_open, after=paging.after, limit=paging.limit)

    def view(case: records.Case) -> Case | None:
        if (queued and not case.queued) or (waiting and key not in case_views.yet_to_vote(state, case)):
            return None
        return case_view(state, case, MAX_LISTED_PARTIES)

    page = paging.page(rows, view, lambda case: case.opened_by_receipt)
    return Page(tuple(filter(None, page.items)), page.next)


@router.get("/cases/{id}")
async def get_case(service: Node, id: str) -> Case:
    """A case, with its parties, panel, votes, deadlines and, once it has ended, its outcome."""
    return case_view(service.ledger.state, need_case(service.ledger.state, id))


@router.get("/cases/{id}/refunds")
async def list_reviewed_refunds(service: Node, id: str, paging: Paging) -> Page[ReviewedRefund]:
    """The refunds under review, oldest first. A ruling can excuse these and no others."""
    state = service.ledger.state
    rows = reviewed.page_of(state, need_case(state, id).id, after=paging.after, limit=paging.limit)
    return paging.page(rows, lambda sequence: case_views.reviewed_view(state, sequence), int)


@router.get("/cases/{id}/evidence")
async def list_evidence(service: Node, id: str, paging: Paging) -> Page[Evidence]:
    """The evidence, oldest first. The ledger holds each file's SHA-256, and nodes keep the sealed ones."""
    state = service.ledger.state
    return paging.page(
        records.evidence_in(state, need_case(state, id).id, after=paging.after, limit=paging.limit),
        lambda item: case_views.evidence_view(state, item),
        lambda item: item.receipt,
    )


@router.get("/cases/{id}/history")
async def list_case_history(service: Node, id: str, paging: Paging) -> Page[Event]:
    """Every receipt and notice that is part of the case, the votes of a replaced panel included."""
    state = service.ledger.state
    rows = log.walk_history(state, need_case(state, id).id, after=paging.after)
    return paging.page(rows, lambda entry: event_view(state, entry), lambda entry: entry.sequence)


@router.post("/cases/{id}/preview")
async def preview_ruling(
    service: Node,
    id: str,
    ruling: Annotated[dict[str, Any], Body(examples=[{"decision": "award", "award": "30"}])],
) -> Preview:
    """What the `Ruling` in the body would do if it had a majority now. Nothing is signed or kept."""
    state = service.ledger.state
    case = need_case(state, id)
    return case_views.preview(service.ledger, case, signed_form(ruling, decimals_of(state, case.asset)))


def need_case(state: State, id: str) -> records.Case:
    case = state.get(records.CASES, parse_id(id, "a case's id"))
    if case is None:
        raise not_found("case", id)
    return case
