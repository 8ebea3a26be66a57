"""SHA-256 under a domain tag, so that a hash made for one purpose is never valid for another."""

from hashlib import sha256
from typing import Any

ZERO_DIGEST = bytes(32)
# By tag. Copying a hash that has been started is quicker than starting one.
_started: dict[bytes, Any] = {}


def tagged(tag: bytes, data: bytes) -> bytes:
    """The bytes that are hashed or signed for `data` in the domain `tag`, such as `b"trade/1"`."""
    return b"refundnet/" + tag + b"\0" + data


def digest(tag: bytes, data: bytes) -> bytes:
    started = _started.get(tag)
    if started is None:
        started = _started[tag] = sha256(tagged(tag, b""))
    hasher = started.copy()
    hasher.update(data)
    result: bytes = hasher.digest()
    return result
