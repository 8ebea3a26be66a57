"""One payment in a test world, so that a test reads as a story."""

from itertools import count

from refundnet_protocol.ledger.payments import gate
from refundnet_protocol.ledger.payments.attempts import Observe, OpenAttempt, ReportFulfillment
from refundnet_protocol.ledger.payments.authority import DecideRetry, DeclarePurchase
from refundnet_protocol.ledger.payments.facts import Fulfillment, RailStatus
from refundnet_protocol.ledger.payments.records import PAYMENTS, payments_of
from tests.ledger.world import World, agent

_tokens = count()


def token():
    return next(_tokens).to_bytes(16)


def agents(*names):
    return tuple(map(agent, names))


def declaration(reference="order-7", spenders=("worker", "other worker"), sources=(), **terms):
    return DeclarePurchase(reference, "credit", 100, agents(*spenders), sources=agents(*sources), **terms)


class Story:
    def __init__(self, world, payment_id, owner, spender):
        self.world, self.id, self.owner, self.spender = world, payment_id, owner, spender

    @property
    def record(self):
        return self.world.state.get(PAYMENTS, self.id)

    @property
    def answer(self):
        return gate.decide(self.record.facts_at(self.world.ledger.clock_ms), self.world.state.rules)

    @property
    def says(self):
        return f"{self.answer.decision} {self.answer.rule.name}"

    @property
    def owed(self):
        return dict(self.answer.owed)

    @property
    def state(self):
        return self.record.facts.payout

    def open(self, name=None, amount=None, **envelope):
        action = OpenAttempt(self.id, amount or self.record.facts.amount, token())
        return self.world.do(name or self.spender, action, **envelope)

    def observe(self, name, status, attempt=None, **fields):
        attempt = len(self.record.facts.attempts) if attempt is None else attempt
        return self.world.do(name, Observe(self.id, attempt, RailStatus(status), **fields))

    def pay(self, status="paid"):
        assert self.open().verdict == "ATTEMPT_OPENED"
        return self.observe(self.spender, status)

    def retry(self, name=None, attempt=None, granted=True):
        attempt = len(self.record.facts.attempts) if attempt is None else attempt
        return self.world.do(name or self.owner, DecideRetry(self.id, attempt, granted))

    def fulfil(self, name, status, **fields):
        return self.world.do(name, ReportFulfillment(self.id, Fulfillment(status), **fields))

    def is_listed_as_debt_of(self, name):
        return self.id in [each.id for each in debts(self.world, name)]


def debts(world, name):
    return payments_of(world.state, agent(name), only_debts=True, limit=100)


def purchase(world=None, **terms):
    world = world or World()
    return Story(world, world.do("owner", declaration(**terms)).subject, "owner", "worker")


def payout(world=None):
    """The shop owes the buyer 40."""
    world = world or World()
    trade = world.trade("buyer", "shop", 100)
    world.refund("shop", trade, 40)
    return Story(world, world.claim("buyer", trade).detail.payout, "shop", "shop")
