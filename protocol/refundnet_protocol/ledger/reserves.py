"""Ledger money that tokens back: a deposit to the issuer's reserve makes it, and a redemption burns it.

The ledger cannot see a chain, so it takes the issuer's word that a deposit came. All else it holds the issuer
to: each deposit is issued once, to the agent for which the sending address has signed. Money from an address
that has signed for nobody waits here, and the first proof takes it.
"""

from functools import partial
from typing import Annotated, NamedTuple

from refundnet_protocol.backing import SIGNATURE_BYTES, Address, read_address, signer_of, statement
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger import money
from refundnet_protocol.ledger.agents import PARTY_HALTED, is_halted
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.payments import payouts
from refundnet_protocol.ledger.payments.reasons import UNPAYABLE_ADDRESS
from refundnet_protocol.ledger.payments.records import REDEMPTION, Payment, payout_id
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.trades import canonical_reference
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import Name, Reference
from refundnet_protocol.schema import Agent, Amount, Digest, Size, Total, Units


class ProveAddress(NamedTuple):
    """Makes the signer the one who gets the address's deposits, in place of any earlier agent."""

    asset: Name
    address: Address
    # The address's, of `backing.statement`.
    signature: Annotated[bytes, Size(SIGNATURE_BYTES, SIGNATURE_BYTES)]


class IssueDeposit(NamedTuple):
    asset: Name
    # Where the tokens came from.
    address: Address
    amount: Amount
    # The chain's name for the transfer.
    reference: Reference


class Redeem(NamedTuple):
    asset: Name
    amount: Amount
    pay_to: Address


class ProofDetail(NamedTuple):
    number: int
    # What had waited for this proof.
    amount: Units


class IssueDetail(NamedTuple):
    # None if the money waits for a proof.
    receiver: Agent | None


class RepeatDetail(NamedTuple):
    # The log entry that issued the deposit.
    caused_by: tuple[int, ...]


class RedeemDetail(NamedTuple):
    payout: Digest


class Sender(NamedTuple):
    """An address that has deposited, or has been proved."""

    agent: Agent | None = None
    proof_count: int = 0
    waiting: Units = 0


class Totals(NamedTuple):
    redeemed: Total = 0
    # The part of the supply that no agent has yet.
    waiting: Units = 0


# address + asset
SENDERS = Table("reserve_senders", Sender)
# By asset.
_TOTALS = Table("reserve_totals", Totals)
# By `deposit_id`: the receipt that issued it. A new issuer has new idempotency keys, but the same table.
_DEPOSITS = Table("reserve_deposits", int)

PROVED = Reason(
    Verdict.ADDRESS_PROVED,
    "proved",
    "Deposits from this address are yours, and any that waited are in your balance.",
    accepted=True,
    detail=ProofDetail,
)
_issued = partial(Reason, Verdict.ISSUED, accepted=True, detail=IssueDetail)
DEPOSIT_ISSUED = _issued("deposit", "The amount is in the balance of the agent that proved the address.")
DEPOSIT_WAITS = _issued("awaits_proof", "The amount is issued, and waits until an agent proves the address.")
REDEEMED = Reason(
    Verdict.REDEEMED,
    "redeemed",
    "The money is burnt, and its issuer owes you the tokens as a payout.",
    accepted=True,
    detail=RedeemDetail,
)
NOT_BACKED = Reason(
    Verdict.AGAINST_TERMS, "not_backed", "No tokens back this asset, so it has no deposits or redemptions."
)
FALSE_PROOF = Reason(
    Verdict.NOT_AUTHORIZED,
    "false_proof",
    "That is not the address's signature of its present statement for you; get the statement and sign it.",
)
ALREADY_ISSUED = Reason(
    Verdict.DUPLICATE_REFERENCE, "deposit_issued", "This deposit has been issued before.", detail=RepeatDetail
)
TOO_SMALL = Reason(
    Verdict.AGAINST_TERMS,
    "below_min_redemption",
    "The amount is below the asset's min_redemption; redeem more.",
)


def sender(state: State, asset: str, address: str) -> Sender:
    return state.get(SENDERS, (address + asset).encode()) or Sender()


def totals(state: State, asset: str) -> Totals:
    return state.get(_TOTALS, asset.encode()) or Totals()


def deposit_id(asset: str, reference: str) -> bytes:
    # No asset's name has a line break.
    return digest(b"reserve-deposit/1", f"{asset}\n{canonical_reference(reference)}".encode())


def _not_backed(state: State, asset: str) -> Outcome:
    return Outcome(NOT_BACKED, asset=asset) if state.policy.asset(asset) else Outcome(money.UNKNOWN_ASSET)


def _save_sender(state: State, asset: str, address: str, new: Sender) -> None:
    if change := new.waiting - sender(state, asset, address).waiting:
        before = totals(state, asset)
        state.put(_TOTALS, asset.encode(), before._replace(waiting=before.waiting + change))
    state.put(SENDERS, (address + asset).encode(), new)


def _prove(state: State, call: Call, action: ProveAddress) -> Outcome:
    asset, address = action.asset, action.address
    if not (backing := state.policy.backing(asset)):
        return _not_backed(state, asset)
    before = sender(state, asset, address)
    number = before.proof_count + 1
    text = statement(
        network=state.network, asset=asset, backing=backing, address=address, agent=call.signer, number=number
    )
    if signer_of(text, action.signature) != address:
        return Outcome(FALSE_PROOF, asset=asset)
    _save_sender(state, asset, address, Sender(call.signer, number))
    if before.waiting:
        money.credit(state, call.signer, asset, before.waiting)
    replaced = (before.agent,) if before.agent else ()
    return Outcome(PROVED, ProofDetail(number, before.waiting), asset=asset, audience=replaced)


def _issue(state: State, call: Call, action: IssueDeposit) -> Outcome:
    asset, deposit = action.asset, deposit_id(action.asset, action.reference)
    if not state.policy.backing(asset):
        return _not_backed(state, asset)
    if refusal := money.why_not_issue(state, call.signer, asset, action.amount):
        return refusal
    if (earlier := state.get(_DEPOSITS, deposit)) is not None:
        return Outcome(ALREADY_ISSUED, RepeatDetail((earlier,)), asset=asset)
    state.put(_DEPOSITS, deposit, call.sequence)
    money.change_supply(state, asset, action.amount)
    known = sender(state, asset, action.address)
    if known.agent is None:
        _save_sender(state, asset, action.address, known._replace(waiting=known.waiting + action.amount))
        return Outcome(DEPOSIT_WAITS, IssueDetail(None), asset=asset)
    money.credit(state, known.agent, asset, action.amount)
    return Outcome(DEPOSIT_ISSUED, IssueDetail(known.agent), asset=asset, audience=(known.agent,))


def _redeem(state: State, call: Call, action: Redeem) -> Outcome:
    asset = state.policy.asset(action.asset)
    if asset is None or asset.backing is None or asset.issuer is None:
        return _not_backed(state, action.asset)
    if not asset.backing.can_pay(action.pay_to):
        return Outcome(UNPAYABLE_ADDRESS, asset=asset.name)
    if action.amount < asset.backing.min_redemption:
        return Outcome(TOO_SMALL, asset=asset.name)
    if is_halted(state, call.signer):
        return Outcome(PARTY_HALTED, asset=asset.name)
    if money.balance(state, call.signer, asset.name) < action.amount:
        return Outcome(money.BALANCE_TOO_LOW, asset=asset.name)

    money.debit(state, call.signer, asset.name, action.amount)
    money.change_supply(state, asset.name, -action.amount)
    before = totals(state, asset.name)
    state.put(_TOTALS, asset.name.encode(), before._replace(redeemed=before.redeemed + action.amount))
    state.put(money.REDEEMERS, call.signer, True)
    payout = Payment(
        id=payout_id(state.network, call.sequence),
        owner=asset.issuer,
        receiver=call.signer,
        pay_to=action.pay_to,
        asset=asset.name,
        reference=REDEMPTION,
        height=state.height,
        receipt=call.sequence,
        facts=payouts.first_facts(asset.issuer, action.amount),
        pay_to_given=True,
    )
    payouts.add(state, payout)
    return Outcome(REDEEMED, RedeemDetail(payout.id), payout.id, asset.name, (asset.issuer,))


def _check_address(action: ProveAddress | IssueDeposit, network: bytes) -> None:
    """An address is a key of a table, so it has one spelling."""
    if read_address(action.address) != action.address:
        raise Malformed("address: must be spelt with its EIP-55 checksum")


ACTIONS = (
    ActionKind("prove_address", ProveAddress, _prove, _check_address, since=2),
    ActionKind("issue_deposit", IssueDeposit, _issue, _check_address, since=2),
    ActionKind("redeem", Redeem, _redeem, since=2),
)
