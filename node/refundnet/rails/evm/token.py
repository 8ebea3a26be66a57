"""An EIP-3009 token: its signed authorizations, their outcomes, and the transfers to an address."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from eth_account.datastructures import SignedMessage
from eth_account.signers.local import LocalAccount
from eth_typing import ChecksumAddress
from web3 import Web3
from web3.types import LogReceipt

from refundnet.rails.errors import RailError
from refundnet.rails.evm.chain import Block, Chain, asking

_TRANSFER = Web3.keccak(text="Transfer(address,address,uint256)")
_USED = Web3.keccak(text="AuthorizationUsed(address,bytes32)")
_CANCELLED = Web3.keccak(text="AuthorizationCanceled(address,bytes32)")


def _fields(text: str) -> list[dict[str, str]]:
    return [{"type": kind, "name": name} for kind, name in map(str.split, filter(None, text.split(",")))]


def _function(name: str, inputs: str = "", returns: str = "") -> dict[str, Any]:
    return {
        "type": "function",
        "name": name,
        "inputs": _fields(inputs),
        "outputs": _fields(returns and f"{returns} result"),
        "stateMutability": "view" if returns else "nonpayable",
    }


_TRANSFER_FIELDS = (
    "address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce"
)
_CANCEL_FIELDS = "address authorizer,bytes32 nonce"
_SIGNATURE_FIELDS = ",uint8 v,bytes32 r,bytes32 s"
_ABI = [
    _function("name", returns="string"),
    _function("version", returns="string"),
    _function("decimals", returns="uint8"),
    _function("balanceOf", "address holder", returns="uint256"),
    _function("authorizationState", _CANCEL_FIELDS, returns="bool"),
    _function("transferWithAuthorization", _TRANSFER_FIELDS + _SIGNATURE_FIELDS),
    _function("cancelAuthorization", _CANCEL_FIELDS + _SIGNATURE_FIELDS),
]


class Authorization(NamedTuple):
    """A signed order to move tokens. Anyone who holds it can have it carried out, until `valid_before`."""

    sender: ChecksumAddress
    receiver: ChecksumAddress
    units: int
    valid_before: int
    nonce: bytes
    signed: SignedMessage


class Spending(NamedTuple):
    """The transaction that used up a nonce, by paying or by cancelling it."""

    nonce: bytes
    transaction: str
    has_paid: bool


class Transfer(NamedTuple):
    transaction: str
    sender: ChecksumAddress
    units: int
    # The nonce of the authorization that made it, if one did.
    nonce: bytes | None


class Token:
    """A token's contract. `domain` is its EIP-712 name and version, if it does not give them itself."""

    def __init__(self, chain: Chain, address: ChecksumAddress, domain: tuple[str, str] | None) -> None:
        self.address, self._chain, self._given_domain = address, chain, domain
        self._functions = chain.web3.eth.contract(address, abi=_ABI).functions

    @cached_property
    def decimals(self) -> int:
        with asking():
            return int(self._functions.decimals().call())

    @cached_property
    def domain(self) -> dict[str, str]:
        with asking():
            name, version = self._given_domain or (
                self._functions.name().call(),
                self._functions.version().call(),
            )
        return {"name": name, "version": version}

    def balance(self, holder: ChecksumAddress) -> int:
        with asking():
            return int(self._functions.balanceOf(holder).call())

    def is_spent(self, authorizer: ChecksumAddress, nonce: bytes, block: Block | None = None) -> bool:
        """Whether the nonce is used or cancelled: the contract's state does not say which."""
        with asking():
            state = self._functions.authorizationState(authorizer, nonce)
            return bool(state.call(block_identifier=block.number if block else "latest"))

    def authorize(
        self, account: LocalAccount, receiver: ChecksumAddress, units: int, valid_before: int, nonce: bytes
    ) -> Authorization:
        message = {
            "from": account.address,
            "to": receiver,
            "value": units,
            "validAfter": 0,
            "validBefore": valid_before,
            "nonce": nonce,
        }
        signed = self._sign(account, "TransferWithAuthorization", _TRANSFER_FIELDS, message)
        return Authorization(account.address, receiver, units, valid_before, nonce, signed)

    def submit(self, account: LocalAccount, order: Authorization) -> str:
        """Broadcast an authorization at the account's expense. Gives the transaction's hash."""
        call = self._functions.transferWithAuthorization(
            order.sender, order.receiver, order.units, 0, order.valid_before, order.nonce, *_vrs(order.signed)
        )
        return self._chain.transact(account, call)

    def cancel(self, account: LocalAccount, nonce: bytes) -> str:
        """Broadcast the cancellation of one of the account's nonces. Gives the transaction's hash."""
        message = {"authorizer": account.address, "nonce": nonce}
        signed = self._sign(account, "CancelAuthorization", _CANCEL_FIELDS, message)
        call = self._functions.cancelAuthorization(account.address, nonce, *_vrs(signed))
        return self._chain.transact(account, call)

    def spendings(
        self, authorizer: ChecksumAddress, first: int, last: int, nonce: bytes | None = None
    ) -> Iterator[Spending]:
        """The nonces of an address that these blocks used up, or only the one."""
        topics: list[Any] = [[_USED.to_0x_hex(), _CANCELLED.to_0x_hex()], _topic(authorizer)]
        if nonce is not None:
            topics.append("0x" + nonce.hex())
        for log in self._chain.logs(self.address, topics, first, last):
            kind, _, spent = log["topics"]
            yield Spending(bytes(spent), log["transactionHash"].to_0x_hex(), has_paid=kind == _USED)

    def transfers_to(self, receiver: ChecksumAddress, first: int, last: int) -> Iterator[Transfer]:
        """Oldest first. Transfers of nothing, which anyone can make in another's name, are left out."""
        for log in self._chain.logs(
            self.address, [_TRANSFER.to_0x_hex(), None, _topic(receiver)], first, last
        ):
            sender = Web3.to_checksum_address(log["topics"][1][-20:])
            units = int.from_bytes(log["data"], "big")
            if units and sender != receiver:
                yield Transfer(log["transactionHash"].to_0x_hex(), sender, units, self._nonce_behind(log))

    def _nonce_behind(self, transfer: LogReceipt) -> bytes | None:
        """The token logs the use of an authorization just before the transfer that it makes."""
        transaction = transfer["transactionHash"].to_0x_hex()
        receipt = self._chain.receipt(transaction)
        if receipt is None:
            raise RailError(f"the chain's node lists a log of {transaction}, and has no receipt for it")
        for log in receipt["logs"]:
            is_just_before = log["logIndex"] == transfer["logIndex"] - 1 and log["address"] == self.address
            if is_just_before and list(log["topics"][:2]) == [_USED, transfer["topics"][1]]:
                return bytes(log["topics"][2])
        return None

    def _sign(self, account: LocalAccount, kind: str, fields: str, message: dict[str, Any]) -> SignedMessage:
        domain = {**self.domain, "chainId": self._chain.id, "verifyingContract": self.address}
        return account.sign_typed_data(domain, {kind: _fields(fields)}, message)


def _topic(address: ChecksumAddress) -> str:
    return "0x" + address[2:].lower().zfill(64)


def _vrs(signed: SignedMessage) -> tuple[int, bytes, bytes]:
    return signed.v, signed.r.to_bytes(32, "big"), signed.s.to_bytes(32, "big")
