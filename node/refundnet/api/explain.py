"""Says what any id stands for, and why a verdict is what it is."""

import re

from fastapi import APIRouter

from refundnet.api.explanations.agents import explain_account, explain_agent
from refundnet.api.explanations.cases import explain_case
from refundnet.api.explanations.commits import explain_commit, height_with
from refundnet.api.explanations.escrow import with_money
from refundnet.api.explanations.membership import explain_change
from refundnet.api.explanations.payments import explain_payment, with_payments
from refundnet.api.explanations.receipts import explain_operation, explain_receipt
from refundnet.api.explanations.requests import explain_thread, with_requests
from refundnet.api.explanations.trades import explain_trade
from refundnet.api.offers import explain_offer
from refundnet.api.operations import receipt_of
from refundnet.api.parameters import Node, from_did
from refundnet.api.problems import not_found
from refundnet.server.service import Service
from refundnet.views.explanations import Explanation
from refundnet.views.ids import is_id
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger import log

router = APIRouter(prefix="/v1", tags=["explain"])

# Each is given any 32-byte id, and gives None unless it is of that kind.
_EXPLAINERS = (
    explain_operation,
    explain_trade,
    explain_case,
    explain_thread,
    explain_payment,
    explain_change,
    explain_offer,
    explain_account,
)
# Each is given every explanation, and returns it with what its part of the ledger can add.
_AMENDMENTS = (with_money, with_requests, with_payments)
_HEIGHT = re.compile(r"[0-9]{1,15}")


@router.get("/explain/{id}")
async def explain(service: Node, id: str) -> Explanation:
    """A receipt, operation, trade, case, thread, payment or change, an agent, or a commit by height.

    A recent commit is also found by its digest, its checkpoint or the digest of one of its blocks.
    """
    explanation = await _find(service, id)
    for amend in _AMENDMENTS:
        explanation = amend(service, explanation)
    return explanation


async def _find(service: Service, id: str) -> Explanation:
    if id.startswith("did:"):
        return explain_agent(service.ledger.state, from_did(id))
    if _HEIGHT.fullmatch(id):
        return explain_commit(service, int(id))
    if not is_id(id.partition("-")[0]):
        raise Malformed(
            f"{id[:80]!r} is not an id: give 64 hex digits, a receipt's id, a did:key or a commit's height"
        )
    if "-" in id:
        operation, position = log.parse_receipt_id(id)
        return explain_receipt(service.ledger.state, receipt_of(service, operation, position))
    for explainer in _EXPLAINERS:
        if found := explainer(service, bytes.fromhex(id)):
            return found
    if height := await height_with(service, bytes.fromhex(id)):
        return explain_commit(service, height)
    raise not_found("operation, trade, case, thread, payment, change or recent commit", id)
