"""Reading ids that users pass."""

import re

from refundnet_protocol.encoding import Malformed

_ID = re.compile(r"[0-9a-fA-F]{64}")


def is_id(text: str) -> bool:
    """Whether the text is 64 hex digits."""
    return _ID.fullmatch(text) is not None


def parse_id(text: str, what: str = "an id") -> bytes:
    """The 32 bytes of a trade's, a case's or an operation's id. Raises `TypeError` or `Malformed`."""
    if not isinstance(text, str):
        raise TypeError(f"{what} is a string, not {type(text).__name__}")
    if not is_id(text):
        raise Malformed(f"{text[:80]!r} is not {what}, which is 64 hex digits")
    return bytes.fromhex(text)
