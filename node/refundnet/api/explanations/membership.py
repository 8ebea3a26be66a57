"""A change of validators or policy, with the votes for it."""

from refundnet.api.explanations.receipts import mention
from refundnet.server.service import Service
from refundnet.views.explanations import Explanation
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.membership import changes
from refundnet_protocol.limits import MAX_VALIDATORS


def explain_change(service: Service, id: bytes) -> Explanation | None:
    state = service.ledger.state
    history = log.history(state, id, limit=MAX_VALIDATORS)
    votes = [each for each in history if isinstance(each, log.Receipt) and each.subject == id]
    if not votes or votes[0].kind != "vote_for_change":
        return None
    is_open = any(proposal.change.id == id for proposal in changes.proposals(state))
    summary = (
        "It waits for more validators' votes."
        if is_open
        else "No vote for it stands: it has passed, or lapsed."
    )
    related = tuple(mention(state, "vote", each) for each in votes)
    return Explanation(id.hex(), "change", summary, related=related, settled=not is_open)
