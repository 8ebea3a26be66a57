"""What counts as progress. Each kind uses up something finite, so none can be faked for ever.

| Progress                              | Uses up                                                |
|---------------------------------------|--------------------------------------------------------|
| an offer closes a share of the gap    | the narrowest gap so far, which a swing cannot restore |
| evidence that the thread has not seen | that side's allowance of items                         |
| a refund, here or one delegation down | the trade's refunds, or the thread's delegations       |
"""

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.ledger.requests.records import Exhibit, Thread
from refundnet_protocol.policy import LoopPreventionConfig


def advanced(thread: Thread) -> Thread:
    return thread._replace(progress=thread.progress + 1, stalled=())


def after_offer(config: LoopPreventionConfig, thread: Thread, sender: bytes, amount: int) -> Thread:
    """Small concessions add up, since each is measured from the gap that last counted."""
    thread = thread._replace(asked=amount) if sender == thread.requester else thread._replace(offered=amount)
    closed = thread.best_gap - _gap(thread)
    if closed > 0 and closed * WHOLE_PPM >= thread.best_gap * config.progress_share_ppm:
        return advanced(thread._replace(best_gap=_gap(thread)))
    return thread


def after_evidence(config: LoopPreventionConfig, thread: Thread, sender: bytes, file_hash: bytes) -> Thread:
    exhibit = Exhibit(sender == thread.requester, file_hash)
    given = sum(earlier.by_requester == exhibit.by_requester for earlier in thread.exhibits)
    if given >= config.evidence_per_party or any(
        file_hash == earlier.file_hash for earlier in thread.exhibits
    ):
        return thread
    return advanced(thread._replace(exhibits=(*thread.exhibits, exhibit)))


def after_refund(thread: Thread, amount: int) -> Thread:
    thread = thread._replace(
        asked=thread.asked - amount,
        offered=max(thread.offered - amount, 0),
        refunded=thread.refunded + amount,
    )
    return advanced(thread._replace(best_gap=min(thread.best_gap, _gap(thread))))


def _gap(thread: Thread) -> int:
    return max(thread.asked - thread.offered, 0)
