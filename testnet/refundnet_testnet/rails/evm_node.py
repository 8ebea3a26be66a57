"""An Ethereum node's JSON-RPC over py-evm, with the habits of a public chain that a payer must survive."""

import json
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from eth.abc import BlockHeaderAPI
from eth.vm.forks.prague import PragueVM
from eth_account import Account
from eth_tester import EthereumTester, PyEVMBackend
from eth_tester.exceptions import TransactionFailed
from web3 import EthereumTesterProvider, Web3
from web3.types import RPCEndpoint

from refundnet_testnet.rails.serving import Reply, Request

CHAIN_ID = 31337
GAS_PRICE = 2 * 10**9
# py-evm estimates by running a call some twenty times. No call of the token needs half as much as this.
_GAS_ESTIMATE = 250_000
_REVERTED, _REFUSED = 3, -32000


class _Vm(PragueVM):
    """Lets blocks share a second, as rollups do. Otherwise a busy chain's clock runs into the future."""

    @classmethod
    def validate_header(cls, header: BlockHeaderAPI, parent_header: BlockHeaderAPI) -> None:
        super().validate_header(header, parent_header.copy(timestamp=parent_header.timestamp - 1))


class _Mined(NamedTuple):
    timestamp: int
    snapshot: int
    # A block has at most one transaction.
    receipt: dict[str, Any] | None


class _Held(NamedTuple):
    raw: str
    tip: int
    max_fee: int


class EvmNode:
    """Mines each transaction at once, in a block of its own. Its settings may be changed at any time."""

    def __init__(self) -> None:
        # How many blocks `finalized` is behind `latest`.
        self.finality_lag = 0
        # The most blocks that a query for logs may span.
        self.max_log_blocks = 10_000
        # Logs in earlier blocks are left out of answers, with no error.
        self.first_block_with_logs = 0
        # An empty block is mined when somebody asks for a block, if the latest is this many seconds old.
        self.block_time = 2
        # The fee that is quoted for a unit of gas. `release` mines no transaction that offers less.
        self.gas_price = GAS_PRICE
        self._backend = PyEVMBackend(vm_configuration=((0, _Vm),))
        # The backend makes a class of its own for each chain.
        type(self._backend.chain).chain_id = CHAIN_ID
        self._tester = EthereumTester(self._backend)
        web3 = Web3(EthereumTesterProvider(self._tester), middleware=[])
        self._request = web3.provider.request_func(web3, web3.middleware_onion)
        self.rich_accounts = [Account.from_key(key.to_bytes()) for key in self._backend.account_keys]
        self._lock, self._ahead_s = threading.RLock(), 0
        # By sender and nonce.
        self._held: dict[tuple[str, int], _Held] | None = None
        # eth-tester finds a receipt or a log by walking the whole chain, so they are kept here.
        self._receipts: dict[str, dict[str, Any]] = {}
        self._blocks = [_Mined(0, self._tester.take_snapshot(), None)]
        self.mine()

    @property
    def height(self) -> int:
        return len(self._blocks) - 1

    def mine(self, blocks: int = 1) -> None:
        """Add empty blocks."""
        with self._lock:
            for _ in range(blocks):
                timestamp = self._set_time()
                self._tester.mine_blocks(1)
                self._blocks.append(_Mined(timestamp, self._tester.take_snapshot(), None))

    def advance(self, seconds: int) -> None:
        """Put the chain's clock forward, and mine a block at the new time."""
        with self._lock:
            self._ahead_s += seconds
            self.mine()

    def reorganise(self, depth: int) -> None:
        """Replace the last blocks, finalized or not, with a longer run of empty ones."""
        with self._lock:
            for dropped in self._blocks[-depth:]:
                if dropped.receipt:
                    del self._receipts[dropped.receipt["transactionHash"]]
            del self._blocks[-depth:]
            self._tester.revert_to_snapshot(self._blocks[-1].snapshot)
            self.mine(depth + 1)

    def hold(self) -> None:
        """Accept transactions and mine none, as a congested chain does."""
        with self._lock:
            self._held = self._held or {}

    def release(self) -> None:
        """Mine the transactions that were held, in order. From the first that is too cheap, all stay held."""
        with self._lock:
            held = self._held or {}
            for place, waiting in list(held.items()):
                if waiting.tip < self.gas_price:
                    return
                del held[place]
                self._mine_transaction(waiting.raw)
            self._held = None

    def answer(self, request: Request) -> Reply:
        """Answer one JSON-RPC request."""
        envelope: dict[str, Any] = {"jsonrpc": "2.0", "id": None}
        try:
            asked = json.loads(request.body)
            envelope["id"] = asked["id"]
            return Reply({**envelope, "result": self.call(asked["method"], asked.get("params", []))})
        except Exception as error:
            # py-evm and eth-tester refuse bad input with errors of many kinds.
            code = _REVERTED if isinstance(error, TransactionFailed) else _REFUSED
            return Reply({**envelope, "error": {"code": code, "message": str(error)}})

    def call(self, method: str, params: list[Any]) -> Any:
        """The result of a JSON-RPC method, in its JSON form."""
        with self._lock:
            if (
                method == "eth_getBlockByNumber"
                and self._now() - self._blocks[-1].timestamp >= self.block_time
            ):
                self.mine()
            match method:
                case "eth_chainId":
                    return hex(CHAIN_ID)
                case "eth_gasPrice" | "eth_maxPriorityFeePerGas":
                    return hex(self.gas_price)
                case "eth_sendRawTransaction" if self._held is not None:
                    return self._hold(self._held, params[0])
                case "eth_sendRawTransaction":
                    return self._mine_transaction(params[0])
                case "eth_getTransactionCount" if params[1] == "pending":
                    senders = [sender for sender, _ in self._held or ()]
                    mined = int(self._ask(method, [params[0], "latest"]), 16)
                    return hex(mined + senders.count(params[0].lower()))
                case "eth_getTransactionReceipt":
                    return self._receipts.get(params[0].lower())
                case "eth_getLogs":
                    return self._logs(params[0])
                case "eth_estimateGas":
                    call = {name: value for name, value in params[0].items() if name != "nonce"}
                    self._ask("eth_call", [{**call, "gas": hex(_GAS_ESTIMATE)}, "latest"])
                    return hex(_GAS_ESTIMATE)
            return self._ask(
                method, [hex(self._number(each)) if each == "finalized" else each for each in params]
            )

    def _ask(self, method: str, params: list[Any]) -> Any:
        answer = self._request(RPCEndpoint(method), params)
        if "error" in answer:
            raise ValueError(answer["error"])
        return _as_json(answer["result"])

    def _hold(self, held: dict[tuple[str, int], _Held], raw: str) -> str:
        sent = _Vm.get_transaction_builder().decode(bytes.fromhex(raw.removeprefix("0x")))
        place = "0x" + sent.sender.hex(), sent.nonce
        new, old = _Held(raw, sent.max_priority_fee_per_gas, sent.max_fee_per_gas), held.get(place)
        if old and (10 * new.tip < 11 * old.tip or 10 * new.max_fee < 11 * old.max_fee):
            raise ValueError("replacement transaction underpriced")
        held[place] = new
        return Web3.keccak(hexstr=raw).to_0x_hex()

    def _mine_transaction(self, raw: str) -> str:
        timestamp = self._set_time()
        transaction: str = self._ask("eth_sendRawTransaction", [raw])
        receipt = self._receipts[transaction] = self._ask("eth_getTransactionReceipt", [transaction])
        self._blocks.append(_Mined(timestamp, self._tester.take_snapshot(), receipt))
        return transaction

    def _logs(self, query: dict[str, Any]) -> list[dict[str, Any]]:
        first, last = (self._number(query.get(end, "latest")) for end in ("fromBlock", "toBlock"))
        if last - first >= self.max_log_blocks:
            raise ValueError(f"eth_getLogs is limited to a range of {self.max_log_blocks} blocks")
        blocks = self._blocks[max(first, self.first_block_with_logs) : last + 1]
        logs = (log for block in blocks if block.receipt for log in block.receipt["logs"])
        topics = query.get("topics") or []
        return [
            log
            for log in logs
            if _matches(log["address"], query.get("address"))
            and len(log["topics"]) >= len(topics)
            and all(map(_matches, log["topics"], topics))
        ]

    def _number(self, block: str) -> int:
        named = {"earliest": 0, "latest": self.height, "finalized": max(0, self.height - self.finality_lag)}
        return named[block] if block in named else int(block, 16)

    def _now(self) -> int:
        return int(time.time()) + self._ahead_s

    def _set_time(self) -> int:
        """py-evm dates a block when its parent is mined, however long ago that was."""
        chain, timestamp = self._backend.chain, max(self._now(), self._blocks[-1].timestamp)
        chain.header = chain.header.copy(timestamp=timestamp)
        return timestamp


def _matches(found: str, wanted: str | list[str] | None) -> bool:
    return not wanted or found.lower() in map(str.lower, [wanted] if isinstance(wanted, str) else wanted)


def _as_json(value: Any) -> Any:
    """JSON-RPC writes numbers and bytes in hex."""
    if isinstance(value, bytes):
        return "0x" + bytes(value).hex()
    if isinstance(value, Mapping):
        return {name: _as_json(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return hex(value) if type(value) is int else value
