"""Agents that use the real light client, through a proxy that lies, while the other faults go on.

The workload signs its operations itself, so it says nothing of the client. These agents call it as a program
would. Each round has new keys and new clients, because a client shuns a liar once it has caught it.
"""

from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random

import anyio.to_thread
import trio

from refundnet import Client, Key, RailReport, RefundnetError, Wallet
from refundnet.views.payments import Attempt
from refundnet.views.receipts import Receipt
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.ledger.log import encode_entry
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks import History, Violation
from refundnet_testnet.checks.decoding import action_of
from refundnet_testnet.liar import Liar, at_random
from refundnet_testnet.network import Network
from refundnet_testnet.workload.stage import ASSET

_FALSE_SHARE = 0.25
_TIMEOUT_S = 5
_GAP_S = 1.5
_PAY_TO = "account-7"


@dataclass
class _Round:
    # Every action of this key is for one amount.
    key: Key
    units: int
    amount: str
    receipts: list[Receipt] = field(default_factory=list)
    sent: list[Attempt] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)
    finished: bool = False


class Shoppers:
    def __init__(self, network: Network, history: History, seed: int, witness: int) -> None:
        self.lies = 0
        self._network = network
        self._history = history
        self._honest = network.apis[witness]
        self._random = Random(f"shoppers {seed}")
        self._rounds: list[_Round] = []
        self._stopping = False
        self._stopped = trio.Event()

    @property
    def finished_rounds(self) -> int:
        return sum(each.finished for each in self._rounds)

    async def run(self, members: Callable[[], list[int]]) -> None:
        """The proxy stands before one of the `members`, and each client's other node is the witness."""
        while not self._stopping:
            url = self._network.apis[self._random.choice(members())]
            await anyio.to_thread.run_sync(self._play_round, url, abandon_on_cancel=True)
            await trio.sleep(_GAP_S)
        self._stopped.set()

    async def stop(self) -> None:
        """Returns once the round under way has ended."""
        self._stopping = True
        await self._stopped.wait()

    def check(self) -> Iterator[Violation]:
        """Compare what the agents meant, were told and paid with the agreed log."""
        log = list(self._history.entries())
        receipts = list(self._history.receipts())
        for number, each in enumerate(self._rounds):
            complaints = list(each.complaints)
            signed = [receipt for receipt in receipts if receipt.signer == each.key.public]
            for receipt in signed:
                if getattr(action_of(receipt), "amount", None) not in (None, each.units):
                    complaints.append(f"it meant {each.units} units, and signed another sum in {receipt.id}")
            for told in each.receipts:
                true = log[told.sequence] if told.sequence is not None and told.sequence < len(log) else None
                if true is None or (encode_entry(true), getattr(true, "verdict", None)) != (
                    b64decode(told.encoded or ""),
                    told.verdict,
                ):
                    complaints.append(f"it believed receipt {told.id}, which the log does not hold")
            opened = Counter(receipt.verdict for receipt in signed)[Verdict.ATTEMPT_OPENED]
            if len(each.sent) > min(1, opened):
                complaints.append(f"it paid {len(each.sent)} times, with {opened} attempts on the ledger")
            complaints += (
                f"it meant to pay {each.amount} to {_PAY_TO}, and paid {paid.amount} to {paid.pay_to}"
                for paid in each.sent
                if (paid.amount, paid.asset, paid.pay_to) != (each.amount, ASSET, _PAY_TO)
            )
            yield from (Violation("no_lie_is_believed", f"light client {number}: {it}") for it in complaints)

    def _play_round(self, url: str) -> None:
        genesis, units = self._history.genesis, self._random.randint(1, 9)
        asset = genesis.policy.asset(ASSET)
        assert asset is not None
        round = _Round(key=Key.generate(), units=units, amount=format_amount(units, asset.decimals))
        self._rounds.append(round)
        with Liar(url, at_random(self._random.getrandbits(32), _FALSE_SHARE)) as liar:

            def client(key: Key) -> Client:
                return Client([liar.url, self._honest], key, genesis=genesis, timeout=_TIMEOUT_S)

            with client(round.key) as shop, client(Key.generate()) as buyer, client(round.key) as spender:
                try:
                    _trade_and_pay(round, shop, buyer, spender)
                except RefundnetError:
                    # With no quorum, or a node down, a client may have to give up.
                    pass
                except Exception as error:
                    round.complaints.append(f"it raised {error!r}")
                for each in shop, buyer, spender:
                    if cause := each.dropped.get(self._honest):
                        round.complaints.append(f"it took an honest node for a liar: {cause}")
        self.lies += liar.lies


def _trade_and_pay(round: _Round, shop: Client, buyer: Client, spender: Client) -> None:
    def note(receipt: Receipt) -> None:
        if receipt.verdict:
            round.receipts.append(receipt)

    def send(attempt: Attempt) -> RailReport:
        round.sent.append(attempt)
        return RailReport.paid("transfer")

    trade = buyer.accept(shop.offer(payer=buyer.id, amount=round.amount, asset=ASSET, reference="order"))
    note(shop.refund(trade.id, round.amount, idempotency_key="refund"))
    order = shop.declare_purchase(reference="stock", amount=round.amount, asset=ASSET, pay_to=_PAY_TO)
    # The second call must find it paid.
    for client in spender, shop:
        note(Wallet(client, send).pay(order.id).receipt)
    round.finished = True
