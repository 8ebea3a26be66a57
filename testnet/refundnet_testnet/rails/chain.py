"""A local chain with a test token and an x402 facilitator. It needs the extra `chain`."""

import json
import threading
from http import HTTPStatus
from importlib.resources import files
from typing import Any, Self

from eth_account import Account
from eth_account.signers.local import LocalAccount
from web3 import Web3
from x402 import x402FacilitatorSync
from x402.http import FacilitatorConfig, HTTPFacilitatorClientSync
from x402.mechanisms.evm import FacilitatorWeb3Signer
from x402.mechanisms.evm.exact import ExactEvmFacilitatorScheme
from x402.schemas import PaymentPayload, PaymentRequirements

from refundnet.rails.evm import EvmRail
from refundnet_protocol.amounts import format_amount, parse_amount
from refundnet_testnet.rails.evm_node import CHAIN_ID, GAS_PRICE, EvmNode
from refundnet_testnet.rails.serving import Reply, Request, Server

DECIMALS = 6
_ETHER_FOR_GAS = 100 * 10**18
_FACILITATOR = "/facilitator"


class LocalChain:
    """Serves JSON-RPC at `url`, and x402's own facilitator at `facilitator_url`, until it is closed.

    `node` mines, holds and reorganises. `server` loses and delays requests, each named by its JSON-RPC method
    or as "settle" or "verify".
    """

    network = f"eip155:{CHAIN_ID}"

    def __init__(self) -> None:
        self.node = EvmNode()
        self._minter, self._relayer = self.node.rich_accounts[:2]
        self._sending, self._settling = threading.Lock(), threading.Lock()
        code = files("refundnet_testnet.rails").joinpath("token.bin").read_text().strip()
        self.token: str = self._transact(self._minter, {"data": code})["contractAddress"]
        self.server = Server(self._answer, _name_of)
        self.url, self.facilitator_url = self.server.url, self.server.url + _FACILITATOR

    def close(self) -> None:
        self.server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def account(self, tokens: str = "0", *, gas: bool = True) -> LocalAccount:
        """A new account that holds these tokens, and ether unless it is to have no gas."""
        account: LocalAccount = Account.create()
        if gas:
            self._transact(self._minter, {"to": account.address, "value": _ETHER_FOR_GAS})
        if units := parse_amount(tokens, DECIMALS, allow_zero=True):
            self._transact(self._minter, self._call("mint(address,uint256)", account.address, units))
        return account

    def transfer(self, sender: LocalAccount, receiver: str, amount: str) -> str:
        """An ordinary transfer, as from any wallet. Gives the transaction's hash."""
        call = self._call(
            "transfer(address,uint256)", receiver, parse_amount(amount, DECIMALS, allow_zero=True)
        )
        return str(self._transact(sender, call)["transactionHash"])

    def balance(self, address: str) -> str:
        """The tokens that an address holds at the latest block."""
        units = self.node.call("eth_call", [self._call("balanceOf(address)", address), "latest"])
        return format_amount(int(units, 16), DECIMALS)

    def rail(self, account: LocalAccount, asset: str, *, gasless: bool = False, **options: Any) -> EvmRail:
        """The account's rail on this chain. `options` are `EvmRail`'s."""
        if gasless:
            options["facilitator"] = HTTPFacilitatorClientSync(FacilitatorConfig(url=self.facilitator_url))
        return EvmRail(self.url, account, network=self.network, token=self.token, asset=asset, **options)

    def _call(self, signature: str, address: str, *numbers: int) -> dict[str, Any]:
        words = "".join(f"{each:064x}" for each in (int(address, 16), *numbers))
        return {"to": self.token, "data": Web3.keccak(text=signature)[:4].to_0x_hex() + words}

    def _transact(self, account: LocalAccount, call: dict[str, Any]) -> dict[str, Any]:
        with self._sending:
            nonce = int(self.node.call("eth_getTransactionCount", [account.address, "pending"]), 16)
            unsigned = {**call, "nonce": nonce, "gas": 2_000_000, "gasPrice": GAS_PRICE, "chainId": CHAIN_ID}
            raw = account.sign_transaction(unsigned).raw_transaction.to_0x_hex()
            transaction = self.node.call("eth_sendRawTransaction", [raw])
        receipt: dict[str, Any] | None = self.node.call("eth_getTransactionReceipt", [transaction])
        if receipt is None or not int(receipt["status"], 16):
            raise ValueError(f"the transaction {'reverted' if receipt else 'is held'}")
        return receipt

    def _answer(self, request: Request) -> Reply:
        if not request.path.startswith(_FACILITATOR):
            return self.node.answer(request)
        name = _name_of(request)
        if name == "supported":
            return _reply(self._facilitator().get_supported())
        if name not in ("verify", "settle"):
            return Reply({"error": "there are /supported, /verify and /settle"}, HTTPStatus.NOT_FOUND)
        try:
            body = json.loads(request.body)
            payload = PaymentPayload.model_validate(body["paymentPayload"])
            requirements = PaymentRequirements.model_validate(body["paymentRequirements"])
            if name == "verify":
                return _reply(self._facilitator().verify(payload, requirements))
            with self._settling:
                return _reply(self._facilitator().settle(payload, requirements))
        except Exception as error:
            # x402 refuses a scheme or a payload that it cannot read with errors of many kinds.
            return Reply({"error": str(error)}, HTTPStatus.BAD_REQUEST)

    def _facilitator(self) -> x402FacilitatorSync:
        """A new one for each request, since x402's keeps a count of its transactions that goes stale."""
        signer = FacilitatorWeb3Signer(
            self._relayer.key.to_0x_hex(), self.url, confirmation_timeout_seconds=1
        )
        facilitator = x402FacilitatorSync()
        facilitator.register([self.network], ExactEvmFacilitatorScheme(signer))
        return facilitator


def _reply(model: Any) -> Reply:
    return Reply(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _name_of(request: Request) -> str:
    if request.path.startswith(_FACILITATOR):
        return request.path.rpartition("/")[2]
    try:
        return str(json.loads(request.body)["method"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
