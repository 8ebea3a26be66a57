"""SHA-256 under a domain tag, so that a hash made for one purpose is never valid for another."""

from hashlib import sha256

ZERO_DIGEST = bytes(32)


def tagged(tag: bytes, data: bytes) -> bytes:
    """The bytes that are hashed or signed for `data` in the domain `tag`, such as `b"trade/1"`."""
    return b"refundnet/" + tag + b"\0" + data


def digest(tag: bytes, data: bytes) -> bytes:
    return sha256(b"refundnet/" + tag + b"\0" + data).digest()
