"""Lets simulated nodes share the results of pure functions, which all of them would compute alike.

A signature that was made in this run needs no check. Failures are not remembered,
so each node refuses bad input by itself.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

from nacl.bindings import crypto_sign, crypto_sign_open

from refundnet_protocol.consensus import block
from refundnet_protocol.consensus.block import Block, BlockRef, Envelope
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.gossip import messages
from refundnet_protocol.keys import SIGNATURE_BYTES
from refundnet_protocol.operation import Operation, decode_operation, verify_operation
from refundnet_protocol.schema import Codec


@contextmanager
def shared_work() -> Iterator[None]:
    """For one network at a time."""
    blocks: dict[bytes, Block] = {}
    signatures: set[tuple[bytes, bytes]] = set()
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

    def sign(message: bytes, secret: bytes) -> bytes:
        signed = crypto_sign(message, secret)
        # A secret key ends with its public half.
        signatures.add((signed, secret[32:]))
        return signed

    def open_signed(signed: bytes, public: bytes) -> bytes:
        return (
            signed[SIGNATURE_BYTES:] if (signed, public) in signatures else crypto_sign_open(signed, public)
        )

    decode = cache(decode_operation)
    shared: dict[str, Callable[..., Any]] = {
        "nacl.bindings.crypto_sign_open": open_signed,
        "nacl.bindings.crypto_sign": sign,
        "refundnet_protocol.schema.Codec.load": cache(Codec.load),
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
        # A run keeps nearly all that it makes, so looking for garbage within one is wasted time.
        if gc.isenabled():
            gc.collect()
            gc.disable()
            stack.callback(gc.enable)
        yield
