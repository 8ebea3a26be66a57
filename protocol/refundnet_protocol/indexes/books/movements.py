"""An agent's figures in one asset, and the movements that change them.

The stored form numbers the members of both enums by their places, so a new one goes last.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class Figure(StrEnum):
    """Those that a refund on another rail changes come first, since last zeros are not stored."""

    # On other rails: refunds and awards that are approved but not claimed, and then payouts.
    OWES_UNCLAIMED = "owes_unclaimed"
    OWED_UNCLAIMED = "owed_unclaimed"
    OWES_PAYABLE = "owes_payable"
    OWED_PAYABLE = "owed_payable"
    # Ledger money. Deposits and bonds are locked, and so are the funds of a held refund.
    BALANCE = "balance"
    LOCKED = "locked"
    CLAIMABLE = "claimable"


class MovementKind(StrEnum):
    """What a row of a statement stands for."""

    SALE = "sale"
    PURCHASE = "purchase"
    SALE_CANCELLED = "sale_cancelled"
    PURCHASE_CANCELLED = "purchase_cancelled"
    REFUND_SENT = "refund_sent"
    REFUND_RECEIVED = "refund_received"
    SETTLEMENT_SENT = "settlement_sent"
    SETTLEMENT_RECEIVED = "settlement_received"
    AWARD_SENT = "award_sent"
    AWARD_RECEIVED = "award_received"
    REFUND_HELD = "refund_held"
    REFUND_DROPPED = "refund_dropped"
    CLAIM = "claim"
    CLAIM_AGAINST = "claim_against"
    PAYOUT_SENT = "payout_sent"
    PAYOUT_RECEIVED = "payout_received"
    PAYOUT_REOPENED = "payout_reopened"
    DEPOSIT = "deposit"
    DEPOSIT_SPENT = "deposit_spent"
    DEPOSIT_RETURNED = "deposit_returned"
    ESCROW_EARNED = "escrow_earned"
    BOND = "bond"
    BOND_RETURNED = "bond_returned"
    BOND_SLASHED = "bond_slashed"
    SLASH_RECEIVED = "slash_received"
    GIFT_SENT = "gift_sent"
    GIFT_RECEIVED = "gift_received"
    ISSUE = "issue"
    ISSUE_RECEIVED = "issue_received"
    REDEMPTION = "redemption"
    REDEMPTION_OWED = "redemption_owed"


class Movement(NamedTuple):
    """With neither figure it is a memo, such as a sale that was paid on another rail."""

    # The log entry that caused it.
    sequence: int
    kind: MovementKind
    amount: int
    lowers: Figure | None = None
    raises: Figure | None = None


Figures = dict[Figure, int]


def moved(figures: Figures, movements: Iterable[Movement], sign: int = 1) -> Figures:
    """The figures after these movements or, with a sign of -1, before them."""
    figures = dict(figures)
    for _, _, amount, lowers, raises in movements:
        if lowers:
            figures[lowers] -= sign * amount
        if raises:
            figures[raises] += sign * amount
    return figures
