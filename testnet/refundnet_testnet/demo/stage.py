"""What the demo's chapters share: the network, the cast, and how an answer is shown."""

import shutil
import textwrap
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from refundnet import Client, Key, Receipt, RefundnetError, Trade
from refundnet.cli.output import say
from refundnet_protocol.ledger.verdicts import MALICIOUS_LOOP_ATTEMPT, Verdict
from refundnet_testnet.network import Network

BOUND = "100"
LOOP_ALLOWANCE = "10"
PATIENCE_S = 60
_WIDEST = 100


@dataclass
class Chapter:
    title: str
    lines: list[str] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)


class Stage:
    def __init__(self, network: Network, closing: ExitStack, *, quiet: bool) -> None:
        self.network = network
        self.chapters: list[Chapter] = []
        # What one chapter leaves for a later one, such as the held refund.
        self.props: dict[str, Any] = {}
        self._closing = closing
        self._quiet = quiet
        self._keys: dict[str, Key] = {}
        self._clients: dict[tuple[str, int], Client] = {}
        self._orders = count(1)

    def agent(self, name: str, node: int = 0, key: Key | None = None) -> Client:
        """The client of a named agent at one node. A new name gets `key`, or a new one."""
        if name not in self._keys:
            self._keys[name] = key or Key.generate()
        if (name, node) not in self._clients:
            client = Client(self.network.apis[node], self._keys[name], timeout=PATIENCE_S)
            self._clients[name, node] = self._closing.enter_context(client)
        return self._clients[name, node]

    def name(self, did: str) -> str:
        return next((name for name, key in self._keys.items() if key.id == did), did)

    def sale(self, seller: Client, buyer: Client, amount: str, **terms: Any) -> Trade:
        reference = f"order-{next(self._orders)}"
        return buyer.accept(
            seller.offer(payer=buyer.id, amount=amount, asset="credit", reference=reference, **terms)
        )

    def chapter(self, title: str) -> None:
        self.chapters.append(Chapter(title))
        if not self._quiet:
            say()
            say(f"{len(self.chapters)}. {title}", "bold")

    def tell(self, line: str, style: str | None = None, indent: int = 3) -> None:
        self.chapters[-1].lines.append(line)
        if not self._quiet:
            width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST) - indent
            for part in textwrap.wrap(line, max(width, 40), break_long_words=False, break_on_hyphens=False):
                say(" " * indent + part, style)

    def answer(self, code: str, words: str, style: str) -> None:
        """A code from a node, beside what it means."""
        self.tell(f"{code}: {words}", style, indent=6)

    def show(self, deed: str, receipt: Receipt, expected: Verdict) -> Receipt:
        """Print what was done, and what the node answered. The story stops if it is not what it should be."""
        self.tell(deed)
        self.chapters[-1].receipts.append(receipt)
        held = receipt.verdict is Verdict.HELD_FOR_ARBITRATION
        style = "green" if receipt.accepted else "yellow" if held else "red"
        self.answer(receipt.verdict or receipt.status, receipt.directive or receipt.waits_for or "", style)
        if receipt.flagged:
            signer = self.name(receipt.signer or "")
            self.answer(
                MALICIOUS_LOOP_ATTEMPT, f"{signer} could have known, and is flagged in public.", "red"
            )
        self.expect(receipt.verdict == expected, f"the answer should have been {expected}")
        return receipt

    def expect(self, holds: bool, otherwise: str) -> None:
        if not holds:
            raise RefundnetError(f"the demo stopped: {otherwise}; please report it")
