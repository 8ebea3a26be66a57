"""Seeded walks over every action at once, with the clock, changes of policy, restarts and dry runs.

For a long run: `python -m tests.ledger.test_random_walks FIRST_SEED SECONDS`.
"""

import sys
import time
from collections import Counter
from contextlib import suppress
from random import Random

from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.durations import DAY_MS, MINUTE_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Balance, Genesis
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger import log, money
from refundnet_protocol.ledger import reserves as backed
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME, action_kind
from refundnet_protocol.ledger.agents import AGENTS as AGENT_RECORDS
from refundnet_protocol.ledger.cases import rulings
from refundnet_protocol.ledger.cases.records import CASES, DECISIONS
from refundnet_protocol.ledger.claims import Claim, claimable
from refundnet_protocol.ledger.envelope import Carrier, Keyed, Operation
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.payments.payouts import is_contested
from refundnet_protocol.ledger.payments.records import PAYMENTS
from refundnet_protocol.ledger.requests.actions import WINDOWS
from refundnet_protocol.ledger.requests.records import THREADS, Block
from refundnet_protocol.ledger.state import Table
from refundnet_protocol.policy import policy_from_dict
from refundnet_protocol.schema import codec
from refundnet_protocol.store import MemoryStore
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION
from refundnet_testnet.checks import (
    History,
    bounds,
    cases,
    escrow,
    loops,
    payments,
    refunds,
    reserves,
    threads,
)
from refundnet_testnet.checks.history import Committed
from tests.ledger.crowd import AGENTS, Crowd
from tests.ledger.world import ARBITERS, key_of, seats
from tests.payments.tokens import USDC

CHECKERS = refunds.CHECKERS | escrow.CHECKERS | cases.CHECKERS | threads.CHECKERS | payments.CHECKERS
CHECKERS |= bounds.CHECKERS | loops.CHECKERS | reserves.CHECKERS
MODULES = [module for name, module in sys.modules.items() if name.startswith("refundnet_protocol.ledger")]
TABLES = {each.name: each for module in MODULES for each in vars(module).values() if isinstance(each, Table)}
TABLES |= {window.table.name: window.table for window in WINDOWS}
# A refusal may write its receipt, a flag, and the breaker's count of bounces with its deadline.
REFUSALS_WRITE = {
    f"ledger_{name}"
    for name in ("head", "log", "keys", "operations", "spans", "flags", "bounces", "cooldowns", "deadlines")
} | {"ledger_flagged_trades"}


class Walk:
    """Two ledgers that must agree. One serves dry runs and stores late; the other restarts often."""

    def __init__(self, seed, version=NEWEST_VERSION, crowd=Crowd):
        self.draw = Random(seed)
        self.crowd = crowd(self.draw)
        asset = {"decimals": 0, "issuer": key_of("issuer").id}
        base = {"assets": {"credit": asset, "gold": asset}, "max_clock_gap": "forever"}
        if version > OLDEST_VERSION:
            base["assets"]["usdc"] = USDC
        policy = self.crowd.policy(policy_from_dict(base | {"arbiters": [key_of(n).id for n in ARBITERS]}))
        funds = (("credit", 400), ("gold", MAX_UNITS // len(AGENTS)))
        balances = tuple(Balance(each, *fund) for each in AGENTS for fund in funds)
        policy = policy_from_dict({"admission": "open"}, policy)
        self.genesis = Genesis("walk", seats(("v0", "v1")), policy, balances, version)
        self.store, self.mirror_store = MemoryStore(), MemoryStore()
        self.ledger, self.mirror = Ledger(self.genesis, self.store), Ledger(self.genesis, self.mirror_store)
        self.state = self.crowd.state = self.ledger.state
        self.timestamp_ms, self.commits, self.sent = 1, {}, []
        self.commit([])

    def run(self, steps):
        for _ in range(steps):
            self.step()
        self.fall_silent()
        history = History(self.genesis, by_height=self.commits, ledger=self.ledger)
        assert [f"{name}: {line}" for name, check in CHECKERS.items() for line in check(history)] == []
        return history

    def step(self):
        crowd = self.crowd
        if crowd.chance(0.05):
            self.mirror = Ledger(self.genesis, self.mirror_store)
        if crowd.chance(0.2) and (case := crowd.open_case()) and case.is_open:
            with self.ledger.trial() as state:
                if not rulings.why_invalid(state, case, ruling := crowd.ruling(case)):
                    rulings.decide(state, case, ruling)
        drawn = [each for _ in range(crowd.one(1, 1, 3)) for each in crowd.next_actions()]
        operations = [self.operation(*each) for each in drawn if self.is_well_formed(each[1])]
        if self.sent and crowd.chance(0.05):
            operations.append(self.operation(*crowd.one(*self.sent[-20:])))
        if crowd.chance(0.06):
            self.commit(operations, crowd.one(1, MINUTE_MS, 6 * MINUTE_MS, DAY_MS, 3 * DAY_MS))
        elif len(operations) == 1:
            self.commit_alone(operations[0])
        else:
            for operation in operations[1:]:
                self.ledger.dry_run(operation.signer, operation.actions, operation.signing_key)
            self.commit(operations)

    def is_well_formed(self, action):
        kind = action_kind(action)
        with suppress(Malformed):
            codec(kind.action).validate(action)
            if kind.check:
                kind.check(action, self.genesis.network)
            return True
        return False

    def operation(self, signer, action, key=None):
        number = len(self.sent)
        self.sent.append((signer, action, key or str(number)))
        seen, actions = self.ledger.height - self.crowd.one(0, 0, 1), (Keyed(key or str(number), action),)
        operation = Operation(number.to_bytes(32), signer, self.ledger.epoch, seen, actions, b"")
        signing_key = self.crowd.key_for(signer, action)
        return operation if signing_key == signer else operation._replace(signing_key=signing_key)

    def commit_alone(self, operation):
        """With nothing else happening, a dry run foretells the verdict, and a refusal moves nothing."""
        self.commit([])
        (foretold,) = self.ledger.dry_run(operation.signer, operation.actions, operation.signing_key)
        done = self.commit([operation._replace(seen=self.ledger.height)])
        (receipt,) = self.ledger.receipts(operation.id)
        assert receipt.reason is foretold.reason
        may_write = receipt.reason.accepted or receipt.verdict == "HELD_FOR_ARBITRATION"
        if not (may_write or receipt.reason.detail is Block):
            assert {table for table, _ in done.changes} <= REFUSALS_WRITE, receipt.cause

    def commit(self, operations, later_ms=0):
        self.timestamp_ms += later_ms
        height = self.ledger.height + 1
        # They are signed for the epoch in which they run, or a leap of the clock would expire them.
        epoch = (self.timestamp_ms - 1) // self.state.policy.epoch_length_ms
        block = Carrier(0, height, (height,), [each._replace(epoch=epoch) for each in operations])
        commit = (height, self.timestamp_ms, digest(b"walk/1", height.to_bytes(8)), self.state.dag, [block])
        done = self.ledger.execute(*commit)
        assert self.mirror.execute(*commit).changes_digest == done.changes_digest
        self.mirror_store.apply(self.mirror.take_writes())
        if self.crowd.chance(0.3):
            self.store.apply(self.ledger.take_writes())
        self.commits[height] = Committed(height, self.timestamp_ms, (), (), (), done.entries)
        self.check(done)
        return done

    def check(self, done):
        """Nothing written may outgrow its field, or a reader that checks it would refuse it."""
        for name, rows in done.changes:
            table = TABLES[name]
            for key, row in rows:
                if row is not None:
                    table.codec.decode(row)
                if table in self.crowd.ids and key not in self.crowd.ids[table]:
                    self.crowd.ids[table].append(key)
        for entry in done.entries:
            log.decode_entry(log.encode_entry(entry))
            if entry.encoded_detail:
                codec(type(entry.detail)).decode(entry.encoded_detail)
            if entry.kind == "refund" and (
                entry.verdict == "CYCLE_DETECTED" or entry.cause == "causal_inversion"
            ):
                self.crowd.appealable.append(entry)
        if done.entries and self.crowd.chance(0.1):
            self.check_money(escrow.money_held(self.state))

    def check_money(self, held):
        assert held == Counter(
            {each.name: money.supply(self.state, each.name) for each in self.state.policy.assets}
        )

    def fall_silent(self):
        """With nobody acting everything ends, and then the lists of claims lead to every unit."""
        # Each turn of a queue takes two commits.
        queued = sum(case.queued for _, case in self.state.walk(CASES))
        for _ in range(6 + 2 * queued):
            self.commit([], 4000 * DAY_MS)
        state, self.crowd.is_careful = self.state, True
        assert not state.scan(TABLES["ledger_deadlines"], limit=1)
        assert not any(case.is_open for _, case in state.walk(CASES))
        assert all(each.has_ended for table in (ESCROWS, THREADS) for _, each in state.walk(table))
        unclosed = [each for _, each in state.walk(PAYMENTS) if each.facts.payout in ("PAID", "DISPUTED")]
        assert all(is_contested(state, each) for each in unclosed)
        assert not any(each.halted_by or each.open_cases_started for _, each in state.walk(AGENT_RECORDS))
        owed = [(each, one) for each in AGENTS for one in claimable(state, each, limit=9999)[0]]
        done = self.commit([self.operation(each, Claim(one.trade.id)) for each, one in owed])
        assert [each.detail.amount for each in done.entries if each.kind == "claim"] == [
            one.amount for _, one in owed
        ]
        held = Counter(usdc=backed.totals(state, "usdc").waiting)
        for key, holding in state.walk(money.BALANCES):
            held[key[32:].decode()] += holding.amount
        self.check_money(held)


def test_no_walk_stops_a_node_loses_money_splits_two_ledgers_or_fails_to_end():
    accepted, opened = set(), set()
    for seed in range(8):
        for entry in Walk(seed, OLDEST_VERSION if seed % 4 == 3 else NEWEST_VERSION).run(250).entries():
            if isinstance(entry, log.Receipt) and entry.reason.accepted:
                accepted.add(entry.kind)
            elif entry.kind == "case_opened":
                opened.add(entry.detail.kind)
    assert (accepted, opened) == (set(ACTIONS_BY_NAME) - set(Crowd.LEFT_OUT), set(DECISIONS))


if __name__ == "__main__":
    seed, reached = int(sys.argv[1]), Counter()
    while time.process_time() < float(sys.argv[2]):
        print(f"\rseed {seed}", end=" ", flush=True)
        reached.update(each.reason for each in Walk(seed).run(400).receipts())
        seed += 1
    print(f"passed: {reached.total()} receipts, with {len(reached)} different reasons")
