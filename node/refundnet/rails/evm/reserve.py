"""Ledger money that tokens back: a holder's deposit, and the issuer that keeps the reserve."""

from os import PathLike

from refundnet.client.clients import Client
from refundnet.client.errors import require_accepted
from refundnet.client.rail import Incoming, is_stamped_for, opened_at
from refundnet.client.wallet import Wallet
from refundnet.rails.evm.rail import EvmRail
from refundnet.rails.reconciler import MAX_ITEMS, Progress, Reconciler
from refundnet.views.network import Backing
from refundnet.views.payments import Debt, Payment, PaymentResult
from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.payments.facts import MAX_ATTEMPTS, PayoutState
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.payments.records import REDEMPTION, PaymentKind
from refundnet_protocol.ledger.reserves import ALREADY_ISSUED


def prove_address(client: Client, rail: EvmRail) -> Receipt:
    """Have the client's agent get the deposits of the rail's account. Raises `Refused` or `Pending`."""
    _backing_of(client, rail)
    signature = rail.sign_text(client.address_statement(rail.address, asset=rail.asset))
    return require_accepted(client.prove_address(rail.address, signature, asset=rail.asset))


def deposit(
    client: Client, rail: EvmRail, amount: str, *, reference: str, max_attempts: int = 3
) -> PaymentResult:
    """Prove the rail's address, and send tokens to the reserve, once for each `reference`.

    The money is in the agent's balance once the transfer is finalized and the issuer has seen it.
    """
    reserve = _backing_of(client, rail).reserve
    purchase = client.declare_purchase(
        reference=reference, amount=amount, asset=rail.asset, pay_to=reserve, needs_delivery=False
    )
    # Only a node's word says that an earlier proof still stands, so a new deposit makes its own.
    if not purchase.gate.attempts:
        prove_address(client, rail)
    return Wallet(client, rail=rail, max_attempts=max_attempts).pay(purchase)


class Issuer(Reconciler):
    """The reconciler of a reserve. It issues each finalized deposit, and pays each redemption, once.

    `client` is a light client with the issuer's key, and `rail` is the reserve's, with a `start_block` from
    before its first deposit. The ledger remembers what is issued and paid, so the journal may be lost, and
    several issuers may run at once. A redemption that fails is tried again after `patience`, and then after
    twice as long each time.
    """

    def __init__(
        self, client: Client, rail: EvmRail, journal: str | PathLike[str], *, patience: str = "1m"
    ) -> None:
        if not isinstance(client, Client) or not isinstance(rail, EvmRail):
            raise TypeError("an Issuer takes a Client and an EvmRail")
        if not client.is_light:
            raise ValueError("an issuer's client needs genesis=, or one lying node could empty the reserve")
        if rail.start_block is None:
            raise ValueError(
                "an issuer's rail needs start_block=, or a new journal would miss earlier deposits"
            )
        if (reserve := _backing_of(client, rail).reserve) != rail.address:
            raise ValueError(
                f"the reserve of {rail.asset} is {reserve}, and the rail's account is {rail.address}"
            )
        (asset,) = (each for each in client.network().assets if each.name == rail.asset)
        # One that has been replaced issues nothing more, but nobody else can pay its redemptions.
        if asset.issuer != client.id and not any(_is_redemption(each, asset.name) for each in client.owes()):
            raise ValueError(f"the issuer of {rail.asset} is {asset.issuer}, not {client.id}")
        self._asset = asset.name
        super().__init__(client, rail, journal, on_incoming=self._issue, patience=patience)

    def _issue(self, incoming: Incoming) -> None:
        if not int(incoming.payer, 16):
            # Tokens that were minted to the reserve have no sender, so nobody could prove one.
            return
        receipt = self._client.issue_deposit(
            incoming.payer, incoming.amount, asset=self._asset, reference=incoming.reference
        )
        if receipt.cause != ALREADY_ISSUED.cause:
            require_accepted(receipt)

    def _pass(self, due_by: float) -> Progress:
        progress = super()._pass(due_by)
        with self._passing:
            self._pay_redemptions(progress)
        return progress

    def _pay_redemptions(self, progress: Progress) -> None:
        for debt in self._client.owes():
            if self._is_stopped or len(progress.sent) >= MAX_ITEMS:
                progress.is_behind = True
                return
            if not _is_redemption(debt, self._asset):
                continue
            try:
                self._pay(self._client.payment(debt), progress)
            except Exception as error:
                self._complain(progress, f"redemption {debt.payment}", error)
                progress.waiting += 1
                if isinstance(error, ConnectionError):
                    # Each of the others would wait for the same answer.
                    return

    def _pay(self, payout: Payment, progress: Progress) -> None:
        # A trade can have the same reference, and the reserve is not the issuer's to pay its refunds from.
        if (payout.kind, payout.trade, payout.owner) != (PaymentKind.PAYOUT, None, self._client.id):
            return
        tried = len(payout.facts["attempts"])
        if payout.gate.rule == "retry_unresolved":
            if tried == MAX_ATTEMPTS:
                raise ValueError("every attempt has failed; pay it by hand, and report that as attempt 0")
            if not self._may_retry(payout, tried):
                progress.waiting += 1
                return
            require_accepted(self._client.decide_retry(payout, tried, granted=True))
        elif payout.gate.decision != Decision.ALLOW:
            return
        # With one attempt in all, the wallet grants itself no further retry.
        result = Wallet(self._client, rail=self._rail).pay(payout)
        if result.attempt:
            progress.sent.append(result)
        if result.error:
            raise result.error
        progress.waiting += not result.paid

    def _may_retry(self, payout: Payment, tried: int) -> bool:
        """An address that the token refuses must not use up its attempts before its holder can change it."""
        last = self._client.attempt(payout, tried) if tried else None
        if last is None or last.pay_to != payout.pay_to or not is_stamped_for(self._rail, last.token):
            return True
        return self._rail.now() - opened_at(self._rail, last) >= self._patience_s << (tried - 1)


def _is_redemption(debt: Debt, asset: str) -> bool:
    """Whether it is listed as one that is still to be paid. Only its payment proves that."""
    return (debt.asset, debt.reference, debt.state) == (asset, REDEMPTION, PayoutState.PAYABLE)


def _backing_of(client: Client, rail: EvmRail) -> Backing:
    backing = client.backing(rail.asset)
    if (backing.network, backing.token) != (rail.network, rail.token):
        raise ValueError(
            f"{rail.asset} is backed by {backing.token} on {backing.network}, "
            f"and the rail pays {rail.token} on {rail.network}"
        )
    (decimals,) = (each.decimals for each in client.network().assets if each.name == rail.asset)
    if decimals != rail.decimals():
        raise ValueError(
            f"{rail.asset} has {decimals} decimals and its token {rail.decimals()}; they must be equal"
        )
    return backing
