"""Lets simulated nodes share the results of pure functions, which all of them would compute alike.

Failures are not remembered, so each node refuses bad input by itself.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

from nacl import bindings

from refundnet_protocol.consensus import block
from refundnet_protocol.consensus.block import Block, BlockRef, Envelope
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.gossip import messages
from refundnet_protocol.operation import Operation, decode_operation, verify_operation


@contextmanager
def shared_work() -> Iterator[None]:
    """For one network at a time."""
    blocks: dict[bytes, Block] = {}
    verified_operations: set[bytes] = set()

    def verify_block(
        committee: Committee, ref: BlockRef, envelope: Envelope, raw: bytes, verified: Any
    ) -> Block:
        if raw not in blocks:
            blocks[raw] = block.verify_block(committee, ref, envelope, raw, verified)
        return blocks[raw]

    def verify(operation: Operation) -> None:
        if operation.raw not in verified_operations:
            verify_operation(operation)
            verified_operations.add(operation.raw)

    decode = cache(decode_operation)
    shared: dict[str, Callable[..., Any]] = {
        "nacl.bindings.crypto_sign_open": cache(bindings.crypto_sign_open),
        "refundnet_protocol.replica.replica.decode_message": cache(messages.decode_message),
        "refundnet_protocol.gossip.intake.open_envelope": cache(block.open_envelope),
        "refundnet_protocol.gossip.intake.verify_block": verify_block,
        "refundnet_protocol.gossip.pool.decode_operation": decode,
        "refundnet_protocol.gossip.pool.verify_operation": verify,
        "refundnet_protocol.replica.inbox.decode_operation": decode,
        "refundnet_protocol.consensus.block.decode_operation": decode,
    }
    with ExitStack() as stack:
        for name, function in shared.items():
            stack.enter_context(patch(name, function))
        yield
