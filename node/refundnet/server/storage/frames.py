"""Expands compressed values. A backup may be a stranger's, so the size that a frame claims is bounded."""

from sqlite3 import DatabaseError

from zstandard import ZstdDecompressor, ZstdError, frame_content_size

# A larger value is stored as it is.
MAX_EXPANDED_BYTES = 1 << 20


def expand(decompressor: ZstdDecompressor, frame: bytes) -> bytes:
    """Raises `DatabaseError`."""
    try:
        if not 0 <= frame_content_size(frame) <= MAX_EXPANDED_BYTES:
            raise DatabaseError("a compressed value is larger than any that a node writes")
        return decompressor.decompress(frame)
    except ZstdError:
        raise DatabaseError("a compressed value cannot be expanded") from None
