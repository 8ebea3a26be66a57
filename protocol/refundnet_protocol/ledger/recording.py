"""Putting a signed trade on the ledger, once for each reference."""

from typing import Annotated, NamedTuple

from refundnet_protocol.ledger import offers
from refundnet_protocol.ledger.accounts import consent
from refundnet_protocol.ledger.agents import agent_record
from refundnet_protocol.ledger.escrow import lifecycle as escrow
from refundnet_protocol.ledger.membership.admission import PARTY_NOT_ADMITTED, may_trade
from refundnet_protocol.ledger.money import UNKNOWN_ASSET
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.records import (
    ALIASES,
    NOT_A_PARTY,
    REFERENCES,
    TRADES,
    TradeRecord,
    find_trade,
    list_trade,
    reference_key,
    save_trade,
)
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import (
    SignedTrade,
    Trade,
    TradeKind,
    canonical_reference,
    check_trade,
    verify_trade,
)
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Digest, Since
from refundnet_protocol.signatures import SignatureRule


class RecordTrade(NamedTuple):
    signed: SignedTrade


class TradeDetail(NamedTuple):
    """The trade that is on the ledger: after `DUPLICATE_REFERENCE`, the earlier one."""

    trade: Digest
    height: int
    # The parties whose keys had been replaced or frozen: see `accounts/consent.py`.
    unconfirmed: Annotated[tuple[Agent, ...], Since(2)] = ()
    # The entries that gave their rights to the keys that speak for the parties. A first key needs none.
    key_grants: Annotated[tuple[int, ...], Since(2)] = ()


RECORDED = Reason(
    Verdict.TRADE_RECORDED, "recorded", "The trade is on the ledger.", accepted=True, detail=TradeDetail
)
ALREADY_RECORDED = Reason(
    Verdict.TRADE_RECORDED,
    "already_recorded",
    "The trade was already on the ledger; nothing changed.",
    accepted=True,
    detail=TradeDetail,
)
COUNTERSIGNED = Reason(
    Verdict.TRADE_RECORDED,
    "countersigned",
    "The one-sided trade now has its payer and keeps its id; this governs later refunds only.",
    accepted=True,
    detail=TradeDetail,
)
TOO_LATE = Reason(
    Verdict.TRADE_EXPIRED, "record_by_passed", "The trade's record-by deadline has passed; sign a new trade."
)
DUPLICATE_REFERENCE = Reason(
    Verdict.DUPLICATE_REFERENCE,
    "reference_used",
    "This reference is already recorded as another trade; use that trade.",
    detail=TradeDetail,
)


def _record_trade(state: State, call: Call, action: RecordTrade) -> Outcome:
    trade = action.signed.trade
    record = TradeRecord(
        id=trade.id,
        kind=trade.kind,
        payer=trade.payer,
        payee=trade.payee,
        asset=trade.asset,
        amount=trade.amount,
        terms=trade.terms,
        reference=trade.reference,
        height=state.height,
        receipt=call.sequence,
    )
    if state.policy.asset(trade.asset) is None:
        return Outcome(UNKNOWN_ASSET, subject=record.id)
    if call.signer not in record.parties:
        return record.outcome_for_stranger(NOT_A_PARTY)
    if existing := find_trade(state, record.id):
        return _answer(existing, ALREADY_RECORDED)
    if state.clock_ms > trade.record_by_ms:
        return record.outcome(TOO_LATE)
    if not may_trade(state, record.parties):
        return record.outcome(PARTY_NOT_ADMITTED)
    consents = consent.consents(state, call, action.signed) if _has_other_keys(state, action.signed) else []
    if isinstance(consents, Outcome):
        return consents._replace(subject=record.id, asset=record.asset)

    by_parties = reference_key(sorted(record.parties), trade.reference)
    by_payee = reference_key([trade.payee], trade.reference)
    if earlier := state.get(REFERENCES, by_parties):
        return _answer(state.need(TRADES, earlier), DUPLICATE_REFERENCE)
    if trade.kind is TradeKind.ESCROW and (refusal := escrow.why_not_open(state, record)):
        return record.outcome(refusal)

    # The reference is also noted under the payee alone, so that the payee cannot record one payment twice,
    # once with the payer's key and once without. That note never blocks a trade that both parties signed. If
    # it did, a payee could record a one-sided trade first to keep the real one from being disputed.
    first_by_payee = state.get(REFERENCES, by_payee)
    # Countersigning redirects a sale's refunds, so it takes the payee's own key and a payer that is sure.
    may_countersign = not consents or (consents[0].is_owners and consents[-1].is_confirmed)
    if (
        first_by_payee
        and may_countersign
        and _countersigns(trade, one_sided := state.need(TRADES, first_by_payee))
    ):
        state.put(ALIASES, record.id, one_sided.id)
        record, reason = one_sided._replace(payer=trade.payer, terms=trade.terms), COUNTERSIGNED
    else:
        reason = RECORDED
    # A thief with the payee's old key must not use up the references of its one-sided sales. Such a trade
    # takes the note only once value goes back on it: see `same_payment.note_return`.
    is_payees_word = not consents or consents[0].is_confirmed
    if not first_by_payee and trade.kind is TradeKind.EXTERNAL and is_payees_word:
        state.put(REFERENCES, by_payee, record.id)
        if state.rules.one_payment_per_reference and trade.payer is not None:
            record = record._replace(has_own_reference=True)
    grants: tuple[int, ...] = ()
    if consents:
        consent.charge(state, consents)
        record = record._replace(unconfirmed=tuple(each.party for each in consents if not each.is_confirmed))
        grants = tuple(each.record.granted_by for each in consents if each.record.granted_by is not None)
    state.put(REFERENCES, by_parties, record.id)
    save_trade(state, record)
    for party in record.parties:
        list_trade(state, party, record)
    if trade.kind is TradeKind.ESCROW:
        escrow.open_escrow(state, record)
    offers.on_trade_recorded(state, trade.id, record)
    return _answer(record, reason, grants)


def _has_other_keys(state: State, signed: SignedTrade) -> bool:
    payer, payee = signed.trade.payer, signed.trade.payee
    return bool(
        signed.payer_key
        or signed.payee_key
        or agent_record(state, payee).has_account
        or (payer and agent_record(state, payer).has_account)
    )


def _countersigns(trade: Trade, earlier: TradeRecord) -> bool:
    return (
        earlier.is_one_sided
        and (trade.kind, trade.asset, trade.amount) == (earlier.kind, earlier.asset, earlier.amount)
        and canonical_reference(trade.terms.paying_address)
        == canonical_reference(earlier.terms.paying_address)
    )


def _answer(record: TradeRecord, reason: Reason, grants: tuple[int, ...] = ()) -> Outcome:
    return record.outcome(reason, TradeDetail(record.id, record.height, record.unconfirmed, grants))


def _check(action: RecordTrade, network: bytes) -> None:
    check_trade(action.signed.trade, network)


def _verify(action: RecordTrade, verify: SignatureRule) -> None:
    verify_trade(action.signed, verify)


ACTIONS = (ActionKind("record_trade", RecordTrade, _record_trade, _check, _verify),)
