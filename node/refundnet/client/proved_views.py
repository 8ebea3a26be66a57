"""Holds each kind of view against the log entries that a node has proved.

`CHECKS` lists every view that can decide what a client signs or pays. A light client runs them on each answer
before any call sees it, wherever in the answer the view lies. A check raises `Malformed` if the view is
false, and `Behind` if it is only older than what is proved.

Only what the log fixes can be checked. Running figures, such as what remains of a trade, are the node's word.
The ledger itself enforces those, so a false one can cause a refusal but not a loss.
"""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from refundnet.client.matching import require
from refundnet.client.signing import proposal_of
from refundnet.client.steps import Behind
from refundnet.client.verified import Verified, facts_after
from refundnet.packs.evidence import Item
from refundnet.packs.receipts import check_receipt
from refundnet.views.cases import Case, Ruling
from refundnet.views.deriving import derive
from refundnet.views.gate import detail_to_dict, facts_to_dict, gate_view
from refundnet.views.membership import Charter
from refundnet.views.network import Backing, NetworkInfo, Validator
from refundnet.views.offers import ProposedOffer
from refundnet.views.payments import Debt, Payment, Report
from refundnet.views.receipts import Event, Notice, OperationStatus, Receipt
from refundnet.views.threads import Thread
from refundnet.views.trades import TradeRecord
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import quorum_of
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log, state
from refundnet_protocol.ledger.cases.appeals import RulingGiven
from refundnet_protocol.ledger.cases.reasons import CaseEnded, CaseQueued, PanelSeated
from refundnet_protocol.ledger.offers import PROPOSED
from refundnet_protocol.ledger.payments.findings import DebtKind
from refundnet_protocol.ledger.payments.reasons import DECLARED, PAYOUT_OPENED, GateDetail
from refundnet_protocol.ledger.payments.records import REDEMPTION, PaymentKind, payout_id
from refundnet_protocol.ledger.recording import COUNTERSIGNED, RECORDED
from refundnet_protocol.ledger.requests.reasons import ThreadDetail
from refundnet_protocol.ledger.trades import EscrowMode
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.plain import to_plain
from refundnet_protocol.policy import policy_to_dict
from refundnet_protocol.versions import rules_of


class Proved:
    """The entries of one proof, beside all that the client had verified before."""

    def __init__(self, verified: Verified, items: Iterable[Item]) -> None:
        self.verified = verified
        self.by_sequence = {item.entry.sequence: item for item in items}
        self._by_subject: defaultdict[str, list[Item]] = defaultdict(list)
        for _, item in sorted(self.by_sequence.items()):
            self._by_subject[(item.entry.subject or b"").hex()].append(item)

    def at(self, sequence: int | None) -> Item:
        if sequence is None or sequence not in self.by_sequence:
            raise Malformed(f"it gave no proof of entry {sequence}")
        return self.by_sequence[sequence]

    def about(self, subject: str, is_wanted: Callable[[Item], bool]) -> list[Item]:
        """At least one, oldest first."""
        if found := [item for item in self._by_subject[subject] if is_wanted(item)]:
            return found
        raise Malformed(f"it gave no proof of {subject[:64]!a}")


class Check(NamedTuple):
    # Returns the view that the caller gets.
    run: Callable[[Any, Proved], Any]
    # The ids whose entries `api/origins.py` must supply.
    subjects: Callable[[Any], list[str]] = lambda view: []
    # The receipts and notices in the view, which hold their own entries.
    entries: Callable[[Any], list[Receipt | Notice]] = lambda view: []


def _receipt(shown: Receipt, proved: Proved) -> Receipt:
    if shown.status is not OperationStatus.FINAL:
        return shown
    receipt, outcome = check_receipt(shown, proved.at(shown.sequence)), shown.outcome
    if outcome:
        require(receipt, verdict=Verdict.HELD_FOR_ARBITRATION, case=outcome.case)
        if outcome.state != "held":
            ended = proved.about(outcome.case, _with_detail(CaseEnded))[-1]
            require(outcome, state="released" if ended.detail.released else "dropped")
    return replace(receipt, outcome=outcome)


def _notice(shown: Notice, proved: Proved) -> Notice:
    entry, _, detail, decimals = proved.at(shown.sequence)
    if not isinstance(entry, log.Notice):
        raise Malformed(f"entry {entry.sequence} is no notice")
    encoded = log.encode_entry(entry)
    require(
        shown,
        height=entry.height,
        clock_ms=entry.clock_ms,
        timestamp_ms=entry.timestamp_ms or shown.timestamp_ms,
        epoch=entry.epoch,
        kind=entry.kind,
        subject=entry.subject.hex(),
        asset=entry.asset,
        audience=tuple(map(to_did, entry.audience)),
        detail=detail_to_dict(detail, decimals or 0),
        digest=log.entry_digest(encoded).hex(),
        encoded=b64encode(encoded).decode(),
    )
    return replace(shown, meaning=entry.meaning, timestamp_ms=entry.timestamp_ms)


def _event(shown: Event, proved: Proved) -> Event:
    entry = proved.at(shown.sequence).entry
    require(shown, kind=entry.kind, subject=entry.subject.hex() if entry.subject else None)
    if shown.receipt and not shown.notice:
        require(shown.receipt, sequence=entry.sequence, status=OperationStatus.FINAL)
        return replace(shown, receipt=_receipt(shown.receipt, proved))
    if shown.notice and not shown.receipt:
        require(shown.notice, sequence=entry.sequence)
        return replace(shown, notice=_notice(shown.notice, proved))
    raise Malformed("it gave an event that is not one receipt or one notice")


def _trade(shown: TradeRecord, proved: Proved) -> TradeRecord:
    first, *later = recordings = proved.about(shown.id, _with_reason(RECORDED, COUNTERSIGNED))
    trade, decimals = first.action.signed.trade, first.decimals or 0
    assert isinstance(first.entry, log.Receipt)
    require(
        shown,
        id=trade.id.hex(),
        kind=trade.kind,
        payee=to_did(trade.payee),
        asset=trade.asset,
        reference=trade.reference,
        height=first.entry.height,
        receipt=first.entry.id,
        unconfirmed=tuple(map(to_did, first.detail.unconfirmed)),
    )
    for each in later:
        proved.verified.aliases.put(each.action.signed.trade.id.hex(), shown.id)
    # A trade that has been countersigned since it was read is still shown as it was.
    signed = (first if shown.one_sided else recordings[-1]).action.signed.trade
    require(shown, terms=to_plain(signed.terms, decimals))
    if trade.terms.escrow and trade.terms.escrow.mode is EscrowMode.AUCTION:
        # Its payer and its price come later, and the ledger holds its money.
        require(shown, one_sided=False)
    else:
        require(
            shown,
            amount=format_amount(trade.amount, decimals),
            payer=signed.payer and to_did(signed.payer),
            one_sided=signed.payer is None,
        )
    return shown


def _payment(shown: Payment, proved: Proved) -> Payment:
    terms = _payment_terms(shown.id, shown.pay_to, proved)
    last = proved.about(shown.id, _with_detail(GateDetail))[-1]
    if last.detail.pay_to and last.entry.height > shown.height:
        shown = replace(shown, pay_to=last.detail.pay_to, pay_to_given=True)
    require(shown, pay_to_given=bool(last.detail.pay_to), **terms)
    charter = _charter_at(max(shown.height, last.entry.height), proved.verified)
    facts, decimals = facts_after(last), last.decimals or 0
    newest = proved.verified.newest_facts.get(bytes.fromhex(shown.id))
    if newest and newest.sequence > last.entry.sequence and newest.facts != facts:
        raise Behind(f"it shows payment {shown.id} as it stood before entry {newest.sequence}")
    now_ms = shown.facts.get("now_ms")
    facts = facts._replace(now_ms=max(last.entry.clock_ms, now_ms if type(now_ms) is int else 0))
    reports = sorted(each.receipt for each in facts.observations if each.receipt is not None)
    standing: dict[str, Any] = {
        "facts": facts_to_dict(facts, decimals),
        "gate": gate_view(facts, decimals, rules_of(charter.protocol_version)),
        "state": facts.payout,
        "reports": tuple(_report(proved.at(sequence)) for sequence in reports),
    }
    if last.entry.height > shown.height:
        # It has changed since it was read, and the proof has the newer facts.
        return replace(shown, height=last.entry.height, **standing)
    if shown.reports is None:
        shown = replace(shown, reports=standing["reports"])
    require(shown, **standing)
    return shown


def _debt(shown: Debt, proved: Proved) -> Debt:
    terms = _payment_terms(shown.payment, shown.pay_to, proved)
    last = proved.about(shown.payment, _with_detail(GateDetail))[-1]
    if last.detail.pay_to and last.entry.height > shown.height:
        shown = replace(shown, pay_to=last.detail.pay_to)
    require(shown, asset=terms["asset"], reference=terms["reference"], pay_to=terms["pay_to"])
    if shown.kind is DebtKind.PAYOUT:
        require(shown, debtor=terms["owner"], creditor=terms["receiver"], amount=terms["amount"])
    else:
        require(shown, debtor=terms["receiver"], creditor=terms["owner"])
    return shown


def _payment_terms(payment: str, shown_pay_to: str, proved: Proved) -> dict[str, Any]:
    """The fields of a `Payment` that never change, and the address that its creditor last gave."""
    is_declaration = _with_reason(DECLARED)
    made = proved.about(payment, lambda item: is_declaration(item) or item.entry.kind == PAYOUT_OPENED.name)[
        -1
    ]
    amount = format_amount(made.detail.facts.amount, made.decimals or 0)
    if isinstance(made.entry, log.Receipt):
        return {
            "kind": PaymentKind.PURCHASE,
            "owner": to_did(made.entry.signer),
            "receiver": made.action.seller and to_did(made.action.seller),
            "pay_to": made.action.pay_to,
            "asset": made.entry.asset,
            "amount": amount,
            "reference": made.action.reference,
            "trade": None,
        }
    (debtor,) = made.detail.facts.authority.spenders
    given = proved.about(payment, _with_detail(GateDetail))[-1].detail.pay_to
    terms = {"kind": PaymentKind.PAYOUT, "owner": to_did(debtor), "asset": made.entry.asset, "amount": amount}
    cause, _, detail, _ = _cause_of(payment, proved)
    if isinstance(cause, log.Receipt) and cause.verdict is Verdict.REDEEMED:
        return {
            **terms,
            "receiver": to_did(cause.signer),
            "pay_to": given,
            "reference": REDEMPTION,
            "trade": None,
        }
    named = getattr(detail, "original_transaction_id", None) or getattr(detail, "trade", None)
    trade = (named or cause.subject or b"").hex()
    signed = [each.action.signed.trade for each in proved.about(trade, _with_reason(RECORDED, COUNTERSIGNED))]
    # Countersigning may spell the same address another way.
    spellings = [each.terms.paying_address for each in signed]
    return {
        **terms,
        "receiver": next((to_did(each) for each in made.entry.audience if each != debtor), None),
        "pay_to": given or (shown_pay_to if shown_pay_to in spellings else spellings[0]),
        "reference": signed[0].reference,
        "trade": trade,
    }


def _cause_of(payout: str, proved: Proved) -> Item:
    """A payout's id is a hash of the sequence of the refund, ruling, claim or redemption that made it."""
    for sequence, item in proved.by_sequence.items():
        if payout_id(proved.verified.genesis.network, sequence).hex() == payout:
            return item
    raise Malformed(f"it gave no proof of what made payout {payout}")


def _report(item: Item) -> Report:
    assert isinstance(item.entry, log.Receipt)
    return derive(Report, item.action, source=to_did(item.entry.signer), receipt=item.entry.id)


def _case(shown: Case, proved: Proved) -> Case:
    if not shown.panel_number:
        return _unseated_case(shown, proved)
    *earlier, seated = proved.about(shown.id, _with_detail(PanelSeated))
    require(shown, kind=seated.detail.kind, trade=seated.detail.trade.hex(), asset=seated.entry.asset)
    if any(each.detail.panel_number == shown.panel_number for each in earlier):
        raise Behind(f"it shows case {shown.id} with a panel that has been replaced")
    require(shown, panel_number=seated.detail.panel_number, panel=tuple(map(to_did, seated.detail.panel)))
    items, first = proved.about(shown.id, lambda item: True), shown.first_ruling
    cast = {
        (action.panel_number, to_did(entry.signer)): (
            derive(Ruling, action.ruling, decimals=decimals),
            action.reason,
        )
        for entry, action, _, decimals in items
        if isinstance(entry, log.Receipt) and entry.kind == "vote" and entry.reason.accepted
    }
    # The panel that ruled first is the one before an appeal's.
    first_number = shown.panel_number - bool(first and first.appellant)
    for number, votes in (
        (shown.panel_number, shown.votes),
        (first_number, first.votes if first else ()),
        (shown.panel_number if first and first.was_reheard else first_number, shown.reasons),
    ):
        for vote in votes:
            # An arbiter may copy another's ruling into its own vote.
            if cast.get((number, vote.arbiter)) != (vote.ruling, vote.reason):
                raise Malformed(f"it gave a vote that {vote.arbiter[:64]!a} did not cast")
    # A party appeals or waives by this.
    if first:
        given = proved.about(shown.id, _with_detail(RulingGiven))[0]
        require(first, ruling=derive(Ruling, given.detail.ruling, decimals=given.decimals))
    elif any(isinstance(item.detail, RulingGiven) for item in items):
        raise Behind(f"it shows case {shown.id} as it stood before its ruling")
    return shown


def _unseated_case(shown: Case, proved: Proved) -> Case:
    """A case that is queued, or that ended while it was."""
    queued, *later = proved.about(shown.id, lambda item: isinstance(item.detail, CaseQueued | PanelSeated))
    if later or not isinstance(queued.detail, CaseQueued):
        raise Behind(f"it shows case {shown.id} as never seated, and it has been")
    require(shown, kind=queued.detail.kind, trade=queued.detail.trade.hex(), asset=queued.entry.asset)
    require(shown, panel=(), votes=(), reasons=(), first_ruling=None)
    return shown


def _thread(shown: Thread, proved: Proved) -> Thread:
    opened = proved.about(shown.id, _with_detail(ThreadDetail))[0]
    require(shown, trade=opened.detail.trade.hex(), asset=opened.entry.asset)
    return shown


def _proposed_offer(shown: ProposedOffer, proved: Proved) -> ProposedOffer:
    """Any key can sign in a party's name, so only the accepted proposal shows whose offer it is."""
    _, action, _, decimals = proved.about(shown.id, _with_reason(PROPOSED))[-1]
    if proposal_of(shown.offer, action.offered.network.hex(), decimals or 0) != action:
        raise Malformed(f"it gave another offer than the one that was proposed as {shown.id}")
    receiver = action.offered.payer if action.sender == action.offered.payee else action.offered.payee
    require(shown, sender=to_did(action.sender), receiver=to_did(receiver))
    return shown


def _network(shown: NetworkInfo, proved: Proved) -> NetworkInfo:
    verified = proved.verified
    charter = _charter_at(shown.height, verified)
    _require_latest(charter, verified)
    require(
        shown,
        network=verified.genesis.network.hex(),
        name=verified.genesis.name,
        dag=charter.dag,
        protocol_version=charter.protocol_version,
        validators=_validators(charter),
        arbiters=tuple(map(to_did, charter.policy.arbiters)),
        policy=policy_to_dict(charter.policy),
    )
    if len(shown.assets) != len(charter.policy.assets):
        raise Malformed(f"it gave {len(shown.assets)} assets, and there are {len(charter.policy.assets)}")
    for view, asset in zip(shown.assets, charter.policy.assets, strict=True):
        require(
            view,
            name=asset.name,
            decimals=asset.decimals,
            bound=None if asset.bound is None else format_amount(asset.bound, asset.decimals),
            issuer=asset.issuer and to_did(asset.issuer),
            backing=asset.backing and derive(Backing, asset.backing, decimals=asset.decimals),
            loop_allowance=format_amount(asset.loop_allowance, asset.decimals),
        )
    return shown


def _charter(shown: Charter, proved: Proved) -> Charter:
    charters = proved.verified.charters
    charter = charters[shown.number if 0 <= shown.number < len(charters) else -1].charter
    require(
        shown,
        number=charter.number,
        validators=_validators(charter),
        policy=policy_to_dict(charter.policy),
        protocol_version=charter.protocol_version,
        needed=quorum_of(len(charter.validators)),
    )
    _require_latest(charter, proved.verified)
    return shown


def _charter_at(height: int, verified: Verified) -> state.Charter:
    return next(each.charter for each in reversed(verified.charters) if each.height <= max(0, height))


def _require_latest(charter: state.Charter, verified: Verified) -> None:
    if charter.number < verified.charter.number:
        raise Behind(f"it shows charter {charter.number}, which has been replaced")


def _validators(charter: state.Charter) -> tuple[Validator, ...]:
    return tuple(
        Validator(index=index, name=each.name, key=to_did(each.key), address=each.address or None)
        for index, each in enumerate(charter.validators)
    )


def _with_detail(kind: type) -> Callable[[Item], bool]:
    return lambda item: isinstance(item.detail, kind)


def _with_reason(*reasons: object) -> Callable[[Item], bool]:
    return lambda item: isinstance(item.entry, log.Receipt) and item.entry.reason in reasons


def _ended_case(receipt: Receipt | None) -> list[str]:
    outcome = receipt.outcome if receipt else None
    return [outcome.case] if outcome and outcome.state != "held" else []


def _own_id(view: Any) -> list[str]:
    return [view.id]


CHECKS: dict[type, Check] = {
    Receipt: Check(
        _receipt, _ended_case, lambda view: [view] if view.status is OperationStatus.FINAL else []
    ),
    Notice: Check(_notice, entries=lambda view: [view]),
    Event: Check(
        _event,
        lambda view: _ended_case(view.receipt),
        lambda view: [each for each in (view.receipt, view.notice) if each],
    ),
    TradeRecord: Check(_trade, _own_id),
    Payment: Check(_payment, _own_id),
    Debt: Check(_debt, lambda view: [view.payment]),
    Case: Check(_case, _own_id),
    ProposedOffer: Check(_proposed_offer, _own_id),
    Thread: Check(_thread, _own_id),
    NetworkInfo: Check(_network),
    Charter: Check(_charter),
}
