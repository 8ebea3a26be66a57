"""The client's calls, and in plain JSON those few that take a key, a file's bytes or a Python object."""

import inspect
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from refundnet.agent.refunding import refund_within_bounds
from refundnet.agent.work import used
from refundnet.client.clients import Client
from refundnet.client.errors import NotFound
from refundnet.client.steps import Emit, Items, Steps, call
from refundnet.files.keys import EncryptionKey
from refundnet.sidecar.failures import Failure, invalid
from refundnet.views.evidence import Sharing
from refundnet.views.pages import Page
from refundnet.views.payments import Attempt
from refundnet.views.receipts import Event, Receipt
from refundnet.views.trades import Offer, Trade
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger.offers import Propose
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.plain import to_plain

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass
class Paging:
    """The page of a list that a request asks for. Reading it sets `next`."""

    limit: int
    after: str | None
    next: str | None = None


PAGING: ContextVar[Paging | None] = ContextVar("paging", default=None)


@dataclass(frozen=True)
class File:
    """`data` is in base64."""

    data: str


@dataclass(frozen=True)
class _Signed:
    """A key that is kept elsewhere, and that has given the one signature which is needed of it."""

    public: bytes
    signature: bytes

    def sign(self, message: bytes) -> bytes:
        return self.signature


def _with_fields_of(source: Callable[..., Any], *, but: Sequence[str] = ()) -> Callable[[Method], Method]:
    """Gives a method the parameters of `source` in place of its `**` one, so that it keeps up with them."""

    def decorate(method: Method) -> Method:
        signature = inspect.signature(method)
        *own, _ = signature.parameters.values()
        taken = {*but, *signature.parameters}
        more = [
            each.replace(kind=each.KEYWORD_ONLY)
            for each in inspect.signature(source).parameters.values()
            if each.name not in taken
        ]
        vars(method)["__signature__"] = signature.replace(parameters=[*own, *more])
        return method

    return decorate


class SidecarClient(Client):
    """A `Client` whose lists end after one page while `PAGING` is set."""

    # The first is the one to publish, unless another of them has been published.
    encryption_keys: Sequence[EncryptionKey] = ()

    @_with_fields_of(Client.refund)
    def create_refund(
        self, trade: str, amount: str, *, idempotency_key: str, hold: bool = False, **options: Any
    ) -> Receipt:
        """Send value back on a trade.

        Past a bound it gets `BOUND_EXCEEDED`, and the sponsor is asked for more: repeat it once that has
        answered. With `hold`, it is held for a panel instead, which halts the agent.
        """
        if hold:
            return self.refund(trade, amount, idempotency_key=idempotency_key, **options)
        return refund_within_bounds(self, trade, amount, idempotency_key, **options)

    @_with_fields_of(Client.offer, but=["escrow"])
    def sign_offer(self, **terms: Any) -> Offer:
        """Sign a trade, and send nothing. Pass the answer to the other party yourself."""
        return self.offer(**terms)

    @_with_fields_of(Client.offer, but=["escrow"])
    def make_offer(self, *, idempotency_key: str, **terms: Any) -> Receipt:
        """Sign a trade, and put it among the other party's tasks. Name that party as `payer` or `payee`.

        The receipt's `subject` is the id of the offer, and of the trade that it becomes.
        """
        if terms.get("payer") is None and terms.get("payee") is None:
            raise invalid("payer", "name the other party, as payer or as payee")
        return self._propose_once(self.offer(**terms), idempotency_key)

    @_with_fields_of(Client.offer_escrow)
    def make_escrow_offer(self, *, idempotency_key: str, **terms: Any) -> Receipt:
        """Offer a trade that locks ledger money. An auction has no other party, and is recorded at once."""
        return self._propose_once(self.offer_escrow(**terms), idempotency_key)

    def accept_proposed(self, offer: str) -> Trade:
        """Accept an offer that is among your tasks, and record the trade. Safe to repeat."""
        return self.accept(self.proposed(offer).offer)

    def ask_to_pay(self, payment: str, amount: str | None = None, *, idempotency_key: str) -> Attempt:
        """Open an attempt, to pay it yourself under its `rail_key`. Of all who ask, one request succeeds.

        A repeat never gets that attempt again, even under the same key; once it has failed and a retry is
        granted, a repeat opens the next. An error's `code` is the gate's decision.
        """
        result = self.open_attempt(payment, amount, idempotency_key=idempotency_key)
        if result.decision != Decision.ALLOW or result.attempt is None:
            raise Failure(402, result.decision, result.directive, receipt=result.receipt)
        return result.attempt

    def publish_own_encryption_key(self, *, idempotency_key: str) -> Receipt:
        """Have evidence sealed for you to a key that this server holds."""
        return self.publish_encryption_key(self._encryption_key(), idempotency_key=idempotency_key)

    def send_file(self, case: str, data: str, note: str = "") -> Sharing:
        """Put a file, in base64, in a case, sealed for its parties and its panel. Safe to repeat.

        Publish an encryption key first.
        """
        try:
            content = b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise invalid("data", "must be the file's bytes in base64") from None
        return self.send_evidence(case, content, self._encryption_key(), note=note)

    def fetch_file(self, case: str, item: int) -> File:
        """The sealed file that has this `number` among a case's evidence, checked against its hash."""
        return File(b64encode(self.fetch_evidence(case, item, self.encryption_keys)).decode())

    def share_files(self, case: str, reader: str | None = None) -> Page[Sharing]:
        """Seal each file that you can read for the readers that lack it, such as a new panel."""
        return Page(tuple(self.share_evidence(case, self.encryption_keys, reader=reader)))

    def rotate_to(
        self, new_key_id: str, signature: str, remove_workers: bool = False, *, idempotency_key: str
    ) -> Receipt:
        """Make another key the account's own. This server keeps the old one, so start it again afterwards.

        `signature` is the new key's, in hex, as the published action `rotate_key` describes it.
        """
        try:
            new_key = _Signed(from_did(new_key_id), bytes.fromhex(signature))
        except ValueError:
            raise invalid("signature", "must be hexadecimal") from None
        return self.rotate_key(new_key, remove_workers=remove_workers, idempotency_key=idempotency_key)

    @_with_fields_of(Client.events, but=["agent", "follow", "after_digest"])
    def past_events(self, *, after: int | None = None, **filters: Any) -> Iterator[Event]:
        """The receipts and notices that this agent signed or must hear of, oldest first."""
        return self.events(after=after, agent=self.id, follow=False, **filters)

    def _propose_once(self, offer: Offer, key: str) -> Receipt:
        """An offer is signed with the time, so a repeat is another action, and must be recognised here."""
        action = self._action_for(offer)
        earlier = used(self, key)
        if earlier is None:
            (receipt,) = self.act([(key, action)])
            if receipt.verdict is not Verdict.IDEMPOTENCY_CONFLICT:
                return receipt
            earlier = self.receipt_by_key(key)
        if _terms(earlier.action) != _terms(to_plain(action, self._known_decimals[offer.asset])):
            detail = "this Idempotency-Key was used for another action; choose a new one"
            raise Failure(409, Verdict.IDEMPOTENCY_CONFLICT, detail)
        return earlier

    @call
    def _action_for(self, offer: Offer) -> Steps[Propose | RecordTrade]:
        if offer.payer is None:
            return RecordTrade((yield from self._signed(offer, sign=True)))
        return (yield from self._proposal(offer))

    def _encryption_key(self) -> EncryptionKey:
        try:
            published = self.encryption_key().key
        except NotFound:
            published = None
        return next((key for key in self.encryption_keys if key.id == published), self.encryption_keys[0])

    def _items(
        self, view: type[T], path: str, keep: Callable[[T], bool] | None = None, **query: Any
    ) -> Items[T]:
        paging = PAGING.get()
        if paging is None:
            yield from super()._items(view, path, keep, **query)
            return
        page_view: Any = Page[view]  # type: ignore[valid-type]
        query = {"limit": paging.limit, "after": paging.after, **query}
        page = yield from self._get(page_view, path, **query)
        paging.next = page.next
        for item in page.items:
            if keep is None or keep(item):
                yield Emit(item)


def _terms(action: dict[str, Any]) -> dict[str, Any]:
    trade = action.get("offered") or action.get("signed", {}).get("trade", {})
    return {**trade, "record_by_ms": None}
