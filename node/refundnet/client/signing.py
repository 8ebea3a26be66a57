"""Between a trade as agents pass it on and a trade as it is signed."""

from typing import Any

from refundnet.views.trades import Offer, Trade
from refundnet_protocol import fields
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import SigningKey, verify
from refundnet_protocol.ledger import trades
from refundnet_protocol.plain import from_plain, to_plain


def make_offer(trade: trades.Trade, key: SigningKey, decimals: int) -> Offer:
    side = "payee_signature" if key.public == trade.payee else "payer_signature"
    plain = {**to_plain(trade, decimals), "kind": trade.kind, side: key.sign(trade.signed_bytes).hex()}
    return Offer(id=trade.id.hex(), **plain)


def countersign(
    document: Offer | Trade, key: SigningKey | None, network: str, decimals: int
) -> trades.SignedTrade:
    """Checks it against what its parties signed. `key`, if given, must be a party's, and signs too."""
    trade = from_plain(
        trades.Trade, {name: getattr(document, name) for name in trades.Trade._fields}, decimals
    )
    trades.check_trade(trade, bytes.fromhex(network))
    if key and key.public not in (trade.payer, trade.payee):
        raise Malformed(f"this trade is between {document.payer} and {document.payee}, and you are {key.id}")

    def signature(side: str, party: bytes, given: str | None) -> bytes:
        if given is None:
            if key and key.public == party:
                return key.sign(trade.signed_bytes)
            raise Malformed(f"the {side} has not signed this trade; have it accept the offer")
        signed = fields.hexadecimal(given)
        if not verify(party, trade.signed_bytes, signed):
            raise Malformed(f"this is not what the {side} signed: it was changed since; ask for it again")
        return signed

    by_payee = signature("payee", trade.payee, document.payee_signature)
    by_payer = signature("payer", trade.payer, document.payer_signature) if trade.payer else None
    # A trade that countersigns a one-sided trade keeps the earlier id once it is recorded.
    if getattr(document, "height", None) is None and document.id != trade.id.hex():
        raise Malformed("the id is not this trade's: it was changed since it was signed; ask for it again")
    return trades.SignedTrade(trade, by_payer, by_payee)


def trade_document(signed: trades.SignedTrade, decimals: int) -> Trade:
    plain: dict[str, Any] = {**to_plain(signed.trade, decimals), "kind": signed.trade.kind}
    return Trade(
        id=signed.trade.id.hex(),
        payer_signature=signed.payer_signature.hex() if signed.payer_signature else None,
        payee_signature=signed.payee_signature.hex(),
        **plain,
    )
