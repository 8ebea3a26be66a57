"""Ed25519 keys, and the `did:key` spelling of their public halves."""

import re
from functools import lru_cache
from typing import Protocol, runtime_checkable

import base58
from nacl import bindings

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.signatures import SIGNATURE_BYTES

SEED_BYTES = 32

_DID_PREFIX = "did:key:z"
_DID = re.compile(_DID_PREFIX + "([1-9A-HJ-NP-Za-km-z]{47})")
_ED25519_MULTICODEC = b"\xed\x01"


@runtime_checkable
class Signer(Protocol):
    """Whatever can sign with an Ed25519 key, wherever that key is kept."""

    @property
    def public(self) -> bytes:
        """The 32 bytes of the public key."""

    def sign(self, message: bytes) -> bytes:
        """The 64 bytes of the message's signature."""


class SigningKey:
    """A private key. The caller supplies the seed, since the protocol has no randomness."""

    def __init__(self, seed: bytes) -> None:
        if not isinstance(seed, bytes) or len(seed) != SEED_BYTES:
            raise ValueError(f"a key's seed is {SEED_BYTES} bytes")
        self.seed = seed
        self.public, self._secret = bindings.crypto_sign_seed_keypair(seed)

    @property
    def id(self) -> str:
        """The public key, as a did:key."""
        return to_did(self.public)

    def sign(self, message: bytes) -> bytes:
        """Sign bytes that `hashing.tagged` has put in a domain."""
        return bindings.crypto_sign(message, self._secret)[:SIGNATURE_BYTES]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id})"


@lru_cache(maxsize=4096)
def to_did(public: bytes) -> str:
    return _DID_PREFIX + base58.b58encode(_ED25519_MULTICODEC + public).decode()


def from_did(did: str) -> bytes:
    if spelt := _DID.fullmatch(did):
        raw = base58.b58decode(spelt[1])
        if raw[:-32] == _ED25519_MULTICODEC:
            return raw[-32:]
    raise Malformed(
        f"{did[:80]!r} is not an Ed25519 did:key, which has 56 characters and starts did:key:z6Mk"
    )
