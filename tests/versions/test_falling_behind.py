"""Random runs in which ageing and the restart of time locks are often behind, since their limits are 1."""

from dataclasses import replace

import pytest

from refundnet_protocol import versions
from refundnet_testnet.checks import model
from refundnet_testnet.sim.run import simulate
from tests.ledger.test_random_walks import Walk


@pytest.fixture(autouse=True)
def least_limits(monkeypatch):
    least = replace(versions.rules_of(2), unparked_per_deadline=1, aged_edges_per_commit=1)
    monkeypatch.setitem(versions._RULES, 2, least)


class HurriedWalk(Walk):
    """It never expects a commit to do nothing but judge one action."""

    def commit_alone(self, operation):
        self.commit([operation])


def test_the_model_gives_every_verdict_of_a_ledger_that_is_behind():
    causes = set()
    for seed in range(4):
        history = HurriedWalk(seed).run(400)
        assert list(model.same_verdicts(history)) == []
        causes.update(each.cause for each in history.receipts())
    assert "edges_ageing" in causes


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_a_simulated_network_that_is_behind_keeps_every_invariant(seed):
    assert not simulate(seed).violations
