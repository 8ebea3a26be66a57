"""Each checker of the ledger's rules catches a bug that is planted in the real ledger."""

from functools import partial

import pytest

from refundnet_protocol.ledger import machine, outcomes, recording, records
from refundnet_protocol.ledger.cases import lifecycle
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.membership import admission, changes
from refundnet_protocol.ledger.refunds import approval, bounds, gates, halting, loops
from refundnet_protocol.policy import AdmissionMode, NamedBound, NamedSubgraph
from refundnet_testnet.checks import check
from refundnet_testnet.workload import draw_policy, membership, refunds, solo
from refundnet_testnet.workload.solo import run_solo
from refundnet_testnet.workload.stage import ASSET, key_of

STORIES = {**refunds.STORIES, membership.sponsored_dust: 3}
POLICY = draw_policy(0)._replace(
    named_subgraphs=(NamedSubgraph("a", (), (NamedBound(ASSET, 1000),), key_of("sponsor-a").public),),
    epoch_length_ms=1000,
    operation_epochs=4,
    cycle_window_ms=4000,
    bound_window_ms=5000,
    panel_timeout_ms=1500,
)


def never(*arguments):
    return None


def altered(function, alter):
    return lambda *arguments: alter(function(*arguments))


def halt_sender_only(state, record, misfit, sender, amount):
    return bounds.Breach((sender,), (), tuple(named.name for named in misfit.named))


def forget_the_held(record):
    return record.amount - record.returned


def never_early(standing):
    return machine.Standing.READY if standing is machine.Standing.EARLY else standing


BUGS = {
    "no cycle gate": (loops, "find_loop", never, {"no_cycle", "same_verdicts"}),
    "no count of refunds": (gates, "_no_refund_slot", never, {"never_over_refunded", "same_verdicts"}),
    "halts stop nobody": (gates, "_halted", never, {"same_verdicts"}),
    "no linked bound": (
        bounds,
        "fit",
        altered(bounds.fit, lambda fit: fit._replace(linked=None)),
        {"within_bounds"},
    ),
    "no named bound": (
        bounds,
        "fit",
        altered(bounds.fit, lambda fit: fit._replace(named=())),
        {"within_bounds"},
    ),
    "only the sender is halted": (halting, "breach", halt_sender_only, {"same_halts"}),
    "a halt never ends": (lifecycle, "replace_panel", never, {"same_halts"}),
    "edges never age": (edges, "expire", never, {"same_verdicts"}),
    "nobody is flagged": (outcomes.Call, "could_know", never, {"same_verdicts"}),
    "a held amount is not reserved": (
        records.TradeRecord,
        "remaining",
        property(forget_the_held),
        {"same_verdicts", "reads_agree"},
    ),
    "the hash leaves out the past": (approval, "edge_hash", lambda *_: bytes(32), {"dependency_hashes"}),
    "keys are forgotten": (machine.Ledger, "receipt_by_key", never, {"counted_once", "same_operations"}),
    "nothing expires": (machine.Ledger, "has_expired", never, {"expired_is_final", "same_operations"}),
    "nothing is early": (
        machine.Ledger,
        "_standing",
        altered(machine.Ledger._standing, never_early),
        {"causal_order", "same_operations"},
    ),
}


def broken(monkeypatch, policy=POLICY, stories=STORIES):
    monkeypatch.setattr(solo, "draw_policy", lambda *_: policy)
    return {violation.invariant for violation in check(run_solo(0, 24_000, stories))}


def test_the_ledger_as_it_is_breaks_nothing(monkeypatch):
    assert broken(monkeypatch) == set()


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    *planted, invariants = BUGS[bug]
    monkeypatch.setattr(*planted)
    assert broken(monkeypatch) >= invariants


def test_a_refund_sent_back_is_caught_where_no_cycle_gate_would_stop_it(monkeypatch):
    monkeypatch.setattr(gates, "_sent_back", never)
    assert "never_over_refunded" in broken(monkeypatch, POLICY._replace(cycle_window_ms=0), {refunds.race: 1})


def test_a_quorum_too_large_for_a_change_is_caught(monkeypatch):
    monkeypatch.setattr(changes, "quorum_of", partial(max, 2))
    assert "changed_by_quorum" in broken(monkeypatch, stories=membership.STORIES)


def test_trade_without_a_sponsor_is_caught(monkeypatch):
    monkeypatch.setattr(admission, "is_known", lambda *_: True)
    monkeypatch.setattr(recording, "may_trade", lambda *_: True)
    assert "only_admitted_trade" in broken(monkeypatch, POLICY._replace(admission=AdmissionMode.SPONSORED))
