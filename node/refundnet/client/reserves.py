"""The clients' calls for ledger money that tokens back."""

from refundnet.client.core import Core
from refundnet.client.matching import having
from refundnet.client.steps import Steps, call
from refundnet.views.network import Backing
from refundnet.views.receipts import Receipt
from refundnet.views.reserves import SendingAddress, Supply
from refundnet_protocol import backing as chain
from refundnet_protocol.hashing import digest
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger import reserves


class ReserveCalls(Core):
    @call
    def supply(self, asset: str) -> Steps[Supply]:
        """How much of an asset's ledger money there is, by the node's word. Raises `NotFound`."""
        return (yield from self._get(Supply, "/v1/supply", having(asset=asset), asset=asset))

    @call
    def backing(self, asset: str) -> Steps[Backing]:
        """The tokens behind an asset, and the reserve to deposit them to. Raises `ValueError` for none."""
        network = yield from Core.network.steps(self)
        backed = {each.name: each.backing for each in network.assets if each.backing}
        if asset not in backed:
            raise ValueError(f"no tokens back {asset!r:.80}; backed assets: {', '.join(backed) or 'none'}")
        return backed[asset]

    @call
    def sending_address(self, address: str, *, asset: str) -> Steps[SendingAddress]:
        """Who gets the money for an address's deposits, by the node's word. Raises `NotFound`."""
        address = chain.read_address(address)
        expect = having(asset=asset, address=address)
        return (yield from self._get(SendingAddress, f"/v1/addresses/{address}", expect, asset=asset))

    @call
    def address_statement(self, address: str, *, asset: str, agent: str | None = None) -> Steps[str]:
        """The text that an address must sign for an agent, by default this one, to get its deposits."""
        tokens = yield from ReserveCalls.backing.steps(self, asset)
        known = yield from ReserveCalls.sending_address.steps(self, address, asset=asset)
        return chain.statement(
            network=bytes.fromhex((yield from Core.network.steps(self)).network),
            asset=asset,
            backing=chain.Backing(tokens.network, tokens.token, tokens.reserve),
            address=known.address,
            agent=from_did(self._agent(agent)),
            number=known.proof_count + 1,
        )

    @call
    def prove_address(
        self, address: str, signature: str, *, asset: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Take an address's deposits: those that wait, and all later ones. Safe to repeat.

        `signature` is the hex that a wallet's `personal_sign` gives for `address_statement`.
        """
        signed = _read_signature(signature)
        action = reserves.ProveAddress(asset, chain.read_address(address), signed)
        key = digest(b"address-proof/1", signed + f"{action.address}{asset}".encode()).hex()
        return (yield from self._act(action, f"proof:{key}", timeout))

    @call
    def issue_deposit(
        self, address: str, amount: str, *, asset: str, reference: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """As the issuer, say that `address` sent the reserve these tokens. A `reference` counts once."""
        units = yield from self._units(amount, asset)
        action = reserves.IssueDeposit(asset, chain.read_address(address), units, reference)
        return (
            yield from self._act(action, f"deposit:{reserves.deposit_id(asset, reference).hex()}", timeout)
        )

    @call
    def redeem(
        self, amount: str, pay_to: str, *, asset: str, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Burn ledger money. Its issuer then owes the tokens to `pay_to`, as the payout `receipt.subject`."""
        action = reserves.Redeem(asset, (yield from self._units(amount, asset)), chain.read_address(pay_to))
        return (yield from self._act(action, idempotency_key, timeout))


def _read_signature(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"a signature is text in hex, not {type(text).__name__}")
    digits = text.strip().lower().removeprefix("0x")
    if len(digits) != 2 * chain.SIGNATURE_BYTES or not set(digits) <= set("0123456789abcdef"):
        raise ValueError(f"a signature is 0x and {2 * chain.SIGNATURE_BYTES} hex digits")
    return bytes.fromhex(digits)
