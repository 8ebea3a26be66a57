"""A chain's node: blocks, logs and transactions, within the limits that providers set."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

import requests
from eth_account.signers.local import LocalAccount
from eth_typing import ChecksumAddress, HexStr
from web3 import Web3
from web3.contract.contract import ContractFunction
from web3.exceptions import TransactionNotFound, Web3Exception
from web3.middleware import ExtraDataToPOAMiddleware
from web3.types import LogReceipt, TxReceipt

from refundnet.rails.errors import RailError, RailUnreachable
from refundnet.text import printable

_FEES = ("maxFeePerGas", "maxPriorityFeePerGas")
# Nodes keep few waiting transactions of one account, so no more than these are worth replacing.
_MAX_REMEMBERED = 64


class Block(NamedTuple):
    number: int
    hash: str
    timestamp: int


@contextmanager
def asking() -> Iterator[None]:
    """Turn the libraries' errors into a rail's. Theirs quote the node's address, which may hold a key."""
    try:
        yield
    except requests.HTTPError as error:
        status = error.response.status_code if error.response is not None else 0
        is_busy = status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR
        raise (RailUnreachable if is_busy else RailError)(
            f"the chain's node answered HTTP {status}"
        ) from None
    except requests.RequestException as error:
        raise RailUnreachable(f"the chain's node gave no answer ({type(error).__name__})") from None
    except (Web3Exception, ValueError) as error:
        raise RailError(f"the chain's node said: {printable(error)[:300]}") from error


class Chain:
    """One node of one chain. It connects on first use."""

    def __init__(self, url: str, chain_id: int, *, max_log_blocks: int, timeout: float) -> None:
        provider = Web3.HTTPProvider(url, {"timeout": timeout}, exception_retry_configuration=None)
        # Otherwise a contract could have this process fetch any address that it names.
        provider.global_ccip_read_enabled = False
        # Some chains, such as Polygon, have headers that web3 refuses without this.
        self.web3 = Web3(provider, middleware=[ExtraDataToPOAMiddleware])
        self.id, self.max_log_blocks = chain_id, max_log_blocks
        self._is_checked = False
        self._sending = threading.Lock()
        # By sender and nonce: the transactions that this object sent, until they are seen mined.
        self._unmined: dict[tuple[str, int], dict[str, Any]] = {}

    def block(self, which: int | Literal["latest", "finalized"]) -> Block:
        """Every use of the chain starts with a block, so the first call checks that it is the right chain."""
        if not self._is_checked:
            with asking():
                found = self.web3.eth.chain_id
            if found != self.id:
                raise RailError(f"the node serves eip155:{found}, and the rail is for eip155:{self.id}")
            self._is_checked = True
        with asking():
            block = self.web3.eth.get_block(which)
        return Block(block["number"], block["hash"].to_0x_hex(), block["timestamp"])

    def block_before(self, timestamp: int, head: Block) -> int:
        """A block up to `max_log_blocks` before that time, or 0. It is sought backwards from `head`."""
        later, earlier, step = head.number + 1, head, 1
        while earlier.timestamp >= timestamp:
            if earlier.number == 0:
                return 0
            later, earlier, step = earlier.number, self.block(max(0, earlier.number - step)), step * 4
        found = earlier.number
        # Closer than one query's range is close enough.
        while later - found > self.max_log_blocks:
            middle = (found + later) // 2
            found, later = (middle, later) if self.block(middle).timestamp < timestamp else (found, middle)
        return found

    def logs(
        self, address: ChecksumAddress, topics: Sequence[Any], first: int, last: int
    ) -> Iterator[LogReceipt]:
        """Oldest first. Providers cap a query's blocks or results, each with an error of its own wording."""
        span = self.max_log_blocks
        while first <= last:
            end = min(last, first + span - 1)
            try:
                with asking():
                    found = self.web3.eth.get_logs(
                        {"address": address, "topics": topics, "fromBlock": first, "toBlock": end}
                    )
            except RailError as error:
                if end == first or isinstance(error, RailUnreachable):
                    raise
                span = (end - first + 1) // 2
                continue
            yield from found
            first = end + 1

    def receipt(self, transaction: str) -> TxReceipt | None:
        """None if the transaction is in no block."""
        with asking():
            try:
                return self.web3.eth.get_transaction_receipt(HexStr(transaction))
            except TransactionNotFound:
                return None

    def transact(self, account: LocalAccount, call: ContractFunction) -> str:
        """Sign and broadcast a call, and give the transaction's hash. One that would revert is not sent."""
        # Two threads must not take the same place in the account's sequence of transactions.
        with self._sending, asking():
            nonce = self.web3.eth.get_transaction_count(account.address, "pending")
            unsigned: Any = call.build_transaction(
                {"from": account.address, "nonce": nonce, "chainId": self.id}
            )
            self._replace_underpriced(account, quote=unsigned)
            return self._broadcast(account, unsigned)

    def _broadcast(self, account: LocalAccount, unsigned: Any) -> str:
        # It is remembered first, since the node may take it and its reply be lost.
        place = account.address, unsigned["nonce"]
        if place in self._unmined or len(self._unmined) < _MAX_REMEMBERED:
            self._unmined[place] = unsigned
        signed = account.sign_transaction(unsigned)
        return self.web3.eth.send_raw_transaction(signed.raw_transaction).to_0x_hex()

    def _replace_underpriced(self, account: LocalAccount, quote: dict[str, Any]) -> None:
        """Send again, at today's fees, the transactions that the one in `quote` would wait behind.

        Each keeps its call and its nonce, so at most one of its versions is mined. It is replaced only once
        the node's own quote has risen, so the fees cannot climb by themselves.
        """
        if not self._unmined:
            return
        mined = self.web3.eth.get_transaction_count(account.address, "latest")
        for (sender, nonce), old in sorted(self._unmined.items()):
            if sender != account.address:
                continue
            if not mined <= nonce < quote["nonce"]:
                del self._unmined[sender, nonce]
                continue
            # A node takes a replacement only if both of its fees are a tenth higher.
            least = {fee: old[fee] + old[fee] // 8 + 1 for fee in _FEES}
            if any(quote[fee] >= least[fee] for fee in _FEES):
                # The node refuses it if the old one has been mined meanwhile, which is as good.
                with suppress(Web3Exception):
                    self._broadcast(account, {**old, **{fee: max(quote[fee], least[fee]) for fee in _FEES}})
