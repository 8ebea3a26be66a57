"""Appeals and sealed evidence among agents that do everything, and in the simulator's stories."""

import pytest

from refundnet_protocol.ledger.cases import appeals, arbiters, lifecycle, sealed
from refundnet_protocol.ledger.cases.records import CASES, SealedFile
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.policy import policy_from_dict
from refundnet_testnet.checks import check, panels
from refundnet_testnet.workload import draw_policy
from refundnet_testnet.workload.panels import STORIES
from refundnet_testnet.workload.solo import run_solo
from tests.ledger.crowd import Crowd
from tests.ledger.test_random_walks import Walk
from tests.ledger.world import ARBITERS, key_of
from tests.packs.test_any_history import summaries_of

SEEDS = [seed for seed in range(30) if draw_policy(seed).appeal_window_ms]


class Litigants(Crowd):
    def next_actions(self):
        if self.chance(0.35):
            return super().next_actions()
        return self.actions_named(
            self.one(
                *self.IN_CASES,
                "appeal_ruling",
                "dispute",
                "dispute",
                "vote",
                "vote",
                "add_evidence",
                "record_trade",
            )
        )

    def policy(self, base):
        appeal = {
            "appeal_window": self.one("1d", "1d", "30d"),
            "panel_size": 1,
            "panel_timeout": "3d",
            "arbiters": [key_of(name).id for name in ARBITERS],
        }
        return policy_from_dict(appeal, super().policy(base))

    def appeal_ruling(self):
        case = self.recent(CASES, lambda case: case.is_open and case.first_ruling)
        return case and ([self.one(*case.parties)], case.id)

    waive_appeal = appeal_ruling

    def publish_encryption_key(self):
        return (case := self.open_case()) and (case.audience, bytes(32))

    def name_readers(self):
        return (case := self.recent(CASES)) and ([self.one(*case.audience)], case.id)

    def dispute(self):
        return (trade := self.recent(TRADES)) and ([self.one(*trade.parties)], trade.id)

    def add_evidence(self):
        return (fields := super().add_evidence()) and (*fields, "", SealedFile(16, (bytes(32),)))

    def share_evidence(self):
        if files := list(self.state.walk(sealed._SEALED_ITEMS)):
            item, case = self.one(*files)
            audience = self.state.need(CASES, case).audience
            box = sealed.SealedKey(self.one(*audience), bytes(32), bytes(sealed.BOX_BYTES))
            return [self.one(*audience)], case, int.from_bytes(item), box
        return None


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 60), marks=pytest.mark.long)])
def test_no_walk_of_litigants_breaks_a_rule_or_fails_to_end(seeds):
    accepted = set()
    for seed in seeds:
        history = Walk(seed, crowd=Litigants).run(200)
        assert [line for checker in panels.CHECKERS.values() for line in checker(history)] == []
        accepted |= {each.kind for each in history.receipts() if each.reason.accepted}
    assert accepted >= set(Crowd.IN_CASES)


def test_stories_break_no_invariant_and_reach_each_end_of_an_appeal():
    causes, reheard = set(), set()
    for seed in SEEDS[:3]:
        history = run_solo(seed, stories=STORIES)
        assert check(history) == []
        assert any("RULING_APPEALED" in summary for kind, summary in summaries_of(history) if kind == "case")
        causes |= {receipt.cause for receipt in history.receipts()}
        firsts = [case.first_ruling for _, case in history.ledger.state.walk(CASES)]
        reheard |= {each.was_reheard for each in firsts if each and each.appellant}
    assert causes >= {"waived", "appealed", "ruling_appealed", "already_decided", "shared", "not_a_reader"}
    assert reheard == {True, False}


def everybody(state, case):
    agents = (*case.parties, *state.policy.arbiters)
    return tuple(sealed.Reader(each, state.get(sealed.ENCRYPTION_KEYS, each)) for each in agents)


@pytest.mark.parametrize(
    ("checker", "fault"),
    [
        ("one_appeal", (appeals, "_who_has_sat", lambda *_: set())),
        ("one_appeal", (lifecycle, "clipped_ms", lambda state, case, at_ms: at_ms + 1)),
        ("records_follow_the_log", (arbiters, "note_overturned", lambda *_: None)),
        ("evidence_stays_in_its_case", (sealed, "readers_of", everybody)),
        ("evidence_stays_in_its_case", (sealed, "has_room", lambda *_: True)),
    ],
)
def test_checker_sees_its_fault(checker, fault, monkeypatch):
    monkeypatch.setattr(*fault)
    assert any(list(panels.CHECKERS[checker](run_solo(seed, stories=STORIES))) for seed in SEEDS)
