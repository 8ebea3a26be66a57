"""The tasks that a handler decides. Each function reads one subject, asks, and signs the answer."""

from collections.abc import Callable
from decimal import Decimal

from refundnet.agent import subjects
from refundnet.agent.answers import Decline, Dispute, Turn, Vote
from refundnet.agent.refunding import refund_within_bounds, wait_if_futile
from refundnet.agent.subjects import BoundAsk, Hearing, Request
from refundnet.agent.work import Blocked, Later, NotOurs, ask, done, final, used
from refundnet.client.clients import Client
from refundnet.client.errors import Refused
from refundnet.client.trades import check_amount
from refundnet.views.cases import Ruling
from refundnet.views.receipts import Receipt
from refundnet.views.tasks import Task
from refundnet.views.trades import Offer, TradeRecord
from refundnet_protocol.ledger.cases.records import CaseState
from refundnet_protocol.ledger.offers import OfferState
from refundnet_protocol.ledger.requests.records import ThreadState, TurnKind
from refundnet_protocol.ledger.trades import TradeKind
from refundnet_protocol.ledger.verdicts import Verdict

OnOffer = Callable[[Offer], bool | Decline | None]
OnRequest = Callable[[Request], bool | str | Decline | Turn | None]
OnReply = Callable[[Request], bool | Decline | Dispute | Turn | None]
OnEscrow = Callable[[TradeRecord], bool | Dispute | None]
OnCase = Callable[[Hearing], str | None]
OnVote = Callable[[Hearing], str | Ruling | Vote | None]
OnAppeal = Callable[[Hearing], bool | Decline | Dispute | None]
OnBound = Callable[[BoundAsk], bool | str | Decline | None]

# A majority needs no last vote, so the slowest arbiter of a panel gets these when nothing is wrong.
_TOO_LATE = ("closed", "ruled")


def answer_offer(client: Client, handler: OnOffer, task: Task) -> Receipt | None:
    # Accepting and declining share a key, so that two processes cannot do one each.
    key = f"agent:offer:{task.id}"
    receipt, proposed = used(client, key), client.proposed(task)
    if proposed.receiver != client.id:
        raise NotOurs(f"offer {proposed.id} is to {proposed.receiver}")
    if proposed.state != OfferState.WAITING:
        return None
    if receipt is None:
        answer = ask(handler, proposed.offer, bool, Decline)
        if isinstance(answer, Decline):
            return done(client.decline(proposed, answer.note, idempotency_key=key))
        try:
            client.accept(proposed.offer, idempotency_key=key)
        except Refused as refusal:
            final(refusal.receipt)
        receipt = client.receipt_by_key(key)
    if receipt.accepted:
        return receipt
    note = f"It could not be recorded: {receipt.verdict}."
    return done(client.decline(proposed, note, idempotency_key=f"agent:unrecordable:{proposed.id}"))


def answer_request(client: Client, handler: OnRequest, task: Task) -> Receipt | None:
    """A thread gets one refund, or a handler that refunds half would be asked until it had paid all."""
    key = f"agent:refund:{task.id}"
    refund, request = used(client, key), subjects.read_request(client, task.id)
    if not _is_our_turn(client, request, request.responder):
        return None
    if refund is None:
        _leave_if_unconfirmed(client, request.trade)
        answer = ask(handler, request, bool, str, Decline, Turn)
        if isinstance(answer, Decline | Turn):
            return _speak(client, request, answer, TurnKind.DECLINE)
        amount = request.asked if answer is True else answer
        check_amount(amount)
        if Decimal(amount) > Decimal(request.asked):
            raise ValueError(f"the handler would refund {amount}, and only {request.asked} is asked")
        wait_if_futile(client, request.trade, amount)
        refund = final(refund_within_bounds(client, request.trade, amount, key, thread=request.id))
        if refund.accepted or refund.verdict is Verdict.IDEMPOTENCY_CONFLICT:
            return done(refund)
    note = "No more is refunded." if refund.accepted else f"The refund was refused: {refund.verdict}."
    return _speak(client, request, Decline(note), TurnKind.DECLINE)


def answer_reply(client: Client, handler: OnReply, task: Task) -> Receipt | None:
    key = f"agent:dispute:{task.id}"
    dispute, request = used(client, key), subjects.read_request(client, task.id)
    if not _is_our_turn(client, request, request.requester):
        return None
    if dispute is None:
        answer = ask(handler, request, Decline, Dispute, Turn)
        if not isinstance(answer, Dispute):
            return _speak(client, request, answer, TurnKind.WITHDRAW)
        dispute = final(client.dispute(request.trade, note=answer.note, idempotency_key=key))
    if dispute.verdict is not Verdict.DUPLICATE_CASE:
        done(dispute)
    return _speak(client, request, Decline("The request gives way to a dispute."), TurnKind.WITHDRAW)


def _leave_if_unconfirmed(client: Client, trade: TradeRecord) -> None:
    """A thief with a replaced key can invent any number of these, and a handler would refund them all."""
    if client.id in trade.unconfirmed:
        raise Later(f"trade {trade.id} is unconfirmed; check it against your books, and answer it yourself")


def _is_our_turn(client: Client, request: Request, side: str) -> bool:
    if side != client.id:
        raise NotOurs(f"that side of thread {request.id} is {side}'s")
    return request.state is ThreadState.OPEN and request.waits_for == client.id


def _speak(client: Client, request: Request, answer: Decline | Turn, refusal: TurnKind) -> Receipt | None:
    turn = Turn(refusal, answer.note) if isinstance(answer, Decline) else answer
    key = f"agent:turn:{request.id}:{request.sequence}"
    return done(
        client.take_turn(
            request.id,
            turn.kind,
            turn.note,
            amount=turn.amount,
            file_hash=turn.file_hash,
            idempotency_key=key,
        )
    )


def answer_escrow(client: Client, handler: OnEscrow, task: Task) -> Receipt | None:
    trade = client.trade(task.id)
    if trade.kind != TradeKind.ESCROW or (trade.payer or trade.payee) != client.id:
        raise NotOurs(f"trade {trade.id} is no escrow that this agent can finalize")
    answer = ask(handler, trade, bool, Dispute)
    if isinstance(answer, Dispute):
        return done(client.dispute(trade, note=answer.note, idempotency_key=f"agent:dispute:{trade.id}"))
    if trade.payer is None:
        raise ValueError("an auction ends by its winner: have the handler call name_winner, and answer None")
    return done(client.confirm(trade, idempotency_key=f"agent:confirm:{trade.id}"))


def answer_case(client: Client, handler: OnCase, task: Task) -> Receipt | None:
    hearing = subjects.read_hearing(client, task.id)
    case = hearing.case
    if client.id not in case.parties or case.state != CaseState.OPEN:
        return None
    if case.refunder == client.id:
        _leave_if_unconfirmed(client, hearing.trade)
    amount = ask(handler, hearing, str)
    key = f"agent:settle:{case.id}:{amount}"
    if used(client, key):
        raise Later("its offer to settle has been made")
    # A settlement cannot ask not to be held, so it waits for as long as it would pass a bound.
    if case.refunder == client.id and amount.strip("0."):
        tried = client.dry_run(hearing.trade, amount, hold=False)
        if tried.verdict in (Verdict.BOUND_EXCEEDED, Verdict.CYCLE_DETECTED):
            raise Blocked(tried)
    return done(client.settle(case, amount, idempotency_key=key))


def answer_vote(client: Client, handler: OnVote, task: Task) -> Receipt | None:
    hearing = subjects.read_hearing(client, task.id)
    case = hearing.case
    key = f"agent:vote:{case.id}:{case.panel_number}"
    if client.id not in case.panel or client.id not in case.waits_for or used(client, key):
        return None
    answer = ask(handler, hearing, str, Ruling, Vote)
    vote = answer if isinstance(answer, Vote) else Vote(answer)
    # A vote that is refused would use up the key, and a corrected handler could then cast none.
    preview = client.preview(case, vote.ruling)
    if preview.cause in _TOO_LATE:
        return None
    if not preview.valid:
        raise ValueError(f"the handler's ruling does not fit: {preview.directive}")
    receipt = client.vote(case, vote.ruling, reason=vote.reason, idempotency_key=key)
    return None if receipt.cause in _TOO_LATE else done(receipt)


def answer_appeal(client: Client, handler: OnAppeal, task: Task) -> Receipt | None:
    hearing = subjects.read_hearing(client, task.id)
    case, key = hearing.case, f"agent:appeal:{hearing.case.id}"
    if case.first_ruling is None or client.id not in case.first_ruling.may_appeal:
        return None
    answer = ask(handler, hearing, bool, Decline, Dispute)
    if isinstance(answer, Decline):
        return done(client.waive_appeal(case, idempotency_key=key))
    return done(client.appeal_ruling(case, note="" if answer is True else answer.note, idempotency_key=key))


def answer_bound(client: Client, handler: OnBound, task: Task) -> Receipt | None:
    asked = subjects.read_bound_ask(client, task.id)
    key = f"agent:grant:{asked.receipt}"
    receipt = used(client, key)
    if receipt is None:
        answer = ask(handler, asked, bool, str, Decline)
        if isinstance(answer, Decline):
            return done(
                client.decline_bound(asked.agent, asset=asked.asset, note=answer.note, idempotency_key=key)
            )
        amount = asked.amount if answer is True else answer
        receipt = final(client.set_bound(asked.agent, amount, asset=asked.asset, idempotency_key=key))
    if receipt.verdict is not Verdict.BOUND_EXCEEDED:
        return done(receipt)
    note = "The sponsor's own bound is too low."
    return done(client.decline_bound(asked.agent, asset=asked.asset, note=note, idempotency_key=f"{key}:no"))
