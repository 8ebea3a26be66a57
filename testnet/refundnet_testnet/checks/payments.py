"""The invariants of payments and payouts, from the signed actions alone: no checker here asks the gate."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.payments.reasons import GateDetail
from refundnet_protocol.ledger.payments.records import PAYMENTS, payments_of
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.trades import TradeKind
from refundnet_protocol.versions import rules_of
from refundnet_testnet.checks.history import Checker, History


@dataclass
class _Payment:
    owner: bytes
    spenders: tuple[bytes, ...]
    creditor: bytes | None = None
    sources: tuple[bytes, ...] = ()
    required: tuple[bytes, ...] = ()
    provisional: tuple[bytes, ...] = ()
    ends_ms: int | None = None
    openers: list[bytes] = field(default_factory=list)
    # By attempt and source.
    words: dict[tuple[int, bytes], str] = field(default_factory=dict)
    granted: int | None = None
    # Attempts with a failure that was reported while any spender's word counted.
    failed_before_switch: set[int] = field(default_factory=set)
    acknowledged: bool = False
    was_disputed: bool = False

    def take(self, receipt: Receipt, action: Any) -> None:
        if receipt.kind in ("declare_purchase", "authorize"):
            self.spenders = action.spenders
            if action.sources is not None:
                self.sources = action.sources
                self.required, self.provisional = action.required_sources, action.provisional_sources
            self.ends_ms = action.valid_for_ms and receipt.clock_ms + action.valid_for_ms
        elif receipt.kind == "revoke":
            self.ends_ms = 0
        elif receipt.kind == "open_attempt":
            self.openers.append(receipt.signer)
        elif receipt.kind == "decide_retry":
            self.granted = action.attempt if action.granted else None
        elif receipt.kind == "acknowledge":
            self.acknowledged = True
        elif receipt.kind == "dispute_payout":
            self.was_disputed = True
        elif receipt.kind == "observe" and (
            action.correction or self.words.get((action.attempt, receipt.signer)) != "paid"
        ):
            self.words[action.attempt, receipt.signer] = action.status
        is_failure = receipt.kind == "observe" and action.status == "failed"
        if is_failure and not rules_of(receipt.detail.protocol_version).failures_need_a_source:
            self.failed_before_switch.add(action.attempt)

    def has_failed(self, attempt: int) -> bool:
        said = {source for (at, source), word in self.words.items() if (at, word) == (attempt, "failed")}
        return bool(said - set(self.provisional)) and said >= set(self.required)

    @property
    def tried(self) -> set[int]:
        return {*range(1, len(self.openers) + 1), *(attempt for attempt, _ in self.words)}

    def entitled(self, kind: str, action: Any) -> tuple[bytes | None, ...]:
        if kind == "observe":
            return (self.owner, *self.sources, *self.openers[action.attempt - 1 : action.attempt])
        return {
            "open_attempt": self.spenders,
            "report_fulfillment": (self.owner, *self.sources, *self.openers),
            "acknowledge": (self.creditor,),
            "set_payout_address": (self.creditor,),
            # Once the creditor has objected, the debtor may ask a panel to confirm that it has paid.
            "dispute_payout": (self.creditor, self.owner) if self.was_disputed else (self.creditor,),
        }.get(kind, (self.owner,))


def _facts_stated(history: History) -> Iterator[tuple[Receipt, Any, _Payment]]:
    """Each accepted action on a payment, with the payment as it stood before."""
    payments: dict[bytes | None, _Payment] = {}
    for entry in history.entries():
        if entry.kind == "payout_opened":
            (debtor,) = entry.detail.facts.authority.spenders
            creditor = next((party for party in entry.audience if party != debtor), None)
            payments[entry.subject] = _Payment(debtor, (debtor,), creditor, (debtor,))
        if not isinstance(entry, Receipt) or not entry.reason.accepted:
            continue
        if entry.cause == "declared" and entry.kind == "declare_purchase":
            payments[entry.subject] = _Payment(entry.signer, ())
        if entry.subject in payments and entry.cause not in ("already_declared", "decision"):
            action = action_of(entry)
            yield entry, action, payments[entry.subject]
            payments[entry.subject].take(entry, action)


def never_allowed_twice(history: History) -> Iterator[str]:
    """No payment has two open attempts, or a new one after it has committed."""
    for receipt, _, payment in _facts_stated(history):
        if receipt.kind != "open_attempt":
            continue
        opens = f"receipt {receipt.sequence} opens an attempt"
        tried = payment.tried
        failed = set(filter(payment.has_failed, tried))
        if payment.acknowledged or "paid" in payment.words.values():
            yield f"{opens} at a payment that stands reported paid"
        elif tried - failed:
            yield f"{opens} while attempt {min(tried - failed)} has not failed"
        elif tried and payment.granted != len(payment.openers):
            yield f"{opens} with no grant that names the last one"
        elif payment.ends_ms is not None and receipt.clock_ms >= payment.ends_ms:
            yield f"{opens} after the authority has ended"


def facts_are_their_signers_to_state(history: History) -> Iterator[str]:
    """Only the entitled signer records each fact about a payment."""
    for receipt, action, payment in _facts_stated(history):
        if receipt.signer not in payment.entitled(receipt.kind, action):
            yield f"receipt {receipt.sequence} accepts {receipt.kind} from an agent with no right to it"


def retries_rest_on_a_source(history: History) -> Iterator[str]:
    """No retry is granted while the owner and every source that it believes are silent."""
    for receipt, action, payment in _facts_stated(history):
        if receipt.kind != "decide_retry" or not action.granted:
            continue
        believed = set(payment.sources) - set(payment.provisional)
        said = {payment.words.get((action.attempt, source)) for source in (payment.owner, *believed)}
        is_needed = action.attempt not in payment.failed_before_switch
        if is_needed and believed and payment.owner not in believed and "failed" not in said:
            yield f"receipt {receipt.sequence} grants a retry while the owner and every source are silent"


def doubts_are_not_hidden(history: History) -> Iterator[str]:
    """A decision names its version, and holds while a source that outranks `paid` and `failed` is unsure."""
    for entry, rules in history.entries_with_rules():
        if not (isinstance(entry, Receipt) and entry.reason.detail is GateDetail):
            continue
        decided, facts = entry.detail, entry.detail.facts
        if rules.decisions_name_their_version and decided.protocol_version != rules.version:
            yield f"receipt {entry.sequence} names version {decided.protocol_version} for its gate"
        for attempt in {each.attempt for each in facts.observations}:
            reports = [each for each in facts.observations if each.attempt == attempt]
            known = [each for each in reports if each.status != "unknown"]
            is_unsure = any(all(facts.rank(a.source) < facts.rank(b.source) for b in known) for a in reports)
            is_split = {"paid", "failed"} <= {each.status for each in known}
            is_held = decided.decision == "HOLD" or decided.rule == "authority_ended"
            if rules.only_the_best_source_overrules and is_unsure and is_split and not is_held:
                yield f"receipt {entry.sequence} takes it for paid, though a better source is unsure"


def address_holds_while_money_may_move(history: History) -> Iterator[str]:
    """A payout's address changes only before any attempt, or once all have failed."""
    for receipt, _, payment in _facts_stated(history):
        if receipt.kind == "set_payout_address" and not all(map(payment.has_failed, payment.tried)):
            yield f"receipt {receipt.sequence} changes the address of an attempt that has not failed"


def no_debt_is_lost(history: History) -> Iterator[str]:
    """What went back on another rail is unclaimed or is a payout, and each is listed until it has ended."""
    if history.ledger is None:
        return
    state, payable = history.ledger.state, Counter[bytes]()
    disputed = {
        receipt.subject for receipt, _, _ in _facts_stated(history) if receipt.kind == "dispute_payout"
    }
    for _, payment in state.walk(PAYMENTS):
        if payment.facts.payout is None:
            continue
        name, now = f"payout {payment.id.hex()[:12]}", payment.facts.payout
        payable[payment.trade or b""] += payment.facts.amount
        if now == "CLOSED" and all(each.status != "paid" for each in payment.facts.observations):
            yield f"{name} is closed with no report of payment"
        stays_open = state.rules.contested_payouts_stay_open and payment.id in disputed
        if now == "PAID" and not stays_open and (payment.closes_at_ms or 0) <= state.clock_ms:
            yield f"{name} is past its time to close"
        for party in payment.parties if now in ("PAYABLE", "PAID", "DISPUTED") else ():
            if payment not in payments_of(state, party, only_debts=True, after=payment.receipt - 1, limit=1):
                yield f"{name} is owed, and is not on a party's list"
    for id_, trade in state.walk(TRADES):
        if trade.kind is not TradeKind.ESCROW and trade.returned != trade.unclaimed + payable[id_]:
            yield f"trade {id_.hex()[:12]} has returned {trade.returned}, and has payouts of {payable[id_]}"


CHECKERS: dict[str, Checker] = {
    "never_allowed_twice": never_allowed_twice,
    "facts_are_their_signers_to_state": facts_are_their_signers_to_state,
    "retries_rest_on_a_source": retries_rest_on_a_source,
    "address_holds_while_money_may_move": address_holds_while_money_may_move,
    "doubts_are_not_hidden": doubts_are_not_hidden,
    "no_debt_is_lost": no_debt_is_lost,
}
