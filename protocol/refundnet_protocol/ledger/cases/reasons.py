"""What a case's receipts and notices can say."""

from functools import partial
from typing import Annotated, NamedTuple

from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.ledger.cases.records import CaseKind, CaseState, NoPanel, Ruling
from refundnet_protocol.ledger.log import NoticeKind
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Digest, Since, Units

# Both apply only where rulings do not close claims.
MAX_DISPUTES_PER_PARTY = 2
# Between them, until the escrow ends: keys are free, and each dispute pauses its time lock.
MAX_DISPUTES_BY_DEPOSITORS = 4


class CaseDetail(NamedTuple):
    case: Digest


class PanelSeated(NamedTuple):
    kind: CaseKind
    trade: Digest
    halted: tuple[Agent, ...]
    panel: tuple[Agent, ...]
    panel_number: int
    deadline_ms: int
    no_panel: Annotated[NoPanel | None, Since(2)] = None


class CaseQueued(NamedTuple):
    kind: CaseKind
    trade: Digest
    # Its escrow's last call, when it gets a panel at the latest.
    heard_by_ms: int | None


class CaseEnded(NamedTuple):
    """What happened in fact. An award or a slash is cut to what there is left to take."""

    state: CaseState
    trade: Digest
    ruling: Ruling | None = None
    # The held refund's amount, as one or the other.
    released: Units = 0
    dropped: Units = 0
    awarded: Units = 0
    # The part of the award that another case holds as a refund. It is paid if that case drops it.
    deferred: Units = 0
    slashed: Units = 0
    excused_count: int = 0
    settled: Units = 0
    # A hash of which entries the case had before this notice, so that a pack can leave none out.
    history: Digest = ZERO_DIGEST
    # It ended because all of its trade had gone back.
    moot: Annotated[bool, Since(2)] = False
    # How many pages of a long history were hashed one by one: see `history.py`.
    history_page_count: Annotated[int, Since(2)] = 0


CASE_QUEUED = NoticeKind(
    "case_queued", "A case waits its turn for a panel; no deadline runs against it meanwhile.", CaseQueued
)
CASE_OPENED = NoticeKind(
    "case_opened", "A case has opened; its parties can add evidence, and its panel can vote.", PanelSeated
)
PANEL_REPLACED = NoticeKind(
    "panel_replaced",
    "The case had no majority in time; earlier votes are void, and it has a new draw.",
    PanelSeated,
)
CASE_ENDED = NoticeKind("case_ended", "The case has ended, and it halts nobody any more.", CaseEnded)
# A case's first notice is one of these. One that was queued has the other once it is seated.
CASE_OPENINGS = (CASE_QUEUED.name, CASE_OPENED.name)

_accepted = partial(Reason, accepted=True, detail=CaseDetail)
OPENED = _accepted(Verdict.CASE_OPENED, "opened", "The case is open; add your evidence to it.")
QUEUED = _accepted(
    Verdict.CASE_OPENED,
    "queued",
    "The case is accepted and waits its turn for a panel; do not send it again.",
)
JOINED = _accepted(
    Verdict.CASE_OPENED,
    "joined",
    "You have joined a case that had not been heard yet; add your evidence to it.",
)
EVIDENCE_ADDED = _accepted(
    Verdict.EVIDENCE_ADDED, "added_to_case", "The evidence is in the case; give the file itself to the panel."
)
VOTE_RECORDED = _accepted(
    Verdict.VOTE_RECORDED, "recorded", "Your vote is recorded; a majority for the same ruling will decide."
)
DECIDED = _accepted(
    Verdict.CASE_DECIDED, "majority", "Your vote made a majority; the ruling has taken effect."
)
OFFERED = _accepted(
    Verdict.SETTLEMENT_OFFERED,
    "offered",
    "Your offer stands; it settles the case if the other side signs the same.",
)
SETTLED = _accepted(Verdict.CASE_SETTLED, "nothing_refunded", "The case is settled, with no refund.")

UNKNOWN_CASE = Reason(
    Verdict.UNKNOWN_CASE, "unknown_case", "There is no such case; check its id.", retryable=True
)
CLOSED = Reason(Verdict.CASE_CLOSED, "closed", "This case has already ended; read its outcome.")
NOT_A_PARTY = Reason(Verdict.NOT_A_PARTY, "stranger_to_case", "You are not a party to this case.")
NOT_A_SIDE = Reason(
    Verdict.NOT_AUTHORIZED, "not_a_side", "Only the trade's payer and payee can settle its dispute."
)
PANEL_ONLY = Reason(
    Verdict.NOT_AUTHORIZED,
    "panel_only",
    "Only a dispute that the payer or the payee opened can be settled; this case is for its panel.",
)
TOO_LATE_TO_SETTLE = Reason(
    Verdict.ESCROW_NOT_ACTIVE,
    "too_late_to_settle",
    "The escrow would time out before either side could dispute the rest; ask the panel for what you agreed.",
)
OFFER_ABOVE_TRADE = Reason(
    Verdict.AMOUNT_EXCEEDED, "settlement_above_trade", "That is more than remains of the trade; offer less."
)
NO_OTHER_PARTY = Reason(
    Verdict.AGAINST_TERMS,
    "no_other_party",
    "This trade has no other party to dispute it with.",
    retryable=True,
)
ALREADY_OPEN = Reason(
    Verdict.DUPLICATE_CASE,
    "already_open",
    "A case on this is already open; add your evidence to it.",
    retryable=True,
    detail=CaseDetail,
)
ALREADY_APPEALED = Reason(
    Verdict.DUPLICATE_CASE,
    "already_appealed",
    "This refusal has been appealed before; read that case.",
    detail=CaseDetail,
)
ALREADY_DECIDED = Reason(
    Verdict.DUPLICATE_CASE,
    "already_decided",
    "A panel has ruled on this claim, and it is closed; read that case.",
    detail=CaseDetail,
)
NOTHING_AT_STAKE = Reason(
    Verdict.AMOUNT_EXCEEDED,
    "nothing_to_dispute",
    "All of this trade has gone back; claim it, and dispute the payout if that is not paid.",
)
ESCROW_IS_ENDING = Reason(
    Verdict.ESCROW_NOT_ACTIVE,
    "escrow_ending",
    "The escrow's last call has passed or its end is decided; try again once it has ended.",
    retryable=True,
)
NOT_APPEALABLE = Reason(
    Verdict.NOT_APPEALABLE,
    "not_appealable",
    "Only a cycle refusal or a flag can be appealed; name its receipt.",
)
REFUSAL_OUTDATED = Reason(
    Verdict.NOT_APPEALABLE,
    "refusal_outdated",
    "More has gone back on this trade since that refusal; appeal a newer one, or dispute the trade.",
    retryable=True,
)
TOO_MANY_OPEN = Reason(
    Verdict.LIMIT_REACHED,
    "open_cases",
    "You have as many open cases of your own as the policy allows; try again when one has ended.",
    retryable=True,
)
TOO_MANY_DISPUTES = Reason(
    Verdict.LIMIT_REACHED,
    "disputes",
    f"A party can dispute or appeal on a trade {MAX_DISPUTES_PER_PARTY} times each, and you have.",
)
TOO_MANY_DEPOSITORS_DISPUTES = Reason(
    Verdict.LIMIT_REACHED,
    "depositors_disputes",
    f"The depositors have had {MAX_DISPUTES_BY_DEPOSITORS} disputes; try again once the escrow has ended.",
    retryable=True,
)
TOO_MUCH_EVIDENCE = Reason(
    Verdict.LIMIT_REACHED,
    "case_evidence",
    "You have added as much evidence as the policy allows; add no more.",
)
NOT_ON_PANEL = Reason(
    Verdict.NOT_ON_PANEL, "not_on_panel", "You are not on this case's panel, so you cannot vote."
)
UNSEATED = Reason(
    Verdict.NOT_ON_PANEL,
    "unseated",
    "Since the draw you have left the arbiters, or become a party or tied to one, so you cannot vote.",
)
OLD_PANEL = Reason(
    Verdict.PANEL_REPLACED,
    "old_panel",
    "That is not the case's present panel; vote again, under a new key, only if you are on it.",
)
ALREADY_VOTED = Reason(
    Verdict.ALREADY_VOTED, "already_voted", "You have voted on this panel; a vote is final."
)

_invalid = partial(Reason, Verdict.INVALID_RULING)
WRONG_DECISION = _invalid(
    "wrong_decision", "That decision does not apply to this kind of case; choose another."
)
AWARD_ABOVE_TRADE = _invalid("award_above_trade", "The award is more than the trade's amount; award less.")
NOBODY_TO_AWARD = _invalid("nobody_to_award", "An auction has no payer yet; cancel its escrow instead.")
NOT_UNDER_REVIEW = _invalid("not_under_review", "A ruling can excuse only refunds that its case reviews.")
NO_FLAG = _invalid("no_flag", "This case is not an appeal against a flag, so there is none to clear.")
SLASH_ABOVE_BOND = _invalid("slash_above_bond", "The slash is more than the bond in this case's escrow.")
NO_ESCROW_TO_END = _invalid("no_escrow_to_end", "This case has no escrow that is still to end.")
CANNOT_FINALIZE = _invalid(
    "cannot_finalize", "An auction, or a group that lacks deposits, cannot be finalized by a ruling."
)
HALT_CANNOT_FINALIZE = _invalid(
    "halt_cannot_finalize",
    "A halt's panel cannot finalize an escrow; its payee can ask for that in a dispute.",
)
BEYOND_THE_APPEAL = _invalid(
    "beyond_the_appeal",
    "An appeal can clear its flag and award the refused refund, and no more.",
)
