"""Puts a refund's reason and metadata in the one form that the ledger takes."""

from collections.abc import Mapping

from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.refunds.metadata import Tag, check_tags
from refundnet_protocol.schema import codec

Metadata = Mapping[str, str]


def refund_action(trade: bytes, units: int, hold: bool, reason: str, metadata: Metadata | None) -> Refund:
    """Raises `TypeError`, or a `ValueError` that names the limit."""
    if reason == "" and metadata is None:
        return Refund(trade, units, hold)
    if not isinstance(reason, str):
        raise TypeError(f"a refund's reason is a string, not {type(reason).__name__}")
    given = {} if metadata is None else metadata
    if not isinstance(given, Mapping) or not all(isinstance(x, str) for pair in given.items() for x in pair):
        raise TypeError('metadata maps strings to strings, such as {"ticket": "4711"}')
    tags = tuple(Tag(name, value) for name, value in sorted(given.items()))
    action = codec(Refund).validate(Refund(trade, units, hold, reason, tags))
    check_tags(tags)
    return action


def check_words(reason: str, metadata: Metadata | None) -> None:
    """Raises what a refund with them would."""
    refund_action(ZERO_DIGEST, 1, True, reason, metadata)
