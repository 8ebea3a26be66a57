"""A case in words, for `explain` and the arbiter's desk."""

from refundnet.text import count_of
from refundnet.views.cases import MAX_LISTED_PARTIES, ArbiterRecord, Case, CaseOutcome, Ruling
from refundnet.views.explanations import Fact, facts
from refundnet_protocol.durations import DAY_MS, FOREVER_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from refundnet_protocol.ledger.cases.records import CaseKind, CaseState, Decision, NoPanel

_ABOUT = {
    CaseKind.HALT: "A refund would have passed a liquidity bound",
    CaseKind.DISPUTE: "A trade is disputed",
    CaseKind.APPEAL: "A cycle refusal or a flag is appealed",
    CaseKind.LOOP: "A refund request went round in circles",
    CaseKind.PAYOUT: "A refund's payout is disputed",
}
_NO_PANEL = {
    NoPanel.TOO_FEW_ARBITERS: "too few arbiters are left for a panel",
    NoPanel.SHARED_SPONSORS: "there is no panel, since too many arbiters have shared a sponsor with a party",
}


def case_in_words(case: Case) -> str:
    """One sentence on what the case is about, and how it stands."""
    about, left = _ABOUT[case.kind], time_in_words(case.time_left_ms)
    first = case.first_ruling
    if case.outcome and case.outcome.ruling:
        return f"{about}; {_who_ruled(case)}: {ruling_in_words(case.outcome.ruling)}."
    if case.outcome and case.outcome.moot:
        return f"{about}; all of the trade has gone back, so nothing was left to decide."
    if case.outcome:
        how = "its parties ended it" if case.state is CaseState.SETTLED else "no panel ruled in time"
        return f"{about}; {how}."
    if first and first.appellant:
        needed = f"{case.majority} of {len(case.panel)} arbiters must agree within {left}"
        return (
            f"{about}, and its ruling is appealed; {needed}, or it stands: {ruling_in_words(first.ruling)}."
        )
    if first:
        ruled = f"the panel ruled: {ruling_in_words(first.ruling)}"
        return f"{about}; {ruled}. That takes effect in {left}, unless it is appealed."
    if case.queued:
        latest = f", and gets one within {left}" if case.deadline_ms < FOREVER_MS else ""
        return f"{about}; it waits its turn for a panel{latest}."
    then = "the case is voided" if case.deadline_ms == case.voided_at_ms else "a new panel is drawn"
    if not case.panel:
        return f"{about}; {_NO_PANEL[case.no_panel or NoPanel.TOO_FEW_ARBITERS]}, and in {left} {then}."
    return f"{about}; {case.majority} of {len(case.panel)} arbiters must agree within {left}, or {then}."


def _who_ruled(case: Case) -> str:
    if case.first_ruling is None or case.first_ruling.appellant is None:
        return "the panel ruled"
    if case.first_ruling.was_reheard:
        return "on appeal, a larger panel ruled"
    return "the appeal had no majority in time, so the first ruling stands"


def case_facts(case: Case) -> tuple[Fact, ...]:
    """The case as labelled lines."""
    held, first = case.held, case.first_ruling
    is_appealed = bool(first and first.appellant)
    panel_label = "appeal's panel" if is_appealed else "panel" if case.panel_number == 1 else "second panel"
    return facts(
        ("kind", case.kind),
        ("state", case.state),
        ("asset", case.asset),
        ("started by", case.started_by),
        ("note", case.note),
        ("parties", some_of(case.parties)),
        ("halted subgraph" if case.state is CaseState.OPEN else "had halted", some_of(case.halted)),
        ("named subgraphs", case.named_subgraphs),
        ("volume", case.bound and f"{case.volume} before this refund, of a bound of {case.bound}"),
        ("held refund", held and f"{held.amount} from {held.sender}"),
        ("most that it can award", case.max_award),
        ("refunds under review", case.reviewed_count or None),
        ("first ruling", first and ruling_in_words(first.ruling)),
        *(
            ("its reason", f"{vote.arbiter}: {vote.reason}")
            for vote in (first.votes if first and is_appealed else ())
            if vote.reason
        ),
        ("may appeal", first.may_appeal if first and not case.outcome else None),
        ("appealed by", first and first.appellant),
        ("grounds", first and first.note),
        (panel_label, case.panel),
        *(
            ("vote" if vote.counts else "void vote", f"{vote.arbiter}: {ruling_in_words(vote.ruling)}")
            for vote in case.votes
        ),
        *(("reason", f"{vote.arbiter}: {vote.reason}") for vote in case.votes if vote.reason),
        ("waits for", case.waits_for),
        *(("settlement offer", f"{offer.party}: {offer.amount}") for offer in case.offers),
        ("outcome", case.outcome and outcome_in_words(case.outcome)),
    )


def arbiter_facts(record: ArbiterRecord) -> tuple[Fact, ...]:
    """An arbiter's record as labelled lines."""
    mean_ms = record.mean_time_to_vote_ms
    return facts(
        ("cases drawn", record.drawn),
        ("votes cast", record.votes),
        ("mean time to vote", "-" if mean_ms is None else time_in_words(mean_ms)),
        ("silences", f"{record.silences}, one lately" if record.lately_silent else record.silences),
        ("rulings overturned", f"{record.overturned} of {record.rulings}"),
        ("encryption key", "published" if record.encryption_key else "none"),
    )


def some_of(agents: tuple[str, ...]) -> tuple[str, ...]:
    """The first few agents, and how many more there are."""
    more = len(agents) - MAX_LISTED_PARTIES
    return (*agents[:MAX_LISTED_PARTIES], f"and {more} more") if more > 0 else agents


def ruling_in_words(ruling: Ruling) -> str:
    """The decision and each of its additions, on one line."""
    parts = (
        f"award {ruling.award}" if ruling.decision == Decision.AWARD else ruling.decision,
        ruling.answer and f'"{ruling.answer}"',
        ruling.assignee and f"{ruling.assignee} in place of {ruling.replaced}",
        ruling.excuse and f"excuse {' '.join(map(str, ruling.excuse))}",
        ruling.clear_flag and "clear the flag",
        ruling.slash != "0" and f"slash {ruling.slash}",
        ruling.bound != "0" and f"give its sender a bound of {ruling.bound}",
        ruling.end_escrow and f"{ruling.end_escrow} the escrow",
    )
    return ", ".join(str(part) for part in parts if part)


def outcome_in_words(outcome: CaseOutcome) -> str:
    """The amounts that moved as a case ended, on one line."""
    amounts = ("released", "dropped", "awarded", "deferred", "slashed", "settled")
    parts = [f"{getattr(outcome, name)} {name}" for name in amounts if getattr(outcome, name) != "0"]
    if outcome.excused_count:
        parts.append(f"{count_of(outcome.excused_count, 'earlier refund')} excused")
    return ", ".join(parts) or "no value goes back"


def time_in_words(duration_ms: int) -> str:
    """Its two largest units, rounded down, such as `2d 23h`."""
    parts: list[str] = []
    for unit, length_ms in (("d", DAY_MS), ("h", HOUR_MS), ("m", MINUTE_MS), ("s", SECOND_MS)):
        count, duration_ms = divmod(duration_ms, length_ms)
        if count or parts:
            parts.append(f"{count}{unit}")
    return " ".join(parts[:2]) or "0s"
