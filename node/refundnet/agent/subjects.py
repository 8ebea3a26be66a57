"""What handlers are given. A task only says where to look: all of this is read from proved log entries."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from refundnet.agent.work import NotOurs
from refundnet.client.clients import Client
from refundnet.views.cases import Case, SettlementOffer
from refundnet.views.receipts import Event, Receipt
from refundnet.views.trades import HeldRefund, TradeRecord
from refundnet_protocol.ledger.cases.records import CaseKind
from refundnet_protocol.ledger.requests.reasons import ENDINGS, ESCALATED
from refundnet_protocol.ledger.requests.records import ThreadState
from refundnet_protocol.ledger.trades import TradeKind
from refundnet_protocol.ledger.verdicts import Verdict

# The guards end a thread long before this. It only keeps a node from sending pages for ever.
_MOST_EVENTS = 10_000


@dataclass(frozen=True)
class Request:
    """A refund request. `asked` and `offered` are each side's latest figure, less what was refunded since.

    `note` is the opening one's, and `turns` holds the receipt of each turn, from that one on. `sequence` is
    that of the thread's last log entry.
    """

    id: str
    state: ThreadState
    trade: TradeRecord
    requester: str
    responder: str
    waits_for: str | None
    asked: str
    offered: str
    refunded: str
    note: str
    turns: tuple[Receipt, ...]
    sequence: int


@dataclass(frozen=True)
class Hearing:
    """A case, and the trade that it is about."""

    case: Case
    trade: TradeRecord


@dataclass(frozen=True)
class BoundAsk:
    """An agent's request to its sponsor for a bound of its own."""

    agent: str
    asset: str
    amount: str
    note: str
    receipt: str


def read_request(client: Client, thread: str) -> Request:
    """A thread's own view has running figures that no proof covers, so this follows its history."""
    events = list(islice(client.thread_history(thread), _MOST_EVENTS))
    own = [event for event in events if _detail(event).get("thread") == thread and "asked" in _detail(event)]
    turns = tuple(event.receipt for event in own if event.receipt and event.receipt.accepted)
    sequences = [event.sequence for event in events]
    if not turns or turns[0].verdict is not Verdict.REQUEST_ACCEPTED or sequences != sorted(set(sequences)):
        raise NotOurs(f"the node gave no true history of thread {thread}")
    now = _detail(own[-1])
    sides, waits_for = now["chain"][-2:], now["waits_for"]
    for ruling in (_detail(event)["ruling"] for event in own):
        if ruling and ruling["assignee"]:
            sides = [ruling["assignee"] if side == ruling["replaced"] else side for side in sides]
    state = ThreadState(now["state"])
    for event in events[events.index(own[-1]) + 1 :]:
        if event.kind == ESCALATED.name and event.subject == thread:
            state = ThreadState.ESCALATED
        elif state is ThreadState.OPEN and _hands_back(event, now["chain"]):
            waits_for = sides[1]
    return Request(
        id=thread,
        state=state,
        trade=client.trade(now["trade"]),
        requester=sides[0],
        responder=sides[1],
        waits_for=waits_for,
        asked=now["asked"],
        offered=now["offered"],
        refunded=now["refunded"],
        note=turns[0].action["note"],
        turns=turns,
        sequence=sequences[-1],
    )


def read_hearing(client: Client, id: str) -> Hearing:
    """A case's proof covers its panel and votes. What was claimed, held and offered is proved here."""
    case = client.case(id)
    trade, opening = client.trade(case.trade), client.receipt(case.opened_by)
    is_held = opening.verdict is Verdict.HELD_FOR_ARBITRATION
    could_open = is_held if case.kind == CaseKind.HALT else opening.accepted or case.kind == CaseKind.LOOP
    refunders = (trade.payee, trade.payer) if trade.kind == TradeKind.SWAP else (trade.payee,)
    if (
        opening.case != id
        or not could_open
        or (case.kind == CaseKind.DISPUTE and case.refunder not in refunders)
    ):
        raise NotOurs(f"the node gave a false opening of case {id}")
    case = replace(case, note=opening.action.get("note", ""), held=None, offers=_proved_offers(client, case))
    if is_held:
        refund = opening.detail
        held = HeldRefund(receipt=opening.id, case=id, sender=refund["sender"], amount=refund["amount"])
        bound = refund.get("own_bound") or refund["network_liquidity_bound"]
        case = replace(case, held=held, bound=bound, volume=refund["bound_used"])
    return Hearing(case, trade)


def read_bound_ask(client: Client, id: str) -> BoundAsk:
    receipt = client.receipt(id)
    if receipt.verdict is not Verdict.BOUND_REQUESTED or receipt.signer is None:
        raise NotOurs(f"receipt {id} asks for no bound")
    asked = receipt.action
    return BoundAsk(
        agent=receipt.signer,
        asset=asked["asset"],
        amount=asked["amount"],
        note=asked["note"],
        receipt=receipt.id,
    )


def _hands_back(event: Event, chain: list[str]) -> bool:
    """The refund of a request that was delegated from a thread hands that back to its responder."""
    ended = _detail(event)
    is_refunded = event.kind == ENDINGS[ThreadState.REFUNDED].name and ended["refunded"] != "0"
    return is_refunded and len(ended["chain"]) == len(chain) + 1


def _proved_offers(client: Client, case: Case) -> tuple[SettlementOffer, ...]:
    events = islice(client.case_history(case), _MOST_EVENTS) if case.offers else ()
    made = {
        SettlementOffer(receipt.signer or "", receipt.action["amount"])
        for receipt in (event.receipt for event in events)
        if receipt and receipt.kind == "settle" and receipt.accepted and receipt.action["case"] == case.id
    }
    return tuple(offer for offer in case.offers if offer in made)


def _detail(event: Event) -> dict[str, Any]:
    entry = event.receipt or event.notice
    return entry.detail if entry else {}
