"""The clients' calls for trades and refunds."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple

from refundnet.client import signing
from refundnet.client.accounts import AccountCalls
from refundnet.client.core import Core
from refundnet.client.errors import NotFound, require_accepted
from refundnet.client.matching import require
from refundnet.client.refund_metadata import Metadata, refund_action
from refundnet.client.steps import Items, Steps, call, stream
from refundnet.periods import When, period_query, read_period
from refundnet.views.ids import parse_id
from refundnet.views.receipts import Receipt
from refundnet.views.trades import Offer, Trade, TradeRecord
from refundnet_protocol.amounts import MAX_DECIMALS, parse_amount
from refundnet_protocol.durations import parse_duration
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import from_did, to_did
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.trades import (
    EscrowTerms,
    SignedTrade,
    Terms,
    TradeKind,
    canonical_reference,
    check_trade,
)
from refundnet_protocol.ledger.trades import Trade as UnsignedTrade
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import Keyed
from refundnet_protocol.schema import codec
from refundnet_protocol.signatures import signature_rule
from refundnet_protocol.versions import rules_of

TradeLike = Trade | TradeRecord | Offer | str


class TradeRef(NamedTuple):
    """A trade, ready to be acted on."""

    id: bytes
    # None if only its id was given, and the node does not know that.
    asset: str | None
    # The action that records it, if it is off the ledger.
    recording: tuple[Keyed, ...] = ()


class TradeCalls(Core):
    @call
    def offer(
        self,
        *,
        amount: str,
        asset: str,
        reference: str,
        payer: str | None = None,
        payee: str | None = None,
        kind: str = "external",
        max_refunds: int = 1,
        note: str = "",
        record_within: str = "365d",
        paying_address: str = "",
        escrow: EscrowTerms | None = None,
    ) -> Steps[Offer]:
        """Sign a trade for the other party to accept. Name that party as `payer` or as `payee`.

        Nothing is sent. The trade can be recorded until `record_within` has passed on the ledger's clock.
        """
        texts = {"reference": reference, "note": note, "record_within": record_within, "kind": kind}
        for name, value in {**texts, "paying_address": paying_address}.items():
            if not isinstance(value, str):
                raise TypeError(f"{name} is a string, not {type(value).__name__}")
        if kind not in list(TradeKind):
            raise ValueError(f"a trade's kind is one of {', '.join(TradeKind)}, not {kind[:40]!r}")
        check_amount(amount)
        paying = None if payer is None and payee is None else from_did(self._agent(payer))
        paid, within_ms = from_did(self._agent(payee)), parse_duration(record_within)
        if from_did(self.id) not in (paying, paid):
            raise ValueError("you must be the trade's payer or its payee; name only the other party")
        head = yield from self._head(self._deadline(None))
        self._account_at(head.protocol_version)
        decimals = yield from self._decimals(asset)
        trade = UnsignedTrade(
            network=bytes.fromhex(head.network),
            kind=TradeKind(kind),
            payer=paying,
            payee=paid,
            asset=asset,
            amount=parse_amount(amount, decimals),
            terms=Terms(max_refunds, note, paying_address, escrow),
            record_by_ms=head.clock_ms + within_ms,
            reference=reference,
        )
        check_trade(codec(UnsignedTrade).validate(trade), trade.network)
        return signing.make_offer(trade, self.key, from_did(self.id), decimals)

    @call
    def accept(
        self,
        offer: Offer,
        *,
        record: bool = True,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Trade]:
        """Sign an offer and record the trade. Raises `Refused` or `Pending`, and is safe to repeat.

        With `record=False` it stays off the ledger until an action needs it, unless a worker signs it: a
        worker's signature counts only while it has the right. Raises `ValueError` for an offer whose key has
        been removed or frozen, since a thief may have made it.
        """
        if not isinstance(offer, Offer):
            raise TypeError(f"accept takes an Offer, not {type(offer).__name__}; see Offer.from_json")
        if not record and offer.kind == TradeKind.ESCROW:
            raise ValueError("an escrow is recorded at once, since it locks money")
        signed = yield from self._signed(offer, sign=True)
        trade = signing.trade_document(signed, (yield from self._decimals(offer.asset)))
        if not record and (yield from self._can_wait(signed)):
            return trade
        yield from self._check_offering_key(offer)
        return (yield from self._record(trade, signed, timeout, is_new=True, key=idempotency_key))

    @call
    def record(self, trade: Trade, *, timeout: float | None = None) -> Steps[Trade]:
        """Put a signed trade on the ledger. Raises `Refused` or `Pending`, and is safe to repeat."""
        if not isinstance(trade, Trade):
            raise TypeError(f"record takes a Trade, not {type(trade).__name__}")
        return (yield from self._record(trade, (yield from self._signed(trade)), timeout))

    @call
    def refund(
        self,
        trade: TradeLike,
        amount: str,
        *,
        idempotency_key: str,
        hold: bool = True,
        reason: str = "",
        metadata: Metadata | None = None,
        thread: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Send value back on a trade. Repeating it with the same key, through any node, is always safe.

        With `hold=False`, a refund past a bound gets `BOUND_EXCEEDED` and halts nobody. Its detail's
        `own_bound_needed` is then what to `ask_for_bound`. Given the id of a `thread`, it is refused unless
        that request still waits for you, and asks for at least this much.

        Every member can read `reason` and `metadata`. They are part of the refund, so a retry repeats them.
        """
        check_amount(amount)
        ref = yield from self._trade(trade)
        action = refund_action(ref.id, (yield from self._trade_units(ref, amount)), hold, reason, metadata)
        if thread is not None:
            action = action._replace(thread=parse_id(thread, "a thread's id"))
        return (yield from self._act_on(ref, action, idempotency_key, timeout))

    @call
    def refund_many(
        self,
        refunds: Iterable[tuple[TradeLike, str, str]],
        *,
        hold: bool = True,
        reason: str = "",
        metadata: Metadata | None = None,
        timeout: float | None = None,
    ) -> Steps[list[Receipt]]:
        """Each (trade, amount, idempotency key), under one signature. They run in order, and stand alone."""
        recordings: dict[Keyed, None] = {}
        actions = []
        for trade, amount, key in refunds:
            ref = yield from self._trade(trade)
            recordings.update(dict.fromkeys(ref.recording))
            units = yield from self._trade_units(ref, amount)
            actions.append(Keyed(key, refund_action(ref.id, units, hold, reason, metadata)))
        if not actions:
            return []
        return (yield from self._act_all([*recordings, *actions], timeout))[len(recordings) :]

    @call
    def dry_run(
        self,
        trade: TradeLike,
        amount: str,
        *,
        idempotency_key: str | None = None,
        signer: str | None = None,
        hold: bool = True,
        reason: str = "",
        metadata: Metadata | None = None,
    ) -> Steps[Receipt]:
        """The verdict that a refund would get now. Nothing is signed or kept, and nobody is flagged."""
        check_amount(amount)
        ref = yield from self._trade(trade)
        action = refund_action(ref.id, (yield from self._trade_units(ref, amount)), hold, reason, metadata)
        asset = ref.asset or next(iter(self._known_decimals))
        return (yield from self._dry_run([*ref.recording, (idempotency_key, action)], asset, signer))

    @call
    def trade(self, trade: TradeLike) -> Steps[TradeRecord]:
        """A recorded trade, with what has gone back on it. Raises `NotFound`."""
        asked = self._trade_id(trade).hex()

        def expect(found: TradeRecord) -> None:
            # A countersigned trade has two ids, and only a proof can show that they are one trade's.
            if self._light and self._light.verified:
                require(found, id=self._light.verified.aliases.get(asked) or asked)

        return (yield from self._get(TradeRecord, f"/v1/trades/{asked}", expect))

    @stream
    def trades(
        self,
        agent: str | None = None,
        *,
        reference: str | None = None,
        start: When | None = None,
        end: When | None = None,
        tz: str = "UTC",
    ) -> Items[TradeRecord]:
        """An agent's trades, by default this one's, in the order recorded.

        `reference` picks those with that whole reference: at most one for each counterpart. `start` and
        `end`, as `statement` takes them, pick those recorded in that period.
        """
        if reference is not None and not isinstance(reference, str):
            raise TypeError(f"a reference is a string, not {type(reference).__name__}")
        wanted = None if reference is None else canonical_reference(reference)
        if wanted == "":
            raise ValueError("no trade has a blank reference; give one, or leave it out")
        bounds = read_period(start, end, tz)

        def is_wanted(found: TradeRecord) -> bool:
            return wanted in (None, canonical_reference(found.reference)) and bounds.may_hold(
                found.timestamp_ms
            )

        path = f"/v1/agents/{self._agent(agent)}/trades"
        yield from self._items(TradeRecord, path, keep=is_wanted, reference=reference, **period_query(bounds))

    def _trade_id(self, trade: TradeLike) -> bytes:
        if not isinstance(trade, Trade | TradeRecord | Offer | str):
            raise TypeError(f"give a trade or its id, not {type(trade).__name__}")
        if isinstance(trade, Trade) and self._nodes.network not in (None, trade.network):
            raise ValueError(f"the trade is for network {trade.network[:64]}, not {self._nodes.network}")
        self._saw(getattr(trade, "height", None))
        return parse_id(trade if isinstance(trade, str) else trade.id, "a trade's id")

    def _trade(self, trade: TradeLike) -> Steps[TradeRef]:
        # `_trade_id` refuses a trade of another network only once ours is known.
        yield from self._network_hex()
        if not isinstance(trade, str):
            # The decimals are read first, because later reads wait for the node to reach the trade's height.
            yield from self._decimals(getattr(trade, "asset", None) or self._trade_id(trade).hex())
        trade_id = self._trade_id(trade)
        if isinstance(trade, Trade) and trade.height is None:
            return TradeRef(trade_id, trade.asset, (_recording((yield from self._signed(trade))),))
        if not isinstance(trade, str):
            return TradeRef(trade_id, trade.asset)
        try:
            return TradeRef(trade_id, (yield from TradeCalls.trade.steps(self, trade)).asset)
        except NotFound:
            return TradeRef(trade_id, None)

    def _trade_units(self, ref: TradeRef, amount: str, *, allow_zero: bool = False) -> Steps[int]:
        if ref.asset is not None:
            return (yield from self._units(amount, ref.asset, allow_zero=allow_zero))
        # The trade may be recorded by the time that the action runs, so its decimals must not be guessed.
        decimals = yield from self._shared_decimals()
        if decimals is None:
            decimals = yield from self._decimals(
                (yield from TradeCalls.trade.steps(self, ref.id.hex())).asset
            )
        return parse_amount(amount, decimals, allow_zero=allow_zero)

    def _shared_decimals(self) -> Steps[int | None]:
        """Those that all assets have, if they do. No node can prove that it has listed every asset."""
        if self.is_light:
            return None
        decimals = {asset.decimals for asset in (yield from Core.network.steps(self)).assets}
        return decimals.pop() if len(decimals) == 1 else None

    def _act_on(
        self, ref: TradeRef, action: Any, idempotency_key: str, timeout: float | None
    ) -> Steps[Receipt]:
        """Like `_act`, but records the trade first, under the same signature, if it is off the ledger."""
        *recorded, receipt = yield from self._act_all(
            [*ref.recording, Keyed(idempotency_key, action)], timeout
        )
        if recorded and not recorded[0].accepted and receipt.verdict is Verdict.UNKNOWN_TRANSACTION:
            return replace(receipt, directive=recorded[0].directive)
        return receipt

    def _signed(self, document: Offer | Trade, *, sign: bool = False) -> Steps[SignedTrade]:
        network = yield from self._network_hex()
        decimals = yield from self._decimals(document.asset)
        key = self.key if sign else None
        with suppress(Malformed):
            return signing.countersign(document, key, network, decimals, self._account)
        # The network may accept a signature that version 1 does not. A party that crafted one must not be
        # able to keep this client from acting on the trade.
        head = yield from self._head(self._deadline(None))
        verify = signature_rule(rules_of(head.protocol_version))
        return signing.countersign(document, key, network, decimals, self._account, verify)

    def _can_wait(self, signed: SignedTrade) -> Steps[bool]:
        """Whether the parties' own keys signed it. No node can prove that, so a light client assumes not."""
        for party, key in ((signed.trade.payer, signed.payer_key), (signed.trade.payee, signed.payee_key)):
            if party and key:
                account = (
                    None if self.is_light else (yield from AccountCalls.account.steps(self, to_did(party)))
                )
                if account is None or account.owner != to_did(key):
                    return False
        return True

    def _check_offering_key(self, offer: Offer) -> Steps[None]:
        """Spares the reference an unconfirmed trade. It is the node's word, so `_record` checks again."""
        party, key = (
            (offer.payer, offer.payer_key) if offer.payee == self.id else (offer.payee, offer.payee_key)
        )
        if party is None or offer.kind == TradeKind.ESCROW:
            return
        # One node must not be able to call off a good trade, so every node has to say it.
        urls, doubting = set(self._nodes.in_order()), set()
        for _ in urls:
            if not (yield from self._would_be_unconfirmed(offer, party, key or party)):
                return
            doubting.add(self.url)
            self._nodes.move_on(self.url)
        if doubting == urls:
            raise ValueError(f"the offer's key cannot sign for {party} now; ask that agent for a new offer")

    def _would_be_unconfirmed(self, offer: Offer, party: str, key: str) -> Steps[bool]:
        try:
            account = yield from AccountCalls.account.steps(self, party)
        except NotFound:
            # A node of the first release has no such route, and its agents have one key each.
            return False
        if not account.frozen_until_ms and account.key(key):
            return False
        with suppress(NotFound):
            return bool((yield from TradeCalls.trade.steps(self, offer)).unconfirmed)
        return True

    def _record(
        self,
        trade: Trade,
        signed: SignedTrade,
        timeout: float | None,
        *,
        is_new: bool = False,
        key: str | None = None,
    ) -> Steps[Trade]:
        recording = _recording(signed)
        receipt = yield from self._act(recording.action, recording.key if key is None else key, timeout)
        detail = require_accepted(receipt).detail
        if is_new and set(detail.get("unconfirmed", ())) - {self.id}:
            raise ValueError(
                "the offer's key has been replaced or frozen, so the trade is recorded only as unconfirmed; "
                "do not pay on it, and ask for an offer with a new reference"
            )
        # If another receipt recorded it first, this one's time is not the trade's.
        timestamp_ms = receipt.timestamp_ms if detail.get("height") == receipt.height else None
        return replace(
            trade, id=str(detail.get("trade", trade.id)), height=receipt.height, timestamp_ms=timestamp_ms
        )


def _recording(signed: SignedTrade) -> Keyed:
    key = f"trade:{signed.trade.id.hex()}"
    if signed.payer_key or signed.payee_key:
        # Other keys can sign the same trade, and that is another action.
        key += ":" + sha256(codec(SignedTrade).encode(signed)).hexdigest()[:16]
    return Keyed(key, RecordTrade(signed))


def check_amount(amount: str, *, allow_zero: bool = False) -> None:
    """What can be told without asking a node for the asset's decimals."""
    decimals = len(amount.partition(".")[2].rstrip("0")) if isinstance(amount, str) else 0
    parse_amount(amount, min(decimals, MAX_DECIMALS), allow_zero=allow_zero)
