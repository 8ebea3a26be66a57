"""What ledger money adds to an agent's or a trade's explanation."""

from dataclasses import replace

from refundnet.api.escrow import escrow_view
from refundnet.api.parameters import from_did
from refundnet.api.rendering import amount_of
from refundnet.api.trades import need_trade
from refundnet.server.service import Service
from refundnet.views.escrow import escrow_facts
from refundnet.views.explanations import Explanation, facts
from refundnet_protocol.ledger import money


def with_money(service: Service, explanation: Explanation) -> Explanation:
    state = service.ledger.state
    if explanation.kind == "agent":
        held = money.balances_of(state, from_did(explanation.id))
        more = facts(("balances", [f"{amount_of(state, held[asset], asset)} {asset}" for asset in held]))
    elif explanation.kind == "trade" and (record := need_trade(state, explanation.id)).terms.escrow:
        more = escrow_facts(escrow_view(state, record))
    else:
        return explanation
    return replace(explanation, facts=(*explanation.facts, *more))
