"""An escrow's states, its record, and each party's share once it has ended.

An escrow's one record says what the payee takes, and which pots the depositors share. Each
depositor's part follows from that, so nothing is ever written for each depositor.
"""

from enum import StrEnum
from typing import Annotated, NamedTuple

from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.schema import Agent, Amount, Since, Units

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


class Pot(NamedTuple):
    """A slashed bond, or a refund to a group whose escrow has ended."""

    amount: Amount
    # All the deposits when it was filled. Later ones have no part in it, so they cannot dilute it.
    deposited: Amount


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
    pots: tuple[Pot, ...] = ()
    # An end that was decided while a case was open, and comes when the last one closes.
    next_state: EscrowState | None = None
    # From here on, set as it ends. Only a winner pays; without one, all depositors pay pro rata.
    payee_takes: Units = 0
    winner: Agent | None = None
    payee_unclaimed: Units = 0
    # On the ledger's clock: see `timing.py`.
    last_call_ms: Annotated[int | None, Since(2)] = None
    latest_end_ms: Annotated[int | None, Since(2)] = None
    # Whether a group's payer has yet to vouch for the deposits. One that version 1 filled needs no vouching.
    unvouched: Annotated[bool, Since(2)] = False

    @property
    def has_ended(self) -> bool:
        return not TRANSITIONS[self.state]

    def with_pot(self, amount: int) -> "Escrow":
        return self._replace(pots=(*self.pots, Pot(amount, self.deposited)))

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
    pots_claimed: int = 0

    @property
    def amount(self) -> int:
        return sum(each.amount for each in self.slices)


# By the trade's id.
ESCROWS = Table("escrows", Escrow)
# trade + depositor
DEPOSITS = Table("deposits", Deposits)


def is_depositor(state: State, trade: bytes, agent: bytes) -> bool:
    return state.get(DEPOSITS, trade + agent) is not None


def depositor_share(escrow: Escrow, depositor: bytes, deposits: Deposits) -> int:
    """What it has yet to claim from an escrow that has ended."""
    from_pots = sum(
        _pro_rata(pot.amount, deposits, pot.deposited) for pot in escrow.pots[deposits.pots_claimed :]
    )
    if deposits.claimed:
        return from_pots
    if escrow.winner is None:
        pays = _pro_rata(escrow.payee_takes, deposits, escrow.deposited)
    else:
        pays = escrow.payee_takes if depositor == escrow.winner else 0
    return deposits.amount - pays + from_pots


def _pro_rata(pot: int, deposits: Deposits, deposited: int) -> int:
    # Each slice ends where the next starts, so the shares add up to the pot in any order of claiming.
    return sum(
        pot * (start + amount) // deposited - pot * start // deposited
        for start, amount in deposits.slices
        if start < deposited
    )
