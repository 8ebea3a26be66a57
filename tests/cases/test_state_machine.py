"""Any mix of money, escrow, refund and case actions and the clock keeps every invariant.

The invariants are the checkers that the simulator and the fault runs use.
"""

from collections import Counter
from random import Random

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger import money
from refundnet_protocol.ledger.cases import reviewed
from refundnet_protocol.ledger.cases.actions import AddEvidence, Settle, Vote
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, Ruling, list_cases
from refundnet_protocol.ledger.claims import claimable
from refundnet_protocol.ledger.escrow.actions import Cancel, Confirm, Deposit, NameWinner
from refundnet_protocol.ledger.escrow.records import DEPOSITS, ESCROWS
from refundnet_protocol.ledger.money import Give, Issue
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms
from refundnet_testnet.checks import History, cases, escrow, refunds
from refundnet_testnet.checks.history import Committed
from tests.ledger.world import ARBITERS, NAMES, World, agent, key_of, names

AGENTS = "abcde"
CHECKERS = {**refunds.CHECKERS, **escrow.CHECKERS, **cases.CHECKERS}
# Hypothesis picks a seed and the order of the rules. A strategy for every amount would cost far more.
randoms = st.runner().map(lambda market: market.draw)
reached = Counter()


class RecordedWorld(World):
    def __init__(self, **options):
        self.commits = {}
        super().__init__(**options)

    def commit(self, *operations, **options):
        done = super().commit(*operations, **options)
        self.commits[done.height] = Committed(done.height, self.timestamp_ms, (), (), (), done.entries)
        return done

    def history(self):
        return History(self.genesis, by_height=self.commits, ledger=self.ledger)


class Market(RuleBasedStateMachine):
    world = None

    @initialize(seed=st.integers(0, 2**32))
    def found(self, seed):
        draw = self.draw = Random(seed)
        guild = {"members": [key_of(name).id for name in "abc"], "bounds": {"credit": "90"}}
        self.world = RecordedWorld(
            bound=draw.choice((25, 50, 100)),
            balances=dict.fromkeys(AGENTS, 200),
            cycle_window=draw.choice(("0", "30d")),
            named_subgraphs=draw.choice(({}, {"guild": guild})),
            arbiters=[key_of(name).id for name in ("a", *ARBITERS[: draw.choice((2, 3, 5, 5))])],
        )
        self.issued, self.trades, self.appealable = 1000, [], []
        for _ in range(3):
            self.record_trade(draw)

    def do(self, draw, name, action):
        """Now and then the wrong agent signs."""
        receipt = self.world.do(name if draw.random() < 0.93 else draw.choice(AGENTS), action)
        if receipt.verdict == "CYCLE_DETECTED" or receipt.cause == "causal_inversion":
            self.appealable.append(receipt)
        # Hypothesis turns rules off in many walks, which would leave rulings rare.
        if receipt.verdict in ("HELD_FOR_ARBITRATION", "CASE_OPENED") and draw.random() < 0.5:
            case = self.world.case(receipt.detail.case)
            if draw.random() < 0.3:
                # The payee's own refund gets in first, and may be held by a second case.
                self.world.refund(NAMES[case.refunder], case.trade, self.world.record(case.trade).amount)
            self.vote(draw, case)
        return receipt

    def any_trade(self, draw, among=()):
        record = self.world.record(draw.choice(among or self.trades[-4:]))
        return record, NAMES.get(record.payer) or draw.choice(AGENTS), NAMES[record.payee]

    def open_cases(self):
        return list_cases(self.world.state, only_open=True, limit=99)

    @rule(draw=randoms)
    def record_trade(self, draw):
        payer, payee = draw.sample(AGENTS, 2)
        kind = draw.choice(("external", "swap", "single", "single", "group", "group", "auction", "auction"))
        terms = {"kind": kind, "max_refunds": draw.randint(1, 3)}
        if kind in list(EscrowMode):
            on_timeout, *slashes = (draw.choice((0, 333_333, 1_000_000)) for _ in range(3))
            payer, on_timeout = (None, 0) if kind == "auction" else (payer, on_timeout)
            lock_ms, bond = draw.choice((2, 9)) * DAY_MS, draw.choice((0, 11))
            terms.update(kind=None, escrow=EscrowTerms(lock_ms, EscrowMode(kind), bond, on_timeout, *slashes))
        signed = self.world.signed_trade(payer, payee, draw.randint(1, 100), **terms)
        if self.world.do(payee, RecordTrade(signed)).reason.accepted:
            self.trades.append(signed.trade.id)
            for _ in range(3 if kind in ("group", "auction") else 0):
                self.do(draw, draw.choice(AGENTS), Deposit(signed.trade.id, draw.randint(1, 50)))
            if draw.random() < 0.4:
                draw.choice((self.act_on_an_escrow, self.refund))(draw, [signed.trade.id])

    @rule(draw=randoms)
    def issue_or_give(self, draw):
        kind, signer = draw.choice(((Issue, "issuer"), (Give, draw.choice(AGENTS))))
        action = kind("credit", agent(draw.choice(AGENTS)), draw.randint(1, 200))
        self.issued += action.amount if self.do(draw, signer, action).verdict == "ISSUED" else 0

    @rule(draw=randoms)
    def refund(self, draw, among=()):
        record, payer, payee = self.any_trade(draw, among)
        sender = draw.choice((payer, payee)) if record.kind == "swap" else payee
        self.do(draw, sender, Refund(record.id, draw.choice((record.amount, draw.randint(1, record.amount)))))

    @rule(draw=randoms)
    def refund_in_a_circle(self, draw):
        ends = draw.sample(AGENTS, 2)
        for sender, receiver in (ends, ends[::-1]):
            self.trades.append(self.world.trade(receiver, sender, 9))
            self.do(draw, sender, Refund(self.trades[-1], 5))

    @rule(draw=randoms)
    def act_on_an_escrow(self, draw, among=()):
        live = among or [trade for trade, each in self.world.state.walk(ESCROWS) if not each.has_ended]
        record, payer, payee = self.any_trade(draw, live if draw.random() < 0.9 else ())
        bidders = [bidder for bidder, _ in self.world.state.walk(DEPOSITS, record.id)]
        is_auction = record.terms.escrow and record.terms.escrow.mode == "auction"
        winner = NameWinner(record.id, draw.choice([*bidders, agent("a")]), draw.randint(1, 20))
        finalize = (payee, winner) if is_auction else (payer, Confirm(record.id))
        deposit = (draw.choice(AGENTS), Deposit(record.id, draw.randint(1, 60)))
        self.do(draw, *draw.choice((finalize, finalize, deposit, (payee, Cancel(record.id)))))

    @rule(draw=randoms)
    def claim(self, draw):
        record, payer, payee = self.any_trade(draw)
        for name in draw.choices((payer, payee, draw.choice(AGENTS)), k=3):
            self.world.claim(name, record.id)

    @rule(draw=randoms)
    def dispute_or_appeal(self, draw):
        record, payer, payee = self.any_trade(draw)
        if self.appealable and draw.random() < 0.4:
            refused = self.appealable[-1]
            self.do(draw, NAMES[refused.signer], Appeal(refused.sequence))
        else:
            self.do(draw, draw.choice((payer, payee, draw.choice(AGENTS))), Dispute(record.id))

    @rule(draw=randoms)
    def give_evidence_and_settle(self, draw):
        self.dispute_or_appeal(draw)
        if not self.open_cases():
            return
        case = draw.choice(self.open_cases()[-2:])
        record = self.world.record(case.trade)
        amount = draw.choice((0, record.remaining, draw.randint(1, record.amount)))
        self.do(draw, NAMES[record.payee], AddEvidence(case.id, bytes(32)))
        for party in names(record.parties)[: draw.choice((1, 2, 2))]:
            self.do(draw, party, Settle(case.id, amount))

    @precondition(open_cases)
    @rule(draw=randoms)
    def vote(self, draw, case=None):
        case = case or draw.choice(self.open_cases())
        record, held = self.world.record(case.trade), self.world.state.get(ESCROWS, case.trade)
        is_live = held and not held.has_ended
        decisions = [Decision.REJECT, Decision.AWARD, *[Decision.RELEASE] * 2 * (case.kind == "halt")]
        decision = draw.choice(decisions)
        ends = (None, EscrowEnd.FINALIZE, None if decision == "award" else EscrowEnd.CANCEL)
        excusable = reviewed.walk(self.world.state, case.id) if decision != "release" else ()
        ruling = Ruling(
            decision,
            draw.choice((record.amount, draw.randint(1, record.amount * 3 // 2 + 1)))
            if decision == "award"
            else 0,
            excuse=tuple(each for each in excusable if draw.random() < 0.5),
            clear_flag=case.kind == "appeal" and draw.random() < 0.5,
            slash=draw.randint(0, held.bond * 5 // 4) if is_live else 0,
            end_escrow=draw.choice(ends) if is_live else None,
        )
        for arbiter in names(case.panel)[: draw.choice((1, 3, 3, 3))]:
            self.do(draw, arbiter, Vote(case.id, case.panel_number, ruling))

    @rule(days=st.sampled_from((1, 1, 3)), restart=st.booleans())
    def wait(self, days, restart):
        if restart:
            self.world.restart()
        self.world.wait(days * DAY_MS)

    @invariant()
    def money_is_conserved(self):
        assert escrow.money_held(self.world.state)["credit"] == self.issued

    def teardown(self):
        """With nobody acting, no halt remains, and every unit is in a balance or on a list of claims."""
        if (world := self.world) is None:
            return
        for days in (3, 3, 9, 9):
            world.wait(days * DAY_MS)
        assert (world.halted(AGENTS), self.open_cases()) == ([], [])
        assert all(each.has_ended for _, each in world.state.walk(ESCROWS))
        for name in AGENTS:
            for owed in claimable(world.state, agent(name), limit=999)[0]:
                assert world.claim(name, owed.trade.id).detail.amount == owed.amount
                assert world.claim(name, owed.trade.id).verdict == "ALREADY_CLAIMED"
        assert sum(map(world.balance, AGENTS)) == self.issued == money.supply(world.state, "credit")
        history = world.history()
        assert [f"{name}: {line}" for name, check in CHECKERS.items() for line in check(history)] == []
        reached.update(history.verdicts())
        for entry in history.entries():
            if entry.kind in ("case_ended", "escrow_ended"):
                reached[f"{entry.kind} {entry.detail.state}"] += 1
                reached.update(name for name, value in entry.detail._asdict().items() if value)


def test_no_mix_of_actions_and_time_breaks_an_invariant():
    walks = settings().max_examples // 5
    run_state_machine_as_test(Market, settings=settings(max_examples=walks, stateful_step_count=40))


def test_walks_with_every_rule_on_reach_each_ending():
    """Hypothesis's own walks change with its version, so they cannot be held to this."""
    reached.clear()
    for seed in range(16):
        market = Market()
        market.found(seed=seed)
        steps = [market.record_trade, market.issue_or_give, market.refund, market.refund_in_a_circle]
        steps += [
            market.act_on_an_escrow,
            market.claim,
            market.dispute_or_appeal,
            market.give_evidence_and_settle,
        ]
        for _ in range(40):
            market.draw.choice(steps)(draw=market.draw)
            if market.open_cases() and market.draw.random() < 0.2:
                market.vote(draw=market.draw)
            if market.draw.random() < 0.1:
                market.wait(days=3, restart=True)
            market.money_is_conserved()
        market.teardown()
    assert set(reached) >= {
        "CLAIMED",
        "HELD_FOR_ARBITRATION",
        "SUBGRAPH_HALTED",
        "CYCLE_DETECTED",
        "INVALID_RULING",
        *(f"case_ended {state}" for state in ("DECIDED", "SETTLED", "VOIDED")),
        *(f"escrow_ended {state}" for state in ("FINALIZED", "CANCELLED", "VOIDED")),
        "released",
        "dropped",
        "awarded",
        "slashed",
        "excused_count",
        "winner",
    }
