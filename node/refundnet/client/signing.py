"""Between a trade as agents pass it on and a trade as it is signed."""

from typing import Any

from refundnet.views.trades import Offer, Trade
from refundnet_protocol import fields, signatures
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import Signer, from_did, to_did
from refundnet_protocol.ledger import trades
from refundnet_protocol.ledger.offers import Propose
from refundnet_protocol.plain import from_plain, to_plain
from refundnet_protocol.signatures import SignatureRule


def make_offer(trade: trades.Trade, key: Signer, party: bytes, decimals: int) -> Offer:
    side = "payee" if party == trade.payee else "payer"
    signature, by = _sign(trade, key, party)
    plain = {**to_plain(trade, decimals), "kind": trade.kind}
    plain |= {f"{side}_signature": signature.hex(), f"{side}_key": by and to_did(by)}
    return Offer(id=trade.id.hex(), **plain)


def countersign(
    document: Offer | Trade,
    key: Signer | None,
    network: str,
    decimals: int,
    account: str | None = None,
    verify: SignatureRule = signatures.verify,
) -> trades.SignedTrade:
    """Checks it against what its parties signed. `key`, if given, signs too, for `account`."""
    trade = from_plain(
        trades.Trade, {name: getattr(document, name) for name in trades.Trade._fields}, decimals
    )
    trades.check_trade(trade, bytes.fromhex(network))
    own = None if key is None else from_did(account) if account else key.public
    if own and own not in (trade.payer, trade.payee):
        raise Malformed(
            f"this trade is between {document.payer} and {document.payee}, and you are {to_did(own)}"
        )

    def signature(
        side: str, party: bytes, given: str | None, named: str | None
    ) -> tuple[bytes, bytes | None]:
        if given is None:
            if key and own == party:
                return _sign(trade, key, party)
            raise Malformed(f"the {side} has not signed this trade; have it accept the offer")
        signed, by = fields.hexadecimal(given), None if named is None else from_did(named)
        if not trades.is_signed(trade, party, by, signed, verify):
            raise Malformed(f"this is not what the {side} signed: it was changed since; ask for it again")
        return signed, by

    by_payee, payee_key = signature("payee", trade.payee, document.payee_signature, document.payee_key)
    by_payer, payer_key = None, None
    if trade.payer:
        by_payer, payer_key = signature("payer", trade.payer, document.payer_signature, document.payer_key)
    # A trade that countersigns a one-sided trade keeps the earlier id once it is recorded.
    if getattr(document, "height", None) is None and document.id != trade.id.hex():
        raise Malformed("the id is not this trade's: it was changed since it was signed; ask for it again")
    return trades.SignedTrade(trade, by_payer, by_payee, payer_key, payee_key)


def _sign(trade: trades.Trade, key: Signer, party: bytes) -> tuple[bytes, bytes | None]:
    """The signature, and its key unless that is the party's first."""
    by = None if key.public == party else key.public
    return key.sign(trade.bytes_to_sign(party, by)), by


def trade_document(signed: trades.SignedTrade, decimals: int) -> Trade:
    plain: dict[str, Any] = {**to_plain(signed.trade, decimals), "kind": signed.trade.kind}
    return Trade(
        id=signed.trade.id.hex(),
        payer_signature=signed.payer_signature.hex() if signed.payer_signature else None,
        payee_signature=signed.payee_signature.hex(),
        payer_key=to_did(signed.payer_key) if signed.payer_key else None,
        payee_key=to_did(signed.payee_key) if signed.payee_key else None,
        **plain,
    )


def proposal_of(offer: Offer, network: str, decimals: int) -> Propose:
    """The action that proposes it. Raises `Malformed` unless one of its two parties has signed just this."""
    trade = from_plain(trades.Trade, {name: getattr(offer, name) for name in trades.Trade._fields}, decimals)
    trades.check_trade(trade, bytes.fromhex(network))
    if trade.payer is None:
        raise Malformed("a trade with no payer has nobody to be proposed to; accept it yourself")
    if (offer.payer_signature is None) == (offer.payee_signature is None):
        raise Malformed("an offer has the signature of one party, and not of the other")
    sender = trade.payee if offer.payer_signature is None else trade.payer
    signature = fields.hexadecimal(offer.payer_signature or offer.payee_signature)
    named = offer.payee_key if sender == trade.payee else offer.payer_key
    key = None if named is None else from_did(named)
    # Offers travel through the network only from version 2 on, so its rule is the one that they passed.
    is_signed = trades.is_signed(trade, sender, key, signature, signatures.verify_cofactored)
    if offer.id != trade.id.hex() or not is_signed:
        raise Malformed("this is not what its sender signed: it was changed since; ask for it again")
    return Propose(offered=trade, sender=sender, signature=signature, key=key)
