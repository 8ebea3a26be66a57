"""The invariants of appeals against rulings, arbiters' records, sealed evidence and cases' histories."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from refundnet_protocol.ledger.cases import sealed
from refundnet_protocol.ledger.cases.arbiters import record_of
from refundnet_protocol.ledger.cases.history import PAGE_ENTRIES, history_digest
from refundnet_protocol.ledger.cases.reasons import OFFERED
from refundnet_protocol.ledger.cases.records import SEAL_BYTES, Ruling
from refundnet_protocol.ledger.log import HISTORY, Notice, Receipt
from refundnet_testnet.checks.cases import SEATINGS
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book

_STEPS = ("add_evidence", "vote")


@dataclass
class _Trial:
    kind: str = ""
    panel: tuple[bytes, ...] = ()
    sat: set[bytes] = field(default_factory=set)
    votes: dict[bytes, Ruling] = field(default_factory=dict)
    first: Ruling | None = None
    may_appeal: set[bytes] = field(default_factory=set)
    is_appealed: bool = False
    deadline_ms: int = 0

    def has_majority_for(self, ruling: Ruling) -> bool:
        return 2 * list(self.votes.values()).count(ruling) > len(self.panel)


def one_appeal(history: History) -> Iterator[str]:
    """Only a dispute's ruling waits, for its window or its losers' waivers, and has at most one appeal.

    That goes to a larger panel of those who have not sat. Without their majority, the first ruling stands.
    """
    book, trials = Book(history), defaultdict[bytes | None, _Trial](_Trial)
    for entry in book.before_each_entry():
        trial = trials[entry.subject]
        if isinstance(entry, Receipt):
            if entry.kind == "vote" and entry.reason.accepted:
                if trial.first and not trial.is_appealed:
                    yield f"receipt {entry.sequence} takes a vote after the ruling"
                trial.votes[entry.signer] = action_of(entry).ruling
        elif entry.kind in SEATINGS:
            seated = detail_of(entry)
            if entry.kind == "appeal_opened":
                if trial.first is None or trial.is_appealed or entry.clock_ms >= trial.deadline_ms:
                    yield f"notice {entry.sequence} opens an appeal that nobody had"
                if len(seated.panel) <= len(trial.panel) or not trial.sat.isdisjoint(seated.panel):
                    yield f"notice {entry.sequence} seats no larger panel of arbiters who have not sat"
                yield from _waits_for(book, entry, book.policy.panel_timeout_ms)
                trial.is_appealed, trial.deadline_ms = True, seated.deadline_ms
            trial.kind, trial.panel, trial.votes = seated.kind, seated.panel, {}
            trial.sat.update(seated.panel)
        elif entry.kind == "ruling_given":
            if trial.kind != "dispute" or trial.first:
                yield f"notice {entry.sequence} makes a ruling wait that cannot be appealed"
            yield from _waits_for(book, entry, book.policy.appeal_window_ms)
            given = detail_of(entry)
            trial.first, trial.may_appeal, trial.deadline_ms = (
                given.ruling,
                set(given.may_appeal),
                given.deadline_ms,
            )
        elif entry.kind == "case_ended" and trial.first and (ruling := detail_of(entry).ruling):
            if trial.is_appealed and trial.has_majority_for(ruling):
                continue
            if ruling != trial.first:
                yield f"notice {entry.sequence} changes a ruling without a majority on appeal"
            if entry.clock_ms < trial.deadline_ms and (
                trial.is_appealed or not trial.may_appeal <= _waivers(history, entry.subject)
            ):
                yield f"notice {entry.sequence} gives effect to a ruling before its time"


def _waits_for(book: Book, notice: Notice, duration_ms: int) -> Iterator[str]:
    """Only an escrow's latest end may cut a wait short."""
    given_ms = detail_of(notice).deadline_ms - notice.clock_ms
    has_escrow = book.deals[detail_of(notice).trade].trade.terms.escrow is not None
    if given_ms > duration_ms or (given_ms < duration_ms and not has_escrow):
        yield f"notice {notice.sequence} gives {given_ms} ms, and the policy gives {duration_ms}"


def _waivers(history: History, case: bytes) -> set[bytes]:
    waivers = (each for each in history.receipts() if each.kind == "waive_appeal" and each.reason.accepted)
    return {each.signer for each in waivers if each.subject == case}


def records_follow_the_log(history: History) -> Iterator[str]:
    """Each arbiter's draws, votes, time and overturned rulings are those that the log shows."""
    counts = defaultdict[bytes, Counter[str]](Counter)
    drawn_ms: dict[bytes | None, int] = {}
    trials = defaultdict[bytes | None, _Trial](_Trial)
    # By case: who made the majority for a ruling that waited.
    majorities: dict[bytes | None, list[bytes]] = {}
    for entry, rules in history.entries_with_rules():
        trial = trials[entry.subject]
        if isinstance(entry, Receipt):
            if entry.kind == "vote" and entry.reason.accepted:
                trial.votes[entry.signer] = action_of(entry).ruling
                if entry.subject in drawn_ms:
                    counts[entry.signer].update(votes=1, voting_ms=entry.clock_ms - drawn_ms[entry.subject])
        elif entry.kind in SEATINGS:
            if trial.first:
                majorities[entry.subject] = [
                    each for each, cast in trial.votes.items() if cast == trial.first
                ]
            trial.votes = {}
            if rules.arbiters_have_records:
                drawn_ms[entry.subject] = entry.clock_ms
                for arbiter in detail_of(entry).panel:
                    counts[arbiter]["drawn"] += 1
        elif entry.kind == "ruling_given":
            trial.first = detail_of(entry).ruling
        elif entry.kind == "case_ended" and trial.first and (ruling := detail_of(entry).ruling):
            is_changed = ruling._replace(excuse=()) != trial.first._replace(excuse=())
            for arbiter in majorities[entry.subject] if is_changed else ():
                counts[arbiter]["overturned"] += 1
    if history.ledger is None or history.ledger.height != history.commits[-1].height:
        return
    for arbiter, logged in counts.items():
        record = record_of(history.ledger.state, arbiter)
        for name in ("drawn", "votes", "voting_ms", "overturned"):
            if getattr(record, name) != logged[name]:
                yield f"{arbiter.hex()[:12]} has a false record: its {name} in the log is {logged[name]}"


def evidence_stays_in_its_case(history: History) -> Iterator[str]:
    """A file is sealed only to the present keys of its case's readers, and within its giver's allowance."""
    keys: dict[bytes, bytes] = {}
    # By case: its parties and its present panel.
    readers = defaultdict[bytes | None, set[bytes]](set)
    givers: dict[int, bytes] = {}
    sealed_bytes: Counter[tuple[bytes | None, bytes]] = Counter()
    panels: dict[bytes | None, tuple[bytes, ...]] = {}
    for entry in history.entries():
        if not isinstance(entry, Receipt):
            if entry.kind in (*SEATINGS, "case_queued"):
                panel = getattr(detail_of(entry), "panel", ())
                readers[entry.subject] = set(entry.audience) - (
                    set(panels.get(entry.subject, ())) - set(panel)
                )
                panels[entry.subject] = panel
        elif not entry.reason.accepted:
            continue
        elif entry.kind == "dispute":
            readers[entry.subject].add(entry.signer)
        elif entry.kind == "publish_encryption_key":
            keys[entry.signer] = action_of(entry).key
        elif entry.kind == "add_evidence" and (file := action_of(entry).sealed):
            givers[entry.sequence] = entry.signer
            sealed_bytes[entry.subject, entry.signer] += file.size_bytes - SEAL_BYTES
            if sealed_bytes[entry.subject, entry.signer] > sealed.SIDE_ALLOWANCE_BYTES:
                yield f"receipt {entry.sequence} takes a file past its giver's allowance"
        elif entry.kind == "share_evidence":
            _, item, (reader, key, _) = action_of(entry)
            if keys.get(reader) != key or reader not in (*readers[entry.subject], givers[item]):
                yield f"receipt {entry.sequence} seals a file to a key that no reader of its case has"


def histories_are_hashed_whole(history: History) -> Iterator[str]:
    """A case's end holds the hash of all its entries. Each page that an agent's step filled was hashed then.

    Which other entries belong to a case is read from the ledger, as a pack's writer reads it.
    """
    if history.ledger is None:
        return
    # By case and sequence: whether the step came under rules that hash pages.
    steps = defaultdict[bytes | None, dict[int, bool]](dict)
    for entry, rules in history.entries_with_rules():
        if isinstance(entry, Receipt):
            if entry.reason is OFFERED or (entry.kind in _STEPS and entry.reason.accepted):
                steps[entry.subject][entry.sequence] = rules.case_histories_are_paged
        elif entry.kind == "case_ended" and entry.height <= history.ledger.height:
            filed = (int.from_bytes(key) for key, _ in history.ledger.state.walk(HISTORY, entry.subject))
            own, ended = steps[entry.subject], detail_of(entry)
            sequences = sorted({*own, *(each for each in filed if each < entry.sequence)})
            least = 0
            for count, sequence in enumerate(sequences, 1):
                least += own.get(sequence, False) and count >= (least + 1) * PAGE_ENTRIES
            most = len(sequences) // PAGE_ENTRIES if rules.case_histories_are_paged else 0
            if not least <= (pages := ended.history_page_count) <= most:
                yield f"notice {entry.sequence} has {pages} pages for a history of {len(sequences)} entries"
            elif ended.history != history_digest(sequences, pages):
                yield f"notice {entry.sequence} holds another hash than that of its case's history"


CHECKERS: dict[str, Checker] = {
    "one_appeal": one_appeal,
    "records_follow_the_log": records_follow_the_log,
    "evidence_stays_in_its_case": evidence_stays_in_its_case,
    "histories_are_hashed_whole": histories_are_hashed_whole,
}
