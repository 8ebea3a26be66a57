"""What can go round a ring, and what a loop's refusal does to its signer."""

from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import pairwise

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks.decoding import detail_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book, is_refund
from refundnet_testnet.checks.naive.facts import Edge
from refundnet_testnet.checks.naive.graph import Graph


def rings_are_bounded(history: History) -> Iterator[str]:
    """In one asset, a ring's weakest hop carries no more than its members' allowances add up to.

    This reads no charge. Only a new edge raises what a ring carries, so it checks every ring through each.
    """
    book = Book(history)
    for entry in book.after_each_entry():
        edge = book.edges.get(entry.sequence)
        if edge is None or edge.receiver is None or not book.graph.is_live(edge):
            continue
        hops, allowances = _reached_from(book.graph, edge)
        for carried in sorted({total for out in hops.values() for total in out.values()}):
            if carried > hops.get(edge.sender, Counter())[edge.receiver]:
                break
            least = _least_allowance(hops, allowances, edge.receiver, edge.sender, carried)
            if least is not None and carried > least:
                yield f"entry {entry.sequence} sends {carried} round a ring whose allowances come to {least}"
                break


def _reached_from(graph: Graph, edge: Edge) -> tuple[dict[bytes, Counter[bytes]], dict[bytes, int]]:
    """For each agent downstream: what it has sent to whom, and the most allowance that it has had."""
    hops: dict[bytes, Counter[bytes]] = {}
    allowances = {}
    queue = [edge.receiver] if edge.receiver else []
    for agent in queue:
        if agent not in hops:
            sent = [each for each in graph.live(agent, edge.asset) if each.sender == agent and not each.held]
            hops[agent], allowances[agent] = Counter(), max((each.allowance for each in sent), default=0)
            for each in sent:
                if each.receiver:
                    hops[agent][each.receiver] += each.amount
            queue += hops[agent]
    return hops, allowances


def _least_allowance(
    hops: dict[bytes, Counter[bytes]],
    allowances: dict[bytes, int],
    source: bytes,
    target: bytes,
    carried: int,
) -> int | None:
    """The least sum of allowances along any path whose every hop carries that much."""
    waiting, done = [(allowances[source], source)], set()
    while waiting:
        total, agent = heappop(waiting)
        if agent == target:
            return total
        if agent not in done:
            done.add(agent)
            for onward, amount in hops[agent].items():
                if amount >= carried:
                    heappush(waiting, (total + allowances[onward], onward))
    return None


def one_flag_per_trade(history: History) -> Iterator[str]:
    """A signer is flagged once for a trade."""
    flagged = set()
    for entry, rules in history.entries_with_rules():
        if rules.one_flag_per_trade and isinstance(entry, Receipt) and is_refund(entry):
            refund = detail_of(entry)
            if refund.flagged and (entry.signer, refund.original_transaction_id) in flagged:
                yield f"receipt {entry.sequence} flags its signer again for the same trade"
            elif refund.flagged:
                flagged.add((entry.signer, refund.original_transaction_id))


def retry_times(history: History) -> Iterator[str]:
    """A loop's refusal says when a hop of its path, or enough of its sender's charges, is gone."""
    book = Book(history)
    for entry in book.before_each_entry():
        if isinstance(entry, Receipt) and entry.verdict is Verdict.CYCLE_DETECTED:
            due_ms = _retry_at_ms(book, entry) if book.rules.loop_refusals_give_a_time else FOREVER_MS
            if entry.retry_at_ms != (max(due_ms, book.clock_ms) if due_ms < FOREVER_MS else None):
                yield f"receipt {entry.sequence} says to retry at {entry.retry_at_ms}; the model, at {due_ms}"


def _retry_at_ms(book: Book, receipt: Receipt) -> int:
    graph, policy, refused = book.graph, book.policy, book.edge_of(receipt)

    def gone_ms(edge: Edge) -> int:
        return edge.entry.clock_ms + (2 * policy.panel_timeout_ms if edge.held else policy.cycle_window_ms)

    times = []
    for one, other in pairwise(detail_of(receipt).path):
        edges = [edge for asset in policy.assets for edge in graph.live(one, asset.name)]
        hop = [edge for edge in edges if (edge.sender, edge.receiver) == (one, other)]
        # A faulty ledger can name a hop that has gone already.
        times.append(max(map(gone_ms, hop), default=book.clock_ms))
    allowance = graph.allowance(refused.sender, refused.asset)
    wanted = graph.charged(refused.sender, refused.asset) + graph.charge(refused)
    for edge in graph.live(refused.sender, refused.asset):
        if allowance and edge.sender == refused.sender and edge.loop_charge and not edge.held:
            wanted -= edge.loop_charge
            if wanted <= allowance:
                times.append(gone_ms(edge))
    return min(times)


CHECKERS: dict[str, Checker] = {
    "rings_are_bounded": rings_are_bounded,
    "one_flag_per_trade": one_flag_per_trade,
    "retry_times": retry_times,
}
