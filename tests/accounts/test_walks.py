"""Walks in which every action is signed by owners, workers, recovery keys and keys that are gone."""

import pytest

from refundnet_protocol.durations import DAY_MS, MINUTE_MS
from refundnet_protocol.ledger.accounts.access import Who
from refundnet_protocol.ledger.accounts.records import Limit, account_of
from refundnet_protocol.ledger.actions import action_kind
from refundnet_protocol.ledger.offers import WAITING
from refundnet_protocol.ledger.rights import right_of, worker_actions
from refundnet_testnet.checks import accounts
from tests.ledger.crowd import AGENTS, Crowd
from tests.ledger.test_random_walks import Walk
from tests.ledger.world import agent

WORKERS = (agent("till"), agent("clerk"))
GUARDS = (agent("g1"), agent("g2"))


class Keyholders(Crowd):
    def next_actions(self):
        if self.chance(0.65):
            return super().next_actions()
        return self.actions_named(self.one(*self.OF_ACCOUNTS, "add_key", "add_key"))

    def key_for(self, account, action):
        keys = account_of(self.state, account)
        if self.is_careful:
            key = keys.owner
        elif right_of(action_kind(action).name).who is Who.RECOVERY:
            key = self.one(*GUARDS)
        elif self.chance(0.1):
            key = self.one(account, *WORKERS, *GUARDS)
        else:
            key = self.one(keys.owner, keys.owner, *keys.workers)
        return key

    def holder(self, wanted=lambda account: True):
        return self.one(*[each for each in AGENTS if wanted(account_of(self.state, each))] or AGENTS)

    def add_key(self):
        limits = (Limit("credit", self.one("0", "60", "200")),)
        spans = self.one(MINUTE_MS, DAY_MS), self.one(None, 2 * DAY_MS)
        return [self.anyone()], self.one(*WORKERS), tuple(worker_actions()), limits, *spans

    def remove_key(self):
        return [self.holder(lambda account: account.workers)], self.one(*WORKERS)

    def rotate_key(self):
        account = self.anyone()
        return [account], self.state.network, account, self.draw.randbytes(32), bytes(64), self.chance(0.3)

    def set_recovery(self):
        return [self.anyone()], GUARDS, self.one(1, 1, 2), self.one(MINUTE_MS, DAY_MS)

    def freeze(self):
        return ([self.holder(lambda account: account.recovery)] * 2,)

    def unfreeze(self):
        return ([self.holder(lambda account: account.is_frozen(self.state.clock_ms))] * 2,)

    def recover(self):
        return *self.freeze(), self.draw.randbytes(32)

    def cancel_recovery(self):
        return ([self.holder(lambda account: account.due_ms)] * 2,)

    def set_name(self):
        return [self.anyone()], self.one("", "Shop", "guild", "Two  spaces")

    def propose(self):
        signers, signed = self.record_trade()
        return signers, signed.trade, signed.trade.payee, bytes(64)

    def decline_offer(self):
        for place, offer in self.state.scan(WAITING, limit=1):
            return [place[:32]], offer
        return None

    def welcome(self):
        return [self.anyone()], self.anyone(), self.chance(0.8)


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 40), marks=pytest.mark.long)])
def test_no_walk_with_many_keys_passes_a_limit_breaks_a_rule_or_fails_to_end(seeds):
    accepted = set()
    for seed in seeds:
        history = Walk(seed, crowd=Keyholders).run(250)
        assert [*accounts.within_key_limits(history), *accounts.recovered_by_threshold(history)] == []
        accepted |= {each.kind for each in history.receipts() if each.reason.accepted}
    assert accepted >= set(Crowd.OF_ACCOUNTS)
