"""Keys that stay in an ssh-agent, which may in turn keep them in hardware.

The agent's protocol frames each message with its length. The two requests here list the keys, and sign.
"""

import os
import socket
from io import BytesIO
from typing import BinaryIO, Self

from refundnet.errors import SignerError
from refundnet_protocol.keys import from_did, to_did
from refundnet_protocol.signatures import SIGNATURE_BYTES, verify

SOCKET_VARIABLE = "SSH_AUTH_SOCK"

_REQUEST_IDENTITIES, _IDENTITIES_ANSWER, _SIGN_REQUEST, _SIGN_RESPONSE = 11, 12, 13, 14
# OpenSSH's own limit.
_MAX_MESSAGE_BYTES = 256 * 1024
# A person may have to touch a token, or confirm.
_TIMEOUT_S = 60.0


def _string(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


# What comes before the 32 bytes of an Ed25519 key. A FIDO key has another type, and signs other bytes.
_ED25519 = _string(b"ssh-ed25519") + (32).to_bytes(4)


class SshAgentKey:
    """A `Signer` whose Ed25519 key is in an ssh-agent, and never enters this process."""

    def __init__(self, id: str, socket_path: str | os.PathLike[str] | None = None, comment: str = "") -> None:
        """`id` is the key's did:key. The agent listens at `socket_path`, by default $SSH_AUTH_SOCK."""
        self.public, self.comment = from_did(id), comment
        self._path = _socket_path(socket_path)

    @classmethod
    def list(cls, socket_path: str | os.PathLike[str] | None = None) -> list[Self]:
        """The agent's Ed25519 keys. Raises `SignerError`."""
        path = _socket_path(socket_path)
        answer = _ask(path, bytes([_REQUEST_IDENTITIES]))
        if answer[0] != _IDENTITIES_ANSWER:
            raise SignerError(f"the ssh-agent at {path} would not list its keys")
        rest, keys = BytesIO(answer[1:]), []
        for _ in range(int.from_bytes(_read(rest, 4))):
            blob, comment = _read_string(rest), _read_string(rest)
            if blob[:-32] == _ED25519:
                keys.append(cls(to_did(blob[-32:]), path, comment.decode(errors="replace")))
        return keys

    @property
    def id(self) -> str:
        """The public key, as a did:key."""
        return to_did(self.public)

    def sign(self, message: bytes) -> bytes:
        """Have the agent sign. This blocks until it has, for up to a minute. Raises `SignerError`."""
        no_flags = bytes(4)
        request = bytes([_SIGN_REQUEST]) + _string(_ED25519 + self.public) + _string(message) + no_flags
        answer = _ask(self._path, request)
        if answer[0] != _SIGN_RESPONSE:
            raise SignerError(
                f"the ssh-agent would not sign with {self.id}; it lacks the key, is locked, or was not "
                "confirmed (see `refundnet key ssh`)"
            )
        signature = answer[-SIGNATURE_BYTES:]
        if not verify(self.public, message, signature):
            raise SignerError(f"the ssh-agent gave a signature that is not that of {self.id}")
        return signature

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id})"


def _socket_path(given: str | os.PathLike[str] | None) -> str:
    path = os.fspath(given or os.environ.get(SOCKET_VARIABLE, ""))
    if not path:
        raise SignerError(f"{SOCKET_VARIABLE} is not set; start an ssh-agent, and add the key with ssh-add")
    return path


def _ask(path: str, request: bytes) -> bytes:
    """Each request has a connection of its own, so threads can share a key, and the agent can restart."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_TIMEOUT_S)
            connection.connect(path)
            connection.sendall(_string(request))
            with connection.makefile("rb") as stream:
                answer = _read_string(stream)
    except OSError as error:
        raise SignerError(f"no answer from an ssh-agent at {path}: {error.strerror or error}") from None
    if not answer:
        raise SignerError(f"the ssh-agent at {path} gave an empty answer")
    return answer


def _read_string(stream: BinaryIO) -> bytes:
    return _read(stream, int.from_bytes(_read(stream, 4)))


def _read(stream: BinaryIO, size_bytes: int) -> bytes:
    data = stream.read(size_bytes) if size_bytes <= _MAX_MESSAGE_BYTES else b""
    if len(data) != size_bytes:
        raise SignerError("the answer is cut short, or is not an ssh-agent's")
    return data
