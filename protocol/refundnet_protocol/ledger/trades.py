"""A trade as its parties sign it. Nothing here reads ledger state."""

import re
from enum import StrEnum
from typing import Annotated, NamedTuple

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.hashing import digest, tagged
from refundnet_protocol.limits import MAX_REFERENCE_BYTES, Name, Note, Reference
from refundnet_protocol.schema import Agent, Amount, Digest, Range, Signature, Since, Size, Units, codec
from refundnet_protocol.signatures import SignatureRule

MAX_REFUNDS = 256
MAX_TIME_LOCK_MS = 3650 * DAY_MS

_DOMAIN = b"trade/1"
_Share = Annotated[int, Range(0, WHOLE_PPM)]
# Base58 has no "0", and none of its strings is 64 hex digits in practice, so it keeps its case.
_EVM_HEX = re.compile(r"(?<![0-9A-Za-z])(?:0[xX]([0-9A-Fa-f]+)|([0-9A-Fa-f]{64}))(?![0-9A-Za-z])")


class TradeKind(StrEnum):
    EXTERNAL = "external"
    SWAP = "swap"
    ESCROW = "escrow"


class EscrowMode(StrEnum):
    # The payer's deposit of the whole amount is locked as the trade is recorded.
    SINGLE = "single"
    # Anyone may deposit. The payer confirms for all, and what exceeds the amount goes back pro rata.
    GROUP = "group"
    # No payer yet. Anyone may deposit up to the amount; the payee names a winner and a price.
    AUCTION = "auction"


class EscrowTerms(NamedTuple):
    time_lock_ms: Annotated[int, Range(1, MAX_TIME_LOCK_MS)]
    mode: EscrowMode = EscrowMode.SINGLE
    bond: Units = 0
    # The payee's part of what has not been refunded, if the time lock runs out.
    payee_share_on_timeout_ppm: _Share = 0
    # The depositors' part of the bond, if the payee backs out or the time lock runs out.
    slash_on_cancel_ppm: _Share = 0
    slash_on_timeout_ppm: _Share = 0


class Terms(NamedTuple):
    max_refunds: Annotated[int, Range(1, MAX_REFUNDS)] = 1
    note: Note = ""
    # Where an external trade was paid from, and so where its refunds go.
    paying_address: Annotated[str, Size(0, MAX_REFERENCE_BYTES)] = ""
    escrow: EscrowTerms | None = None


class Trade(NamedTuple):
    network: Digest
    kind: TradeKind
    # None where the payee signs alone: a one-sided external trade, or an auction.
    payer: Agent | None
    payee: Agent
    asset: Name
    amount: Amount
    terms: Terms
    # On the ledger's clock: the last moment at which it can be recorded.
    record_by_ms: int
    reference: Reference

    @property
    def id(self) -> bytes:
        """The `original_transaction_id`."""
        return digest(_DOMAIN, codec(Trade).encode(self))

    @property
    def signed_bytes(self) -> bytes:
        return tagged(_DOMAIN, codec(Trade).encode(self))

    def bytes_to_sign(self, party: bytes, key: bytes | None) -> bytes:
        """A key other than a party's first names that party, so it never binds its own account as well."""
        return self.signed_bytes if key is None else tagged(b"trade-for/1", party + codec(Trade).encode(self))


class SignedTrade(NamedTuple):
    trade: Trade
    payer_signature: Signature | None
    payee_signature: Signature
    # The keys that signed, where they are not the parties' first.
    payer_key: Annotated[Agent | None, Since(2)] = None
    payee_key: Annotated[Agent | None, Since(2)] = None


def canonical_reference(reference: str) -> str:
    """One spelling for each payment: no outer space, and EVM hex in lower case with its `0x`."""
    return _EVM_HEX.sub(lambda match: "0x" + (match[1] or match[2]).lower(), reference.strip(" \t\r\n"))


def check_trade(trade: Trade, network: bytes) -> None:
    """Raises `Malformed` for a trade that contradicts itself."""
    escrow = trade.terms.escrow
    is_auction = escrow is not None and escrow.mode is EscrowMode.AUCTION
    if trade.network != network:
        raise Malformed(f"the trade is for network {trade.network.hex()}, not {network.hex()}")
    if trade.payer == trade.payee:
        raise Malformed("a trade's payer and payee must differ")
    if not canonical_reference(trade.reference):
        raise Malformed("a trade's reference must not be blank")
    if (trade.kind is TradeKind.ESCROW) != (escrow is not None):
        raise Malformed("an escrow trade has escrow terms, and no other trade does")
    if trade.terms.paying_address and trade.kind is not TradeKind.EXTERNAL:
        raise Malformed("only an external trade has a paying address")
    if trade.payer is None and not (is_auction or canonical_reference(trade.terms.paying_address)):
        raise Malformed("a trade needs a payer, unless it is an auction or names a paying address")
    if is_auction and trade.payer is not None:
        raise Malformed("an auction has no payer until its winner is named")
    if is_auction and escrow and escrow.payee_share_on_timeout_ppm:
        raise Malformed("an auction with no winner cannot pay its payee a share")


def is_signed(trade: Trade, party: bytes, key: bytes | None, signature: bytes, verify: SignatureRule) -> bool:
    """A party's first key is always spelt as None."""
    return key != party and verify(key or party, trade.bytes_to_sign(party, key), signature)


def verify_trade(signed: SignedTrade, verify: SignatureRule) -> None:
    """Raises `Malformed` unless a key has signed for each party. Only the ledger knows the keys' rights."""
    trade = signed.trade
    if not is_signed(trade, trade.payee, signed.payee_key, signed.payee_signature, verify):
        raise Malformed("the trade is not signed by its payee")
    if trade.payer is None:
        if signed.payer_signature is not None or signed.payer_key is not None:
            raise Malformed("a trade with no payer has no payer's signature")
    elif not is_signed(trade, trade.payer, signed.payer_key, signed.payer_signature or b"", verify):
        raise Malformed("the trade is not signed by its payer")
