"""Sealed evidence, and the keys that open it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EncryptionKeyInfo:
    """The X25519 key, in hex, to which evidence is sealed for an agent. None if it has published none."""

    agent: str
    key: str | None


@dataclass(frozen=True)
class SealedKey:
    """A file's key, in a `box` that the `sharer` sealed to the encryption key `key`. Both are in hex."""

    sharer: str
    key: str
    box: str


@dataclass(frozen=True)
class FileAccess:
    """One agent's access to a sealed file.

    `keys` were sealed for it. It can still seal the file for the `unshared` readers, and cannot for the
    `keyless`, who have published no encryption key.
    """

    keys: tuple[SealedKey, ...]
    unshared: tuple[str, ...]
    keyless: tuple[str, ...]


@dataclass(frozen=True)
class Piece:
    """A piece of an encrypted file, in base64."""

    data: str


@dataclass(frozen=True)
class PieceKept:
    """The node has the piece on its disk, and so have this many of its peers."""

    copies: int


@dataclass(frozen=True)
class Sharing:
    """What one call did for one file, which is the case's item `number`.

    It sealed the file's key for `sealed_for`. The `keyless` have no usable encryption key yet. If it handed
    the file in, `nodes` is the fewest nodes that keep any one piece.
    """

    case: str
    number: int
    sealed_for: tuple[str, ...]
    keyless: tuple[str, ...]
    nodes: int | None = None
