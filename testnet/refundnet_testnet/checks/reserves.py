"""The invariants of ledger money that tokens back."""

from collections import Counter
from collections.abc import Iterator

from refundnet_protocol.backing import signer_of, statement
from refundnet_protocol.ledger import money, reserves
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.payments.records import PAYMENTS
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book


def supply_is_issued_less_redeemed(history: History) -> Iterator[str]:
    """A backed asset's supply is its deposits less its redemptions, and each redemption is a payout."""
    if history.ledger is None or not history.ledger.height:
        return
    state, issued, redeemed, payable = history.ledger.state, Counter[str](), Counter[str](), Counter[str]()
    for receipt in history.receipts():
        if (
            receipt.reason.accepted
            and receipt.kind in ("issue_deposit", "redeem")
            and receipt.height <= state.height
        ):
            action = action_of(receipt)
            (redeemed if receipt.kind == "redeem" else issued)[action.asset] += action.amount
    for _, payment in state.walk(PAYMENTS):
        payable[payment.asset] += payment.facts.amount if payment.is_redemption else 0
    for name in (asset.name for asset in state.policy.assets if asset.backing):
        if (supply := money.supply(state, name)) != issued[name] - redeemed[name]:
            yield f"{name} has a supply of {supply}, after {issued[name]} in and {redeemed[name]} out"
        if not redeemed[name] == payable[name] == reserves.totals(state, name).redeemed:
            yield f"{redeemed[name]} of {name} was redeemed, and its payouts come to {payable[name]}"


def deposits_are_their_senders(history: History) -> Iterator[str]:
    """Each deposit is issued once, by the issuer. An address changes hands only by its own new signature, and
    no halted agent redeems.
    """
    book, issued, proofs = Book(history), set[tuple[str, str]](), Counter[tuple[str, str]]()
    for receipt in book.before_each_entry():
        if not isinstance(receipt, Receipt) or not receipt.reason.accepted:
            continue
        asset = book.policy.asset(receipt.asset or "")
        if asset is None or asset.backing is None:
            continue
        action, name = action_of(receipt), f"receipt {receipt.sequence}"
        if receipt.kind == "issue":
            yield f"{name} issues {asset.name} with no deposit"
        elif receipt.kind == "redeem" and book.is_halted(receipt.signer):
            yield f"{name} lets a halted agent redeem"
        elif receipt.kind == "issue_deposit":
            if (asset.name, action.reference) in issued or receipt.signer != asset.issuer:
                yield f"{name} issues a deposit again, or is not the issuer's"
            issued.add((asset.name, action.reference))
        elif receipt.kind == "prove_address":
            proofs[asset.name, action.address] += 1
            text = statement(
                network=history.genesis.network,
                asset=asset.name,
                backing=asset.backing,
                address=action.address,
                agent=receipt.signer,
                number=proofs[asset.name, action.address],
            )
            if signer_of(text, action.signature) != action.address:
                yield f"{name} takes an address that has not signed for it"


CHECKERS: dict[str, Checker] = {
    "supply_is_issued_less_redeemed": supply_is_issued_less_redeemed,
    "deposits_are_their_senders": deposits_are_their_senders,
}
