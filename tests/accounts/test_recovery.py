import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger import deadlines
from refundnet_protocol.ledger.accounts.records import account_of
from refundnet_protocol.ledger.accounts.recovery import CancelRecovery, Freeze, Recover, Unfreeze
from refundnet_protocol.ledger.cases.actions import AddEvidence, Settle
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.trades import EscrowTerms
from tests.accounts.keys import guard, hire, rotate, vote
from tests.ledger.world import World, agent

RECOVER = Recover(agent("new"))


@pytest.fixture
def world():
    world = World(balances={"A": 1000, "B": 1000})
    assert guard(world, "A").cause == "recovery_set"
    return world


def gives(world, name):
    return world.do(name, Give("credit", agent("X"), 1), account="A").cause


def test_a_threshold_freezes_at_once_and_the_freeze_expires(world):
    hire(world, "A", "till")
    assert vote(world, "A", Freeze(), ["g1", "g1"]).detail.vote_count == 1
    assert gives(world, "A") == "given"
    frozen = vote(world, "A", Freeze(), ["g3"])
    assert frozen.detail.frozen_until_ms == frozen.clock_ms + 6 * DAY_MS
    world.wait(6 * DAY_MS - 1)
    assert [gives(world, "A"), gives(world, "till"), rotate(world, "A", "thief").cause] == ["frozen"] * 3
    world.wait(1)
    assert [gives(world, "A"), gives(world, "till")] == ["given"] * 2


def test_an_old_vote_does_not_count(world):
    vote(world, "A", Freeze(), ["g1"])
    world.wait("3d")
    assert vote(world, "A", Freeze(), ["g2"]).cause == "recovery_vote_counted"


def test_the_key_is_replaced_after_the_delay_and_not_before(world):
    hire(world, "A", "till")
    vote(world, "A", Recover(agent("other")), ["g3"])
    assert vote(world, "A", RECOVER, ["g1"]).detail.vote_count == 1
    assert vote(world, "A", RECOVER, ["g2"]).cause == "recovery_started"
    world.wait(3 * DAY_MS - 1)
    assert vote(world, "A", RECOVER, ["g3", "g1"]).cause == "recovery_started"
    assert [gives(world, name) for name in ("A", "till", "new")] == ["given", "given", "unknown_key"]
    (notice,) = world.wait(1).entries
    assert notice.kind == "key_recovered" and agent("g3") in notice.audience
    assert [gives(world, name) for name in ("A", "till", "new")] == ["key_removed", "key_removed", "given"]


def test_a_thief_cannot_get_round_the_delay(world):
    assert guard(world, "A", ["accomplice"], 1, "1s").cause == "recovery_change_queued"
    world.wait(3 * DAY_MS - 1)
    vote(world, "A", RECOVER, ["g1"])
    hire(world, "A", "new"), hire(world, "A", "spare")
    assert vote(world, "A", RECOVER, ["g2"]).cause == "recovery_started"
    assert rotate(world, "A", "thief").reason.accepted
    assert guard(world, "A", [], 0, by="thief").cause == "being_recovered"
    assert hire(world, "A", "g1", by="thief").cause == "key_in_use"
    for action in (CancelRecovery(), Unfreeze(), Recover(agent("accomplice"))):
        assert world.do("thief", action, account="A").cause == "not_a_recovery_key"
    world.wait("3d")
    assert [gives(world, name) for name in ("thief", "spare", "new")] == [
        "key_removed",
        "key_removed",
        "given",
    ]
    assert account_of(world.state, agent("A")).recovery.threshold == 2


def test_a_freeze_drops_a_change_of_recovery_keys_and_lasts_until_the_new_key(world):
    guard(world, "A", [], 0)
    vote(world, "A", Freeze())
    world.wait("5d")
    vote(world, "A", RECOVER)
    world.wait(3 * DAY_MS - 1)
    assert gives(world, "A") == "frozen"
    world.wait(1)
    assert [gives(world, "A"), gives(world, "new")] == ["key_removed", "given"]


def test_the_owner_changes_recovery_keys_after_the_old_delay(world):
    guard(world, "A", ["h"], 1, "1h")
    world.wait("2d")
    assert vote(world, "A", Freeze(), ["h"]).cause == "unknown_key"
    world.wait("1d")
    assert vote(world, "A", Freeze()).cause == "unknown_key"
    assert vote(world, "A", Freeze(), ["h"]).cause == "frozen"


def test_recovery_keys_can_undo_their_own_work(world):
    assert {vote(world, "A", each).cause for each in (Unfreeze(), CancelRecovery())} == {"nothing_to_undo"}
    for action in (Freeze(), RECOVER, CancelRecovery(), Unfreeze()):
        assert vote(world, "A", action).verdict == "KEYS_CHANGED"
    assert world.wait("4d").entries == ()
    assert gives(world, "A") == "given"


@pytest.mark.parametrize(
    ("motion", "cause", "next_owner"),
    [(CancelRecovery(), "change_cancelled", None), (Recover(agent("other")), "recovery_started", "other")],
)
def test_one_more_vote_for_a_started_recovery_wipes_no_vote_against_it(world, motion, cause, next_owner):
    vote(world, "A", RECOVER, ["g1", "g3"])
    vote(world, "A", motion, ["g1"])
    assert vote(world, "A", RECOVER, ["g3"]).cause == "recovery_started"
    assert vote(world, "A", motion, ["g2"]).cause == cause
    assert account_of(world.state, agent("A")).next_owner == (next_owner and agent(next_owner))


def test_one_more_vote_for_a_started_recovery_takes_back_that_keys_own_vote_against_it(world):
    vote(world, "A", RECOVER)
    vote(world, "A", CancelRecovery(), ["g3"])
    vote(world, "A", RECOVER, ["g3"])
    assert vote(world, "A", CancelRecovery(), ["g2"]).detail.vote_count == 1


def test_a_freeze_pauses_no_time_lock_and_blocks_no_award(world):
    waiting = world.trade("B", "A", 100, escrow=EscrowTerms(DAY_MS))
    disputed = world.trade("B", "A", 100, escrow=EscrowTerms(9 * DAY_MS))
    vote(world, "A", Freeze())
    world.rule(world.do("B", Dispute(disputed)).detail.case, Decision.AWARD, award=100)
    world.wait("1d")
    assert world.state.get(ESCROWS, waiting).state == "VOIDED"
    assert [world.claim("B", trade).detail.amount for trade in (waiting, disputed)] == [100, 100]


@pytest.mark.parametrize("motion", [Freeze(), RECOVER])
def test_a_recovery_key_can_dispute_meanwhile_and_never_spend(world, motion):
    signed = world.signed_trade("A", "B", 100)
    assert world.do("g3", RecordTrade(signed), account="A").cause == "recovery_key"
    vote(world, "A", motion)
    assert world.do("g3", RecordTrade(signed), account="A").reason.accepted
    case = world.do("g3", Dispute(signed.trade.id), account="A").detail.case
    assert world.do("g3", AddEvidence(case, bytes(32)), account="A").reason.accepted
    escrow = RecordTrade(world.signed_trade("A", "B", 100, escrow=EscrowTerms(DAY_MS)))
    refused = [world.do("g3", action, account="A").cause for action in (Settle(case, 0), escrow)]
    assert {gives(world, "g3"), *refused} == {"recovery_key"}


def test_a_recovery_that_a_busy_commit_carried_over_still_stops_the_old_key(world, monkeypatch):
    vote(world, "A", RECOVER)
    monkeypatch.setattr(deadlines, "fire_due", lambda *_: True)
    world.wait("3d")
    assert gives(world, "A") == "key_removed"


@pytest.mark.parametrize(("keys", "threshold"), [(["g1"], 0), (["g1"], 2), (["g1", "g1"], 1), ([], 1)])
def test_a_threshold_that_makes_no_sense_cannot_be_signed(world, keys, threshold):
    with pytest.raises(Malformed, match=r"threshold|twice"):
        guard(world, "B", keys, threshold)
