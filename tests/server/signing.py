"""Operations signed by hand, for tests that go around the client."""

import os

from refundnet import Key
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import SignedTrade, Terms, Trade, TradeKind
from refundnet_protocol.operation import Keyed, sign_operation


def signed(key, network, *actions, epoch=0, seen=0):
    keyed = [Keyed(os.urandom(8).hex(), action) for action in actions]
    return sign_operation(key, network, nonce=os.urandom(16), epoch=epoch, seen=seen, actions=keyed)


def trade_and_refund(network, units=60, payer=None, payee=None, **when):
    """One operation that records a trade of 100 units, and refunds some of it."""
    payer, payee = payer or Key.generate(), payee or Key.generate()
    terms = (Terms(), 2**50, os.urandom(8).hex())
    trade = Trade(network, TradeKind.EXTERNAL, payer.public, payee.public, "credit", 100, *terms)
    both = SignedTrade(trade, payer.sign(trade.signed_bytes), payee.sign(trade.signed_bytes))
    return signed(payee, network, RecordTrade(both), Refund(trade.id, units), **when)
