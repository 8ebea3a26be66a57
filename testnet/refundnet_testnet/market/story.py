"""Tells the market's day from the ledger's log, so nothing is told that did not happen."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from refundnet import Client, Receipt, Verdict
from refundnet.views.cases import Case
from refundnet.views.receipts import Event
from refundnet_testnet.market.desk import Directory


class Topic(StrEnum):
    KILL = "kill"
    WORKER = "worker"
    BOUND = "bound"
    LOOP = "loop"
    RING = "ring"
    HALT = "halt"
    ESCROW = "escrow"
    DISPUTE = "dispute"
    MONEY = "money"


@dataclass(frozen=True)
class Line:
    """`at_ms` counts from the agents' start."""

    at_ms: int
    topic: Topic
    text: str


class Story:
    def __init__(self, directory: Directory, tell: Callable[[Line], None]) -> None:
        self.lines: list[Line] = []
        self.sequence = -1
        self._names = {id: name for name, id in directory.ids.items()}
        self._tell, self._started_s = tell, time.monotonic()

    @property
    def missing(self) -> tuple[str, ...]:
        told = {line.topic for line in self.lines}
        return tuple(f"there is nothing to tell under {topic}" for topic in Topic if topic not in told)

    def note_kill(self, text: str) -> None:
        self._add(Topic.KILL, text)

    def read(self, event: Event, client: Client) -> None:
        told = None
        if event.receipt:
            told = self._of_receipt(event.receipt, client)
        elif event.kind == "case_ended" and event.subject:
            told = self._of_ruling(client.case(event.subject), client)
        if told:
            self._add(told[0], told[1])
        self.sequence = event.sequence

    def _add(self, topic: Topic, text: str) -> None:
        self.lines.append(Line(round(1000 * (time.monotonic() - self._started_s)), topic, text))
        self._tell(self.lines[-1])

    def _name(self, id: str | None) -> str:
        return self._names.get(id or "", "somebody")

    def _of_receipt(self, receipt: Receipt, client: Client) -> tuple[Topic, str] | None:
        who, action = self._name(receipt.signer), receipt.action
        if receipt.kind == "refund":
            return self._of_refund(receipt, client)
        match receipt.kind if receipt.accepted else None:
            case "ask_for_bound":
                return Topic.BOUND, f"{who} asks its sponsor for a bound of {action['amount']}."
            case "set_bound":
                return (
                    Topic.BOUND,
                    f"{who} gives {self._name(action['agent'])} its own bound, of {action['amount']}.",
                )
            case "dispute":
                trade = client.trade(client.case(receipt).trade)
                topic = Topic.ESCROW if trade.kind == "escrow" else Topic.DISPUTE
                return (
                    topic,
                    f'{who} disputes {trade.reference} with {self._name(trade.payee)}: "{action["note"]}"',
                )
            case "appeal":
                return Topic.RING, f'{who} appeals against its flag: "{action["note"]}"'
            case "confirm":
                return Topic.ESCROW, f"{who} has its goods, and confirms the escrow."
            case "redeem":
                return Topic.MONEY, f"{who} redeems {action['amount']} of ledger money for tokens."
        return None

    def _of_refund(self, receipt: Receipt, client: Client) -> tuple[Topic, str] | None:
        who, detail = self._name(receipt.signer), receipt.detail
        trade = client.trade(receipt.subject or "")
        deed = f"{detail.get('amount')} to {self._name(trade.payer)}"
        if receipt.verdict is Verdict.HELD_FOR_ARBITRATION:
            return (
                Topic.HALT,
                f"{who} refunds {deed}, past its bound and without asking. It is held, and halted.",
            )
        if receipt.flagged:
            return Topic.RING, f"{who} would close the ring with {deed}. It is refused, and flagged."
        if not receipt.accepted:
            return None
        if charge := detail.get("loop_charge"):
            return (
                Topic.LOOP,
                f"{who} refunds {deed}. That closes a loop, and takes {charge} of its allowance.",
            )
        if receipt.signed_by != receipt.signer:
            return Topic.WORKER, f"{who} refunds {deed}, with a worker's key."
        return Topic.MONEY, f"{who} refunds {deed}."

    def _of_ruling(self, case: Case, client: Client) -> tuple[Topic, str] | None:
        if case.outcome is None or (ruling := case.outcome.ruling) is None:
            return None
        trade = client.trade(case.trade)
        buyer, seller = self._name(trade.payer), self._name(trade.payee)
        if case.kind == "halt":
            return (
                Topic.HALT,
                f"The panel rules to {ruling.decision} the held refund of {seller}, and the halt ends.",
            )
        if case.kind == "appeal":
            return Topic.RING, f"The panel rules to {ruling.decision} the appeal of {seller}."
        if ruling.end_escrow == "cancel":
            gain = f"its {trade.amount}, and {ruling.slash} from the bond of {seller}"
            return Topic.ESCROW, f"The panel cancels the escrow. {buyer} gets {gain}."
        return (
            Topic.DISPUTE,
            f"The panel awards {buyer} {ruling.award} of {trade.amount}, which {seller} now owes.",
        )
