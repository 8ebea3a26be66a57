"""An escrow's states, its record, and each party's share once it has ended.

Ending an escrow writes two numbers into its one record: what the payee takes, and how much of the
bond is slashed. Each depositor's share follows from those, whatever the number of depositors.
"""

from enum import StrEnum
from typing import NamedTuple

from refundnet_protocol.ledger.state import Table
from refundnet_protocol.schema import Agent, Amount, Units

MAX_DEPOSITS_PER_AGENT = 64


class EscrowState(StrEnum):
    ACTIVE = "ACTIVE"
    RESOLVING = "RESOLVING"
    FINALIZED = "FINALIZED"
    CANCELLED = "CANCELLED"
    VOIDED = "VOIDED"


# Every change of state that can happen. An escrow ends only from ACTIVE, so never while a case is open.
TRANSITIONS: dict[EscrowState, tuple[EscrowState, ...]] = {
    EscrowState.ACTIVE: (
        EscrowState.RESOLVING,
        EscrowState.FINALIZED,
        EscrowState.CANCELLED,
        EscrowState.VOIDED,
    ),
    EscrowState.RESOLVING: (EscrowState.ACTIVE,),
    EscrowState.FINALIZED: (),
    EscrowState.CANCELLED: (),
    EscrowState.VOIDED: (),
}


class Escrow(NamedTuple):
    state: EscrowState
    bond: Units
    # While ACTIVE, when the time lock runs out on the payee's own clock. While RESOLVING, how long is left.
    time_lock_ms: int
    # When the time lock is next looked at, on the ledger's clock.
    scheduled_ms: int | None = None
    deposited: Units = 0
    depositors: int = 0
    # The part of the bond that goes to the depositors.
    slashed: Units = 0
    # An end that was decided while a case was open, and comes when the last one closes.
    next_state: EscrowState | None = None
    # From here on, set as it ends. Only a winner pays; without one, all depositors pay pro rata.
    payee_takes: Units = 0
    winner: Agent | None = None
    payee_unclaimed: Units = 0

    @property
    def has_ended(self) -> bool:
        return not TRANSITIONS[self.state]

    def moved_to(self, state: EscrowState) -> "Escrow":
        if state not in TRANSITIONS[self.state]:
            raise RuntimeError(f"a rule moved an escrow from {self.state} to {state}")
        return self._replace(state=state)


class Slice(NamedTuple):
    """One deposit, as a stretch of all the deposits laid end to end."""

    start: Units
    amount: Amount


class Deposits(NamedTuple):
    slices: tuple[Slice, ...] = ()
    claimed: bool = False

    @property
    def amount(self) -> int:
        return sum(each.amount for each in self.slices)


# By the trade's id.
ESCROWS = Table("escrows", Escrow)
# trade + depositor
DEPOSITS = Table("deposits", Deposits)


def depositor_share(escrow: Escrow, depositor: bytes, deposits: Deposits) -> int:
    if escrow.winner is None:
        pays = _pro_rata(escrow.payee_takes, deposits, escrow.deposited)
    else:
        pays = escrow.payee_takes if depositor == escrow.winner else 0
    return deposits.amount - pays + _pro_rata(escrow.slashed, deposits, escrow.deposited)


def _pro_rata(pot: int, deposits: Deposits, deposited: int) -> int:
    # Each slice ends where the next starts, so the shares add up to the pot in any order of claiming.
    return sum(
        pot * (start + amount) // deposited - pot * start // deposited for start, amount in deposits.slices
    )
