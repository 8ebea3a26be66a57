"""The worst graphs for the cycle and bound gates: how long can one agent keep a node's ledger busy?"""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, combinations, count, pairwise, product, starmap
from math import isqrt

from refundnet_protocol.durations import MINUTE_MS
from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import ZERO_DIGEST, digest
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.graph.edges import add as add_edge
from refundnet_protocol.ledger.log import LOG, Notice, Receipt, encode_entry
from refundnet_protocol.ledger.offers import OFFER_EXPIRED
from refundnet_protocol.ledger.records import TradeRecord, save_trade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import Terms, TradeKind
from refundnet_protocol.limits import MAX_ACTIONS
from refundnet_protocol.operation import Keyed, Operation
from refundnet_testnet.bench.past import BOUND_UNITS, Past, scratch_past
from refundnet_testnet.bench.rig import Figures
from refundnet_testnet.network.founding import ASSET

_LAYERS = 10
_numbers = count()


def measure(edges: int) -> Figures:
    """In each graph agent 0 reaches the last agent, which then sends back."""
    side, width = isqrt(2 * edges) + 1, isqrt(edges // _LAYERS) or 1
    last_of_layers = (_LAYERS + 1) * width + 1
    layers = [[0], *(range(at, at + width) for at in range(1, last_of_layers, width)), [last_of_layers]]
    graphs: dict[str, tuple[Iterable[tuple[int, int]], int]] = {
        "chain": (pairwise(range(edges + 1)), edges),
        "hub": (((0, spoke) for spoke in range(1, edges + 1)), edges),
        "mesh": (combinations(range(side), 2), side - 1),
        # A mesh with no short cut, so that the search must cross all of it.
        "layers": (chain.from_iterable(starmap(product, pairwise(layers))), last_of_layers),
    }
    rows = []
    for name, (pairs, last) in graphs.items():
        with scratch_past(1) as past:
            _plant(past, pairs)
            cases = {
                "one refund that closes a loop": (last, [0], 1),
                f"{MAX_ACTIONS} such in one operation": (last, [0] * MAX_ACTIONS, 1),
                "one refund past the bound": (0, [last + 1], BOUND_UNITS),
            }
            rows += [
                {"graph": name, "edges": edges, "case": case, **_time(past, *each)}
                for case, each in cases.items()
            ]
    return {"graphs": rows}


def _plant(past: Past, pairs: Iterable[tuple[int, int]]) -> None:
    """Only the edges, each with a blank log entry to date it. The gates read no more of earlier refunds."""
    state = past.ledger.state
    for sender, receiver in pairs:
        when = (state.log_length, state.height, state.clock_ms)
        state.put(
            LOG,
            ordered(state.log_length),
            encode_entry(Notice(*when, state.epoch, OFFER_EXPIRED.name, ZERO_DIGEST, None, (), b"")),
        )
        state.log_length += 1
        add_edge(state, Edge(*when, _id(sender), _id(receiver), ASSET, 1), excused=False)
    past.commit_planted()


def _time(past: Past, sender: int, receivers: Sequence[int], amount: int) -> Figures:
    # Long enough to refill the allowance for large searches.
    past.wait(MINUTE_MS)
    operation, started = _refunds(past, sender, receivers, amount), time.process_time()
    entries = past.run([operation])
    cpu_ms = round(1000 * (time.process_time() - started), 1)
    return {
        "cpu_ms": cpu_ms,
        "verdicts": Counter(str(each.verdict) for each in entries if isinstance(each, Receipt)),
    }


def _refunds(past: Past, sender: int, receivers: Sequence[int], amount: int) -> Operation:
    """The refunds are unsigned, and their trades are put straight into the ledger."""
    state, actions = past.ledger.state, []
    for receiver in receivers:
        trade, parties = _id(next(_numbers)), (_id(receiver), _id(sender))
        save_trade(state, TradeRecord(trade, TradeKind.EXTERNAL, *parties, ASSET, amount, Terms(), "", 0, 0))
        actions.append(Keyed(trade.hex(), Refund(trade, amount)))
    return Operation(trade, _id(sender), state.epoch, state.height, tuple(actions), trade)


def _id(number: int) -> bytes:
    return digest(b"bench-id/1", number.to_bytes(8))
