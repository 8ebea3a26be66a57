"""A rail, from a file that describes it. Its secret is in a file of its own, which only its owner reads."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from refundnet.client.rail import Rail
from refundnet.files.documents import FileError, blaming, read_document
from refundnet.files.keys import read_secret
from refundnet.sidecar.home import check_private
from refundnet_protocol import fields
from refundnet_protocol.fields import Fields

_EVM_FIELDS = ("kind", "asset", "key_file", "url", "network", "token", "domain")
_STRIPE_FIELDS = ("kind", "asset", "key_file", "url", "currency", "account")


def load_rails(files: list[Path]) -> dict[str, Rail]:
    """By asset. Nothing is asked of a rail yet, so the server starts while one is down."""
    rails: dict[str, Rail] = {}
    for file in files:
        with blaming(file):
            document = read_document(file)
            table = Fields(document, "", None)
            kind = table.required("kind", fields.text).strip().lower()
            if kind not in _KINDS:
                raise table.error("kind", f"must be one of {', '.join(_KINDS)}")
            library, known, make = _KINDS[kind]
            if find_spec(library) is None:
                raise ValueError(f"this rail is an extra; get it with: pip install 'refundnet[{kind}]'")
            table = Fields(document, "", known)
            asset = table.required("asset", fields.plain_name)
            if asset in rails:
                raise table.error("asset", f"{asset} has a rail already")
            key_file = file.parent / Path(table.required("key_file", fields.text)).expanduser()
            rails[asset] = make(table, asset, check_private(key_file))
    return rails


def _evm(table: Fields, asset: str, key_file: Path) -> Rail:
    from eth_account import Account

    from refundnet.rails.evm import EvmRail

    key = read_secret(key_file).strip()
    try:
        account = Account.from_key(key)
    except ValueError:
        # The library's message may quote the key.
        raise FileError(f"{key_file}: a private key is 64 hex digits") from None
    domain = table.table("domain", ("name", "version"))
    return EvmRail(
        table.required("url", fields.text),
        account,
        network=table.required("network", fields.text),
        token=table.required("token", fields.text),
        asset=asset,
        domain=(domain.required("name", fields.text), domain.required("version", fields.text))
        if domain.data
        else None,
    )


def _stripe(table: Fields, asset: str, key_file: Path) -> Rail:
    from stripe import StripeClient

    from refundnet.rails.stripe import StripeRail

    addresses: Any = {"api": table.required("url", fields.text)} if "url" in table.data else {}
    return StripeRail(
        StripeClient(read_secret(key_file).strip(), base_addresses=addresses),
        {table.required("currency", fields.text): asset},
        account=table.optional("account", fields.text, ""),
    )


_KINDS = {"evm": ("web3", _EVM_FIELDS, _evm), "stripe": ("stripe", _STRIPE_FIELDS, _stripe)}
