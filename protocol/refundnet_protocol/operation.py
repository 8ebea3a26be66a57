"""Operations: what an agent signs. One signature covers one or more actions.

On the wire an operation is its body followed by the 64 bytes of its signature. The body is

    [network, signer, nonce, epoch, seen, [[idempotency key, action name, [fields]], ...]]

and is signed, and hashed to its id, in the domain `operation/1`. `signer` is the account that acts. If a key
other than the account's first signs, it follows as a seventh field. Nothing here reads ledger state.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from refundnet_protocol.encoding import Malformed, pack, unpack
from refundnet_protocol.hashing import digest, tagged
from refundnet_protocol.keys import Signer
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME, action_kind, version_of, weight_of
from refundnet_protocol.ledger.envelope import Keyed, Operation
from refundnet_protocol.ledger.unknown import UNKNOWN_ACTION, UnknownAction
from refundnet_protocol.limits import (
    MAX_ACTIONS,
    MAX_FIELD_DEPTH,
    MAX_KEY_BYTES,
    MAX_NAME_BYTES,
    MAX_OPERATION_BYTES,
    MAX_WEIGHT,
    PAYMENT_WEIGHT,
)
from refundnet_protocol.schema import Agent, Digest, Size, codec
from refundnet_protocol.signatures import SIGNATURE_BYTES, signature_rule
from refundnet_protocol.versions import NEWEST_RULES, OLDEST_VERSION, Rules

__all__ = [
    "Keyed",
    "NotInForce",
    "Operation",
    "check_in_force",
    "decode_operation",
    "read_operation",
    "reread",
    "sign_operation",
    "verify_operation",
]

_DOMAIN = b"operation/1"
NONCE_BYTES = 16
# The protocol version from which an operation can name its key.
KEYS_VERSION = 2
_FIELD_TYPES = (tuple, int, bool, type(None), str, bytes)

# Gives the action, and the first protocol version that has it.
_ActionReader = Callable[[str, Any, bytes, Rules], tuple[Any, int]]


class _Header(NamedTuple):
    network: Digest
    signer: Agent
    nonce: Annotated[bytes, Size(NONCE_BYTES, NONCE_BYTES)]
    epoch: int
    seen: int


_HEADERS = codec(_Header)
_FIELD_COUNT = len(_Header._fields) + 1


class NotInForce(Malformed):
    """An action that a protocol version does not have, although a later one may."""


def sign_operation(
    key: Signer,
    network: bytes,
    *,
    nonce: bytes,
    epoch: int,
    seen: int,
    actions: Sequence[Keyed],
    account: bytes | None = None,
) -> Operation:
    """Raises `Malformed`, before anything is signed, for what a node would refuse to decode."""
    try:
        rows = []
        for keyed in actions:
            kind = action_kind(keyed.action)
            rows.append((keyed.key, kind.name, codec(kind.action).to_wire(keyed.action)))
        fields = (network, account or key.public, nonce, epoch, seen, rows)
        body = pack(fields if account in (None, key.public) else (*fields, key.public))
    except (ValueError, TypeError, OverflowError, AttributeError, IndexError) as error:
        raise Malformed(f"the operation cannot be encoded: {error}") from None
    unsigned = decode_operation(body + bytes(SIGNATURE_BYTES), network)
    return unsigned._replace(raw=body + key.sign(tagged(_DOMAIN, body)))


def decode_operation(raw: bytes, network: bytes, rules: Rules = NEWEST_RULES) -> Operation:
    """Check all but the signatures. Raises `Malformed`, naming the cause, unless every action is in force."""
    return _decode(raw, network, rules, _decode_action)


def read_operation(raw: bytes, network: bytes, rules: Rules) -> Operation:
    """As `decode_operation`, but it takes all that a valid block of this version can carry."""
    return _decode(raw, network, rules, _any_action if rules.receipts_for_unknown_actions else _decode_action)


def reread(operation: Operation, network: bytes, rules: Rules) -> Operation:
    """An operation that was read under another version, as this one reads it. Raises `Malformed`."""
    return operation if operation.version <= rules.version else read_operation(operation.raw, network, rules)


def verify_operation(operation: Operation, rules: Rules = NEWEST_RULES) -> None:
    """Check the signer's signature, and those that its actions carry. Raises `Malformed`."""
    verify = signature_rule(rules)
    body, signature = operation.raw[:-SIGNATURE_BYTES], operation.raw[-SIGNATURE_BYTES:]
    if not verify(operation.signing_key or operation.signer, tagged(_DOMAIN, body), signature):
        raise Malformed("the operation's signature is not its signer's")
    for _, action in operation.actions:
        verify_signatures = action_kind(action).verify
        if verify_signatures:
            verify_signatures(action, verify)


def _decode(raw: bytes, network: bytes, rules: Rules, read_action: _ActionReader) -> Operation:
    if len(raw) > MAX_OPERATION_BYTES:
        raise Malformed(f"the operation has {len(raw)} bytes; the limit is {MAX_OPERATION_BYTES}")
    body = raw[:-SIGNATURE_BYTES]
    value = unpack(body)
    signing_key = None
    if type(value) is not tuple or len(value) != _FIELD_COUNT:
        value, signing_key = _without_key(value, rules)
    header = _HEADERS.check(value[:-1])
    if header.network != network:
        raise Malformed(f"the operation is for network {header.network.hex()}, not {network.hex()}")
    rows = value[-1]
    if type(rows) is not tuple or not 1 <= len(rows) <= MAX_ACTIONS:
        raise Malformed(f"an operation has 1 to {MAX_ACTIONS} actions")
    actions: list[Keyed] = []
    version = OLDEST_VERSION if signing_key is None else KEYS_VERSION
    try:
        for row in rows:
            key, name, values = _open_row(row)
            action, needed = read_action(name, values, network, rules)
            actions.append(Keyed(key, action))
            version = max(version, needed)
    except Malformed as error:
        kind = NotInForce if isinstance(error, NotInForce) else Malformed
        raise kind(f"action {len(actions)}: {error}") from None
    if len(actions) * PAYMENT_WEIGHT > MAX_WEIGHT and (weight := weight_of(actions)) > MAX_WEIGHT:
        raise Malformed(
            f"the actions weigh {weight}, and the limit is {MAX_WEIGHT}; "
            f"one on a payment weighs {PAYMENT_WEIGHT}, and any other 1"
        )
    return Operation(
        id=digest(_DOMAIN, body),
        signer=header.signer,
        epoch=header.epoch,
        seen=header.seen,
        actions=tuple(actions),
        raw=raw,
        version=version,
        signing_key=signing_key,
    )


def _without_key(value: Any, rules: Rules) -> tuple[tuple[Any, ...], bytes]:
    if type(value) is not tuple or len(value) != _FIELD_COUNT + 1:
        raise Malformed(f"an operation is a list of {_FIELD_COUNT} fields and a signature")
    if not rules.accounts_have_keys:
        raise NotInForce(needs_keys(rules.version))
    key = value[-1]
    if type(key) is not bytes or len(key) != 32 or key == value[1]:
        raise Malformed("the signing key must be 32 bytes, and is left out if it is the account's first")
    return value[:-1], key


def needs_keys(version: int) -> str:
    return (
        f"signing for another account needs protocol version {KEYS_VERSION}, and the network runs {version}; "
        "its validators can vote for an upgrade"
    )


def _open_row(row: Any) -> tuple[str, str, Any]:
    if type(row) is not tuple or len(row) != 3:
        raise Malformed("must be a list of an idempotency key, a name and fields")
    key, name, values = row
    if type(key) is not str or not 1 <= len(key.encode()) <= MAX_KEY_BYTES:
        raise Malformed(f"the idempotency key must be 1 to {MAX_KEY_BYTES} bytes of text")
    if type(name) is not str or not 1 <= len(name.encode()) <= MAX_NAME_BYTES:
        raise Malformed(f"the name must be 1 to {MAX_NAME_BYTES} bytes of text")
    return key, name, values


def _decode_action(name: str, values: Any, network: bytes, rules: Rules) -> tuple[Any, int]:
    kind = ACTIONS_BY_NAME.get(name)
    if kind is None:
        raise NotInForce(f"the name must be one of {', '.join(ACTIONS_BY_NAME)}")
    action = codec(kind.action).check(values)
    version = check_in_force(action, rules.version)
    if kind.check:
        kind.check(action, network)
    return action, version


def check_in_force(action: Any, version: int) -> int:
    """Returns the version that the action needs. Raises `NotInForce` if that is a later one."""
    if (needed := version_of(action)) > version:
        raise NotInForce(
            f"this {action_kind(action).name} needs protocol version {needed}, and the network runs "
            f"{version}; its validators can vote for an upgrade"
        )
    return needed


def _any_action(name: str, values: Any, network: bytes, rules: Rules) -> tuple[Any, int]:
    """Fields that are wrong cannot be told from those of a later version, so both get the stand-in."""
    try:
        return _decode_action(name, values, network, rules)
    except Malformed:
        _check_shape(values)
        return UnknownAction(name, digest(b"unknown-action/1", pack(values))), UNKNOWN_ACTION.since


def _check_shape(values: Any) -> None:
    """Releases of msgpack differ in what else they decode, and in how deeply, but nodes must not."""
    level = [values]
    for _ in range(MAX_FIELD_DEPTH):
        if not all(type(each) in _FIELD_TYPES for each in level):
            raise Malformed("the fields must be lists, integers, booleans, nil, text and bytes")
        level = [item for each in level if type(each) is tuple for item in each]
    if level:
        raise Malformed(f"the fields are nested more than {MAX_FIELD_DEPTH} deep")
