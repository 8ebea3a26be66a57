"""The clients' calls for trades with a payer that has no key here."""

from refundnet.client import signing
from refundnet.client.errors import Refused
from refundnet.client.steps import Steps, call
from refundnet.client.trades import TradeCalls, TradeLike
from refundnet.views.trades import Offer, Trade
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger import trades
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import codec


class OneSidedCalls(TradeCalls):
    @call
    def record_sale(
        self,
        *,
        amount: str,
        asset: str,
        reference: str,
        paying_address: str,
        max_refunds: int = 1,
        note: str = "",
        record: bool = True,
        timeout: float | None = None,
    ) -> Steps[Trade]:
        """Record a one-sided trade in which you were paid. Its refunds are payable to `paying_address`.

        The same payment gives the same trade each time. Raises `Refused` or `Pending`, and is safe to repeat.
        """
        units, network = (yield from self._units(amount, asset)), (yield from self._payment_network())
        terms = trades.Terms(max_refunds=max_refunds, note=note, paying_address=paying_address)
        sale = trades.Trade(
            network=network,
            kind=trades.TradeKind.EXTERNAL,
            payer=None,
            payee=from_did(self.id),
            asset=asset,
            amount=units,
            terms=terms,
            record_by_ms=FOREVER_MS,
            reference=reference,
        )
        sale = codec(trades.Trade).validate(sale)._replace(reference=trades.canonical_reference(reference))
        try:
            return (yield from self._sell(sale, paying_address, record, timeout))
        except Refused as refusal:
            if refusal.receipt.verdict is not Verdict.DUPLICATE_REFERENCE or not refusal.receipt.subject:
                raise
            # The address is part of a trade's id, so the same payment keeps its first spelling.
            first = (yield from TradeCalls.trade.steps(self, refusal.receipt.subject)).terms["paying_address"]
            if trades.canonical_reference(first) != trades.canonical_reference(paying_address):
                raise
            if _paid_from(sale, first).id.hex() != refusal.receipt.subject:
                raise
            return (yield from self._sell(sale, first, record, timeout))

    def _sell(self, sale: trades.Trade, address: str, record: bool, timeout: float | None) -> Steps[Trade]:
        sale = _paid_from(sale, address)
        trades.check_trade(sale, sale.network)
        offer = signing.make_offer(sale, self.key, sale.payee, (yield from self._decimals(sale.asset)))
        return (yield from TradeCalls.accept.steps(self, offer, record=record, timeout=timeout))

    @call
    def offer_to_countersign(self, sale: TradeLike, payer: str) -> Steps[Offer]:
        """An offer with which `payer` can become the payer of your one-sided trade, by accepting it.

        Make sure first that the key's holder is who paid: it can then claim and dispute later refunds.
        """
        found = yield from TradeCalls.trade.steps(self, sale)
        if not found.one_sided or found.payee != self.id:
            raise ValueError("only a one-sided trade can be countersigned, and only its payee can offer that")
        terms = {name: found.terms[name] for name in ("max_refunds", "note", "paying_address")}
        return (
            yield from TradeCalls.offer.steps(
                self, payer=payer, amount=found.amount, asset=found.asset, reference=found.reference, **terms
            )
        )

    def _payment_network(self) -> Steps[bytes]:
        return bytes.fromhex((yield from self._network_hex()))


def _paid_from(sale: trades.Trade, address: str) -> trades.Trade:
    return sale._replace(terms=sale.terms._replace(paying_address=address.strip(" \t\r\n")))
