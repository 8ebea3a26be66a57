from concurrent.futures import ThreadPoolExecutor

import pytest

from refundnet.mcp.limits import Budget, OverLimit, Spend
from tests.mcp.hosts import limits


def spend(name, amount, at_ms=0, account="a"):
    return Spend(account, "credit", name, amount, at_ms)


@pytest.fixture
def budget(tmp_path):
    return Budget(tmp_path / "spending.db", limits("100", window_ms=1000))


def test_spenders_at_once_never_pass_the_budget(budget):
    def attempt(number):
        try:
            return bool(Budget(budget.path, budget.limits).reserve(spend(str(number), "30")))
        except OverLimit:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(16))) == 3


def test_a_retry_counts_once_and_its_refusal_does_not_free_the_pending_call(budget):
    budget.reserve(spend("same", "60"))
    retry = budget.reserve(spend("same", "70"))
    assert budget.left("a", "credit", 0) == "30"
    budget.release(retry)
    assert budget.left("a", "credit", 0) == "40"


def test_a_spend_counts_for_one_window_even_through_a_node_that_is_behind(budget):
    budget.reserve(spend("first", "60", at_ms=5000))
    budget.reserve(spend("stale", "30", at_ms=10))
    assert [budget.left("a", "credit", at_ms) for at_ms in (5999, 6000)] == ["10", "100"]
    assert budget.left("another", "credit", 5999) == "100"
