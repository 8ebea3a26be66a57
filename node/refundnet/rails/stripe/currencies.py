"""Amounts as Stripe's API counts them, which is not always as ISO 4217 does: docs.stripe.com/currencies."""

import re

from refundnet_protocol.amounts import format_amount, parse_amount

_NO_DECIMALS = frozenset(
    {"bif", "clp", "djf", "gnf", "jpy", "kmf", "krw", "mga", "pyg", "rwf", "vnd", "vuv", "xaf", "xof", "xpf"}
)
_DECIMALS = {**dict.fromkeys(_NO_DECIMALS, 0), **dict.fromkeys(("bhd", "jod", "kwd", "omr", "tnd"), 3)}
# Krónur are sent with two decimals, which must be zero. Of three decimals, the last must be.
_STEPS = {"isk": 100, **{currency: 10 for currency, decimals in _DECIMALS.items() if decimals == 3}}


def check_currency(currency: str) -> str:
    """The code as Stripe spells it, or `ValueError`."""
    if not isinstance(currency, str) or not re.fullmatch(r"[A-Za-z]{3}", currency):
        raise ValueError(f'a currency is a code of three letters such as "usd", not {str(currency)[:40]!r}')
    if currency.lower() == "ugx":
        raise ValueError(
            "Stripe's manual gives ugx both no decimals and two, so its amounts cannot be trusted"
        )
    return currency.lower()


def to_stripe(amount: str, currency: str) -> int:
    """Raises `ValueError` for an amount that would have to be rounded."""
    decimals, step = _DECIMALS.get(currency, 2), _STEPS.get(currency, 1)
    smallest = format_amount(step, decimals)
    try:
        units = parse_amount(amount, decimals)
    except ValueError:
        units = 0
    if not units or units % step:
        raise ValueError(
            f"Stripe moves {currency} in multiples of {smallest}, and {amount[:40]!r} is not one"
        )
    return units


def from_stripe(units: int, currency: str) -> str:
    """The amount in whole units of the currency."""
    return format_amount(units, _DECIMALS.get(currency, 2))
