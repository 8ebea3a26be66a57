"""Hypothesis drives the real ledger, and the checkers hold each run against the naive model.

The numbers are tiny, so that sums meet bounds and ages meet windows exactly.
"""

from graphlib import TopologicalSorter

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.genesis import Balance, Genesis, Validator
from refundnet_protocol.ledger.actions import version_of
from refundnet_protocol.ledger.cases.actions import Settle, Vote
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.records import Decision, Ruling, list_cases
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.escrow.actions import Cancel, Confirm, Deposit, NameWinner
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss, Join, Leave
from refundnet_protocol.ledger.membership.changes import VoteForChange
from refundnet_protocol.ledger.membership.grants import SetBound
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms, TradeKind
from refundnet_protocol.operation import Keyed
from refundnet_protocol.policy import AdmissionMode, AgentBounds, Asset, NamedBound, NamedSubgraph, Policy
from refundnet_protocol.upgrades import with_version
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION
from refundnet_testnet.checks import check
from refundnet_testnet.checks.history import Question
from refundnet_testnet.checks.naive.book import Book
from refundnet_testnet.workload.direct import read_from
from refundnet_testnet.workload.solo import Solo
from refundnet_testnet.workload.stage import ARBITERS, ASSET, Stage, key_of

AGENTS = [key_of(name) for name in "ABCDEF"]
KEYS = {key.public: key for key in (*AGENTS, *ARBITERS)}
VALIDATOR = key_of("validator")
SECOND = 1000
WINDOWS = [FOREVER_MS, 2 * SECOND, 5 * SECOND, 9 * SECOND]

agents = st.sampled_from("ABCDEF").map(key_of)
pairs = st.sampled_from([a + b for a in "ABCDEF" for b in "ABCDEF" if a != b]).map(
    lambda ab: [*map(key_of, ab)]
)
amounts = st.sampled_from([4, 1, 2, 3, 5, 6, 11])
# Counted back from the newest trade, case or receipt.
recent = st.integers(0, 3)
envelopes = st.fixed_dictionaries(
    {},
    optional={
        "behind": st.sampled_from([1, 2, 10, -1]),
        "older": st.sampled_from([1, 2, 3, -1]),
        "key": st.sampled_from(["one", "two"]),
        "wait_for_company": st.just(True),
    },
)


def named(name, members, bound):
    return NamedSubgraph(
        name, tuple(sorted(key_of(each).public for each in members)), (NamedBound(ASSET, bound),)
    )


def sponsored(name, bound):
    return NamedSubgraph(name, (), (NamedBound(ASSET, bound),), key_of(name).public)


def assets(bound, allowance):
    return Asset(ASSET, 0, bound, loop_allowance=allowance), Asset("token", 0, loop_allowance=allowance // 2)


def own(name, asset, bound):
    return (AgentBounds(key_of(name).public, (NamedBound(asset, bound),)),)


USUAL = Policy(epoch_length_ms=SECOND, operation_epochs=3, arbiters=(ARBITERS[0].public,), panel_size=1)
policies = st.fixed_dictionaries(
    {
        "assets": st.builds(assets, st.sampled_from([10, 7, 15]), st.sampled_from([4, 0, 1, 9])),
        "agent_bounds": st.sampled_from(
            [(), (), own("A", ASSET, 20), own("B", ASSET, 5), own("A", "token", 6)]
        ),
        "max_clock_gap_ms": st.sampled_from([FOREVER_MS, 3 * SECOND]),
        "cycle_window_ms": st.sampled_from([*WINDOWS, 0]),
        "bound_window_ms": st.sampled_from(WINDOWS),
        "link_share_ppm": st.sampled_from([300_000, 0, 100_000, 500_000]),
        "named_subgraphs": st.sampled_from(
            [
                (),
                (named("left", "ABC", 9), named("right", "CDE", 6)),
                (sponsored("north", 8), sponsored("south", 5)),
            ]
        ),
        "panel_timeout_ms": st.sampled_from([SECOND, 3 * SECOND]),
    }
).map(lambda fields: USUAL._replace(**fields))


def under(version, policy):
    """The policy without the settings that this version lacks."""
    if version > OLDEST_VERSION:
        return policy
    plain = tuple(asset._replace(loop_allowance=0) for asset in policy.assets)
    return policy._replace(assets=plain, agent_bounds=())


def pick(items, back):
    return items[-1 - back % len(items)]


class Refunds(RuleBasedStateMachine):
    solo = None

    @initialize(
        policy=policies,
        edges=st.lists(st.tuples(pairs, amounts), min_size=2, max_size=6),
        version=st.sampled_from((NEWEST_VERSION, NEWEST_VERSION, OLDEST_VERSION)),
    )
    def found(self, policy, edges, version):
        balances = tuple(Balance(key.public, ASSET, 12) for key in AGENTS)
        policy = under(version, policy)
        genesis = Genesis("model", (Validator("v", VALIDATOR.public),), policy, balances, version)
        self.solo, self.stage = Solo(genesis), Stage(genesis, 0)
        self.now_ms, self.pool, self.trades = SECOND, [], []
        self.commit()
        self.admit_most()
        for pair, amount in edges:
            self.edge(pair, amount, TradeKind.SWAP, ASSET, 2, {})

    @property
    def version(self):
        return self.solo.ledger.state.rules.version

    def commit(self):
        ledger = self.solo.ledger
        execution = self.solo.commit(self.pool, self.now_ms)
        self.pool = [operation for operation in self.pool if operation.id in execution.passed_over]
        questions = [(Question.REMAINING, trade.id) for trade in self.trades[-4:]]
        questions += [(each, key.public) for key in AGENTS for each in (Question.HALTED, Question.SUBGRAPH)]
        self.solo.history.reads += [read_from(ledger, 0, *question) for question in questions]

    def act(self, signer, *actions, behind=0, older=0, key=None, wait_for_company=False):
        ledger = self.solo.ledger
        if any(version_of(action) > self.version for action in actions):
            return
        if key:
            actions = (*actions[:-1], Keyed(key, actions[-1]))
        epoch, seen = max(0, ledger.epoch - older), max(0, ledger.height - behind)
        self.pool.append(self.stage.sign(signer, *actions, epoch=epoch, seen=seen))
        if not wait_for_company:
            self.commit()

    def admit_most(self):
        for name, members in (("north", "ABC"), ("south", "DE")):
            if self.solo.ledger.state.policy.is_sponsor(key_of(name).public):
                self.act(key_of(name), *(Admit(key_of(each).public) for each in members))

    def trade(self, *arguments, **options):
        signed = self.stage.trade(*arguments, **options)
        self.trades.append(signed.trade)
        return RecordTrade(signed)

    @rule(
        pair=pairs,
        amount=amounts,
        kind=st.sampled_from([TradeKind.EXTERNAL, TradeKind.SWAP]),
        asset=st.sampled_from([ASSET, ASSET, ASSET, "token"]),
        places=st.integers(1, 3),
        envelope=envelopes,
    )
    def edge(self, pair, amount, kind, asset, places, envelope):
        record = self.trade(*pair, amount + 4, kind=kind, asset=asset, max_refunds=places)
        self.act(pair[1], record, Refund(self.trades[-1].id, amount), **envelope)

    @rule(
        back=recent,
        amount=amounts,
        by=st.sampled_from(["payee", "payer"]) | agents,
        envelope=envelopes,
        hold=st.booleans(),
    )
    def refund(self, back, amount, by, envelope, hold):
        trade = pick(self.trades, back)
        signer = KEYS[getattr(trade, by) or trade.payee] if isinstance(by, str) else by
        self.act(signer, Refund(trade.id, amount, hold), **envelope)

    @rule(pair=pairs, amount=amounts, again_from=st.sampled_from([None, "0xAB", "", "0xCD"]))
    def one_sided(self, pair, amount, again_from):
        terms = {"reference": self.stage.unique(), "paying_address": "0xAB", "max_refunds": 2}
        self.act(pair[1], self.trade(None, pair[1], 12, **terms), Refund(self.trades[-1].id, amount))
        if again_from is not None:
            self.act(pair[0], self.trade(*pair, 12, **terms | {"paying_address": again_from}))

    @rule(seconds=st.sampled_from([1, 2, 3, 5, 9]), short_ms=st.sampled_from([0, 1]))
    def wait(self, seconds, short_ms):
        self.now_ms += seconds * SECOND - short_ms
        self.commit()
        self.commit()

    @rule(policy=policies, closed=st.sampled_from([False, False, True]))
    def change_policy(self, policy, closed):
        policy = under(self.version, policy)
        if closed and any(each.sponsor for each in policy.named_subgraphs):
            policy = policy._replace(admission=AdmissionMode.SPONSORED)
        self.act(VALIDATOR, VoteForChange(Change(self.solo.ledger.state.charter.number, None, policy)))
        self.admit_most()

    @precondition(lambda self: self.solo.ledger.state.policy.is_sponsor(key_of("north").public))
    @rule(
        sponsor=st.sampled_from(["north", "south"]),
        action=st.sampled_from([Admit, Admit, Dismiss]),
        pair=pairs,
    )
    def sponsor(self, sponsor, action, pair):
        self.act(key_of(sponsor), *(action(key.public) for key in pair))

    @precondition(lambda self: self.solo.ledger.state.policy.is_sponsor(key_of("north").public))
    @rule(
        sponsor=st.sampled_from(["north", "south"]).map(key_of),
        agent=agents,
        amount=amounts | st.just(0),
        move=st.booleans(),
    )
    def grant(self, sponsor, agent, amount, move):
        if move:
            self.act(agent, Leave(), Join(sponsor.public))
        self.act(sponsor, Admit(agent.public), SetBound(agent.public, ASSET, amount))

    @precondition(lambda self: self.version < NEWEST_VERSION)
    @rule()
    def upgrade(self):
        state = self.solo.ledger.state
        seats = with_version(state.validators, NEWEST_VERSION)
        self.act(VALIDATOR, VoteForChange(Change(state.charter.number, seats, None)))

    @rule()
    def restart(self):
        self.solo.restart()

    def teardown(self):
        if self.solo:
            assert [str(violation) for violation in check(self.solo.history)] == []
            assert_whole_graph_is_sound(self.solo.history)


class Rulings(Refunds):
    """Escrows, disputes and rulings as well."""

    def open_cases(self):
        return list_cases(self.solo.ledger.state, only_open=True, limit=100)

    @rule(pair=pairs, amount=amounts, mode=st.sampled_from(EscrowMode), deposit=amounts, end=st.booleans())
    def escrow(self, pair, amount, mode, deposit, end):
        payer, payee = pair
        terms = EscrowTerms(4 * SECOND, mode, 2, 0 if mode is EscrowMode.AUCTION else 500_000, 500_000)
        named_payer = None if mode is EscrowMode.AUCTION else payer
        self.act(
            payee, self.trade(named_payer, payee, amount, kind=TradeKind.ESCROW, escrow=terms, max_refunds=2)
        )
        trade = self.trades[-1].id
        self.act(payer, Deposit(trade, deposit), *([Confirm(trade)] if end else []))
        if end:
            self.act(payee, NameWinner(trade, payer.public, deposit))

    @rule(back=recent, action=st.sampled_from([Dispute, Claim, Cancel, Confirm]), by_payer=st.booleans())
    def use_trade(self, back, action, by_payer):
        trade = pick(self.trades, back)
        self.act(KEYS[(by_payer and trade.payer) or trade.payee], action(trade.id))

    @rule(back=recent, amount=amounts)
    def spend(self, back, amount):
        self.act(KEYS[pick(self.trades, back).payee], Give(ASSET, VALIDATOR.public, amount))

    @rule(back=recent)
    def appeal(self, back):
        receipts = self.solo.history.receipts()
        if refused := [each for each in receipts if each.cause in ("closes_loop", "causal_inversion")]:
            self.act(KEYS[pick(refused, back).signer], Appeal(pick(refused, back).sequence))

    @rule(back=recent, amount=amounts | st.just(0))
    def dispute_and_settle(self, back, amount):
        trade = pick(self.trades, back)
        self.act(KEYS[trade.payer or trade.payee], Dispute(trade.id))
        for case in self.open_cases()[-1:]:
            for party in case.parties[:2]:
                self.act(KEYS[party], Settle(case.id, amount))

    @precondition(open_cases)
    @rule(
        back=recent, decision=st.sampled_from(["release", "reject", "award"]), amount=amounts, excuse=recent
    )
    def decide(self, back, decision, amount, excuse):
        case, book = pick(self.open_cases(), back), Book(self.solo.history)
        list(book.after_each_commit())
        reviewed = sorted(edge.entry.sequence for edge in book.hearings[case.id].reviewed)
        excused = () if decision == "release" else tuple(reviewed[:excuse])
        ruling = Ruling(Decision(decision), amount if decision == "award" else 0, excused)
        ruling = ruling._replace(bound=3 * amount if decision == "release" and excuse % 2 else 0)
        self.act(ARBITERS[0], Vote(case.id, case.panel_number, ruling))


def assert_whole_graph_is_sound(history):
    """The checkers look only around each new edge. This looks at everything, after every commit."""
    book, changed, had_own = Book(history), False, set()
    for _ in book.after_each_commit():
        sorter, graph = TopologicalSorter(), book.graph
        for edge in filter(graph.is_live, book.edges.values()):
            if edge.loop_charge is None:
                sorter.add(edge.receiver, edge.sender)
        sorter.prepare()
        # A new policy may lower the bound beneath what was approved.
        changed = changed or book.policy != history.genesis.policy
        had_own |= {key.public for key in AGENTS if graph.own_bound(key.public, ASSET)}
        if not changed:
            for key in AGENTS:
                # An own bound, too, may end or fall beneath what was approved.
                if key.public not in had_own:
                    assert graph.volume(graph.subgraph(key.public, ASSET), ASSET) <= graph.bound(ASSET)


TestRefunds = Refunds.TestCase
TestRulings = Rulings.TestCase
TestRefunds.settings = TestRulings.settings = settings(
    max_examples=settings().max_examples * 2 // 5,
    stateful_step_count=30,
    # Explaining traces every line, which takes minutes here.
    phases=[phase for phase in settings().phases if phase is not Phase.explain],
)
