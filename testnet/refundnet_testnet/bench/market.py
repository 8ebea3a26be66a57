"""Seeded agents and orders, shaped like a marketplace.

A few sellers send most refunds (Zipf's law), buyers are drawn evenly, and one order in twenty is another
seller's, which closes some loops.
"""

from collections.abc import Sequence
from itertools import accumulate, count
from random import Random
from typing import Any, NamedTuple

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.hashing import digest
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import SignedTrade, Terms, Trade, TradeKind
from refundnet_protocol.operation import NONCE_BYTES, Keyed, Operation, sign_operation
from refundnet_testnet.network.founding import ASSET

BATCH = 100
# High enough to halt nobody, so every refund passes all nine gates.
BOUND = "1000000000"
_SHARE_TO_SELLERS = 0.05
_TERMS = Terms()


class Orders(NamedTuple):
    """Trades of one seller, which it will refund under one signature."""

    seller: SigningKey
    trades: list[Trade]


class Market:
    def __init__(self, network: bytes, sellers: int = 1000, buyers: int = 20_000) -> None:
        self._network = network
        self._sellers, self._buyers = sellers, buyers
        self._weights = list(accumulate(1 / rank for rank in range(1, sellers + 1)))
        self._random = Random(0)
        self._numbers = count()
        self._keys: dict[int, SigningKey] = {}
        self._by_public: dict[bytes | None, SigningKey] = {}

    def key(self, number: int) -> SigningKey:
        """Sellers come first, the busiest at 0."""
        if number not in self._keys:
            key = self._keys[number] = SigningKey(digest(b"bench-agent/1", number.to_bytes(8)))
            self._by_public[key.public] = key
        return self._keys[number]

    def trade(self, seller: int, buyer: int) -> Trade:
        amount = 2 + int(100 * self._random.lognormvariate(3, 1))
        parties = self.key(buyer).public, self.key(seller).public
        reference = f"order-{next(self._numbers)}"
        return Trade(
            self._network, TradeKind.EXTERNAL, *parties, ASSET, amount, _TERMS, FOREVER_MS, reference
        )

    def orders(self, trades: int, per_signature: int) -> list[Orders]:
        sellers = self._draw_sellers(-(-trades // per_signature))
        return [
            Orders(self.key(seller), [self.trade(seller, self._buyer(seller)) for _ in range(per_signature)])
            for seller in sellers
        ]

    def recording(self, orders: Orders, epoch: int) -> Operation:
        actions = []
        for trade in orders.trades:
            message = trade.signed_bytes
            signed = SignedTrade(
                trade, self._by_public[trade.payer].sign(message), orders.seller.sign(message)
            )
            actions.append((f"record-{trade.reference}", RecordTrade(signed)))
        return self._sign(orders.seller, actions, epoch, 0)

    def refunding(self, orders: Orders, epoch: int, seen: int) -> Operation:
        actions = [(f"refund-{each.reference}", Refund(each.id, each.amount // 2)) for each in orders.trades]
        return self._sign(orders.seller, actions, epoch, seen)

    def _sign(self, key: SigningKey, actions: Sequence[tuple[str, Any]], epoch: int, seen: int) -> Operation:
        nonce, keyed = self._random.randbytes(NONCE_BYTES), [Keyed(*each) for each in actions]
        return sign_operation(key, self._network, nonce=nonce, epoch=epoch, seen=seen, actions=keyed)

    def _draw_sellers(self, how_many: int) -> list[int]:
        return self._random.choices(range(self._sellers), cum_weights=self._weights, k=how_many)

    def _buyer(self, seller: int) -> int:
        if self._random.random() < _SHARE_TO_SELLERS and (other := self._draw_sellers(1)[0]) != seller:
            return other
        return self._sellers + self._random.randrange(self._buyers)
