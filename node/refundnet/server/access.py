"""Who may use the API: its token, its TLS, and the rule that beyond loopback it needs both."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path

from refundnet.files.documents import FileError, blaming
from refundnet.server.settings import SettingError, Settings
from refundnet.web.guards import read_token


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None


def load_access(settings: Settings) -> Access:
    access = Access(
        read_token(settings.api_token_file) if settings.api_token_file else None,
        _tls(settings.api_certificate_file, settings.api_key_file),
    )
    if not (settings.api_listen.is_loopback or settings.api_unprotected or (access.token and access.tls)):
        raise SettingError(
            f"api_listen {settings.api_listen.host_port} is beyond loopback; set api_token_file, "
            "api_certificate_file and api_key_file, or api_unprotected if something else guards the API"
        )
    return access


def _tls(certificate_file: Path | None, key_file: Path | None) -> ssl.SSLContext | None:
    if certificate_file is None and key_file is None:
        return None
    if certificate_file is None or key_file is None:
        raise SettingError("TLS needs both api_certificate_file and api_key_file; one file may serve as both")
    for file in certificate_file, key_file:
        # OpenSSL does not say which of the two it cannot read.
        with blaming(file):
            file.open("rb").close()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["http/1.1"])
    try:
        # Without a password, OpenSSL would stop to ask for one.
        context.load_cert_chain(certificate_file, key_file, password="")
    except ssl.SSLError as error:
        raise FileError(
            f"{certificate_file} and {key_file} are not a PEM certificate and its unencrypted key "
            f"({error.reason or 'unreadable'})"
        ) from None
    return context
