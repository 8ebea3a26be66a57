"""Deeply nested JSON must raise `RecursionError`, and never kill the process.

py_ecc raises the recursion limit to 100,000 when it is imported, as it is by web3, eth_account and x402's EVM
schemes. Under Python 3.11 the JSON parser then overflows the stack before it reaches that limit.
"""

import json
import sys
from typing import Any

_UNSAFE_LIMIT = 100_000
# As much as py-evm asks for.
_SAFE_LIMIT = 12 * 1024


def cap_recursion() -> None:
    """Undo what py_ecc did. A limit that the program chose is left alone."""
    if sys.getrecursionlimit() == _UNSAFE_LIMIT:
        sys.setrecursionlimit(_SAFE_LIMIT)


def load_json(text: str | bytes, **options: Any) -> Any:
    """`json.loads`, for text from outside. py_ecc may be imported at any time, so each call checks."""
    cap_recursion()
    return json.loads(text, **options)
