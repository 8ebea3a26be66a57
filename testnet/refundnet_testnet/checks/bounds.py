"""Halts and sponsors cannot be turned on others, a payment goes back once, and a full bound is announced."""

from collections.abc import Iterator

from refundnet_protocol.ledger.log import Notice, Receipt
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book
from refundnet_testnet.checks.naive.facts import Edge
from refundnet_testnet.checks.naive.gates import same_payment
from refundnet_testnet.checks.naive.sponsors import sponsors_bound

# The bound that a notice is of (None unless it is a named subgraph's), its volume, and who hears.
_Warning = tuple[str | None, int, frozenset[bytes]]


def bystanders_are_spared(history: History) -> Iterator[str]:
    """A one-sided refund, or one past an own bound, halts only its sender. Nobody is halted for another's
    refund twice in a bound window.

    It reads whom each case halted from the log, and not from the model.
    """
    book = Book(history)
    held: dict[bytes, Receipt] = {}
    last_ms: dict[bytes, int] = {}
    for entry in book.before_each_entry():
        if isinstance(entry, Receipt):
            if entry.verdict is Verdict.HELD_FOR_ARBITRATION and book.rules.halts_spare_bystanders:
                held[detail_of(entry).case] = entry
            continue
        if entry.kind != "case_opened" or (receipt := held.pop(entry.subject, None)) is None:
            continue
        refund, halted = detail_of(receipt), set(detail_of(entry).halted)
        passes_own = refund.own_bound and refund.bound_used + refund.amount > refund.own_bound
        if not halted:
            yield f"notice {entry.sequence} holds a refund, and halts nobody"
        elif (refund.receiver is None or passes_own) and halted != {refund.sender}:
            yield f"notice {entry.sequence} halts others for a one-sided refund, or for an own bound"
        for agent in sorted(halted - {refund.sender}):
            if agent in last_ms and entry.clock_ms < last_ms[agent] + book.policy.bound_window_ms:
                yield f"notice {entry.sequence} halts an agent for another's refund twice in one window"
            elif book.graph.own_bound(agent, entry.asset or "") and not book.hearings[entry.subject].named:
                yield f"notice {entry.sequence} halts an agent that has its own bound, with a linked group"
            last_ms[agent] = entry.clock_ms


def sponsors_keep_their_place(history: History) -> Iterator[str]:
    """A sponsor admits an arbiter, or an agent that has traded or left, only with its consent. It grants
    bounds only to its own agents, up to its own.
    """
    book = Book(history)
    consents: dict[bytes, bytes] = {}
    walked_out: set[bytes] = set()
    traded: set[bytes] = set()
    for entry in book.before_each_entry():
        if not isinstance(entry, Receipt) or not entry.reason.accepted:
            continue
        if entry.kind == "record_trade":
            trade = action_of(entry).signed.trade
            traded.update((trade.payer, trade.payee))
        elif entry.kind == "join":
            consents[entry.signer] = action_of(entry).sponsor
        elif entry.kind == "leave":
            consents.pop(entry.signer, None)
            if entry.signer in book.graph.sponsors:
                walked_out.add(entry.signer)
        elif entry.kind in ("admit", "set_bound"):
            action = action_of(entry)
            agent, amount = action.agent, action.bound if entry.kind == "admit" else action.amount
            is_member = agent not in book.dismissed and book.graph.sponsors.get(agent) == entry.signer
            if amount and amount > sponsors_bound(book.policy, entry.signer, action.asset):
                yield f"receipt {entry.sequence} grants more than the sponsor's own bound"
            if entry.kind == "set_bound":
                if not is_member:
                    yield f"receipt {entry.sequence} sets the bound of another's agent"
                continue
            has_consented = consents.get(agent) == entry.signer
            if has_consented:
                del consents[agent]
            elif book.rules.joining_needs_consent and not is_member:
                has_traded = agent in traded
                if has_traded or agent in walked_out or agent in book.policy.arbiters:
                    yield f"receipt {entry.sequence} admits an agent that had to consent, and did not"
            walked_out.discard(agent)


def one_payment_once(history: History) -> Iterator[str]:
    """A payee's refund never takes what has gone back on two records of one payment past its amount."""
    book = Book(history)
    for entry in book.after_each_entry():
        if (
            isinstance(entry, Receipt)
            and entry.sequence in book.edges
            and book.rules.one_payment_per_reference
        ):
            deal = book.deals[book.edges[entry.sequence].trade]
            for other in same_payment(book, deal):
                if (total := deal.returned + other.returned) > deal.trade.amount:
                    yield f"receipt {entry.sequence} has {total} go back on a payment of {deal.trade.amount}"


def full_bounds_are_announced(history: History) -> Iterator[str]:
    """A notice goes to those under each bound that an approval takes past 80%, and there is no other."""
    book = Book(history)
    named_ms: dict[tuple[str, str], int] = {}
    for commit in history.commits:
        book.begin(commit)
        due: list[_Warning] = []
        for entry in commit.entries:
            if isinstance(entry, Notice) and entry.kind == "bound_nearly_used":
                given = (detail_of(entry).subgraph, detail_of(entry).volume, frozenset(entry.audience))
                if given in due:
                    due.remove(given)
                else:
                    yield f"notice {entry.sequence} warns of a bound that no refund just took past 80%"
            elif isinstance(entry, Receipt) and entry.verdict is Verdict.REFUND_APPROVED:
                due += _warnings(book, book.edge_of(entry), named_ms) if book.rules.warns_of_bounds else ()
            book.note(entry)
        if due:
            yield f"height {commit.height} takes a bound past 80%, and has no notice of it"


def _warnings(book: Book, edge: Edge, named_ms: dict[tuple[str, str], int]) -> Iterator[_Warning]:
    graph, asset = book.graph, edge.asset
    if bound := graph.limit(edge):
        before = [graph.subgraph(end, asset) for end in graph.ends(edge)]
        below = {each for group in before if 5 * graph.volume(group, asset) <= 4 * bound for each in group}
        graph.add(edge)
        after = {frozenset(graph.subgraph(end, asset)) for end in graph.ends(edge)}
        volumes = [(graph.volume(group, asset), group & below) for group in after]
        graph.remove(edge)
        yield from ((None, volume, told) for volume, told in volumes if told and 5 * volume > 4 * bound)
    for named in graph.groups(edge):
        volume = sum(each.amount for each in graph.sent(named, asset))
        last_ms = named_ms.get((named.name, asset))
        is_due = last_ms is None or book.clock_ms - last_ms >= book.policy.bound_window_ms // 10
        if is_due and 5 * volume <= 4 * named.bound < 5 * (volume + edge.amount):
            named_ms[named.name, asset] = book.clock_ms
            told = frozenset(filter(None, (named.sponsor, edge.sender, *named.members)))
            yield named.name, volume + edge.amount, told


CHECKERS: dict[str, Checker] = {
    "bystanders_are_spared": bystanders_are_spared,
    "sponsors_keep_their_place": sponsors_keep_their_place,
    "one_payment_once": one_payment_once,
    "full_bounds_are_announced": full_bounds_are_announced,
}
