"""Ledger money: balances, escrows, and what an agent may claim."""

from dataclasses import dataclass
from typing import Any

from refundnet.views.case_words import time_in_words
from refundnet.views.explanations import Fact, facts
from refundnet_protocol.durations import format_duration
from refundnet_protocol.fields import format_share
from refundnet_protocol.ledger.escrow.records import EscrowState
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms
from refundnet_protocol.plain import from_plain


@dataclass(frozen=True)
class Balance:
    """How much ledger money an agent has in one asset."""

    asset: str
    amount: str


@dataclass(frozen=True)
class Escrow:
    """`time_left_ms` is its time lock, which is `paused` while a case is open on it or a halt holds it.

    `ends_as` is an end that is decided, and comes once its last case closes. Whatever pauses it, the lock
    runs out by `last_call_ms` and the escrow ends by `latest_end_ms`, which is `latest_end_in_ms` from now.
    Those times are on the ledger's clock, and null for an escrow of protocol version 1 that has not been
    paused since. An `unvouched` group pays its payee no share on timeout.
    """

    trade: str
    state: EscrowState
    mode: EscrowMode
    payer: str | None
    payee: str
    asset: str
    amount: str
    deposited: str
    depositor_count: int
    bond: str
    slashed: str
    payee_share_on_timeout: str
    slash_on_cancel: str
    slash_on_timeout: str
    returned: str
    payee_takes: str | None
    time_left_ms: int
    paused: bool
    ends_as: EscrowState | None
    open_cases: tuple[str, ...]
    last_call_ms: int | None = None
    latest_end_ms: int | None = None
    latest_end_in_ms: int | None = None
    unvouched: bool = False


@dataclass(frozen=True)
class Deposit:
    """All that one agent has put into an escrow, and what it can claim there now."""

    depositor: str
    amount: str
    claimable: str


@dataclass(frozen=True)
class Entitlement:
    """What a claim on this trade would take. Unless it is `ledger_money`, the claim makes it payable."""

    trade: str
    reference: str
    asset: str
    amount: str
    ledger_money: bool


def escrow_facts(escrow: Escrow) -> tuple[Fact, ...]:
    """The escrow as labelled lines."""
    shown = facts(
        ("escrow", f"{escrow.state}, {escrow.mode}"),
        ("ends as", escrow.ends_as),
        ("deposited", escrow.deposited),
        ("bond", None if escrow.bond == "0" else f"{escrow.bond}, of which {escrow.slashed} is slashed"),
        ("payee takes", escrow.payee_takes),
    )
    if escrow.payee_takes is not None:
        return shown
    latest_ms = escrow.latest_end_in_ms
    lacks_vouching = escrow.unvouched and escrow.payee_share_on_timeout != format_share(0)
    return shown + facts(
        ("set aside for the payer", None if escrow.returned == "0" else escrow.returned),
        ("time lock", f"{time_in_words(escrow.time_left_ms)} left{', paused' * escrow.paused}"),
        ("ends at the latest", None if latest_ms is None else f"in {time_in_words(latest_ms)}"),
        ("vouched for", "not yet, so a time-out pays the payee nothing" if lacks_vouching else None),
        *_fallbacks(
            escrow.bond, escrow.payee_share_on_timeout, escrow.slash_on_cancel, escrow.slash_on_timeout
        ),
    )


def escrow_terms_in_words(terms: Any) -> list[tuple[str, object]]:
    """The `escrow` table of a trade's terms, for somebody who is about to sign them."""
    if not isinstance(terms, dict):
        return [("escrow", terms)]
    # The bond is shown as it is written, since a file does not hold its asset's decimals.
    signed = from_plain(EscrowTerms, {**terms, "bond": "0"}, 0)
    bond = terms.get("bond", "0")
    return [
        ("escrow mode", signed.mode),
        ("time lock", format_duration(signed.time_lock_ms)),
        ("bond", bond),
        *_fallbacks(
            bond,
            payee_share=format_share(signed.payee_share_on_timeout_ppm),
            on_cancel=format_share(signed.slash_on_cancel_ppm),
            on_timeout=format_share(signed.slash_on_timeout_ppm),
        ),
    ]


def _fallbacks(bond: str, payee_share: str, on_cancel: str, on_timeout: str) -> list[tuple[str, object]]:
    slashes = f"{on_cancel} if the payee backs out, {on_timeout} on time-out"
    return [
        ("on time-out", f"the payee gets {payee_share} of the price, less refunds"),
        ("bond forfeited", None if bond == "0" else slashes),
    ]
