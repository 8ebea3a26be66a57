"""Runs a history through a running network, under that network's policy and clock.

Only `seen` orders two operations, so each waits for the receipt of the one before. A row's trade is
recorded under the same signature as its refund, and one sender's run of rows shares a signature too.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from operator import attrgetter

from refundnet.client.clients import Client
from refundnet.client.errors import Pending, Refused
from refundnet.client.steps import Steps, call
from refundnet.files.keys import Key
from refundnet.replay.history import History, Judgement, PastTrade, Row, assets_of
from refundnet.replay.numbers import DECIMALS, show_amount
from refundnet.replay.rules import match_assets, rules_from_policy
from refundnet.views.receipts import Receipt
from refundnet_protocol.amounts import MAX_UNITS, parse_amount
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import SignedTrade, Terms, Trade, TradeKind
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import Keyed
from refundnet_protocol.policy import policy_from_dict

_ROWS_PER_OPERATION = 100


class SharedClient(Client):
    """One connection for all the history's agents, who take turns."""

    @call
    def act_as(self, key: Key, actions: Sequence[Keyed]) -> Steps[list[Receipt]]:
        self._key = key
        return (yield from self._act_all(actions))


class LiveRun:
    def __init__(self, client: SharedClient, history: History, asset: str | None) -> None:
        """Raises `ValueError`, before anything is sent, if the rows do not fit the network's assets."""
        rows, network = history.rows, client.network()
        policy = policy_from_dict(network.policy)
        self._client, self._rows, self._network = client, rows, bytes.fromhex(network.network)
        self._assets = match_assets(
            assets_of(rows), policy, asset, are_inferred=history.asset_is_inferred, owner="the network"
        )
        for row in rows:
            self._units(row, row.amount)
            self._units(row, row.trade.amount)
        self.rules = rules_from_policy(policy, self._assets, network.protocol_version)
        self._keys: defaultdict[str, Key] = defaultdict(Key.generate)
        self._names: dict[str, str] = {}
        self._trades: dict[int, bytes] = {}

    def __iter__(self) -> Iterator[Judgement]:
        """Raises `Pending` if a verdict does not come in time, and `Refused` if a trade is turned away."""
        for sender, run in groupby(self._rows, attrgetter("sender")):
            while rows := list(islice(run, _ROWS_PER_OPERATION)):
                actions = [action for row in rows for action in self._actions(row)]
                receipts = self._client.act_as(self._key(sender), actions)
                for receipt in receipts:
                    if receipt.verdict is None:
                        raise Pending(receipt)
                    if receipt.kind != "refund" and not receipt.accepted:
                        raise Refused(receipt)
                yield from map(self._judgement, rows, (each for each in receipts if each.kind == "refund"))

    def _actions(self, row: Row) -> Iterator[Keyed]:
        if row.opens_trade:
            signed = self._sign(row.trade, self._units(row, row.trade.amount))
            self._trades[row.number] = signed.trade.id
            yield Keyed(f"trade-{row.number}", RecordTrade(signed))
        yield Keyed(f"refund-{row.number}", Refund(self._trades[row.trade.row], self._units(row, row.amount)))

    def _sign(self, past: PastTrade, units: int) -> SignedTrade:
        payer, payee = self._key(past.payer), self._key(past.payee)
        # Every member can read the ledger for ever, so none of the file's own text goes on it.
        trade = Trade(
            network=self._network,
            kind=TradeKind.EXTERNAL,
            payer=payer.public,
            payee=payee.public,
            asset=self._assets[past.asset].name,
            amount=units,
            terms=Terms(max_refunds=past.max_refunds),
            record_by_ms=FOREVER_MS,
            reference=f"replay-{past.row}",
        )
        return SignedTrade(trade, payer.sign(trade.signed_bytes), payee.sign(trade.signed_bytes))

    def _key(self, name: str) -> Key:
        key = self._keys[name]
        self._names[key.id] = name
        return key

    def _units(self, row: Row, amount: int) -> int:
        asset = self._assets[row.trade.asset]
        units, rest = divmod(amount * 10**asset.decimals, 10**DECIMALS)
        if rest or units > MAX_UNITS:
            raise ValueError(
                f"row {row.number}: {show_amount(amount)} does not fit the network's {asset.name}, which has "
                f"{asset.decimals} decimals; round it, or choose another --asset"
            )
        return int(units)

    def _judgement(self, row: Row, receipt: Receipt) -> Judgement:
        assert receipt.verdict is not None and receipt.cause is not None
        case = receipt.case if receipt.verdict is Verdict.HELD_FOR_ARBITRATION else None
        path = tuple(self._names[agent] for agent in receipt.detail.get("path") or ())
        halted = tuple(self._names[agent] for agent in self._client.case(case).halted) if case else ()
        charge = receipt.detail.get("loop_charge") if receipt.verdict is Verdict.REFUND_APPROVED else None
        return Judgement(
            row=row,
            verdict=receipt.verdict,
            cause=receipt.cause,
            flagged=receipt.flagged,
            path=path,
            halted=tuple(sorted(halted)),
            receipt=receipt.id,
            loop_charge=None if charge is None else parse_amount(charge, DECIMALS, allow_zero=True),
        )
