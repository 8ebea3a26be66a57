"""What an escrow moves.

The ledger's records are today's, however old the entry is. So this reads from them only what cannot have
changed since, and keeps its own note of how each escrow stood.
"""

from collections.abc import Iterator
from typing import NamedTuple

from refundnet_protocol.indexes.books.journal import Journal
from refundnet_protocol.indexes.books.movements import Figure, Movement, MovementKind
from refundnet_protocol.ledger.escrow.lifecycle import is_group, terms_of
from refundnet_protocol.ledger.escrow.reasons import EscrowEnded
from refundnet_protocol.ledger.escrow.records import DEPOSITS, ESCROWS, Deposits, Pot, depositor_share
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import EscrowMode
from refundnet_protocol.schema import Units, codec

# An escrow can have any number of depositors, and one step of the index must be short.
_DEPOSITORS_PER_STEP = 512
# The last depositor that the entry under the cursor has been posted to.
_RESUME_KEY = b"r"


class Unfinished(Exception):
    """The step has posted all that it may. The next one takes the same entry again."""


class _Standing(NamedTuple):
    has_ended: bool = False
    # Before it ends: the refunds and awards that wait in it.
    set_aside: Units = 0
    # After it has ended.
    payee_unclaimed: Units = 0


class EscrowPosting:
    """Whatever may raise `Unfinished` posts to the depositors first, so that the rest is posted once."""

    def __init__(self, state: State, journal: Journal) -> None:
        self._state, self._journal = state, journal
        self._depositors_left = _DEPOSITORS_PER_STEP

    def has_ended(self, record: TradeRecord) -> bool:
        return self._standing(record).has_ended

    def opened(self, sequence: int, record: TradeRecord) -> None:
        terms = terms_of(record)
        bond = Movement(sequence, MovementKind.BOND, terms.bond, Figure.BALANCE, Figure.LOCKED)
        self._post(record, record.payee, bond)
        if terms.mode is not EscrowMode.AUCTION:
            self._post(record, record.payee, Movement(sequence, MovementKind.SALE, record.amount))
        if terms.mode is EscrowMode.SINGLE and record.payer:
            self._post(record, record.payer, Movement(sequence, MovementKind.PURCHASE, record.amount))
            self.deposited(sequence, record, record.payer, record.amount)

    def deposited(self, sequence: int, record: TradeRecord, depositor: bytes, amount: int) -> None:
        deposit = Movement(sequence, MovementKind.DEPOSIT, amount, Figure.BALANCE, Figure.LOCKED)
        self._post(record, depositor, deposit)

    def claimed(self, sequence: int, record: TradeRecord, agent: bytes, amount: int) -> None:
        claim = Movement(sequence, MovementKind.CLAIM, amount, Figure.CLAIMABLE, Figure.BALANCE)
        self._post(record, agent, claim)
        if agent == record.payee:
            self._save(record, _Standing(has_ended=True))

    def returned(self, record: TradeRecord, sent: Movement, received: Movement, *, was_held: bool) -> None:
        """A refund or an award. `sent` and `received` have no figures yet."""
        standing = self._standing(record)
        if not standing.has_ended:
            # It stays in the deposits, and moves when the escrow ends.
            self._save(record, standing._replace(set_aside=standing.set_aside + sent.amount))
            self._post(record, record.payee, sent)
            if record.payer and not is_group(record):
                self._post(record, record.payer, received)
            return
        received = received._replace(raises=Figure.CLAIMABLE)
        if is_group(record):
            self._share_pot(record, received)
        elif record.payer:
            self._post(record, record.payer, received)
        seized = min(sent.amount, standing.payee_unclaimed) if sent.kind is MovementKind.AWARD_SENT else 0
        if seized:
            self._save(record, standing._replace(payee_unclaimed=standing.payee_unclaimed - seized))
            self._post(record, record.payee, sent._replace(amount=seized, lowers=Figure.CLAIMABLE))
        source = Figure.LOCKED if was_held else Figure.BALANCE
        self._post(record, record.payee, sent._replace(amount=sent.amount - seized, lowers=source))

    def ended(self, sequence: int, record: TradeRecord, end: EscrowEnded) -> None:
        terms, takes = terms_of(record), end.payee_takes
        is_auction = terms.mode is EscrowMode.AUCTION
        cancelled = 0 if is_auction else record.amount - self._standing(record).set_aside - takes
        self._free_deposits(sequence, record, end, cancelled)
        bond_left = terms.bond - end.slashed
        for movement in (
            Movement(sequence, MovementKind.SALE, takes if is_auction else 0),
            Movement(sequence, MovementKind.SALE_CANCELLED, cancelled),
            Movement(sequence, MovementKind.ESCROW_EARNED, takes, raises=Figure.CLAIMABLE),
            Movement(sequence, MovementKind.BOND_SLASHED, end.slashed, lowers=Figure.LOCKED),
            Movement(sequence, MovementKind.BOND_RETURNED, bond_left, Figure.LOCKED, Figure.CLAIMABLE),
        ):
            self._post(record, record.payee, movement)
        self._save(record, _Standing(has_ended=True, payee_unclaimed=takes + bond_left))

    def _free_deposits(self, sequence: int, record: TradeRecord, end: EscrowEnded, cancelled: int) -> None:
        escrow, is_single = self._state.need(ESCROWS, record.id), terms_of(record).mode is EscrowMode.SINGLE
        # The pots of the slashed bond come first. Later ones are refunds, which have entries of their own.
        slashes, left = [], end.slashed
        for pot in escrow.pots:
            if left:
                slashes.append(pot)
                left -= pot.amount
        for depositor, deposits in self._depositors(record):
            back = depositor_share(escrow._replace(pots=()), depositor, deposits)
            slashed = depositor_share(escrow._replace(pots=tuple(slashes)), depositor, deposits) - back
            spent = deposits.amount - back
            for movement in (
                # Only now is it known what a bidder, or a member of a group, has bought.
                Movement(sequence, MovementKind.PURCHASE, 0 if is_single else spent),
                Movement(sequence, MovementKind.PURCHASE_CANCELLED, cancelled if is_single else 0),
                Movement(sequence, MovementKind.DEPOSIT_SPENT, spent, lowers=Figure.LOCKED),
                Movement(sequence, MovementKind.DEPOSIT_RETURNED, back, Figure.LOCKED, Figure.CLAIMABLE),
                Movement(sequence, MovementKind.SLASH_RECEIVED, slashed, raises=Figure.CLAIMABLE),
            ):
                self._post(record, depositor, movement)

    def _share_pot(self, record: TradeRecord, received: Movement) -> None:
        escrow = self._state.need(ESCROWS, record.id)
        escrow = escrow._replace(pots=(Pot(received.amount, escrow.deposited),))
        for depositor, deposits in self._depositors(record):
            share = depositor_share(escrow, depositor, deposits._replace(claimed=True))
            self._post(record, depositor, received._replace(amount=share))

    def _depositors(self, record: TradeRecord) -> Iterator[tuple[bytes, Deposits]]:
        """An ended escrow's, as they stood before any claim. Raises `Unfinished` after a step's worth."""
        if terms_of(record).mode is EscrowMode.SINGLE and record.payer:
            yield record.payer, Deposits(self._state.need(DEPOSITS, record.id + record.payer).slices)
            return
        after = self._journal.recall(_RESUME_KEY)
        for depositor, deposits in self._state.walk(DEPOSITS, record.id, after=after):
            if not self._depositors_left:
                self._journal.note(_RESUME_KEY, after)
                raise Unfinished
            yield depositor, Deposits(deposits.slices)
            self._depositors_left, after = self._depositors_left - 1, depositor
        self._journal.note(_RESUME_KEY, None)

    def _post(self, record: TradeRecord, agent: bytes, movement: Movement) -> None:
        self._journal.post(agent, record.asset, movement)

    def _standing(self, record: TradeRecord) -> _Standing:
        noted = self._journal.recall(b"e" + record.id)
        return codec(_Standing).load(noted) if noted else _Standing()

    def _save(self, record: TradeRecord, standing: _Standing) -> None:
        self._journal.note(b"e" + record.id, codec(_Standing).encode(standing))
