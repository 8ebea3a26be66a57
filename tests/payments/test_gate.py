"""The pure gate, against its table."""

from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refundnet_protocol.ledger.payments.facts import (
    Attempt,
    Authority,
    Delivery,
    Facts,
    Fulfillment,
    Observation,
    PayoutState,
    RailStatus,
    Remedy,
    Retry,
    standing,
)
from refundnet_protocol.ledger.payments.findings import (
    AuthorityFinding,
    EvidenceFinding,
    Finality,
    Findings,
    RetryFinding,
)
from refundnet_protocol.ledger.payments.gate import RULES, decide, rule_for

RAIL, BANK, WALLET, OWNER = (name.ljust(32) for name in (b"rail", b"bank", b"wallet", b"owner"))
ATTEMPT = Attempt(WALLET, 100, bytes(32))
TRIED = Facts(100, Authority((WALLET,)), 0, (RAIL, BANK), (ATTEMPT,))

# authority, evidence, finality, retry, fulfillment. The first row that matches decides.
TABLE = """
revoked,expired  *             *                                        *        *              STOP
unknown          *             *                                        *        *              HOLD
*                none          not_started                              *        *              ALLOW
*                unsettled     *                                        *        *              HOLD
*                contradicted  *                                        *        *              HOLD
*                *             pending,unknown,unreconciled,not_started *        *              RECONCILE
*                *             failed                                   granted  *              ALLOW
*                *             failed                                   refused  *              STOP
*                *             failed                                   *        *              HOLD
*                *             committed                                *        unknown        RECONCILE
*                *             committed                                *        not_delivered  COMPENSATE
*                *             committed                                *        *              STOP
"""


def test_every_combination_of_findings_gets_the_tables_decision():
    rows = [line.split() for line in TABLE.strip().splitlines()]
    used = Counter()
    for found in product(AuthorityFinding, EvidenceFinding, Finality, RetryFinding, Fulfillment):
        expected = next(
            row[-1]
            for row in rows
            if all(cell == "*" or value in cell.split(",") for cell, value in zip(row, found, strict=False))
        )
        rule = rule_for(Findings(*found))
        assert rule.decision == expected, found
        used[rule.name] += 1
    assert used.keys() == {rule.name for rule in RULES}
    assert used.total() == 4 * 5 * 6 * 4 * 6


def test_every_decision_that_waits_names_the_missing_proof():
    for rule in RULES:
        assert (rule.missing is None) == (rule.decision in ("ALLOW", "STOP")), rule.name


@pytest.mark.parametrize(
    ("reports", "evidence", "finality"),
    [
        ("", "none", "unreconciled"),
        ("wallet unknown", "agreed", "unknown"),
        ("wallet unknown, rail failed", "agreed", "failed"),
        ("wallet unknown, owner failed", "agreed", "failed"),
        ("rail unknown, wallet failed", "agreed", "unknown"),
        ("rail unknown, wallet paid", "agreed", "committed"),
        ("wallet pending, rail failed", "settled", "failed"),
        ("rail pending, wallet failed", "settled", "pending"),
        ("wallet pending, owner failed", "unsettled", "unknown"),
        ("wallet failed, rail paid", "settled", "committed"),
        ("bank failed, rail paid", "settled", "committed"),
        ("rail failed, bank paid", "contradicted", "unknown"),
        ("wallet failed, owner paid", "contradicted", "unknown"),
        ("rail pending, bank paid, wallet failed", "contradicted", "unknown"),
        ("wallet pending, wallet failed", "agreed", "failed"),
        ("wallet failed, wallet unknown", "agreed", "unknown"),
        ("wallet failed, wallet paid", "settled", "committed"),
        ("wallet paid, wallet unknown", "agreed", "committed"),
        ("wallet paid, wallet pending, rail failed", "contradicted", "unknown"),
        ("wallet paid, wallet failed", "contradicted", "unknown"),
        ("wallet paid, wallet failed, wallet paid", "settled", "committed"),
        ("wallet paid, wallet failed correction", "settled", "failed"),
    ],
)
def test_reports_on_an_attempt_are_weighed_by_the_declared_order(reports, evidence, finality):
    words = [report.split() for report in reports.split(", ") if report]
    said = [Observation(w[0].encode().ljust(32), 1, RailStatus(w[1]), len(w) == 3) for w in words]
    found = decide(TRIED._replace(observations=tuple(said))).findings
    assert (found.evidence, found.finality) == (evidence, finality)


FRESH = TRIED._replace(attempts=())
GRANTED = TRIED._replace(observations=(Observation(RAIL, 1, RailStatus.FAILED),), retry=Retry(1, True))


@pytest.mark.parametrize(
    "facts",
    [
        FRESH._replace(authority=None),
        FRESH._replace(authority=Authority(())),
        FRESH._replace(authority=Authority((WALLET,), 5), now_ms=None),
        FRESH._replace(authority=Authority((WALLET,), 5), now_ms=5),
        FRESH._replace(retry=Retry(0, True)),
        FRESH._replace(deliveries=(Delivery(RAIL, Fulfillment.DELIVERED),)),
        FRESH._replace(remedy=Remedy(Fulfillment.REFUNDED, 100)),
        FRESH._replace(payout=PayoutState.PAID),
        FRESH._replace(payout=PayoutState.ACKNOWLEDGED),
        GRANTED._replace(attempts=(), retry=Retry(0, True)),
        GRANTED._replace(attempts=(ATTEMPT, ATTEMPT)),
        GRANTED._replace(attempts=(ATTEMPT._replace(amount=101),)),
        GRANTED._replace(retry=Retry(2, True)),
        GRANTED._replace(remedy=Remedy(Fulfillment.REFUNDED, 100)),
        GRANTED._replace(payout=PayoutState.CLOSED),
    ],
)
def test_missing_or_contradictory_facts_never_allow(facts):
    assert decide(FRESH).decision == decide(GRANTED).decision == "ALLOW"
    assert decide(facts).decision != "ALLOW"


_reports = st.builds(
    Observation,
    st.sampled_from([RAIL, BANK, WALLET, OWNER]),
    st.integers(0, 2),
    st.sampled_from(RailStatus),
    st.booleans(),
)


@given(st.lists(_reports, max_size=10))
def test_the_ledgers_compacted_reports_decide_as_the_whole_list_does(reports):
    kept = ()
    for report in reports:
        kept = standing((*kept, report))
    facts = GRANTED._replace(attempts=(ATTEMPT, ATTEMPT), retry=Retry(2, True))
    assert decide(facts._replace(observations=kept)) == decide(facts._replace(observations=tuple(reports)))
    assert max(Counter((each.source, each.attempt) for each in kept).values(), default=0) <= 2
