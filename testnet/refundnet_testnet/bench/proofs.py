"""What a light client pays for trusting no node: the same refunds, one at a time, with proofs and without."""

import json
import statistics
import time
from typing import Any

from refundnet import Client, Key, Trade
from refundnet_testnet.bench.rig import Figures
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.liar import Exchange, Liar
from refundnet_testnet.network import Plan, running

_TIMEOUT_S = 60
_COUNTED = 10


def measure(refunds: int) -> Figures:
    """Medians. The two clients take turns, so that the machine's other work weighs on both alike."""
    with running(Plan(direct=True)) as network, Client(network.apis[0], Key.generate()) as buyer:
        api, genesis = network.apis[0], network.genesis_file
        with (
            Client(api, Key.generate(), timeout=_TIMEOUT_S) as plain,
            Client(api, Key.generate(), timeout=_TIMEOUT_S, genesis=genesis) as light,
        ):
            rows = [
                _refund(plain, _trade(buyer, plain, number)) + _refund(light, _trade(buyer, light, number))
                for number in range(refunds)
            ]
        sizes: list[int] = []

        def count(exchange: Exchange) -> Any:
            if exchange.path == "/v1/proofs":
                sizes.append(len(json.dumps(exchange.answer, separators=(",", ":"))))
            return exchange.answer

        with Liar(api) as proxy, Client(proxy.url, Key.generate(), genesis=genesis) as counted:
            trades = [_trade(buyer, counted, number) for number in range(_COUNTED + 1)]
            _refund(counted, trades.pop())
            proxy.lie = count
            for trade in trades:
                _refund(counted, trade)
    names = ("plain_ms", "plain_cpu_ms", "light_ms", "light_cpu_ms")
    medians = (round(1000 * statistics.median(column), 1) for column in zip(*rows, strict=True))
    counts = {"per_refund": len(sizes) / _COUNTED, "bytes": round(statistics.median(sizes))}
    return {"proofs": dict(zip(names, medians, strict=True)) | counts}


def _trade(buyer: Client, seller: Client, number: int) -> Trade:
    return buyer.accept(seller.offer(payer=buyer.id, amount="1", asset="credit", reference=f"{number}"))


def _refund(seller: Client, trade: Trade) -> tuple[float, float]:
    """The seconds that it took, and the seconds of this thread's CPU."""
    started, used = time.monotonic(), time.thread_time()
    receipt = seller.refund(trade, "0.01", idempotency_key=trade.id)
    if not receipt.accepted or receipt.proved != seller.is_light:
        raise NetworkError(f"a refund under measurement ended as {receipt.verdict or receipt.status}")
    return time.monotonic() - started, time.thread_time() - used
