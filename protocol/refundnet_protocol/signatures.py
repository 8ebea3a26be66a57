"""Which Ed25519 signatures are valid.

Libraries agree on every signature that an honest signer makes, and differ on some that a signer can craft.
One such signature in a block would split validators whose libraries differ. So each protocol version states
its rule, and a node tests its libraries against that rule before it starts.

Both rules require that S is below the group's order, that the key A and the point R are encoded canonically,
and that neither has small order. Version 1 then requires `[S]B = R + [k]A`, as libsodium's releases do.
Version 2 requires only `[8][S]B = [8]R + [8][k]A`, the cofactored equation of RFC 8032. It accepts all that
version 1 does, so nothing that was signed before the switch becomes invalid.
"""

from collections.abc import Callable

from ed25519_zebra import ed_verify
from nacl import bindings
from nacl.exceptions import BadSignatureError

from refundnet_protocol.versions import Rules

POINT_BYTES = 32
SIGNATURE_BYTES = 64

# Takes a public key, a message and a signature.
SignatureRule = Callable[[bytes, bytes, bytes], bool]

# A point is encoded as its y coordinate, modulo this prime, with the sign of x in the top bit.
_PRIME = 2**255 - 19
_ORDER_8_Y = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
_SMALL_ORDER_YS = (0, 1, _PRIME - 1, _ORDER_8_Y, _PRIME - _ORDER_8_Y)
# Zebra follows ZIP 215, which allows all of these. With the identity as its key, anyone could sign anything.
_REFUSED_POINTS = frozenset(
    (y | sign << 255).to_bytes(POINT_BYTES, "little")
    for y in (*_SMALL_ORDER_YS, *range(_PRIME, 2**255))
    for sign in (0, 1)
)


def verify(public: bytes, message: bytes, signature: bytes) -> bool:
    """Version 1's rule. Use it where no version applies, since what it accepts is valid under every one."""
    if len(public) != POINT_BYTES or len(signature) != SIGNATURE_BYTES:
        return False
    try:
        bindings.crypto_sign_open(signature + message, public)
    except BadSignatureError:
        return False
    return True


def verify_cofactored(public: bytes, message: bytes, signature: bytes) -> bool:
    """Version 2's rule."""
    if len(public) != POINT_BYTES or len(signature) != SIGNATURE_BYTES:
        return False
    if public in _REFUSED_POINTS or signature[:POINT_BYTES] in _REFUSED_POINTS:
        return False
    return bool(ed_verify(signature, message, public))


def signature_rule(rules: Rules) -> SignatureRule:
    return verify_cofactored if rules.cofactored_signatures else verify
