"""Amounts: integers of an asset's smallest unit inside, decimal strings of whole units outside."""

import re

from refundnet_protocol.encoding import Malformed

MAX_UNITS = 2**256 - 1
MAX_DECIMALS = 36

_DECIMAL = re.compile(r"([0-9]{1,100})(?:\.([0-9]{1,100}))?")


def parse_amount(text: str, decimals: int, *, allow_zero: bool = False) -> int:
    """`"4.02"` at 6 decimals is 4020000. Raises `TypeError` for anything but a string."""
    if not isinstance(text, str):
        raise TypeError(f'an amount is a decimal string such as "4.02", not {type(text).__name__}')
    match = _DECIMAL.fullmatch(text)
    if not match:
        raise Malformed(f'{text[:40]!r} is not an amount: write digits with no sign, such as "4.02"')
    whole, fraction = match[1], (match[2] or "").rstrip("0")
    if len(fraction) > decimals:
        raise Malformed(f"{text[:40]!r} has more than the asset's {decimals} decimals")
    units = int(whole + fraction.ljust(decimals, "0"))
    if units == 0 and not allow_zero:
        raise Malformed("an amount must be above zero")
    if units > MAX_UNITS:
        raise Malformed("an amount must be below 2^256 of the asset's smallest unit")
    return units


def format_amount(units: int, decimals: int) -> str:
    """The shortest string that parses back: 6000 at 2 decimals is `"60"`, and 402 is `"4.02"`."""
    whole, fraction = divmod(units, 10**decimals)
    if fraction == 0:
        return str(whole)
    return f"{whole}.{fraction:0{decimals}d}".rstrip("0")
