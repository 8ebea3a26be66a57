"""The offline runner leaves out the ledger's bookkeeping, and must never differ from it in a verdict."""

import os
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refundnet.replay.history import Judgement, PastTrade, ReadOptions, Row, read_history
from refundnet.replay.offline import run_offline
from refundnet.replay.rules import OwnBound, Rules
from refundnet.replay.state import UnstoredState
from refundnet.replay.summary import busiest_agents
from refundnet_protocol.durations import DAY_MS, FOREVER_MS
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.envelope import Carrier, Keyed, Operation
from refundnet_protocol.ledger.graph.edges import EXCUSED
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import SignedTrade, Terms, Trade, TradeKind
from refundnet_protocol.policy import AgentBounds, Asset, NamedBound, Policy
from refundnet_protocol.store import MemoryStore
from refundnet_testnet.histories import history_lines, write_history

# Its licence is not stated, so it is not part of the project.
ALPHA = Path(os.environ.get("REFUNDNET_ALPHA") or Path(__file__).parents[3] / "shared/data/alpha-refunds.csv")


def through_whole_ledger(rows, rules):
    names = list(dict.fromkeys(name for row in rows for name in (row.sender, row.receiver)))
    keys = {name: number.to_bytes(32) for number, name in enumerate(names, 1)}
    allowances = dict(rules.loop_allowances)
    assets = tuple(
        Asset(name, 18, dict(rules.bounds).get(name), loop_allowance=allowances.get(name, 0))
        for name in {row.trade.asset for row in rows}
    )
    own = tuple(
        AgentBounds(keys[each.agent], (NamedBound(each.asset, each.bound),))
        for each in rules.own_bounds
        if each.agent in keys
    )
    policy = rules.policy._replace(assets=assets, agent_bounds=own, max_clock_gap_ms=FOREVER_MS)
    store = MemoryStore()
    ledger = Ledger(Genesis("whole", (), policy, protocol_version=rules.protocol_version), store)

    def operation(row, epoch):
        past = row.trade
        trade = Trade(
            network=ledger.state.network,
            kind=TradeKind.EXTERNAL,
            payer=keys[past.payer],
            payee=keys[past.payee],
            asset=past.asset,
            amount=past.amount,
            terms=Terms(max_refunds=past.max_refunds),
            record_by_ms=FOREVER_MS,
            reference=str(past.row),
        )
        record = [Keyed(f"t{row.number}", RecordTrade(SignedTrade(trade, b"", b"")))] * row.opens_trade
        actions = (*record, Keyed(f"r{row.number}", Refund(trade.id, row.amount)))
        return Operation(row.number.to_bytes(32), keys[row.sender], epoch, ledger.height, actions, b"")

    def named(agents):
        return tuple(names[int.from_bytes(agent) - 1] for agent in agents)

    for time_ms, together in groupby(rows, lambda row: row.time_ms):
        clock_ms = time_ms - rows[0].time_ms
        operations = {row: operation(row, clock_ms // policy.epoch_length_ms) for row in together}
        block = Carrier(0, 0, (), list(operations.values()))
        ledger.execute(ledger.height + 1, clock_ms + 1, ZERO_DIGEST, 0, [block])
        store.apply(ledger.take_writes())
        for row, sent in operations.items():
            receipt = ledger.receipts(sent.id)[-1]
            detail, held = receipt.detail, receipt.verdict == "HELD_FOR_ARBITRATION"
            halted = tuple(sorted(named(ledger.state.need(CASES, detail.case).halted))) if held else ()
            yield Judgement(
                row=row,
                verdict=receipt.verdict,
                cause=receipt.cause,
                flagged=detail.flagged,
                path=named(detail.path),
                halted=halted,
                loop_charge=detail.loop_charge if receipt.verdict == "REFUND_APPROVED" else None,
            )


@st.composite
def histories(draw):
    rows, trades, time_ms = [], {}, 0
    chance = draw(st.randoms(use_true_random=True))
    for number in range(1, 61):
        time_ms += chance.choice([0, 0, 1, 10_000, DAY_MS, 3 * DAY_MS, 6 * DAY_MS])
        sender, receiver = chance.sample("abcdef", 2)
        amount, name = chance.choice([1, 10, 40, 60]), str(chance.randrange(max(0, number - 4), number + 1))
        first = PastTrade(number, name, receiver, sender, chance.choice("xxy"), chance.choice([amount, 50]))
        first = first._replace(max_refunds=chance.choice([1, 1, 3]))
        rows.append(Row(number, time_ms, trades.setdefault(name, first), sender, receiver, amount))
    return rows


WINDOWS_MS = st.sampled_from([DAY_MS, 7 * DAY_MS, 30 * DAY_MS, FOREVER_MS])


@settings(max_examples=50)
@given(
    histories(),
    WINDOWS_MS | st.just(0),
    WINDOWS_MS,
    st.sampled_from([(), (("x", 50),), (("x", 100), ("y", 70))]),
    st.sampled_from(
        [
            {"protocol_version": 1},
            {"protocol_version": 2},
            {"protocol_version": 2, "loop_allowances": (("x", 30), ("y", 5))},
            {
                "protocol_version": 2,
                "loop_allowances": (("x", 20),),
                "own_bounds": (OwnBound("a", "x", 150),),
            },
        ]
    ),
)
def test_offline_verdicts_flags_paths_and_halts_are_the_whole_ledgers(rows, cycle_ms, bound_ms, bounds, more):
    rules = Rules(Policy(cycle_window_ms=cycle_ms, bound_window_ms=bound_ms), bounds, **more)
    assert list(run_offline(rows, rules)) == list(through_whole_ledger(rows, rules))


@pytest.mark.skipif(not ALPHA.exists(), reason="set REFUNDNET_ALPHA to the Bitcoin Alpha history")
@pytest.mark.parametrize(
    ("rules", "counts"),
    [
        (Rules(Policy()), (1445, 91, 0, 0)),
        (Rules(Policy(cycle_window_ms=FOREVER_MS)), (1388, 148, 0, 0)),
        (Rules(Policy(), (("", 600 * 10**18),)), (1326, 90, 19, 101)),
    ],
)
def test_a_real_history_gives_the_counts_of_a_brute_force_reading(rules, counts):
    found = Counter(each.verdict for each in run_offline(read_history(ALPHA, ReadOptions()).rows, rules))
    verdicts = ("REFUND_APPROVED", "CYCLE_DETECTED", "HELD_FOR_ARBITRATION", "SUBGRAPH_HALTED")
    assert tuple(found[verdict] for verdict in verdicts) == counts


def test_the_busiest_volume_is_the_highest_in_any_window(tmp_path):
    write_history(tmp_path / "history.csv", 300, seed=1)
    judged = list(run_offline(read_history(tmp_path / "history.csv", ReadOptions()).rows, Rules(Policy())))
    rows = [each.row for each in judged if each.verdict == "REFUND_APPROVED"]
    highest = max(
        sum(
            r.amount
            for r in rows
            if 0 <= last.time_ms - r.time_ms < 30 * DAY_MS and name in (r.sender, r.receiver)
        )
        for last in rows
        for name in (last.sender, last.receiver)
    )
    (busiest,) = busiest_agents(judged, 30 * DAY_MS).values()
    assert busiest.volume == highest
    assert 3 * highest <= busiest.suggested_bound < 3.3 * highest


def test_a_generated_history_depends_only_on_its_seed():
    assert list(history_lines(50, 1)) == list(history_lines(50, 1)) != list(history_lines(50, 2))


@given(st.lists(st.tuples(st.sampled_from([b"0", b"1", b"10", b"11", b"2"]), st.booleans()), min_size=20))
@settings(max_examples=25)
def test_the_unstored_state_scans_as_the_ledgers_own_does(changes):
    states = UnstoredState(Policy(), 1), State(Genesis("whole", (), Policy()), MemoryStore())
    for key, keep in changes:
        for state in states:
            state.put(EXCUSED, key, True) if keep else state.delete(EXCUSED, key)
        for prefix, after in ((b"", None), (b"", key), (b"1", None)):
            ours, theirs = (state.scan(EXCUSED, prefix, after=after, limit=3) for state in states)
            assert ours == theirs
