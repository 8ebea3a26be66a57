"""Cases, as their parties and arbiters see them."""

import unicodedata
from dataclasses import dataclass
from typing import Any

from refundnet.views.trades import HeldRefund
from refundnet_protocol.ledger.cases import records, rulings
from refundnet_protocol.ledger.cases.records import CaseKind, CaseState, Decision, NoPanel
from refundnet_protocol.ledger.escrow.records import EscrowState
from refundnet_protocol.plain import from_plain

# In a list, a case names no more of its parties than this.
MAX_LISTED_PARTIES = 32


@dataclass(frozen=True)
class Ruling:
    """`decision` is one of its case's `decisions`, such as release, reject or award.

    `excuse` holds the sequences of refunds under review. `end_escrow` is finalize or cancel.
    With a release, `bound` gives the held refund's sender a bound of its own.
    """

    decision: str
    award: str = "0"
    excuse: tuple[int, ...] = ()
    clear_flag: bool = False
    slash: str = "0"
    end_escrow: str | None = None
    answer: str = ""
    assignee: str | None = None
    replaced: str | None = None
    bound: str = "0"


@dataclass(frozen=True)
class Vote:
    """It `counts` unless its arbiter has lost its seat since."""

    arbiter: str
    ruling: Ruling
    counts: bool
    reason: str = ""


@dataclass(frozen=True)
class FirstRuling:
    """The ruling of a dispute that waited for an appeal, with the `votes` of its majority.

    Until there is an `appellant`, it waits for those who `may_appeal`. It `was_reheard` if the appeal's panel
    had a majority, whose ruling is then the case's outcome.
    """

    ruling: Ruling
    votes: tuple[Vote, ...]
    may_appeal: tuple[str, ...]
    appellant: str | None
    note: str
    was_reheard: bool


@dataclass(frozen=True)
class SettlementOffer:
    """The amount for which one party would end the case without a ruling."""

    party: str
    amount: str


@dataclass(frozen=True)
class CaseOutcome:
    """What happened in fact: an award or a slash is cut to what there is to take.

    `deferred` is the part of an award that another case holds as a refund, and is paid if that is dropped.
    A `moot` case ended because all of its trade had gone back.
    """

    state: CaseState
    trade: str
    ruling: Ruling | None
    released: str
    dropped: str
    awarded: str
    deferred: str
    slashed: str
    excused_count: int
    settled: str
    moot: bool = False


@dataclass(frozen=True)
class Case:
    """`waits_for` names the arbiters who can still vote. Times are on the ledger's clock.

    At `deadline_ms` the first panel is replaced; at `voided_at_ms` the case ends with no ruling. An award
    comes from the `refunder`. For a halt, `volume` is the linked subgraph's without the held refund.

    A `queued` case waits for its first panel. Its two times are then the latest at which it gets one and
    ends, or 2^51 if no escrow sets any. `no_panel` says why a draw found none. A case that `shares_panel` was
    seated past its starter's quota. `max_award` is the most that an appeal can award.

    While an open case has a `first_ruling`, both times are when that takes effect, unless an appeal's panel
    rules first. `reasons` are the votes for the ruling that has taken effect or waits to.
    """

    id: str
    kind: CaseKind
    state: CaseState
    trade: str
    asset: str
    subject: str | None
    opened_by: str
    started_by: str | None
    note: str
    appealed: str | None
    refunder: str
    parties: tuple[str, ...]
    party_count: int
    halted: tuple[str, ...]
    halted_count: int
    named_subgraphs: tuple[str, ...]
    bound: str | None
    volume: str | None
    held: HeldRefund | None
    reviewed_count: int
    decisions: tuple[Decision, ...]
    panel: tuple[str, ...]
    panel_number: int
    majority: int
    votes: tuple[Vote, ...]
    waits_for: tuple[str, ...]
    offers: tuple[SettlementOffer, ...]
    opened_ms: int
    deadline_ms: int
    voided_at_ms: int
    time_left_ms: int
    outcome: CaseOutcome | None
    queued: bool = False
    shares_panel: bool = False
    no_panel: NoPanel | None = None
    max_award: str | None = None
    reasons: tuple[Vote, ...] = ()
    first_ruling: FirstRuling | None = None
    files_kept_until_ms: int | None = None


@dataclass(frozen=True)
class ReviewedRefund:
    """A ruling excuses it by its `sequence`. `id` is for `explain`."""

    sequence: int
    id: str
    trade: str
    sender: str
    receiver: str | None
    amount: str
    clock_ms: int
    excused: bool


@dataclass(frozen=True)
class Evidence:
    """A file that a party put before the panel. The ledger holds its SHA-256, not the file.

    Only a sealed file has `size_bytes`, and can be fetched by its `number`.
    """

    party: str
    file_hash: str
    note: str
    receipt: str
    number: int | None = None
    size_bytes: int | None = None


@dataclass(frozen=True)
class ArbiterRecord:
    """What an arbiter has done. It is `listed` while the policy names it.

    A silence is a panel on which it cast no vote, with at least half of a panel's time to do so. Draws prefer
    others while it is `lately_silent`. It was in the majority for `rulings`, and appeals `overturned` some.
    """

    arbiter: str
    listed: bool
    drawn: int
    votes: int
    mean_time_to_vote_ms: int | None
    silences: int
    lately_silent: bool
    rulings: int
    overturned: int
    encryption_key: str | None


@dataclass(frozen=True)
class Preview:
    """What a ruling would do if it had its majority now, or else the `cause` for which a vote would fail.

    `claimable` is, by party to the trade, what it could then claim there. `agreeing` have voted for it.
    If anyone `may_appeal`, all this would wait for them.
    """

    ruling: Ruling
    valid: bool
    cause: str | None = None
    directive: str | None = None
    outcome: CaseOutcome | None = None
    freed: tuple[str, ...] = ()
    still_halted: tuple[str, ...] = ()
    escrow: EscrowState | None = None
    remaining: str | None = None
    claimable: dict[str, Any] | None = None
    agreeing: tuple[str, ...] = ()
    majority: int = 0
    may_appeal: tuple[str, ...] = ()


def signed_form(ruling: dict[str, Any], decimals: int) -> records.Ruling:
    """One form however it was spelt, so that arbiters who agree sign the same bytes. Raises `Malformed`."""
    excuse = ruling.get("excuse")
    if isinstance(excuse, list | tuple) and all(type(each) is int for each in excuse):
        ruling = {**ruling, "excuse": sorted(set(excuse))}
    if isinstance(answer := ruling.get("answer"), str):
        ruling = {**ruling, "answer": unicodedata.normalize("NFC", answer).replace("\r\n", "\n").strip()}
    form = from_plain(records.Ruling, ruling, decimals)
    rulings.check_form(form)
    return form
