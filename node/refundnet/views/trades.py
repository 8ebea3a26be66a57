"""Offers and trades as agents pass them on, and a trade as the ledger holds it."""

import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

from refundnet.files.documents import (
    MAX_DOCUMENT_BYTES,
    blaming,
    parse_document,
    read_document,
    write_document,
)
from refundnet.files.formats import headed, open_headed
from refundnet.views.codec import from_json, to_json
from refundnet_protocol.ledger.trades import TradeKind


@dataclass(frozen=True)
class _Signed:
    """It holds no decimals: its reader takes them from the network, so an amount cannot be disguised."""

    _DOCUMENT: ClassVar[str]

    id: str
    network: str
    kind: TradeKind
    payee: str
    asset: str
    amount: str
    terms: dict[str, Any]
    record_by_ms: int
    reference: str
    payer: str | None = None
    payer_signature: str | None = None
    payee_signature: str | None = None
    # The keys that signed, where they are not the parties' first.
    payer_key: str | None = field(default=None, kw_only=True)
    payee_key: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        # A file holds no nulls. Dropping them here makes a document equal to its saved copy.
        object.__setattr__(self, "terms", _without_nulls(self.terms))
        # Signing ignores space around an id. Whoever checks a party must see the id that is signed.
        for name in ("payer", "payee", "payer_key", "payee_key"):
            if isinstance(spelt := getattr(self, name), str):
                object.__setattr__(self, name, spelt.strip())

    def __hash__(self) -> int:
        return hash(self.id)

    def to_dict(self) -> dict[str, Any]:
        """The document as JSON data."""
        return headed(self._DOCUMENT, _without_nulls({**to_json(self), "timestamp_ms": None}))

    def to_json(self) -> str:
        """The document as JSON text, to pass to the other party."""
        return json.dumps(self.to_dict())

    def save(self, path: str | os.PathLike[str], *, replace: bool = False) -> None:
        """Write it as TOML if the name ends in .toml, and otherwise as JSON."""
        write_document(Path(path), self.to_dict(), replace=replace)

    @classmethod
    def from_dict(cls, data: object) -> Self:
        """Checks the shape. The signatures are checked when a client uses it."""
        return from_json(
            cls, dict(open_headed(cls._DOCUMENT, data, [each.name for each in fields(cls)]).data)
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read what `to_json` wrote. Raises `ValueError`."""
        if len(text) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_DOCUMENT_BYTES} bytes")
        return cls.from_dict(parse_document(text))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote. Raises a `ValueError` that names the file."""
        with blaming(Path(path)):
            return cls.from_dict(read_document(Path(path)))


@dataclass(frozen=True, eq=False)
class Offer(_Signed):
    """A trade that one party has signed."""

    _DOCUMENT = "offer"


@dataclass(frozen=True)
class Trade(_Signed):
    """A trade that all its parties have signed. `height` is None while it is off the ledger."""

    _DOCUMENT = "trade"
    __hash__ = _Signed.__hash__

    height: int | None = None
    # When it was recorded. A file leaves it out, so that a party with an older release can read the file.
    timestamp_ms: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class HeldRefund:
    """A refund that waits for a panel's ruling in `case`."""

    receipt: str
    case: str
    sender: str
    amount: str


@dataclass(frozen=True)
class TradeRecord:
    """A recorded trade, with what has gone back on it. `refunds` are sequences in the log."""

    id: str
    kind: TradeKind
    payer: str | None
    payee: str
    asset: str
    amount: str
    terms: dict[str, Any]
    reference: str
    one_sided: bool
    height: int
    receipt: str
    returned: str
    remaining: str
    unclaimed: str
    refunder: str | None
    refunds: tuple[int, ...]
    refunds_left: int
    held: HeldRefund | None
    open_cases: tuple[str, ...]
    timestamp_ms: int | None = None
    # The parties whose keys had been replaced or frozen by the time that it was recorded.
    unconfirmed: tuple[str, ...] = ()

    @property
    def doubt(self) -> str | None:
        """A warning for whoever relies on an unconfirmed trade."""
        if not self.unconfirmed:
            return None
        parties = " and ".join(self.unconfirmed)
        return f"a replaced or frozen key signed for {parties}; the ledger cannot tell when, or who held it"


def _without_nulls(table: dict[str, Any], levels: int = 3) -> dict[str, Any]:
    # TOML has no null.
    if not levels or any(isinstance(value, list) for value in table.values()):
        raise ValueError("terms: these are not a trade's terms")
    return {
        name: _without_nulls(value, levels - 1) if isinstance(value, dict) else value
        for name, value in table.items()
        if value is not None
    }
