"""Answers and reads from a ledger in this process, for drivers that have no API to ask."""

from refundnet_protocol.ledger.agents import is_halted
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.records import find_trade
from refundnet_protocol.operation import Operation
from refundnet_testnet.checks.history import Answer, Question, Read, Status
from refundnet_testnet.workload.stage import ASSET


def answer_from(ledger: Ledger, node: int, operation: Operation, at_ms: int, *, pending: bool) -> Answer:
    """`pending` is whether the node's pool holds the operation."""
    if receipts := ledger.receipts(operation.id):
        status = Status.FINAL
    elif ledger.has_expired(operation.epoch):
        status = Status.EXPIRED
    else:
        status = Status.PENDING if pending else Status.UNKNOWN
    return Answer(at_ms, node, operation.id, status, ledger.height, tuple(receipts or ()), ledger.epoch)


def read_from(ledger: Ledger, node: int, question: Question, about: bytes) -> Read:
    answer: object
    if question is Question.REMAINING:
        record = find_trade(ledger.state, about)
        answer = record.remaining if record else None
    elif question is Question.HALTED:
        answer = is_halted(ledger.state, about)
    else:
        subgraph = ledger.state.graph.volumes[ASSET].subgraph(about)
        answer = (tuple(sorted(subgraph.members)), subgraph.volume)
    return Read(node, range(ledger.height, ledger.height + 1), question, about, answer)
