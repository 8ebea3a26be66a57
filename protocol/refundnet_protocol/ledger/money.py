"""Balances of ledger assets: issuing and giving."""

from collections.abc import Iterable
from typing import NamedTuple

from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.genesis import Balance
from refundnet_protocol.ledger.agents import PARTY_HALTED, is_halted
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import Name
from refundnet_protocol.policy import Policy
from refundnet_protocol.schema import Agent, Amount, Units


class Issue(NamedTuple):
    asset: Name
    receiver: Agent
    amount: Amount


class Give(NamedTuple):
    """A gift adds no edge, and can never be refunded."""

    asset: Name
    receiver: Agent
    amount: Amount


class Holding(NamedTuple):
    amount: Units


# agent + asset
BALANCES = Table("balances", Holding)
# By asset: all that was ever issued, less what was redeemed.
SUPPLY = Table("supply", Holding)
# An agent that has redeemed all its money is still owed it, and so is no stranger.
REDEEMERS = Table("redeemers", bool)

ISSUED = Reason(Verdict.ISSUED, "issued", "The amount is in the receiver's balance.", accepted=True)
GIVEN = Reason(
    Verdict.GIVEN, "given", "The gift is in the receiver's balance, and cannot be refunded.", accepted=True
)
UNKNOWN_ASSET = Reason(
    Verdict.UNKNOWN_ASSET, "unknown_asset", "This network has no such asset; use one that its policy lists."
)
NOT_THE_ISSUER = Reason(
    Verdict.NOT_AUTHORIZED, "not_the_issuer", "Only the asset's issuer can issue it; ask the issuer."
)
NEEDS_A_DEPOSIT = Reason(
    Verdict.AGAINST_TERMS,
    "needs_a_deposit",
    "Tokens back this asset; it is issued only for a deposit of them.",
)
SUPPLY_FULL = Reason(
    Verdict.LIMIT_REACHED, "supply", "The asset's supply would reach 2^256 units; issue less."
)
BALANCE_TOO_LOW = Reason(
    Verdict.INSUFFICIENT_FUNDS,
    "balance_too_low",
    "Your balance is below the amount; claim or receive more, then try again.",
    retryable=True,
)


def balance(state: State, agent: bytes, asset: str) -> int:
    holding = state.get(BALANCES, agent + asset.encode())
    return holding.amount if holding else 0


def balances_of(state: State, agent: bytes) -> dict[str, int]:
    return {asset.decode(): holding.amount for asset, holding in state.walk(BALANCES, agent)}


def supply(state: State, asset: str) -> int:
    holding = state.get(SUPPLY, asset.encode())
    return holding.amount if holding else 0


def credit(state: State, agent: bytes, asset: str, amount: int) -> None:
    _set_balance(state, agent, asset, balance(state, agent, asset) + amount)


def debit(state: State, agent: bytes, asset: str, amount: int) -> None:
    _set_balance(state, agent, asset, balance(state, agent, asset) - amount)


def change_supply(state: State, asset: str, change: int) -> None:
    state.put(SUPPLY, asset.encode(), Holding(supply(state, asset) + change))


def why_not_issue(state: State, signer: bytes, asset_name: str, amount: int) -> Outcome | None:
    asset = state.policy.asset(asset_name)
    if asset is None:
        return Outcome(UNKNOWN_ASSET)
    if asset.issuer != signer:
        return Outcome(NOT_THE_ISSUER, asset=asset.name)
    if is_halted(state, signer):
        return Outcome(PARTY_HALTED, asset=asset.name)
    if supply(state, asset.name) + amount > MAX_UNITS:
        return Outcome(SUPPLY_FULL, asset=asset.name)
    return None


def would_back_old_money(state: State, policy: Policy) -> bool:
    """Whether this policy would let money for which nobody deposited be redeemed."""
    unbacked = {asset.name for asset in state.policy.assets if not asset.backing}
    return any(each.backing and each.name in unbacked and supply(state, each.name) for each in policy.assets)


def issue_genesis_balances(state: State, balances: Iterable[Balance]) -> None:
    for agent, asset, amount in balances:
        _mint(state, agent, asset, amount)


def _set_balance(state: State, agent: bytes, asset: str, amount: int) -> None:
    if amount < 0:
        raise ArithmeticError(f"a rule overdrew a balance of {asset}")
    if amount:
        state.put(BALANCES, agent + asset.encode(), Holding(amount))
    else:
        state.delete(BALANCES, agent + asset.encode())


def _mint(state: State, agent: bytes, asset: str, amount: int) -> None:
    change_supply(state, asset, amount)
    credit(state, agent, asset, amount)


def _issue(state: State, call: Call, action: Issue) -> Outcome:
    if refusal := why_not_issue(state, call.signer, action.asset, action.amount):
        return refusal
    if state.policy.backing(action.asset):
        return Outcome(NEEDS_A_DEPOSIT, asset=action.asset)
    _mint(state, action.receiver, action.asset, action.amount)
    return Outcome(ISSUED, asset=action.asset, audience=(action.receiver,))


def _give(state: State, call: Call, action: Give) -> Outcome:
    if state.policy.asset(action.asset) is None:
        return Outcome(UNKNOWN_ASSET)
    if is_halted(state, call.signer):
        return Outcome(PARTY_HALTED, asset=action.asset)
    if balance(state, call.signer, action.asset) < action.amount:
        return Outcome(BALANCE_TOO_LOW, asset=action.asset)
    debit(state, call.signer, action.asset, action.amount)
    credit(state, action.receiver, action.asset, action.amount)
    return Outcome(GIVEN, asset=action.asset, audience=(action.receiver,))


ACTIONS = (ActionKind("issue", Issue, _issue), ActionKind("give", Give, _give))
