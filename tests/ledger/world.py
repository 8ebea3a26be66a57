"""A ledger with named agents and a clock that tests move, so that a test reads as a story."""

from functools import cache
from hashlib import sha256
from itertools import count

from refundnet_protocol.durations import FOREVER_MS, parse_duration
from refundnet_protocol.genesis import Balance, Genesis, Validator
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger import money
from refundnet_protocol.ledger.agents import is_halted
from refundnet_protocol.ledger.cases.actions import Vote
from refundnet_protocol.ledger.cases.records import CASES, Ruling
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.envelope import Carrier, Keyed
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.membership.changes import VoteForChange
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.records import find_trade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import SignedTrade, Terms, Trade, TradeKind
from refundnet_protocol.operation import reread, sign_operation, verify_operation
from refundnet_protocol.policy import policy_from_dict
from refundnet_protocol.store import MemoryStore
from refundnet_protocol.upgrades import with_version
from refundnet_protocol.versions import NEWEST_VERSION

ARBITERS = [f"arbiter{number}" for number in range(6)]
NAMES = {}


@cache
def key_of(name):
    key = SigningKey(sha256(name.encode()).digest())
    NAMES[key.public] = name
    return key


def agent(name):
    return None if name is None else key_of(name).public


def names(agents):
    return [NAMES[each] for each in agents]


def seats(validators):
    return tuple(Validator(name, agent(name)) for name in validators)


class World:
    """One asset, `credit`, with no decimals. Other keywords are the policy's, as a policy file has them."""

    def __init__(
        self,
        bound=None,
        balances=None,
        store=None,
        validators=("validator",),
        protocol_version=NEWEST_VERSION,
        **policy,
    ):
        credit = {"decimals": 0, "issuer": key_of("issuer").id, **({"bound": str(bound)} if bound else {})}
        document = {
            "assets": {"credit": credit},
            "arbiters": [key_of(name).id for name in ARBITERS],
            "max_clock_gap": "forever",
            **policy,
        }
        funds = tuple(Balance(agent(name), "credit", amount) for name, amount in (balances or {}).items())
        self.genesis = Genesis("test", seats(validators), policy_from_dict(document), funds, protocol_version)
        self.store = store or MemoryStore()
        self.ledger = Ledger(self.genesis, self.store)
        self.timestamp_ms = 1
        self._numbers = count()
        self.commit()

    @property
    def state(self):
        return self.ledger.state

    def restart(self):
        self.ledger = Ledger(self.genesis, self.store)

    def commit(self, *operations, blocks=None):
        height = self.ledger.height + 1
        operations = [reread(each, self.genesis.network, self.state.rules) for each in operations]
        blocks = blocks or [Carrier(0, height, (height,), operations)]
        seed = sha256(str(height).encode()).digest()
        execution = self.ledger.execute(height, self.timestamp_ms, seed, 0, blocks)
        self.store.apply(self.ledger.take_writes())
        return execution

    def wait(self, duration):
        """One empty commit, that much later: `"3d"`, or milliseconds."""
        self.timestamp_ms += parse_duration(duration) if isinstance(duration, str) else duration
        return self.commit()

    def sign(self, name, *actions, key=None, seen=None, epoch=None, account=None):
        number = next(self._numbers)
        operation = sign_operation(
            key_of(name),
            self.genesis.network,
            nonce=number.to_bytes(16),
            epoch=self.ledger.epoch if epoch is None else epoch,
            seen=self.ledger.height if seen is None else seen,
            actions=[Keyed(key or f"{number}.{at}", action) for at, action in enumerate(actions)],
            account=agent(account),
        )
        verify_operation(operation)
        return operation

    def do(self, name, action, **envelope):
        """One action in a commit of its own. Returns its receipt."""
        operation = self.sign(name, action, **envelope)
        self.commit(operation)
        return self.receipt(operation)

    def receipt(self, operation):
        return self.ledger.receipts(operation.id)[0]

    def signed_trade(self, payer, payee, amount, *, kind=None, reference=None, asset="credit", **terms):
        record_by_ms = terms.pop("record_by_ms", FOREVER_MS)
        trade = Trade(
            self.genesis.network,
            TradeKind(kind or ("escrow" if "escrow" in terms else "external")),
            agent(payer),
            agent(payee),
            asset,
            amount,
            Terms(**terms),
            record_by_ms,
            reference or f"order-{next(self._numbers)}",
        )
        message = trade.signed_bytes
        return SignedTrade(trade, payer and key_of(payer).sign(message), key_of(payee).sign(message))

    def trade(self, payer, payee, amount, **options):
        """Record a trade. Returns its id."""
        receipt = self.do(payee, RecordTrade(self.signed_trade(payer, payee, amount, **options)))
        assert receipt.verdict == "TRADE_RECORDED", receipt.cause
        return receipt.detail.trade

    def refund(self, name, trade, amount, **envelope):
        return self.do(name, Refund(trade, amount), **envelope)

    def edge(self, sender, receiver, amount, **envelope):
        """Record a trade and refund all of it."""
        return self.refund(sender, self.trade(receiver, sender, amount), amount, **envelope)

    def claim(self, name, trade):
        return self.do(name, Claim(trade))

    def record(self, trade):
        return find_trade(self.state, trade)

    def case(self, case):
        return self.state.get(CASES, case)

    def rule(self, case, decision, **fields):
        """A majority of the panel votes for this ruling. Returns the last vote's receipt."""
        seated = self.case(case)
        for arbiter in names(seated.panel)[: len(seated.panel) // 2 + 1]:
            receipt = self.do(arbiter, Vote(case, seated.panel_number, Ruling(decision, **fields)))
        return receipt

    def change(self, validators=None, **policy):
        """Every validator votes for this, until it passes. Returns the last vote's receipt."""
        charter = self.state.charter
        new = policy_from_dict(policy, charter.policy) if policy else None
        return self._pass(Change(charter.number, validators and seats(validators), new))

    def upgrade(self, version=NEWEST_VERSION):
        """Every validator votes for this protocol version, until it passes."""
        return self._pass(
            Change(self.state.charter.number, with_version(self.state.validators, version), None)
        )

    def _pass(self, change):
        for validator in self.state.validators:
            receipt = self.do(validator.name, VoteForChange(change))
            if receipt.verdict != "VOTE_RECORDED":
                break
        return receipt

    def balance(self, name):
        return money.balance(self.state, agent(name), "credit")

    def halted(self, candidates):
        return [name for name in candidates if is_halted(self.state, agent(name))]
