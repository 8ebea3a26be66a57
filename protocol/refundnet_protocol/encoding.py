"""msgpack in one form only.

Ids are hashes of bytes, so a value that had two encodings would have two ids. Only arrays, integers,
booleans, nil, text and bytes are used, each in its shortest form, and whatever re-encodes differently
is refused.
"""

from collections.abc import Callable
from typing import Any

import msgpack


class Malformed(ValueError):
    """Input that breaks the format. It is the sender's fault, never ours."""


# msgpack's compiled packer holds the GIL from start to end, so threads can share one. Its fallback does not.
_IS_COMPILED = msgpack.Packer.__module__ == "msgpack._cmsgpack"
pack: Callable[[Any], bytes] = msgpack.Packer().pack if _IS_COMPILED else msgpack.packb


def unpack(data: bytes) -> Any:
    """Decode bytes from outside. Arrays become tuples; the caller's schema checks the types."""
    try:
        value = msgpack.unpackb(data, use_list=False, max_map_len=0, max_ext_len=0)
        canonical = pack(value) == data
    except (ValueError, TypeError, OverflowError, RecursionError, msgpack.UnpackException) as error:
        raise Malformed(f"not valid msgpack: {str(error) or type(error).__name__}") from None
    if not canonical:
        raise Malformed("not in the canonical encoding")
    return value


def unpack_own(data: bytes) -> Any:
    """Decode bytes that this node encoded itself."""
    return msgpack.unpackb(data, use_list=False)


def ordered(number: int) -> bytes:
    """Eight bytes that sort as the number does, for store keys."""
    return number.to_bytes(8, "big")
