"""Runs many stories at once, and sees each operation through to `final` or `expired`.

A driver calls `poll` every few tens of milliseconds, carries each request to its node, and reports the
answer with `hear`. A request that gets no answer needs no report: it is sent again through another node.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.refunds.reasons import RefundDetail
from refundnet_protocol.operation import Operation
from refundnet_testnet.checks.history import Answer, History, Question, Status
from refundnet_testnet.workload.stage import Outcomes, Pause, Stage, Stories, Story
from refundnet_testnet.workload.table import STORIES

_MOST_STORIES = 24
# Stories that start together meet in the same blocks.
_STORIES_PER_BURST = 4
_SILENCE_MS = 1500
_FIRST_ASK_MS = 150
_SLOWEST_ASK_MS = 1000


class Request(NamedTuple):
    node: int
    operation: Operation
    # If this is false, the request only asks for the operation's status.
    submit: bool


@dataclass(eq=False)
class _Running:
    story: Story
    wake_ms: int
    waits_for: tuple[bytes, ...] | None = None
    outcomes: dict[bytes, tuple[Receipt, ...]] = field(default_factory=dict)


@dataclass
class _Errand:
    operation: Operation
    node: int
    due_ms: int
    sent_ms: int
    # An impatient agent also tries another node while its own still says `pending`.
    impatient: bool
    submit: bool = True
    unanswered: bool = False


class Workload:
    def __init__(
        self,
        history: History,
        seed: int,
        nodes: Sequence[int],
        *,
        stories_per_s: float = 1.0,
        validator_keys: Sequence[SigningKey] = (),
        stories: Stories | None = None,
    ) -> None:
        """The genesis must have a policy from `draw_policy`. All that is sent and heard goes in `history`."""
        self.stage = Stage(history.genesis, seed, validator_keys)
        # The nodes that agents use. A driver may change this list.
        self.nodes = list(nodes)
        self.refunds_decided = 0
        self._history = history
        self._random = Random(f"agents {seed}")
        self._stories = stories or STORIES
        self._burst_gap_ms = _STORIES_PER_BURST * 1000 / stories_per_s
        self._next_burst_ms: float | None = 0
        self._running: list[_Running] = []
        self._errands: dict[bytes, _Errand] = {}
        self._second_opinions: list[tuple[int, Operation]] = []
        self._refunds: dict[int, RefundDetail] = {}

    @property
    def done(self) -> bool:
        """After `stop`: whether every operation is final or expired."""
        return self._next_burst_ms is None and not self._errands

    def stop(self) -> None:
        """Sign nothing more. Keep polling until `done`."""
        self._next_burst_ms = None
        self._running.clear()

    def give_up_on_later_epochs(self) -> None:
        """For when the ledger's clock may rightly stand still for longer than the run lasts."""
        for id in [id for id, errand in self._errands.items() if errand.operation.epoch > self.stage.epoch]:
            del self._errands[id]
            self._history.given_up.add(id)

    def begin(self, story: Story) -> None:
        """Run a story besides the drawn ones."""
        self._running.append(_Running(story, 0))

    def poll(self, now_ms: int) -> list[Request]:
        self._begin_burst(now_ms)
        for running in list(self._running):
            self._resume(running, now_ms)
        requests = [self._ask(errand, now_ms) for errand in self._errands.values() if errand.due_ms <= now_ms]
        due = [operation for at_ms, operation in self._second_opinions if at_ms <= now_ms]
        if due:
            self._second_opinions = [each for each in self._second_opinions if each[0] > now_ms]
        draw = self._random
        return requests + [Request(draw.choice(self.nodes), each, draw.random() < 0.5) for each in due]

    def hear(self, answer: Answer) -> None:
        self._history.answers.append(answer)
        self.hear_status(answer.height, answer.epoch)
        errand = self._errands.get(answer.operation)
        if errand is None:
            return
        if answer.status in (Status.FINAL, Status.EXPIRED):
            self._finish(errand, answer)
        elif answer.node == errand.node:
            waited_ms = answer.at_ms - errand.sent_ms
            errand.due_ms = answer.at_ms + min(_SLOWEST_ASK_MS, max(_FIRST_ASK_MS, waited_ms // 2))
            errand.submit = answer.status is Status.UNKNOWN
            # A node that does not take the operation is treated like one that does not answer.
            errand.unanswered = errand.submit or (errand.impatient and waited_ms > _SILENCE_MS)

    def hear_status(self, height: int, epoch: int) -> None:
        self.stage.height, self.stage.epoch = max(self.stage.height, height), max(self.stage.epoch, epoch)

    def hear_entries(self, entries: Iterable[Entry]) -> None:
        """Log entries from any node. Those already heard are passed over."""
        stage = self.stage
        for entry in entries:
            if not stage.log or entry.sequence > stage.log[-1].sequence:
                stage.hear(entry)
                self.hear_status(entry.height, entry.epoch)

    def draw_question(self) -> tuple[int, Question, bytes] | None:
        """A node, and something to read there about a recent refund."""
        if not self._refunds:
            return None
        draw = self._random
        refund = draw.choice(list(self._refunds.values())[-10:])
        question = draw.choice(list(Question))
        about = refund.original_transaction_id if question is Question.REMAINING else refund.sender
        return draw.choice(self.nodes), question, about

    def _begin_burst(self, now_ms: int) -> None:
        if self._next_burst_ms is not None and self._next_burst_ms <= now_ms:
            self._next_burst_ms = now_ms + self._burst_gap_ms * self._random.uniform(0.5, 1.5)
            room = max(0, min(_STORIES_PER_BURST, _MOST_STORIES - len(self._running)))
            for story in self._random.choices(list(self._stories), list(self._stories.values()), k=room):
                self.begin(story(self.stage))

    def _resume(self, running: _Running, now_ms: int) -> None:
        waits_for = running.waits_for
        if running.wake_ms > now_ms or any(each not in running.outcomes for each in waits_for or ()):
            return
        outcomes: Outcomes = [running.outcomes[each] for each in waits_for or ()]
        try:
            step = next(running.story) if waits_for is None else running.story.send(outcomes)
        except StopIteration:
            self._running.remove(running)
            return
        running.outcomes = {}
        if isinstance(step, Pause):
            running.waits_for, running.wake_ms = (), now_ms + step.duration_ms
            return
        running.waits_for = tuple(operation.id for operation in step.operations)
        first = self._random.randrange(len(self.nodes))
        for place, operation in enumerate(step.operations, first):
            self._history.sent[operation.id] = operation
            node, impatient = self.nodes[place % len(self.nodes)], self._random.random() < 0.5
            self._errands[operation.id] = _Errand(operation, node, now_ms, now_ms, impatient)

    def _ask(self, errand: _Errand, now_ms: int) -> Request:
        if errand.unanswered or errand.node not in self.nodes:
            errand.node, errand.submit = self._random.choice(self.nodes), True
        errand.unanswered, errand.due_ms = True, now_ms + _SILENCE_MS
        return Request(errand.node, errand.operation, errand.submit)

    def _finish(self, errand: _Errand, answer: Answer) -> None:
        del self._errands[answer.operation]
        for running in self._running:
            if answer.operation in (running.waits_for or ()):
                running.outcomes[answer.operation] = answer.receipts
        for receipt in answer.receipts:
            if receipt.reason.detail is RefundDetail:
                self._refunds[receipt.sequence] = receipt.detail
        self.refunds_decided = len(self._refunds)
        if answer.status is Status.EXPIRED or self._random.random() < 0.3:
            self._second_opinions.append((answer.at_ms + self._random.randint(0, 10_000), errand.operation))
