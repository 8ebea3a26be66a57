"""What a thread's receipts and notices can say. Each guard declares its own block."""

from functools import partial
from typing import NamedTuple

from refundnet_protocol.ledger.cases.records import Ruling
from refundnet_protocol.ledger.log import NoticeKind
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.requests.records import (
    MAX_DELEGATIONS,
    MAX_THREADS_PER_TRADE,
    Block,
    Thread,
    ThreadState,
)
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import MAX_NOTE_BYTES
from refundnet_protocol.schema import Agent, Digest, Units


class ThreadDetail(NamedTuple):
    """Where a thread stood after an entry."""

    thread: Digest
    state: ThreadState
    trade: Digest
    chain: tuple[Agent, ...]
    waits_for: Agent | None
    asked: Units
    offered: Units
    refunded: Units
    turns_without_progress: int
    case: Digest | None
    ruling: Ruling | None


def detail_of(thread: Thread) -> ThreadDetail:
    escalation = thread.escalation
    return ThreadDetail(
        thread=thread.id,
        state=thread.state,
        trade=thread.trade,
        chain=thread.chain,
        waits_for=thread.waits_for,
        asked=thread.asked,
        offered=thread.offered,
        refunded=thread.refunded,
        turns_without_progress=len(thread.stalled),
        case=escalation.case if escalation else None,
        ruling=escalation.ruling if escalation else None,
    )


_notice = partial(NoticeKind, detail=ThreadDetail)
ESCALATED = NoticeKind(
    "thread_escalated", "A guard stopped the thread and opened a case; wait for its panel.", Block
)
RESUMED = _notice(
    "thread_resumed", "The thread's case is over and it takes turns again; a second loop will end it."
)
PART_REFUNDED = _notice("thread_part_refunded", "A refund met part of the request; the rest is still asked.")
ENDINGS = {
    ThreadState.REFUNDED: _notice(
        "thread_refunded", "A refund closed the request; anything still asked needs a dispute."
    ),
    ThreadState.WITHDRAWN: _notice("thread_withdrawn", "The requester withdrew the request."),
    ThreadState.EXPIRED: _notice(
        "thread_expired", "Nobody spoke in time, so the thread has ended; ask again, or dispute the trade."
    ),
    ThreadState.STOPPED: _notice(
        "thread_stopped", "The thread was ended for looping; the trade can still be refunded or disputed."
    ),
}
NOTICES = (ESCALATED, RESUMED, PART_REFUNDED, *ENDINGS.values())

_accepted = partial(Reason, accepted=True, detail=ThreadDetail)
REQUESTED = _accepted(
    Verdict.REQUEST_ACCEPTED, "requested", "The request is in the other party's inbox; wait for its answer."
)
DELEGATED = _accepted(
    Verdict.REQUEST_ACCEPTED, "delegated", "The request is passed on in a new thread; wait for its answer."
)
REPEATED = _accepted(
    Verdict.REQUEST_ACCEPTED,
    "repeated",
    "Your requests on this trade keep failing, so this one has gone to a panel; give evidence in its case.",
)
PROGRESSED = _accepted(
    Verdict.TURN_ACCEPTED, "progress", "The turn made progress; wait for the other side's answer."
)
NO_PROGRESS = _accepted(
    Verdict.TURN_ACCEPTED,
    "no_progress",
    "The turn is recorded but made no progress; a closer offer, new evidence or a refund would.",
)
WITHDREW = _accepted(
    Verdict.TURN_ACCEPTED, "withdrawn", "The request is withdrawn, and its thread has ended."
)

UNKNOWN_THREAD = Reason(
    Verdict.UNKNOWN_THREAD, "unknown_thread", "There is no such thread; check its id.", retryable=True
)
STRANGER = Reason(
    Verdict.NOT_A_PARTY,
    "stranger_to_thread",
    "You speak for neither side of this thread, so you have no turn.",
)
ENDED = Reason(
    Verdict.THREAD_ENDED,
    "ended",
    "This thread has ended; make a new request, or dispute the trade.",
    detail=ThreadDetail,
)
WITH_PANEL = Reason(
    Verdict.THREAD_ESCALATED,
    "with_panel",
    "This thread waits for a panel; add evidence to its case, and speak again once that has ended.",
    retryable=True,
    detail=ThreadDetail,
)
OUT_OF_TURN = Reason(
    Verdict.OUT_OF_TURN,
    "not_your_turn",
    "It is the other side's turn; wait for its answer, or add new evidence.",
    retryable=True,
    detail=ThreadDetail,
)
NOTE_TOO_LONG = Reason(
    Verdict.NOTE_TOO_LONG,
    "note_too_long",
    f"The note is over {MAX_NOTE_BYTES} bytes; shorten it, or give it as evidence, under a new key.",
)

_invalid = partial(Reason, Verdict.INVALID_TURN)
MISPLACED_AMOUNT = _invalid("amount", "An offer has an amount, and no other turn has one.")
MISPLACED_FILE = _invalid("file_hash", "Evidence has a file's hash, and no other turn has one.")
NOT_YOURS_TO_WITHDRAW = _invalid("not_requester", "Only the requester can withdraw; decline instead.")
NOT_YOURS_TO_DELEGATE = _invalid("not_responder", "Only the side that was asked can delegate a request.")
OTHER_ASSET = _invalid("other_asset", "That trade is in another asset than the request; name an amount.")

WRONG_DIRECTION = Reason(
    Verdict.WRONG_DIRECTION,
    "nobody_to_ask",
    "A refund on this trade would come from you, so there is nobody to ask; use a trade that you paid for.",
)
NO_REFUND_LEFT = Reason(
    Verdict.DUPLICATE_REFUND,
    "nothing_to_request",
    "This trade can take no more refunds; dispute it if more is owed.",
)
TOO_MUCH = Reason(
    Verdict.AMOUNT_EXCEEDED,
    "asks_above_remaining",
    "The amount is more than remains of the trade; name no more than remains, under a new key.",
)
TOO_MANY_THREADS = Reason(
    Verdict.LIMIT_REACHED,
    "threads_on_trade",
    f"This trade has {MAX_THREADS_PER_TRADE} open requests, which is the limit; withdraw one first.",
    retryable=True,
)
TOO_MANY_DELEGATIONS = Reason(
    Verdict.LIMIT_REACHED,
    "delegations",
    f"This request was delegated {MAX_DELEGATIONS} times, which is the limit; answer it yourself.",
)

_bad_ruling = partial(Reason, Verdict.INVALID_RULING)
MOVES_VALUE = _bad_ruling(
    "thread_ruling_moves_value",
    "A ruling on a thread cannot excuse, slash or end an escrow; leave those out.",
)
NOT_A_SPEAKER = _bad_ruling(
    "replaced_not_in_thread", "The party to replace must be the thread's requester or its responder."
)
BAD_ASSIGNEE = _bad_ruling(
    "assignee_involved",
    "The assignee is a side of the thread, is on its panel, or would answer its own request; name another.",
)
