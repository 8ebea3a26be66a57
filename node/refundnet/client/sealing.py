"""How a file of evidence is encrypted, and its key sealed. All of it is libsodium's, through PyNaCl.

A file is one `SecretBox`, under a key of its own. That key goes to each reader in a `SealedBox`, together
with a hash of the case and the file. Readers pass keys on, so without that hash an agent could copy a box
from another's case into its own, and have an honest arbiter seal the key for it there.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from nacl.encoding import RawEncoder
from nacl.exceptions import CryptoError
from nacl.hash import blake2b
from nacl.public import PrivateKey, PublicKey, SealedBox
from nacl.secret import SecretBox

from refundnet.files.keys import EncryptionKey
from refundnet_protocol.hashing import digest, tagged
from refundnet_protocol.ledger.cases.records import MAX_FILE_BYTES, PIECE_BYTES, SealedFile

# Each key encrypts one content only, so the nonce can be fixed.
_NONCE = bytes(SecretBox.NONCE_SIZE)


class Encrypted(NamedTuple):
    file_key: bytes
    pieces: tuple[bytes, ...]
    # What the ledger holds of it.
    file: SealedFile


def encrypt(data: bytes, case: bytes, giver: EncryptionKey) -> Encrypted:
    """The same file, case and key give the same pieces, so that a call can be run again after a failure."""
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(
            f"a sealed file holds at most {MAX_FILE_BYTES >> 20} MiB; split it, or give its hash"
        )
    about = tagged(b"evidence-file-key/1", case + sha256(data).digest())
    file_key = blake2b(about, SecretBox.KEY_SIZE, key=giver.secret, encoder=RawEncoder)
    whole = SecretBox(file_key).encrypt(data, _NONCE).ciphertext
    pieces = tuple(whole[start : start + PIECE_BYTES] for start in range(0, len(whole), PIECE_BYTES))
    return Encrypted(
        file_key, pieces, SealedFile(len(whole), tuple(sha256(each).digest() for each in pieces))
    )


def decrypt(pieces: Sequence[bytes], file_key: bytes, file_hash: bytes) -> bytes | None:
    """The file, if this key opens it and it has the hash that the ledger holds."""
    try:
        data = SecretBox(file_key).decrypt(b"".join(pieces), _NONCE)
    except CryptoError:
        return None
    return data if sha256(data).digest() == file_hash else None


def seal_key(file_key: bytes, case: bytes, file: SealedFile, reader_key: bytes) -> bytes | None:
    """None if the reader has published a key to which nothing can be sealed."""
    try:
        return SealedBox(PublicKey(reader_key)).encrypt(file_key + _context(case, file))
    except CryptoError:
        return None


def open_keys(
    boxes: Iterable[bytes], case: bytes, file: SealedFile, keys: Sequence[EncryptionKey]
) -> list[bytes]:
    """What these boxes give as this file's key. Any of them may be false."""
    found = []
    for box in boxes:
        for key in keys:
            try:
                opened = SealedBox(PrivateKey(key.secret)).decrypt(box)
            except CryptoError:
                continue
            if opened[SecretBox.KEY_SIZE :] == _context(case, file):
                found.append(opened[: SecretBox.KEY_SIZE])
    return list(dict.fromkeys(found))


def _context(case: bytes, file: SealedFile) -> bytes:
    return digest(b"evidence-context/1", case + b"".join(file.pieces))
