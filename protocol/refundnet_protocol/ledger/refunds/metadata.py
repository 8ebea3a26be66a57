"""What a refund's sender may say about it, for its own books and its receiver's."""

from itertools import pairwise
from typing import Annotated, NamedTuple

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.schema import Size

MAX_REASON_BYTES = 256
MAX_TAGS = 16
MAX_TAG_NAME_BYTES = 40
# Of all names and values together. With the reason it is as long as a note, so a refund still weighs 1.
MAX_METADATA_BYTES = 768


class Tag(NamedTuple):
    name: Annotated[str, Size(1, MAX_TAG_NAME_BYTES)]
    value: Annotated[str, Size(0, MAX_METADATA_BYTES)]


def check_tags(tags: tuple[Tag, ...]) -> None:
    """Raises `Malformed`. Metadata has one spelling, so that a retry is the same action."""
    if any(earlier.name >= later.name for earlier, later in pairwise(tags)):
        raise Malformed("metadata: the names must be in rising order, each once")
    size_bytes = sum(len(tag.name.encode()) + len(tag.value.encode()) for tag in tags)
    if size_bytes > MAX_METADATA_BYTES:
        raise Malformed(f"metadata: its names and values take {size_bytes} bytes, of {MAX_METADATA_BYTES}")
