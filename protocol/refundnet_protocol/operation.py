"""Operations: what an agent signs. One signature covers one or more actions.

On the wire an operation is its body followed by the 64 bytes of its signature. The body is

    [network, signer, nonce, epoch, seen, [[idempotency key, action name, [fields]], ...]]

and is signed, and hashed to its id, in the domain `operation/1`. Nothing here reads ledger state.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from refundnet_protocol.encoding import Malformed, pack, unpack
from refundnet_protocol.hashing import digest, tagged
from refundnet_protocol.keys import SIGNATURE_BYTES, SigningKey, verify
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME, action_kind, weight_of
from refundnet_protocol.ledger.envelope import Keyed, Operation
from refundnet_protocol.limits import (
    MAX_ACTIONS,
    MAX_KEY_BYTES,
    MAX_OPERATION_BYTES,
    MAX_WEIGHT,
    PAYMENT_WEIGHT,
)
from refundnet_protocol.schema import Agent, Digest, Size, codec

__all__ = ["Keyed", "Operation", "decode_operation", "sign_operation", "verify_operation"]

_DOMAIN = b"operation/1"
NONCE_BYTES = 16


class _Header(NamedTuple):
    network: Digest
    signer: Agent
    nonce: Annotated[bytes, Size(NONCE_BYTES, NONCE_BYTES)]
    epoch: int
    seen: int


_HEADERS = codec(_Header)


def sign_operation(
    key: SigningKey, network: bytes, *, nonce: bytes, epoch: int, seen: int, actions: Sequence[Keyed]
) -> Operation:
    """Raises `Malformed`, before anything is signed, for what a node would refuse to decode."""
    try:
        rows = []
        for keyed in actions:
            kind = action_kind(keyed.action)
            rows.append((keyed.key, kind.name, codec(kind.action).to_wire(keyed.action)))
        body = pack((network, key.public, nonce, epoch, seen, rows))
    except (ValueError, TypeError, OverflowError, AttributeError) as error:
        raise Malformed(f"the operation cannot be encoded: {error}") from None
    unsigned = decode_operation(body + bytes(SIGNATURE_BYTES), network)
    return unsigned._replace(raw=body + key.sign(tagged(_DOMAIN, body)))


def decode_operation(raw: bytes, network: bytes) -> Operation:
    """Check all but the signatures. Raises `Malformed`."""
    if len(raw) > MAX_OPERATION_BYTES:
        raise Malformed(f"the operation has {len(raw)} bytes; the limit is {MAX_OPERATION_BYTES}")
    body = raw[:-SIGNATURE_BYTES]
    value = unpack(body)
    if type(value) is not tuple or len(value) != len(_Header._fields) + 1:
        raise Malformed(f"an operation is a list of {len(_Header._fields) + 1} fields and a signature")
    header = _HEADERS.check(value[:-1])
    if header.network != network:
        raise Malformed(f"the operation is for network {header.network.hex()}, not {network.hex()}")
    rows = value[-1]
    if type(rows) is not tuple or not 1 <= len(rows) <= MAX_ACTIONS:
        raise Malformed(f"an operation has 1 to {MAX_ACTIONS} actions")
    actions: list[Keyed] = []
    try:
        for row in rows:
            actions.append(_decode_action(row, network))
    except Malformed as error:
        raise Malformed(f"action {len(actions)}: {error}") from None
    if len(actions) * PAYMENT_WEIGHT > MAX_WEIGHT and (weight := weight_of(actions)) > MAX_WEIGHT:
        raise Malformed(
            f"the actions weigh {weight}, and the limit is {MAX_WEIGHT}; "
            f"one on a payment weighs {PAYMENT_WEIGHT}, and any other 1"
        )
    return Operation(digest(_DOMAIN, body), header.signer, header.epoch, header.seen, tuple(actions), raw)


def verify_operation(operation: Operation) -> None:
    """Check the signer's signature, and those that its actions carry. Raises `Malformed`."""
    body, signature = operation.raw[:-SIGNATURE_BYTES], operation.raw[-SIGNATURE_BYTES:]
    if not verify(operation.signer, tagged(_DOMAIN, body), signature):
        raise Malformed("the operation's signature is not its signer's")
    for _, action in operation.actions:
        verify_signatures = action_kind(action).verify
        if verify_signatures:
            verify_signatures(action)


def _decode_action(row: Any, network: bytes) -> Keyed:
    if type(row) is not tuple or len(row) != 3:
        raise Malformed("must be a list of an idempotency key, a name and fields")
    key, name, values = row
    if type(key) is not str or not 1 <= len(key.encode()) <= MAX_KEY_BYTES:
        raise Malformed(f"the idempotency key must be 1 to {MAX_KEY_BYTES} bytes of text")
    kind = ACTIONS_BY_NAME.get(name) if type(name) is str else None
    if kind is None:
        raise Malformed(f"the name must be one of {', '.join(ACTIONS_BY_NAME)}")
    action = codec(kind.action).check(values)
    if kind.check:
        kind.check(action, network)
    return Keyed(key, action)
