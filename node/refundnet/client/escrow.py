"""The clients' calls for ledger money, escrow and claims."""

import secrets

from refundnet.client.core import Core
from refundnet.client.errors import NotFound
from refundnet.client.steps import Items, Steps, call, stream
from refundnet.client.trades import TradeCalls, TradeLike
from refundnet.views.escrow import Balance, Deposit, Entitlement, Escrow
from refundnet.views.pages import MAX_PAGE_ITEMS, Page
from refundnet.views.receipts import Receipt
from refundnet.views.trades import Offer
from refundnet_protocol import fields
from refundnet_protocol.fields import Fields
from refundnet_protocol.ledger import money
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.escrow import actions
from refundnet_protocol.ledger.trades import MAX_TIME_LOCK_MS, EscrowMode, EscrowTerms
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import Keyed

# Either says that the trade owed nothing more at that moment.
_NOTHING_LEFT = (Verdict.CLAIMED, Verdict.ALREADY_CLAIMED)


class EscrowCalls(TradeCalls):
    @call
    def balances(self, agent: str | None = None) -> Steps[dict[str, str]]:
        """An agent's ledger money, by default this one's, in each of the network's assets."""
        path = f"/v1/agents/{self._agent(agent)}/balances"
        page = yield from self._get(Page[Balance], path, limit=MAX_PAGE_ITEMS)
        assets = (yield from Core.network.steps(self)).assets
        return {asset.name: "0" for asset in assets} | {each.asset: each.amount for each in page.items}

    @call
    def give(
        self, receiver: str, amount: str, *, asset: str, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Send ledger money. A gift belongs to no trade, so it can never be refunded or disputed."""
        action = money.Give(asset, self._named_agent(receiver), (yield from self._units(amount, asset)))
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def issue(
        self, receiver: str, amount: str, *, asset: str, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Make new ledger money, as the asset's issuer."""
        action = money.Issue(asset, self._named_agent(receiver), (yield from self._units(amount, asset)))
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def offer_escrow(
        self,
        *,
        amount: str,
        asset: str,
        reference: str,
        time_lock: str,
        payer: str | None = None,
        payee: str | None = None,
        mode: str = "single",
        bond: str = "0",
        payee_share_on_timeout: str = "0%",
        slash_on_cancel: str = "0%",
        slash_on_timeout: str = "0%",
        max_refunds: int = 1,
        note: str = "",
        record_within: str = "7d",
    ) -> Steps[Offer]:
        """Like `offer`, for ledger money that `accept` locks. `mode` is single, group or auction.

        An auction names neither party, and its payee accepts its own offer. The slashes are of the bond.
        """
        written = {
            "time_lock": time_lock,
            "payee_share_on_timeout": payee_share_on_timeout,
            "slash_on_cancel": slash_on_cancel,
            "slash_on_timeout": slash_on_timeout,
        }
        given = Fields(written, "", None)
        if mode not in list(EscrowMode):
            raise ValueError(f"an escrow's mode is one of {', '.join(EscrowMode)}, not {mode!r:.40}")
        terms = EscrowTerms(
            time_lock_ms=given.required("time_lock", fields.duration(1, MAX_TIME_LOCK_MS)),
            mode=EscrowMode(mode),
            bond=(yield from self._units(bond, asset, allow_zero=True)),
            payee_share_on_timeout_ppm=given.required("payee_share_on_timeout", fields.share(0)),
            slash_on_cancel_ppm=given.required("slash_on_cancel", fields.share(0)),
            slash_on_timeout_ppm=given.required("slash_on_timeout", fields.share(0)),
        )
        if mode != EscrowMode.AUCTION and payer is None and payee is None:
            raise ValueError("name the other party as the escrow's payer or its payee")
        return (
            yield from TradeCalls.offer.steps(
                self,
                amount=amount,
                asset=asset,
                reference=reference,
                payer=payer,
                payee=payee,
                kind="escrow",
                max_refunds=max_refunds,
                note=note,
                record_within=record_within,
                escrow=terms,
            )
        )

    @call
    def deposit(
        self, trade: TradeLike, amount: str, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Join a group purchase, or bid in an auction. It accepts the trade's terms, and adds up."""
        ref = yield from self._trade(trade)
        action = actions.Deposit(ref.id, (yield from self._trade_units(ref, amount)))
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def confirm(
        self, trade: TradeLike, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """As the payer, finalize an escrow, so that its payee can claim the price."""
        ref = yield from self._trade(trade)
        return (yield from self._act(actions.Confirm(ref.id), idempotency_key, timeout))

    @call
    def vouch(
        self, trade: TradeLike, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """As a group's payer, say that its deposits are real, so that a timeout pays the payee's share."""
        ref = yield from self._trade(trade)
        return (yield from self._act(actions.Vouch(ref.id), idempotency_key, timeout))

    @call
    def cancel(
        self, trade: TradeLike, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """As the payee, withdraw from an escrow. With a single payer, this refunds all that remains."""
        ref = yield from self._trade(trade)
        return (yield from self._act(actions.Cancel(ref.id), idempotency_key, timeout))

    @call
    def name_winner(
        self, trade: TradeLike, winner: str, price: str, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """As the payee, finalize an auction, at a price within the winner's deposits."""
        ref = yield from self._trade(trade)
        action = actions.NameWinner(
            ref.id, self._named_agent(winner), (yield from self._trade_units(ref, price))
        )
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def claim(
        self,
        trade: TradeLike,
        *,
        idempotency_key: str | None = None,
        pay_to: str = "",
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Take all that a trade owes this agent. Where the ledger holds no money, that makes it payable.

        It is payable to the trade's `paying_address`, or to `pay_to` if the trade has none.

        It needs no key, since nothing can be claimed twice. Under a key that has claimed here before, it
        claims what has been approved since; if that is nothing, it gives the last receipt again.
        """
        ref = yield from self._trade(trade)
        action = Claim(ref.id, pay_to)
        key = f"claim:{secrets.token_hex(16)}" if idempotency_key is None else idempotency_key
        while True:
            signed: set[str] = set()
            (receipt,) = yield from self._act_all([Keyed(key, action)], timeout, signed)
            if receipt.operation in signed or receipt.verdict not in _NOTHING_LEFT:
                return receipt
            # Every caller comes to the same next key, so a repeat of the later claim is recognised too.
            key = f"claim:after:{receipt.sequence}"
            asset = receipt.asset or ref.asset or ""
            would_get = yield from self._dry_run([(key, action)], asset)
            if would_get.verdict is Verdict.ALREADY_CLAIMED and not (yield from self._is_used(key)):
                return receipt

    def _is_used(self, idempotency_key: str) -> Steps[bool]:
        try:
            yield from self._get(Receipt, f"/v1/agents/{self.id}/receipt", idempotency_key=idempotency_key)
        except NotFound:
            return False
        return True

    @stream
    def claimable(self, agent: str | None = None) -> Items[Entitlement]:
        """All that an agent, by default this one, may claim now."""
        yield from self._items(Entitlement, f"/v1/agents/{self._agent(agent)}/claimable")

    @call
    def escrow(self, trade: TradeLike) -> Steps[Escrow]:
        """How a trade's escrow stands. Raises `NotFound`."""
        return (yield from self._get(Escrow, f"/v1/escrows/{self._trade_id(trade).hex()}"))

    @stream
    def deposits(self, trade: TradeLike) -> Items[Deposit]:
        """Each depositor in an escrow, with its total."""
        yield from self._items(Deposit, f"/v1/escrows/{self._trade_id(trade).hex()}/deposits")
