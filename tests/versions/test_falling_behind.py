"""The checkers on runs in which ageing or the restart of time locks is behind, since their limits are 1."""

from dataclasses import replace
from random import Random

import pytest

from refundnet_protocol import versions
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowMode, TradeKind
from refundnet_testnet.checks import model
from refundnet_testnet.sim.run import simulate
from refundnet_testnet.workload.stage import ASSET
from tests.ledger.test_random_walks import Walk
from tests.model.test_ledger_equals_model import AGENTS, USUAL, Refunds, Rulings, assets


@pytest.fixture(autouse=True)
def least_limits(monkeypatch):
    least = replace(versions.rules_of(2), unparked_per_deadline=1, aged_edges_per_commit=1)
    monkeypatch.setitem(versions._RULES, 2, least)


class HurriedWalk(Walk):
    """It never expects a commit to do nothing but judge one action."""

    def commit_alone(self, operation):
        self.commit([operation])


@pytest.mark.parametrize("seed", range(2))
def test_a_walk_that_is_behind_splits_no_two_ledgers_and_has_the_models_verdicts(seed):
    assert list(model.same_verdicts(HurriedWalk(seed).run(400))) == []


@pytest.mark.parametrize("cycle_window_ms", [0, 2000, 9000])
def test_the_model_refuses_and_approves_what_a_ledger_that_is_behind_does(cycle_window_ms):
    draw, run = Random(0), Refunds()
    policy = USUAL._replace(assets=assets(10, 4), cycle_window_ms=cycle_window_ms, bound_window_ms=5000)
    run.found(policy, [], 2)
    for _ in range(8):
        for _ in range(12):
            payer, payee = draw.sample(AGENTS, 2)
            record = run.trade(payer, payee, 6)
            run.act(payee, record, Refund(run.trades[-1].id, draw.choice((1, 1, 2, 6)), hold=False))
        run.now_ms += draw.choice((2000, 5000, 9000))
        run.restart()
    run.teardown()
    assert "edges_ageing" in {each.cause for each in run.solo.history.receipts()}


def test_time_locks_that_restart_one_in_each_commit_keep_every_invariant():
    run, (payer, payee, partner, other) = Rulings(), AGENTS[:4]
    run.found(USUAL._replace(assets=assets(10, 0), panel_timeout_ms=3000), [], 2)
    for _ in range(6):
        run.escrow((payer, payee), 1, EscrowMode.AUCTION, 1, False)
    escrows = [each.id for each in run.trades]
    for receiver in (payee, other):
        run.edge((receiver, partner), 6, TradeKind.EXTERNAL, ASSET, 1, {})
    parked = []
    for _ in range(20):
        run.now_ms += 1000
        run.restart()
        run.commit()
        held = [run.solo.ledger.state.need(ESCROWS, each) for each in escrows]
        parked.append(sum(not each.has_ended and each.scheduled_ms == each.last_call_ms for each in held))
    run.teardown()
    assert set(parked) == set(range(7)) and all(each.has_ended for each in held)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_a_simulated_network_that_is_behind_keeps_every_invariant(seed):
    assert not simulate(seed).violations
