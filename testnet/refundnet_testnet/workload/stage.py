"""What a story is given: keys, what the agents have heard so far, and ways to act.

A story is a generator. It yields what it waits for, and is resumed with the outcome:

    def refund_twice(stage: Stage) -> Story:
        payer, payee = stage.agents(2)
        if trade := (yield from stage.record(payer, payee, 100)):
            yield from stage.do(payee, Refund(trade, 60))
            yield from stage.do(payee, Refund(trade, 60))

Stories assert nothing: any action can be refused or expire, and the checkers judge the outcome.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache
from itertools import count
from random import Random
from typing import Any, NamedTuple, TypeVar

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.hashing import digest
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.log import Entry, Notice, Receipt
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.trades import SignedTrade, Terms, Trade, TradeKind
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import NONCE_BYTES, Keyed, Operation, sign_operation
from refundnet_protocol.upgrades import split_version
from refundnet_protocol.versions import rules_of

ASSET = "credit"
# Of ASSET, in its smallest unit. Stories size their amounts by it, whatever bound the policy has.
USUAL_BOUND = 10_000
_CROWD_SIZE = 8
# New agents keep replacing old ones. Otherwise every refund late in a long run would close a loop.
_DRAWS_PER_NEWCOMER = 2


class Send(NamedTuple):
    """Send these at once, through different nodes, and wait until each is final or expired."""

    operations: tuple[Operation, ...]


class Pause(NamedTuple):
    duration_ms: int


T = TypeVar("T")
# For each operation sent, its receipts; none if it expired.
Outcomes = list[tuple[Receipt, ...]]
Steps = Generator[Send | Pause, Outcomes, T]
Story = Steps[None]
# Each story, and how often it is drawn.
Stories = dict[Callable[["Stage"], Story], int]


@lru_cache(maxsize=4096)
def key_of(name: str) -> SigningKey:
    """Anybody can derive these keys. They are for test networks only."""
    return SigningKey(digest(b"workload-agent/1", name.encode()))


ISSUER = key_of("issuer")
ARBITERS = tuple(key_of(f"arbiter {number}") for number in range(5))
# The members of the policy's named subgraph, if it has one.
GUILD = tuple(key_of(f"guild {number}") for number in range(5))


class Stage:
    def __init__(self, genesis: Genesis, seed: int, validator_keys: Sequence[SigningKey] = ()) -> None:
        self.genesis = genesis
        # These follow the changes that the event stream brings.
        self.rules = rules_of(genesis.protocol_version)
        self.charter, self.policy, self.validators = 0, genesis.policy, genesis.validators
        self.random = Random(f"stories {seed}")
        # The furthest that any node has said it is.
        self.height = self.epoch = 0
        # By public key, every key that stories may sign with.
        self.keys = {key.public: key for key in (ISSUER, *ARBITERS, *GUILD, *validator_keys)}
        # What the event stream has brought: every entry, and the notices by their subject.
        self.log: list[Entry] = []
        self.notices: defaultdict[bytes, list[Notice]] = defaultdict(list)
        self._numbers = count()
        self._draws = 0

    @property
    def clock_ms(self) -> int:
        """The ledger's clock, to within an epoch."""
        return self.epoch * self.policy.epoch_length_ms

    def hear(self, entry: Entry) -> None:
        self.log.append(entry)
        if isinstance(entry, Notice):
            self.notices[entry.subject].append(entry)
        elif entry.verdict is Verdict.CHANGE_ENACTED:
            change = action_of(entry).change
            self.charter = change.charter + 1
            self.validators, version = split_version(change.validators or self.validators)
            self.policy, self.rules = change.policy or self.policy, rules_of(version or self.rules.version)

    def agents(self, how_many: int) -> list[SigningKey]:
        """Distinct agents, whom other stories are using too."""
        self._draws += 1
        first = self._draws // _DRAWS_PER_NEWCOMER
        drawn = self.random.sample(range(first, first + max(_CROWD_SIZE, how_many)), how_many)
        return [self._known(f"agent {number}") for number in drawn]

    def newcomers(self, how_many: int) -> list[SigningKey]:
        """Agents whom no other story will halt."""
        return [self._known(self.unique("newcomer")) for _ in range(how_many)]

    def unique(self, prefix: str = "key") -> str:
        return f"{prefix}-{next(self._numbers)}"

    def trade(
        self,
        payer: SigningKey | None,
        payee: SigningKey,
        amount: int,
        *,
        kind: TradeKind = TradeKind.EXTERNAL,
        asset: str = ASSET,
        reference: str | None = None,
        record_by_ms: int = FOREVER_MS,
        **terms: Any,
    ) -> SignedTrade:
        """Other keywords are fields of `Terms`."""
        trade = Trade(
            network=self.genesis.network,
            kind=kind,
            payer=payer.public if payer else None,
            payee=payee.public,
            asset=asset,
            amount=amount,
            terms=Terms(**terms),
            record_by_ms=record_by_ms,
            reference=reference or self.unique("order"),
        )
        message = trade.signed_bytes
        return SignedTrade(trade, payer.sign(message) if payer else None, payee.sign(message))

    def sign(
        self,
        signer: SigningKey,
        *actions: Any,
        epoch: int | None = None,
        seen: int | None = None,
        account: SigningKey | None = None,
    ) -> Operation:
        """An action gets a new idempotency key, unless it is `Keyed` already. `account` is a first key."""
        keyed = [each if isinstance(each, Keyed) else Keyed(self.unique(), each) for each in actions]
        if seen is None and account:
            # A node that has not run the key's grant must know that it is behind, or it turns the key away.
            seen = self.height
        elif seen is None:
            # Some agents' nodes lag.
            seen = max(0, self.height - self.random.choice((0, 0, 0, 3, 30)))
        epoch = self.epoch if epoch is None else epoch
        nonce = self.random.randbytes(NONCE_BYTES)
        return sign_operation(
            signer,
            self.genesis.network,
            nonce=nonce,
            epoch=epoch,
            seen=seen,
            actions=keyed,
            account=account.public if account else None,
        )

    def send(self, *operations: Operation) -> Steps[Outcomes]:
        return (yield Send(operations))

    def pause(self, duration_ms: int) -> Steps[None]:
        yield Pause(duration_ms)

    def do(self, signer: SigningKey, action: Any) -> Steps[Receipt | None]:
        """One action's receipt, or None if its operation expired."""
        (receipts,) = yield Send((self.sign(signer, action),))
        return receipts[0] if receipts else None

    def record(
        self, payer: SigningKey | None, payee: SigningKey, amount: int, **options: Any
    ) -> Steps[bytes | None]:
        """Sign and record a trade. Returns its id, or None if it is not on the ledger."""
        receipt = yield from self.do(payee, RecordTrade(self.trade(payer, payee, amount, **options)))
        return receipt.detail.trade if receipt and receipt.reason.accepted else None

    def notice(self, subject: bytes, kind: str, patience_ms: int = 3000) -> Steps[Notice | None]:
        """The latest such notice, once the event stream has brought one."""
        for _ in range(0, patience_ms, 200):
            if found := [notice for notice in self.notices[subject] if notice.kind == kind]:
                return found[-1]
            yield Pause(200)
        return None

    def _known(self, name: str) -> SigningKey:
        key = key_of(name)
        self.keys[key.public] = key
        return key
