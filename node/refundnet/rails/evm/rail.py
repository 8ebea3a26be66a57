"""Paying with an EIP-3009 token.

A transaction cannot be an idempotency key: one that is lost may be mined at any later time, and its hash dies
with the process that made it. An authorization can. Its nonce is the attempt's key, which the token accepts
once, and it expires a fixed time after the attempt's stamp. So anyone can work out from the ledger alone what
may have been signed, and a finalized block decides what became of it:

| The nonce, at the finalized block | The attempt |
|---|---|
| spent, by an `AuthorizationUsed` log | paid |
| spent, by an `AuthorizationCanceled` log | failed |
| not spent, and the block is no older than the expiry | failed |
| not spent, before the expiry | not decided |

A missing log never decides anything, since providers drop old logs and cut answers short.
"""

import re
from collections import Counter
from typing import TYPE_CHECKING

from eth_account.messages import encode_defunct
from eth_account.signers.local import LocalAccount
from eth_typing import ChecksumAddress
from web3 import Web3

from refundnet.client.rail import Changes, Incoming, RailReport, opened_at
from refundnet.rails.errors import RailError, RailUnreachable
from refundnet.rails.evm.chain import Block, Chain
from refundnet.rails.evm.token import Authorization, Token
from refundnet.views.payments import Attempt, Payment
from refundnet_protocol.amounts import format_amount, parse_amount
from refundnet_protocol.backing import read_address
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.trades import canonical_reference

if TYPE_CHECKING:
    from x402.http import HTTPFacilitatorClientSync

# Not a setting: a worker that assumed a shorter time than the sender had signed for would fail an attempt
# that can still pay. To change it, change the form of the rail's name too.
LIFETIME_S = 600
# After a reorganisation, a nonce may be spent in a block somewhat older than the one that gave the stamp.
_REORGANISATION_S = 300
# A search for a log gives up after this many times `max_log_blocks`.
_MAX_SEARCH_RANGES = 1000

_NETWORK = re.compile(r"eip155:([1-9][0-9]{0,31})")
_HASH = re.compile(r"0x[0-9a-fA-F]{64}")


class EvmRail:
    """One account's holding of one token, such as USDC, which stands for the ledger's `asset`.

    `network` is as x402 names it, such as "eip155:8453". The account pays for its own gas, unless there is a
    `facilitator`. `changes` starts at `start_block`, or else at the finalized block of its first call.
    `domain` is the token's EIP-712 name and version, for one whose contract does not give them.
    """

    def __init__(
        self,
        url: str,
        account: LocalAccount,
        *,
        network: str,
        token: str,
        asset: str,
        facilitator: "HTTPFacilitatorClientSync | None" = None,
        start_block: int | None = None,
        max_log_blocks: int = 2000,
        domain: tuple[str, str] | None = None,
        timeout: float = 30.0,
    ) -> None:
        if not isinstance(url, str) or not url.startswith(("http://", "https://")):
            raise ValueError("url is the address of a chain's node, and starts with https:// or http://")
        if not isinstance(account, LocalAccount):
            raise TypeError("account is what eth_account's Account.from_key(private_key) gives")
        if not (chain_id := _NETWORK.fullmatch(str(network))):
            raise ValueError(f'network is a chain\'s id such as "eip155:8453", not {str(network)[:40]!r}')
        if type(max_log_blocks) is not int or max_log_blocks < 1:
            raise ValueError("max_log_blocks is a whole number from 1")
        if start_block is not None and (type(start_block) is not int or start_block < 0):
            raise ValueError("start_block is a block's number")
        if facilitator is not None:
            from refundnet.rails.evm import gasless

            gasless.check_facilitator(facilitator)
        self.network, self.asset, self.address = network, asset, account.address
        self._account, self._facilitator, self.start_block = account, facilitator, start_block
        self._chain = Chain(url, int(chain_id[1]), max_log_blocks=max_log_blocks, timeout=timeout)
        self._token = Token(self._chain, _address(token, "the token"), domain)

    @property
    def name(self) -> str:
        """The chain, the token and the account. With or without a facilitator, it is one rail."""
        return f"{self.network}:{self._token.address}:{self.address}".lower()

    @property
    def token(self) -> str:
        """The address of the token's contract."""
        return self._token.address

    def decimals(self) -> int:
        """The token's, as its contract gives them."""
        return self._token.decimals

    def sign_text(self, text: str) -> str:
        """The account's signature of a message, as a wallet's `personal_sign` gives it."""
        return self._account.sign_message(encode_defunct(text=text)).signature.to_0x_hex()

    def now(self) -> int:
        """The time of the latest block."""
        return self._chain.block("latest").timestamp

    def balance(self) -> str:
        """The tokens that the account holds, at the latest block."""
        return format_amount(self._token.balance(self.address), self._token.decimals)

    def check(self, payment: Payment, amount: str) -> None:
        """Raise `ValueError` for another asset, a bad address, or more than the account holds."""
        _, units = self._terms(payment.asset, payment.pay_to, amount)
        if units > self._token.balance(self.address):
            raise ValueError(f"{self.address} holds {self.balance()} {self.asset}, and this needs {amount}")

    def send(self, attempt: Attempt) -> RailReport:
        """Sign the attempt's authorization and broadcast it. It is `pending` until its block is finalized."""
        found = self._outcome_of(attempt)
        if found.status is not RailStatus.UNKNOWN:
            return found
        order = self.authorize(attempt)
        if self._facilitator is None:
            try:
                return RailReport.pending(self._token.submit(self._account, order))
            except RailError as refusal:
                return self._unless_spent_meanwhile(attempt, refusal)
        from refundnet.rails.evm import gasless

        return gasless.settle(self._facilitator, self.network, self._token, order, LIFETIME_S)

    def authorize(self, attempt: Attempt, valid_before: int | None = None) -> Authorization:
        """Sign the attempt's authorization, for another to broadcast. `valid_before` can only shorten it."""
        receiver, units = self._terms(attempt.asset, attempt.pay_to, attempt.amount)
        expiry = opened_at(self, attempt) + LIFETIME_S
        expiry = expiry if valid_before is None else min(expiry, valid_before)
        return self._token.authorize(self._account, receiver, units, expiry, bytes.fromhex(attempt.rail_key))

    def lookup(self, attempt: Attempt) -> RailReport:
        """As the finalized block has it. Before that, `pending` if a transaction is mined or on its way."""
        found, transaction = self._outcome_of(attempt), attempt.rail_reference
        if found.status is RailStatus.PENDING:
            return RailReport.pending(transaction)
        if found.status is RailStatus.UNKNOWN and _HASH.fullmatch(transaction):
            # It was broadcast, and cancelling would only race it. If it is never mined, it expires.
            receipt = self._chain.receipt(transaction)
            if receipt is None or receipt["status"]:
                return RailReport.pending(transaction)
        return found

    def cancel(self, attempt: Attempt) -> RailReport:
        """Cancel the nonce. That takes gas, so with a facilitator the authorization is left to expire."""
        found, expiry = self._outcome_of(attempt), opened_at(self, attempt) + LIFETIME_S
        if found.status is not RailStatus.UNKNOWN:
            return found
        if self._facilitator is not None or self.now() >= expiry:
            return RailReport.pending(note=f"unused, and good until {expiry}")
        try:
            transaction = self._token.cancel(self._account, bytes.fromhex(attempt.rail_key))
        except RailError as refusal:
            return self._unless_spent_meanwhile(attempt, refusal)
        found = self._outcome_of(attempt)
        is_final = found.status in (RailStatus.PAID, RailStatus.FAILED)
        return found if is_final else RailReport.pending(transaction, "being cancelled")

    def outcome(self, authorizer: str, nonce: str, *, signed_at: int, valid_before: int) -> RailReport:
        """What became of any authorization on this token, such as one that an x402 buyer signed.

        The times are the chain's. `pending` means that the nonce is spent in a block that is not final yet.
        """
        signer, key = _authorization(authorizer, nonce)
        final = self._chain.block("finalized")
        if self._token.is_spent(signer, key, final):
            return self._how_spent(signer, key, signed_at, final)
        if final.timestamp >= valid_before:
            return RailReport.failed("expired unused")
        return RailReport.pending() if self._token.is_spent(signer, key) else RailReport.unknown()

    def is_spent(self, authorizer: str, nonce: str) -> bool:
        """Whether any authorization's nonce is used or cancelled, at the latest block."""
        return self._token.is_spent(*_authorization(authorizer, nonce))

    def units_paid(self, authorizer: str, nonce: str, *, to: str, transaction: str) -> int:
        """What the authorization moved to an address, in the transaction that used it. It may be nothing."""
        receipt = self._chain.receipt(transaction)
        if receipt is None:
            raise RailError(f"the chain's node has no receipt for {transaction}")
        wanted = _authorization(authorizer, nonce)
        block = receipt["blockNumber"]
        transfers = self._token.transfers_to(_address(to, "the receiver"), block, block)
        return sum(each.units for each in transfers if (each.sender, each.nonce) == wanted)

    def transfer_outcome(
        self, transaction: str, *, sender: str, to: str, units: int, sent_at: int, valid_before: int
    ) -> RailReport:
        """Whether a transaction moved these tokens for good, for a payment with no nonce on the token.

        The times are the chain's. One from before `sent_at` was some other payment, and counts as `failed`.
        """
        if not _HASH.fullmatch(transaction):
            return RailReport.failed("not a transaction's hash")
        final, receipt = self._chain.block("finalized"), self._chain.receipt(transaction)
        if receipt is None:
            return (
                RailReport.failed("never mined") if final.timestamp >= valid_before else RailReport.unknown()
            )
        if (block := receipt["blockNumber"]) > final.number:
            return RailReport.pending(transaction)
        wanted = receipt["transactionHash"].to_0x_hex(), _address(sender, "the sender")
        transfers = self._token.transfers_to(_address(to, "the receiver"), block, block)
        moved = sum(each.units for each in transfers if (each.transaction, each.sender) == wanted)
        if moved < units or self._chain.block(block).timestamp < sent_at:
            return RailReport.failed("it is not this payment")
        return RailReport.paid(transaction)

    def has_received(self, attempt: Attempt) -> bool:
        """Whether another's attempt has paid this account in full, in a finalized block.

        The attempt's `rail_reference` says where to look. Only its key shows that a transfer is for this
        payment, since one transaction could be reported for many.
        """
        receiver, units = self._terms(attempt.asset, attempt.pay_to, attempt.amount)
        if receiver != self.address:
            raise ValueError(f"the payment goes to {receiver}, and this rail is {self.address}'s")
        transaction = attempt.rail_reference
        receipt = self._chain.receipt(transaction) if _HASH.fullmatch(transaction) else None
        if receipt is None or (block := receipt["blockNumber"]) > self._chain.block("finalized").number:
            return False
        return any(
            each.nonce and each.nonce.hex() == attempt.rail_key and each.units >= units
            for each in self._token.transfers_to(self.address, block, block)
        )

    def changes(self, cursor: str | None) -> Changes:
        """The transfers to the account, and the nonces that it spent, in the next finalized blocks."""
        final = self._chain.block("finalized")
        if cursor is None and self.start_block is None:
            return Changes(cursor=_cursor(final.number + 1, final))
        start = first = self.start_block or 0
        gap = ""
        if cursor is not None:
            began, number, block_hash = cursor.split(":")
            start, first = int(began), int(number) + 1
            if int(number) <= final.number and self._chain.block(int(number)).hash != block_hash:
                gap = f"finalized block {number} has been replaced; money that came in before may be gone"
                first = start = min(start, final.number)
        if first > final.number:
            return Changes(cursor=cursor)
        last = self._chain.block(min(final.number, first + self._chain.max_log_blocks - 1))
        return Changes(
            incoming=self._incoming(first, last.number),
            keys=tuple(each.nonce.hex() for each in self._token.spendings(self.address, first, last.number)),
            cursor=_cursor(start, last),
            has_more=last.number < final.number,
            gap=gap,
        )

    def _outcome_of(self, attempt: Attempt) -> RailReport:
        opened = opened_at(self, attempt)
        return self.outcome(
            self.address, attempt.rail_key, signed_at=opened, valid_before=opened + LIFETIME_S
        )

    def _unless_spent_meanwhile(self, attempt: Attempt, refusal: RailError) -> RailReport:
        """Raises `refusal`, unless another transaction has ended the attempt since it was looked up.

        That is no fault: it was another process's, or an earlier one of ours, and a nonce is taken only once.
        """
        if not isinstance(refusal, RailUnreachable):
            found = self._outcome_of(attempt)
            if found.status is not RailStatus.UNKNOWN:
                return found
        raise refusal

    def _how_spent(self, signer: ChecksumAddress, nonce: bytes, signed_at: int, final: Block) -> RailReport:
        first = self._chain.block_before(signed_at - _REORGANISATION_S, final)
        last = min(final.number, first + _MAX_SEARCH_RANGES * self._chain.max_log_blocks)
        spending = next(self._token.spendings(signer, first, last, nonce), None)
        if spending is None:
            raise RailError(
                f"nonce 0x{nonce.hex()} is spent, but the node has no log of it in blocks {first} to {last}; "
                "use a node that keeps its logs"
            )
        return RailReport.paid(spending.transaction) if spending.has_paid else RailReport.failed("cancelled")

    def _incoming(self, first: int, last: int) -> tuple[Incoming, ...]:
        found, seen = [], Counter[str]()
        for transfer in self._token.transfers_to(self.address, first, last):
            # An x402 seller gives a sale the same reference, so the ledger records it once.
            reference = canonical_reference(f"{self.network}:{transfer.transaction}:{transfer.sender}")
            seen[reference] += 1
            found.append(
                Incoming(
                    reference=reference if seen[reference] == 1 else f"{reference}:{seen[reference]}",
                    payer=transfer.sender,
                    amount=format_amount(transfer.units, self._token.decimals),
                    asset=self.asset,
                    key=transfer.nonce.hex() if transfer.nonce else "",
                )
            )
        return tuple(found)

    def _terms(self, asset: str, pay_to: str, amount: str) -> tuple[ChecksumAddress, int]:
        if asset != self.asset:
            raise ValueError(f"the payment is in {asset}, and this rail pays {self.asset}")
        receiver = _address(pay_to, "the payment's pay_to")
        if receiver == self._token.address:
            raise ValueError(
                "the payment's pay_to is the token's own contract, where the money would be lost"
            )
        return receiver, parse_amount(amount, self._token.decimals)


def _cursor(start: int, last: Block) -> str:
    """The hash shows whether the chain is still the one that was read, and `start` is where to read again."""
    return f"{start}:{last.number}:{last.hash}"


def _authorization(authorizer: str, nonce: str) -> tuple[ChecksumAddress, bytes]:
    return _address(authorizer, "the authorizer"), bytes.fromhex(nonce.removeprefix("0x"))


def _address(text: str, what: str) -> ChecksumAddress:
    try:
        return Web3.to_checksum_address(read_address(str(text)))
    except ValueError as error:
        raise ValueError(f"{what}: {error}") from None
