"""What a wallet and a reconciler need of a system that moves money.

A rail may call an attempt failed only if no money can ever move under its key. Finding nothing shows that
only if the attempt was meant for this very rail and account, and only once it is too late to send it. Whoever
opened the attempt may have died at once, so both facts must reach the ledger with the opening itself.

They do so as a stamp: the first bytes of the attempt's token hold a hash of the rail's name, and the time on
the rail's own clock. The attempt's key is a hash of the token, so nobody can alter the stamp and keep the
key. A rail refuses to speak of an attempt without its stamp, and derives every deadline from that time.
"""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from refundnet.views.gate import AttemptStanding
from refundnet.views.payments import Attempt, Payment
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.payments.attempts import rail_key_of
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.payments.findings import Finality
from refundnet_protocol.limits import MAX_NOTE_BYTES, MAX_REFERENCE_BYTES

_NAME_BYTES = 4
_TIME_BYTES = 4


@dataclass(frozen=True)
class RailReport:
    """What a rail said of an attempt. All of it goes on the ledger, where every member can read it."""

    status: RailStatus
    rail_reference: str = ""
    note: str = ""

    def __post_init__(self) -> None:
        # A report of payment must not be lost because its text is too long.
        object.__setattr__(self, "status", RailStatus(self.status))
        object.__setattr__(self, "rail_reference", _clipped(self.rail_reference, MAX_REFERENCE_BYTES))
        object.__setattr__(self, "note", _clipped(self.note, MAX_NOTE_BYTES))

    @classmethod
    def paid(cls, rail_reference: str = "", note: str = "") -> "RailReport":
        """The money moved. `rail_reference` is the rail's id for the transfer."""
        return cls(RailStatus.PAID, rail_reference, note)

    @classmethod
    def failed(cls, note: str = "") -> "RailReport":
        """Only if no money moved and the attempt's key can never pay. "Not found" alone is not that."""
        return cls(RailStatus.FAILED, "", note)

    @classmethod
    def pending(cls, rail_reference: str = "", note: str = "") -> "RailReport":
        """The rail has the transfer, and has not finished it."""
        return cls(RailStatus.PENDING, rail_reference, note)

    @classmethod
    def unknown(cls, note: str = "") -> "RailReport":
        """The rail gave no clear answer, so money may have moved."""
        return cls(RailStatus.UNKNOWN, "", note)


@dataclass(frozen=True)
class Incoming:
    """Money that has come in for good. `reference` names it, and is the same each time that it is listed.

    `payer` is where a refund would go. `key` is the key under which it was sent, if the rail shows that.
    """

    reference: str
    payer: str
    amount: str
    asset: str
    key: str = ""

    @property
    def idempotency_key(self) -> str:
        """For the one action that this money calls for. The reference itself may be too long."""
        return "incoming:" + digest(b"incoming/1", self.reference.encode()).hex()


@dataclass(frozen=True)
class Changes:
    """One stretch of a rail's history. It may repeat what an earlier one held."""

    incoming: tuple[Incoming, ...] = ()
    # The keys of attempts whose outcome may have changed.
    keys: tuple[str, ...] = ()
    # Where the next stretch starts. A webhook's news has no place in the history, and so no cursor.
    cursor: str | None = None
    has_more: bool = False
    # Why the rail cannot say which attempts changed, if it cannot. All of them must then be looked up again.
    gap: str = ""


@runtime_checkable
class Rail(Protocol):
    """One account on a system that moves money. Calls block, may come from any thread, and may raise."""

    @property
    def name(self) -> str:
        """The same for any two objects that spend from one account, and different for all others."""

    def now(self) -> int:
        """The time on the rail's own clock, in seconds since 1970."""

    def check(self, payment: Payment, amount: str) -> None:
        """Raise `ValueError` for a payment that this rail cannot make, before an attempt is spent on it."""

    def send(self, attempt: Attempt) -> RailReport:
        """Move the money. However often and however late this is called, it moves at most once."""

    def lookup(self, attempt: Attempt) -> RailReport:
        """What became of the attempt; `unknown` if there is no trace of it yet. It changes nothing."""

    def cancel(self, attempt: Attempt) -> RailReport:
        """Bring the attempt to an end: make sure that it can never pay, unless it does so now or has.

        The answer is `pending` or `unknown` for as long as the end is not certain.
        """

    def changes(self, cursor: str | None) -> Changes:
        """What came in, and which attempts changed, since `cursor`. None is the place to start from."""


def stamp(rail: Rail) -> bytes:
    """The stamp for an attempt that is about to be opened on this rail."""
    return _name_hash(rail) + rail.now().to_bytes(_TIME_BYTES, "big")


def is_stamped_for(rail: Rail, token: str) -> bool:
    """Whether an attempt with this token was opened for this rail."""
    return token.startswith(_name_hash(rail).hex())


def opened_at(rail: Rail, attempt: Attempt) -> int:
    """When the attempt was opened, on the rail's clock. Raises `ValueError` if it is not this rail's."""
    token = bytes.fromhex(attempt.token)
    key = rail_key_of(bytes.fromhex(attempt.payment), attempt.number, token)
    if key.hex() != attempt.rail_key or not is_stamped_for(rail, attempt.token):
        raise ValueError(
            f"attempt {attempt.number} was not opened for {rail.name}, which can say nothing of it; "
            "ask the rail that it was sent on"
        )
    return int.from_bytes(token[_NAME_BYTES : _NAME_BYTES + _TIME_BYTES], "big")


def is_agents_own(agent: str, payment: Payment, attempt: AttemptStanding) -> bool:
    """Whether the attempt may touch this agent's rail. Anyone can put a rail's stamp on an attempt."""
    return agent in (attempt.spender, payment.owner)


def may_cancel(agent: str, payment: Payment, attempt: AttemptStanding) -> bool:
    """Cancelling may pay, so it is done only to the last attempt, and only if nothing else can have paid."""
    gate = payment.gate
    return (
        is_agents_own(agent, payment, attempt)
        and attempt == gate.attempts[-1]
        and all(each.finality == Finality.FAILED for each in gate.attempts[:-1])
        # A creditor's acknowledgement commits a payout, whatever its attempts say.
        and gate.findings.finality != Finality.COMMITTED
    )


def resolve(rail: Rail, attempt: Attempt) -> RailReport:
    """Look an attempt up, and cancel it if the rail has no trace of it."""
    found = rail.lookup(attempt)
    return rail.cancel(attempt) if found.status is RailStatus.UNKNOWN else found


def _name_hash(rail: Rail) -> bytes:
    return digest(b"rail-name/1", rail.name.encode())[:_NAME_BYTES]


def _clipped(text: object, most_bytes: int) -> str:
    return str(text).encode(errors="replace")[:most_bytes].decode(errors="ignore")
