"""Many checkers read each entry, and decoding it is most of their work. So it is cached."""

from functools import lru_cache
from typing import Any

from refundnet_protocol.ledger import actions
from refundnet_protocol.ledger.log import Entry

_ENTRIES = 4096

action_of = lru_cache(_ENTRIES)(actions.action_of)


@lru_cache(_ENTRIES)
def detail_of(entry: Entry) -> Any:
    return entry.detail
