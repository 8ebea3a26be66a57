"""The ledger does what the naive model does."""

from collections import defaultdict
from collections.abc import Iterator

from refundnet_protocol.ledger.cases.reasons import CASE_ENDED, CASE_OPENED
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks.cases import overdue_cases
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.history import Checker, Committed, History, Question, Read
from refundnet_testnet.checks.naive import gates
from refundnet_testnet.checks.naive.book import Book, is_refund


def same_verdicts(history: History) -> Iterator[str]:
    """Each refund has the naive model's verdict, flag, remainder, loop charge and use of the bound. A
    refusal's path exists.
    """
    book = Book(history)
    for entry in book.before_each_entry():
        if (entry.clock_ms, entry.epoch) != (book.clock_ms, book.epoch):
            yield f"entry {entry.sequence} is dated {entry.clock_ms} ms; the commits give {book.clock_ms}"
        if not isinstance(entry, Receipt) or not is_refund(entry):
            continue
        refund = detail_of(entry)
        if gates.asked(book, entry) != (refund.original_transaction_id, refund.sender, refund.amount):
            yield f"receipt {entry.sequence} is for another refund than its action asks for"
            continue
        given, expected = gates.judgement_in(entry), gates.judge(book, entry)
        if given != expected:
            fields = [name for name in given._fields if getattr(given, name) != getattr(expected, name)]
            has, model = (", ".join(f"{n} {getattr(each, n)}" for n in fields) for each in (given, expected))
            yield f"receipt {entry.sequence} ({entry.verdict}) has {has}; the model gives {model}"
        elif entry.verdict is Verdict.CYCLE_DETECTED and not _names_a_way_back(book, entry):
            yield f"receipt {entry.sequence} names a path that is not there, or was unknown to its signer"


def _names_a_way_back(book: Book, receipt: Receipt) -> bool:
    refund = detail_of(receipt)
    held = {each.held.entry.sequence: each.held for each in book.hearings.values() if each.held}
    edges = [book.edges.get(sequence) or held[sequence] for sequence in refund.caused_by]
    agents = [refund.receiver, *(edge.receiver for edge in edges)]
    return (
        [edge.sender for edge in edges] == agents[:-1]
        # A very long path is cut short.
        and (
            len(edges) < refund.path_edge_count
            or (tuple(agents) == refund.path and agents[-1] == refund.sender)
        )
        and all(map(book.graph.is_live, edges))
        and (not refund.flagged or all(gates.could_know(receipt, edge) for edge in edges))
    )


def same_halts(history: History) -> Iterator[str]:
    """A case halts those whom the rules name, and ends by itself exactly when its time is up."""
    book = Book(history)
    for commit in history.commits:
        book.begin(commit)
        for entry in commit.entries:
            hearing = None if isinstance(entry, Receipt) else book.hearings.get(entry.subject)
            if entry.kind == CASE_OPENED.name and not isinstance(entry, Receipt):
                if set(detail_of(entry).halted) != (hearing.halted if hearing else set()):
                    yield f"notice {entry.sequence} halts other agents than the model does"
            # A case that became moot in one commit ends in the next, however late that comes.
            elif entry.kind == CASE_ENDED.name and hearing and not detail_of(entry).moot:
                is_due = book.clock_ms >= hearing.voided_at_ms
                if (detail_of(entry).state == "VOIDED") != (is_due and not hearing.is_ruled):
                    yield f"notice {entry.sequence} ends a case that is due at {hearing.voided_at_ms} ms"
            book.note(entry)
        for case in overdue_cases(book, commit):
            yield f"case {case.hex()[:12]} is still open at height {commit.height}, after its time"


def same_operations(history: History) -> Iterator[str]:
    """A commit judges each operation in it that is new and in time, and answers each new action."""
    book = Book(history)
    judged: set[bytes] = set()
    used: dict[tuple[bytes, str], Receipt] = {}
    for commit in history.commits:
        book.begin(commit)
        valid_epochs, due = range(book.epoch - book.policy.operation_epochs + 1, book.epoch + 1), []
        for operation in (each for block in commit.blocks for each in block.operations):
            if (
                operation.id not in judged
                and operation.epoch in valid_epochs
                and operation.seen < commit.height
                # A receipt cannot be dated until the commits have a time.
                and (commit.timestamp_ms or not book.rules.dated_entries)
            ):
                judged.add(operation.id)
                due.append(operation.id)
        if tuple(due) != commit.judged:
            yield f"height {commit.height} judged {len(commit.judged)} operations; the model has {len(due)}"
        yield from _same_actions(commit, used)
        for entry in commit.entries:
            book.note(entry)


def _same_actions(commit: Committed, used: dict[tuple[bytes, str], Receipt]) -> Iterator[str]:
    carried = {each.id: each for block in commit.blocks for each in block.operations}
    receipts = {(each.operation, each.position): each for each in commit.entries if isinstance(each, Receipt)}
    for operation in map(carried.__getitem__, commit.judged):
        for position, (key, action) in enumerate(operation.actions):
            first, receipt = used.get((operation.signer, key)), receipts.pop((operation.id, position), None)
            name = f"action {position} of operation {operation.id.hex()[:12]}"
            if first and _is_for(first, action):
                if receipt:
                    yield f"{name} repeats receipt {first.sequence}, and got a new receipt"
            elif (
                not receipt
                or not _is_for(receipt, action)
                or (receipt.signer, receipt.key) != (operation.signer, key)
            ):
                yield f"{name} got no receipt of its own"
            elif (receipt.verdict is Verdict.IDEMPOTENCY_CONFLICT) != bool(first):
                yield f"{name} got {receipt.verdict}, under a key that was {'used' if first else 'free'}"
            elif not first and not receipt.retryable:
                used[operation.signer, key] = receipt
    for receipt in receipts.values():
        yield f"receipt {receipt.sequence} answers no action that its commit judged"


def _is_for(receipt: Receipt, action: object) -> bool:
    # Tuples of different types can be equal, as a claim and a confirmation of one trade are.
    judged = action_of(receipt)
    return type(judged) is type(action) and judged == action


def reads_agree(history: History) -> Iterator[str]:
    """Each read is right for one of the heights at which its node may have answered."""
    starting: defaultdict[int, list[Read]] = defaultdict(list)
    for read in history.reads:
        starting[read.heights.start].append(read)
    book = Book(history)
    unmatched = [read for read in starting[0] if read.answer != _answer(book, read)]
    for commit in book.after_each_commit():
        unmatched = [
            read
            for read in unmatched + starting.pop(commit.height, [])
            if commit.height not in read.heights or read.answer != _answer(book, read)
        ]
    for read in unmatched:
        heights = f"{read.heights.start} to {read.heights[-1]}"
        yield f"node {read.node} misread {read.question} of {read.about.hex()[:12]} at heights {heights}"


def _answer(book: Book, read: Read) -> object:
    if read.question is Question.REMAINING:
        return book.deals[read.about].remaining if read.about in book.deals else None
    if read.question is Question.HALTED:
        return book.is_halted(read.about)
    asset = next(asset.name for asset in book.policy.assets if asset.bound is not None)
    members = book.graph.subgraph(read.about, asset)
    return tuple(sorted(members)), book.graph.volume(members, asset)


CHECKERS: dict[str, Checker] = {
    "same_operations": same_operations,
    "same_verdicts": same_verdicts,
    "same_halts": same_halts,
    "reads_agree": reads_agree,
}
