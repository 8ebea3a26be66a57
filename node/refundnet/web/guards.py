"""The parts of a request's head that say who asks: its size, its host and its token."""

import base64
import ipaddress
import re
from contextlib import suppress
from pathlib import Path

from starlette.types import Scope

from refundnet.files.documents import FileError
from refundnet.files.keys import read_secret
from refundnet.web.http import MAX_HEAD_BYTES
from refundnet.web.problems import Refusal

SAFE_HEADERS = (
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cross-origin-resource-policy", b"same-origin"),
)
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,512}")


def read_token(file: Path) -> str:
    token = read_secret(file).strip()
    if not _TOKEN.fullmatch(token):
        raise FileError(f"{file}: a token is 16 to 512 letters and digits, as from `openssl rand -hex 32`")
    return token


def host_name(host: str) -> str:
    """A Host header without its port."""
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def check_head(scope: Scope) -> None:
    """The HTTP parser applies the limit only to a head that is unfinished, not to one that came whole."""
    size_bytes = len(scope["raw_path"]) + len(scope["query_string"])
    size_bytes += sum(len(name) + len(value) + len(": \r\n") for name, value in scope["headers"])
    if size_bytes > MAX_HEAD_BYTES:
        raise Refusal(
            431, "too_large", f"the URL and headers are larger than the limit of {MAX_HEAD_BYTES} bytes"
        )


def is_ip_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False


def token_in(authorization: str) -> bytes:
    """The token, sent as Bearer or, since a browser has no other way, as the password of any user."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
