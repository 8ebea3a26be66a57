"""An offer waits until it is answered or expires, strangers' are bounded, and they keep no partner out."""

from collections.abc import Iterator
from typing import NamedTuple

from refundnet_protocol.ledger import offers
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.offers import Queue
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book


class _Waiting(NamedTuple):
    sender: bytes
    receiver: bytes
    queue: tuple[Queue, bytes | None]
    expires_ms: int


def offers_keep_their_queues(history: History) -> Iterator[str]:
    """An offer is turned away for want of room exactly when its own queue, or its own share, is full."""
    book = Book(history)
    waiting: dict[bytes | None, _Waiting] = {}
    welcome: dict[tuple[bytes, bytes], bool] = {}
    declined: set[bytes | None] = set()
    for entry in book.before_each_entry():
        name = f"entry {entry.sequence}"
        if not isinstance(entry, Receipt):
            if entry.kind == offers.OFFER_EXPIRED.name:
                ended = waiting.pop(entry.subject, None)
                if ended is None or entry.clock_ms < ended.expires_ms:
                    yield f"{name} expires an offer that was not due"
        elif entry.kind == "record_trade" and entry.cause in ("recorded", "countersigned"):
            trade = action_of(entry).signed.trade
            waiting.pop(trade.id, None)
            if trade.payer and book.rules.offers_travel:
                welcome.setdefault((trade.payer, trade.payee), True)
                welcome.setdefault((trade.payee, trade.payer), True)
        elif entry.kind == "welcome" and entry.reason.accepted:
            welcome[entry.signer, action_of(entry).agent] = action_of(entry).is_welcome
        elif entry.reason is offers.DECLINED:
            ended = waiting.pop(entry.subject, None)
            declined.add(entry.subject)
            if ended is None or ended.receiver != entry.signer or ended.expires_ms <= entry.clock_ms:
                yield f"{name} declines an offer that did not wait for its signer"
        elif entry.reason in (offers.PROPOSED, offers.QUEUE_FULL, offers.TOO_MANY_OF_YOURS):
            trade, sender = action_of(entry).offered, entry.signer
            receiver = trade.payer if sender == trade.payee else trade.payee
            queue = _queue(book, sender, is_partner=welcome.get((receiver, sender), False))
            theirs = [each for each in waiting.values() if each.receiver == receiver]
            is_full = sum(each.queue == queue for each in theirs) >= offers.PLACES[queue[0]] or (
                queue[0] is not Queue.PARTNER
                and sum(each.sender == sender for each in theirs) >= offers.MAX_FROM_ONE_STRANGER
            )
            if is_full == entry.reason.accepted:
                yield f"{name} is {entry.cause}, and there was {'no ' * is_full}room"
            if entry.reason.accepted:
                expires_ms = min(trade.record_by_ms, entry.clock_ms + offers.MAX_WAIT_MS)
                if trade.id in declined or trade.id in waiting or welcome.get((receiver, sender)) is False:
                    yield f"{name} lists an offer that was listed, declined or shut out"
                if detail_of(entry).expires_ms != expires_ms:
                    yield f"{name} gives an offer another end than {expires_ms} ms"
                waiting[trade.id] = _Waiting(sender, receiver, queue, expires_ms)
    # A busy commit may carry a deadline over, but a run ends long after its last busy one.
    if late := [each for each in waiting.values() if each.expires_ms <= book.clock_ms]:
        yield f"{len(late)} offers still wait after their time"


def _queue(book: Book, sender: bytes, *, is_partner: bool) -> tuple[Queue, bytes | None]:
    sponsor = book.graph.sponsors.get(sender)
    if is_partner:
        return Queue.PARTNER, sender
    if sponsor and sender not in book.dismissed and book.policy.is_sponsor(sponsor):
        return Queue.SPONSORED, sponsor
    return Queue.ANYBODY, None


CHECKERS: dict[str, Checker] = {"offers_keep_their_queues": offers_keep_their_queues}
