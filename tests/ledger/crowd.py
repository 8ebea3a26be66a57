"""Agents that do everything: mostly what makes sense as the ledger stands, and at times what does not."""

from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.durations import DAY_MS, FOREVER_MS
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME
from refundnet_protocol.ledger.agents import sponsor_of
from refundnet_protocol.ledger.cases import reviewed
from refundnet_protocol.ledger.cases.records import CASES, DECISIONS, Decision, EscrowEnd, Ruling
from refundnet_protocol.ledger.escrow.records import DEPOSITS, ESCROWS
from refundnet_protocol.ledger.membership.grants import BOUND_REQUESTS
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.money import balance
from refundnet_protocol.ledger.payments.facts import Fulfillment, RailStatus
from refundnet_protocol.ledger.payments.records import PAYMENTS
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.requests.records import THREADS, TurnKind
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms, SignedTrade, Terms, Trade, TradeKind
from refundnet_protocol.policy import policy_from_dict
from refundnet_protocol.schema import MAX_INT
from tests.ledger.world import ARBITERS, agent, key_of, seats
from tests.payments.tokens import address, proof

AGENTS = tuple(map(agent, "abcde"))
SPONSORS = tuple(map(agent, ("sponsor", "e")))
# Amounts of `gold` are about this large, and its supply is at the limit.
NUGGET = MAX_UNITS // 1000
_EXTREMES = {
    int: (0, 1, 16, MAX_INT, MAX_UNITS),
    str: ("", " ", "gold", "é" * 128, "x" * 2000),
    bytes: (bytes(32), b"\xff" * 32, *AGENTS),
    bool: (False, True),
}


class Crowd:
    """Each method is named after an action, and gives its signers and its fields, or None."""

    # `tests/cases/test_walks.py` has a crowd that does these.
    IN_CASES = ("appeal_ruling", "waive_appeal", "publish_encryption_key", "name_readers", "share_evidence")
    # `tests/accounts/test_walks.py` has one that does these.
    OF_ACCOUNTS = ("add_key", "remove_key", "rotate_key", "set_recovery", "set_name")
    OF_ACCOUNTS += ("freeze", "unfreeze", "recover", "cancel_recovery", "propose", "decline_offer", "welcome")
    LEFT_OUT = IN_CASES + OF_ACCOUNTS

    def __init__(self, draw):
        self.draw, self.state = draw, None
        self.appealable, self.one_sided = [], []
        # At the end of a walk, everybody signs with the right key.
        self.is_careful = False
        # By table: the ids made so far.
        self.ids = {TRADES: [], CASES: [], THREADS: [], PAYMENTS: []}

    def next_actions(self):
        weights = {"record_trade": 5, "refund": 6, "claim": 4, "take_turn": 7, "vote": 3, "observe": 3}
        weights |= {"admit": 2, "join": 2, "deposit": 3, "vouch": 3}
        weights |= {"open_attempt": 2, "request_refund": 2, "delegate": 2, "settle": 2, "dispute_payout": 2}
        weights |= dict.fromkeys(self.LEFT_OUT, 0)
        (name,) = self.draw.choices(list(ACTIONS_BY_NAME), [weights.get(each, 1) for each in ACTIONS_BY_NAME])
        return self.actions_named(name)

    def actions_named(self, name):
        signers, *fields = getattr(self, name, lambda: None)() or ((),)
        if not signers:
            return []
        action = ACTIONS_BY_NAME[name].action(*fields)
        if self.chance(0.06) and action._fields:
            action = self.bent(action)
        return [(each if each and self.chance(0.96) else self.anyone(), action) for each in signers]

    def key_for(self, account, action):
        return account

    def policy(self, base):
        one, ids = self.one, [key_of(name).id for name in "abc"]
        bounds = one({"credit": "60"}, {"credit": "150", "gold": str(90 * NUGGET)})
        choices = {
            "assets": {
                "credit": {"bound": one("40", "150", "600")},
                "gold": {"bound": str(one(99, 999) * NUGGET)},
            },
            "cycle_window": one("0", "0", "1d", "30d", "forever"),
            "bound_window": one("1ms", "1d", "30d", "forever"),
            "link_share": one("0%", "10%", "100%"),
            "named_subgraphs": {
                "guild": {"members": ids[: one(1, 3)], "bounds": bounds},
                "wards": {"sponsor": key_of(one("sponsor", "e")).id, "bounds": bounds},
            },
            "arbiters": [key_of(name).id for name in ("a", *ARBITERS[one(0, 1) : one(3, 6, 6)])],
            "panel_size": one(1, 2, 3),
            "panel_timeout": one("1s", "1d", "3d"),
            "open_cases_per_agent": one(1, 3),
            "payout_dispute_window": one("1s", "7d"),
            "loop_prevention": {
                "max_depth": one(1, 5),
                "rate_limit": one(1, 10),
                "max_bounces": one(1, 3),
                "cooldown": one("1ms", "5m", "2d"),
                "fingerprint_length": 2,
                "turn_budget": one(3, 12),
                "thread_timeout": one("1h", "7d"),
            },
        }
        document = {name: value for name, value in choices.items() if self.chance(0.5)}
        if "named_subgraphs" in document:
            document["admission"] = one("open", "open", "open", "sponsored")
        return policy_from_dict(document, base)

    def one(self, *choices):
        return self.draw.choice(choices)

    def chance(self, share):
        return self.draw.random() < share

    def anyone(self):
        return self.one(*AGENTS)

    def up_to(self, most):
        most = max(most, 1)
        return self.one(most, self.draw.randint(1, most), self.draw.randint(1, most // 3 + 1))

    def money(self):
        return self.one(*[("credit", self.up_to(90))] * 4, ("gold", self.up_to(90 * NUGGET)))

    def recent(self, table, wanted=lambda row: True):
        rows = [self.state.need(table, each) for each in self.ids[table][-8:]]
        rows = [row for row in rows if wanted(row)] if self.chance(0.9) else rows
        return self.one(*rows[-4:]) if rows else None

    def bent(self, value):
        """With one field, at any depth, at an extreme."""
        if not hasattr(value, "_fields"):
            return self.one(*_EXTREMES.get(type(value), (value,)))
        name = self.one(*value._fields)
        return value._replace(**{name: self.bent(getattr(value, name))})

    def record_trade(self):
        payer, payee = self.draw.sample(AGENTS, 2)
        kind = self.one("external", "external", "swap", "one-sided", "countersign", *EscrowMode)
        terms, reference = Terms(self.one(1, 2, 4)), f"order-{self.draw.randrange(200)}"
        asset, amount = self.money()
        if kind == "one-sided":
            payer, terms = None, terms._replace(paying_address=self.one("0xb0b", "0xb0b", " "))
        elif isinstance(kind, EscrowMode):
            shares = [self.one(0, 333_333, 1_000_000) for _ in range(3)]
            if kind is EscrowMode.AUCTION:
                payer, shares[0] = None, 0
            escrow = EscrowTerms(self.one(1, DAY_MS, 9 * DAY_MS, 9 * DAY_MS), kind, self.one(0, 11), *shares)
            terms = terms._replace(escrow=escrow)
        if self.one_sided and (kind == "countersign" or self.chance(0.1)):
            sale = self.one(*self.one_sided[-2:])
            payee, asset, amount, reference = sale.payee, sale.asset, sale.amount, sale.reference
            if kind == "countersign":
                terms = sale.terms
        kind = TradeKind("escrow" if terms.escrow else "swap" if kind == "swap" else "external")
        trade = Trade(self.state.network, kind, payer, payee, asset, amount, terms, FOREVER_MS, reference)
        if payer is None and not terms.escrow:
            self.one_sided.append(trade)
        # The ledger is given operations whose signatures were checked before.
        return [payee], SignedTrade(trade, payer and bytes(64), bytes(64))

    def refund(self):
        if trade := self.recent(TRADES, lambda trade: trade.remaining):
            sender = self.one(*trade.parties) if trade.kind == "swap" else trade.payee
            return [sender], trade.id, self.up_to(trade.remaining), self.chance(0.9)
        return None

    def issue(self):
        asset, amount = self.money()
        return [agent("issuer")], asset, self.anyone(), amount

    def give(self):
        return [self.anyone()], *self.issue()[1:]

    def escrow(self, *modes):
        def is_live(trade):
            escrow = self.state.get(ESCROWS, trade.id)
            return escrow and not escrow.has_ended and trade.terms.escrow.mode in modes

        return self.recent(TRADES, is_live)

    def deposit(self):
        if trade := self.escrow("group", "auction"):
            return self.draw.sample(AGENTS, 3), trade.id, self.up_to(trade.amount)
        return None

    def confirm(self):
        return (trade := self.escrow("single", "group")) and ([trade.payer], trade.id)

    def vouch(self):
        return (trade := self.escrow("group")) and ([trade.payer], trade.id)

    def name_winner(self):
        if (trade := self.escrow("auction")) and (bids := list(self.state.walk(DEPOSITS, trade.id))):
            winner, deposits = self.one(*bids)
            return [trade.payee], trade.id, winner, self.up_to(deposits.amount)
        return None

    def cancel(self):
        return (trade := self.escrow(*EscrowMode)) and ([trade.payee], trade.id)

    def claim(self):
        if trade := self.recent(TRADES, lambda trade: trade.returned or trade.terms.escrow):
            return [*trade.parties, self.anyone()], trade.id
        return None

    def dispute(self):
        return (trade := self.recent(TRADES)) and ([self.one(*trade.parties, self.anyone())], trade.id)

    def appeal(self):
        return self.appealable and ([self.appealable[-1].signer], self.appealable[-1].sequence)

    def add_evidence(self):
        return (case := self.open_case()) and ([self.one(*case.parties)], case.id, bytes(32))

    def open_case(self):
        return self.recent(CASES, lambda case: case.is_open)

    def ruling(self, case):
        trade, escrow = self.state.need(TRADES, case.trade), self.state.get(ESCROWS, case.trade)
        ruling = Ruling(self.one(*DECISIONS[case.kind]))
        if ruling.decision is Decision.AWARD:
            ruling = ruling._replace(award=self.up_to(trade.amount))
        elif ruling.decision is Decision.ANSWER:
            ruling = ruling._replace(answer="Yes.")
        elif ruling.decision is Decision.REASSIGN:
            thread = self.state.need(THREADS, case.subject)
            ruling = ruling._replace(assignee=self.anyone(), replaced=self.one(*thread.audience))
        if ruling.decision is not Decision.RELEASE and self.chance(0.3):
            ruling = ruling._replace(excuse=tuple(reviewed.page_of(self.state, case.id, limit=2)))
        if escrow and not escrow.has_ended and case.holds_trade:
            end = self.one(None, EscrowEnd.FINALIZE, None if ruling.award else EscrowEnd.CANCEL)
            ruling = ruling._replace(slash=self.draw.randint(0, escrow.bond), end_escrow=end)
        return ruling._replace(clear_flag=case.kind == "appeal" and self.chance(0.5))

    def vote(self):
        if case := self.open_case():
            return case.panel[: self.one(1, 3, 3)], case.id, case.panel_number, self.ruling(case)
        return None

    def settle(self):
        if case := self.recent(CASES, lambda case: case.is_open and case.kind == "dispute"):
            trade = self.state.need(TRADES, case.trade)
            return trade.parties[self.one(0, 0, 1) :], case.id, self.one(0, self.up_to(trade.remaining))
        return None

    def request_refund(self):
        if trade := self.recent(TRADES, lambda trade: trade.payer and trade.remaining):
            return [trade.payer], trade.id, self.up_to(trade.remaining)
        return None

    def thread(self):
        return self.recent(THREADS, lambda thread: not thread.has_ended)

    def delegate(self):
        thread = self.thread()
        if thread and (trade := self.recent(TRADES, lambda trade: trade.payer == thread.responder)):
            return [thread.responder], thread.id, trade.id, self.one(None, self.up_to(trade.remaining))
        return None

    def take_turn(self):
        if thread := self.thread():
            kind, first = self.one(*TurnKind, *[TurnKind.ASK] * 4), thread.waits_for or thread.requester
            amount = self.up_to(thread.asked) if kind == "offer" else None
            file_hash = bytes([self.draw.randrange(4)]) * 32 if kind == "evidence" else None
            signers = [first, thread.other_side(first)] * 2
            return signers[: self.one(1, 1, 2, 4)], thread.id, kind, "", amount, file_hash
        return None

    def some(self, least):
        return tuple(self.draw.sample(AGENTS, self.draw.randint(least, 2)))

    def declare_purchase(self):
        lifetime_ms, reference = self.one(None, None, DAY_MS), f"purchase-{self.draw.randrange(9)}"
        return [self.anyone()], reference, *self.money(), self.some(1), lifetime_ms, self.some(0)

    def on_payment(self, fields, *, by="owner", wanted=lambda payment: True):
        if payment := self.recent(PAYMENTS, wanted):
            roles = {"owner": [payment.owner], "spender": payment.spenders, "creditor": [payment.creditor]}
            roles["anyone"] = [payment.owner, *payment.spenders, *payment.facts.sources]
            return [self.one(*roles[by])], payment.id, *fields(payment.facts)
        return None

    def authorize(self):
        return self.on_payment(lambda facts: (self.some(1), None, self.one(None, self.some(0))))

    def revoke(self):
        return self.chance(0.3) and self.on_payment(lambda facts: ())

    def decide_retry(self):
        def has_failure(payment):
            return any(each.status == "failed" for each in payment.facts.observations)

        return self.on_payment(lambda facts: (len(facts.attempts), self.chance(0.8)), wanted=has_failure)

    def open_attempt(self):
        return self.on_payment(lambda facts: (facts.amount, self.draw.randbytes(16)), by="spender")

    def observe(self):
        def report(facts):
            attempt = self.one(*[len(facts.attempts)] * 3, self.draw.randint(0, len(facts.attempts)))
            status = self.one(*RailStatus, RailStatus.PAID, RailStatus.FAILED)
            return attempt, status, "", "", self.chance(0.3)

        return self.on_payment(report, by="anyone", wanted=lambda payment: payment.facts.attempts)

    def report_fulfillment(self):
        return self.on_payment(lambda facts: (self.one(*Fulfillment), "", self.chance(0.2)), by="anyone")

    def record_decision(self):
        return self.on_payment(lambda facts: (), by="anyone")

    def dispute_payout(self):
        return self.on_payment(lambda facts: (), by="creditor", wanted=lambda payment: payment.creditor)

    acknowledge = dispute_payout

    def set_payout_address(self):
        pay_to = self.one(address("x"), address("y"), "elsewhere")
        return self.on_payment(
            lambda facts: (pay_to,), by="creditor", wanted=lambda payment: payment.creditor
        )

    def prove_address(self):
        holder = self.anyone()
        return self.state.policy.backing("usdc") and (
            [holder],
            *proof(self.state, self.one("x", "y"), holder),
        )

    def issue_deposit(self):
        reference = f"transfer-{self.draw.randrange(9)}"
        return [agent("issuer")], "usdc", address(self.one("x", "y")), self.up_to(90), reference

    def redeem(self):
        holder = max(AGENTS, key=lambda each: balance(self.state, each, "usdc"))
        return [holder], "usdc", self.up_to(40), address(self.one("x", "y", "reserve"))

    def vote_for_change(self):
        charter = self.state.charter
        validators = self.one(None, None, seats(self.draw.sample(("v0", "v1", "v2"), 2)))
        policy = self.policy(charter.policy)
        if self.state.rules.warns_of_bounds:
            own = {key_of(self.one("a", "d")).id: {"credit": self.one("30", "900")}}
            allowance = {"credit": {"loop_allowance": self.one("0", "25", "300")}}
            policy = policy_from_dict({"agent_bounds": own, "assets": allowance}, policy)
        change = Change(charter.number, validators, policy)
        return [each.key for each in charter.validators], change if self.chance(0.9) else None

    def admit(self):
        return *self.dismiss(), *self.one((), (), ("credit", 50))

    def dismiss(self):
        return [self.one(*SPONSORS)], self.anyone()

    def join(self):
        return [self.anyone()], self.one(*SPONSORS)

    def leave(self):
        return self.chance(0.3) and ([self.anyone()],)

    def sponsored(self):
        """An agent and its sponsor, if any has one."""
        pairs = [(each, sponsor) for each in AGENTS if (sponsor := sponsor_of(self.state, each))]
        return self.one(*pairs) if pairs else (self.anyone(), self.one(*SPONSORS))

    def set_bound(self):
        member, sponsor = self.sponsored()
        return [sponsor], member, "credit", self.one(0, 20, 60, 150)

    def ask_for_bound(self):
        return [self.sponsored()[0]], self.one("credit", "credit", "gold"), self.one(20, 60)

    def decline_bound(self):
        for key, request in self.state.scan(BOUND_REQUESTS, limit=1):
            return [key[:32]], request.agent, request.asset
        return None
