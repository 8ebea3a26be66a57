"""The agent's loop: list the tasks, do those that are due, and sleep until there is news."""

import inspect
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from refundnet.agent import deciding
from refundnet.agent.money import OnPayout, Purse
from refundnet.agent.refunding import refund_within_bounds
from refundnet.agent.schedule import Schedule
from refundnet.agent.work import Blocked, Later
from refundnet.client.clients import Client
from refundnet.client.errors import Refused
from refundnet.client.rail import Rail
from refundnet.client.trades import TradeLike
from refundnet.errors import RefundnetError
from refundnet.text import printable
from refundnet.views.receipts import Receipt
from refundnet.views.tasks import Task, TaskKind
from refundnet_protocol.durations import SECOND_MS, parse_duration
from refundnet_protocol.ledger.payments.facts import MAX_ATTEMPTS

# A pass does this many tasks of each kind, so that a flood of one kind delays no other for long.
MAX_OF_A_KIND = 16
MAX_PAGES = 200
# How often it lists its tasks with no news, and turns to its next node, in case the last one hides some.
_ROUND_S = 60.0
_POLL_S = 25.0
# No node can make it go round faster than this.
_LEAST_PAUSE_S = 0.05
_OUTAGE_PAUSE_S = 2.0
# The log entries after which a refused action may pass.
_UNBLOCKING = frozenset(
    {"set_bound", "admit", "case_ended", "policy_changed", "add_key", "unfreeze"}
    | {"claim", "give", "issue", "issue_deposit", "prove_address"}
)
# What the work on each kind of task may sign. No worker can give a sponsor's answers.
_ACTIONS = {
    TaskKind.CLAIM: ("claim",),
    TaskKind.DEBT: ("open_attempt", "observe", "decide_retry", "record_decision"),
    TaskKind.PAYOUT: ("acknowledge", "dispute_payout"),
    TaskKind.OFFER: ("record_trade", "decline_offer"),
    TaskKind.REQUEST: ("refund", "ask_for_bound", "take_turn"),
    TaskKind.REPLY: ("dispute", "take_turn"),
    TaskKind.ESCROW: ("confirm", "dispute"),
    TaskKind.CASE: ("settle",),
    TaskKind.VOTE: ("vote",),
    TaskKind.APPEAL: ("appeal_ruling", "waive_appeal"),
}

_log = logging.getLogger("refundnet.agent")


@dataclass
class Progress:
    """What one pass did. Each task comes with its receipt, with why it waits, or with what was raised."""

    done: list[tuple[Task, Receipt]] = field(default_factory=list)
    waiting: list[tuple[Task, str]] = field(default_factory=list)
    problems: list[tuple[Task, Exception]] = field(default_factory=list)
    # Whether some tasks were due and had to be left to the next pass.
    is_behind: bool = False


class Agent:
    """Does a client's tasks unattended. It stores nothing: kill it anywhere, or run it twice.

    By itself it claims, pays its debts through `rail`, and acknowledges what has come there for good. The
    other tasks go to their handlers, and are left alone where there is none. A handler decides, and the agent
    signs. It may be asked more than once about one thing, and is asked again if it raises or answers None.

    `pay_to` is where to be paid on a trade that names no address. An attempt with no trace on its rail is
    cancelled once it is as old as `patience`, and a debt gets `max_attempts`.
    """

    def __init__(
        self,
        client: Client,
        *,
        rail: Rail | Mapping[str, Rail] | None = None,
        pay_to: str | Mapping[str, str] = "",
        on_offer: deciding.OnOffer | None = None,
        on_request: deciding.OnRequest | None = None,
        on_reply: deciding.OnReply | None = None,
        on_escrow: deciding.OnEscrow | None = None,
        on_payout: OnPayout | None = None,
        on_case: deciding.OnCase | None = None,
        on_vote: deciding.OnVote | None = None,
        on_appeal: deciding.OnAppeal | None = None,
        on_bound: deciding.OnBound | None = None,
        max_attempts: int = 5,
        patience: str = "1m",
        trust_node: bool = False,
    ) -> None:
        handlers: dict[TaskKind, tuple[Any, Callable[..., Receipt | None]]] = {
            TaskKind.OFFER: (on_offer, deciding.answer_offer),
            TaskKind.REQUEST: (on_request, deciding.answer_request),
            TaskKind.REPLY: (on_reply, deciding.answer_reply),
            TaskKind.ESCROW: (on_escrow, deciding.answer_escrow),
            TaskKind.CASE: (on_case, deciding.answer_case),
            TaskKind.VOTE: (on_vote, deciding.answer_vote),
            TaskKind.APPEAL: (on_appeal, deciding.answer_appeal),
            TaskKind.BOUND: (on_bound, deciding.answer_bound),
        }
        _check(client, rail, [on_payout, *(handler for handler, _ in handlers.values())], trust_node)
        if type(max_attempts) is not int or not 1 <= max_attempts <= MAX_ATTEMPTS:
            raise ValueError(f"max_attempts is a whole number from 1 to {MAX_ATTEMPTS}")
        purse = Purse(
            client=client,
            rail=rail,
            pay_to=pay_to,
            on_payout=on_payout,
            max_attempts=max_attempts,
            patience_s=parse_duration(patience) // SECOND_MS,
        )
        self.client, self.id = client, client.id
        self._duties: dict[TaskKind, Callable[[Task], Receipt | None]] = {
            TaskKind.CLAIM: purse.claim,
            **({TaskKind.DEBT: purse.pay} if rail else {}),
            **({TaskKind.PAYOUT: purse.acknowledge} if rail or on_payout else {}),
            **{kind: partial(duty, client, handler) for kind, (handler, duty) in handlers.items() if handler},
        }
        self._schedule, self._passing = Schedule(), threading.Lock()
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._retry_blocked, self._retry_all = threading.Event(), threading.Event()

    @property
    def actions(self) -> list[str]:
        """What a worker's key needs for this agent's rail and handlers, as `add_key` takes them."""
        return sorted({action for kind in self._duties for action in _ACTIONS.get(kind, ())})

    def refund(
        self,
        trade: TradeLike,
        amount: str,
        *,
        idempotency_key: str,
        reason: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> Receipt:
        """`client.refund`, but never held. Past a bound it asks the sponsor, and gives `BOUND_EXCEEDED`.

        Repeat the call once the sponsor has answered.
        """
        return refund_within_bounds(
            self.client, trade, amount, idempotency_key, reason=reason, metadata=metadata
        )

    def run_once(self) -> Progress:
        """Try the tasks that wait now, up to 16 of each kind. Raises `Unreachable` if it cannot list them."""
        self._retry_all.set()
        return self._pass()

    def run(self) -> None:
        """Work until `stop`, through any outage. Problems go to the log `refundnet.agent`."""
        # A blocking request cannot be interrupted, so the long poll has a thread that nobody waits for.
        threading.Thread(target=self._watch, name=f"news for {self.id}", daemon=True).start()
        turn_at_s = time.monotonic() + _ROUND_S
        try:
            while not self._stopped.wait(_LEAST_PAUSE_S):
                self._woken.clear()
                if time.monotonic() >= turn_at_s:
                    self.client._nodes.move_on(self.client.url)
                    turn_at_s = time.monotonic() + _ROUND_S
                try:
                    wake_s = 0 if self._pass().is_behind else min(turn_at_s, self._next_s() or turn_at_s)
                except RefundnetError as error:
                    _log.warning("%s cannot list its tasks: %s", self.id, printable(error))
                    wake_s = turn_at_s = time.monotonic() + _OUTAGE_PAUSE_S
                if not self._stopped.is_set():
                    self._woken.wait(wake_s - time.monotonic())
        finally:
            self.stop()

    @contextmanager
    def running(self) -> Iterator[Self]:
        """`run` in a thread of its own, for the length of a `with` block."""
        thread = threading.Thread(target=self.run, name=f"agent {self.id}", daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self.stop()
            thread.join()

    def wake(self) -> None:
        """Try every task again now, as when a handler has found its answer. Any thread may call this."""
        self._retry_all.set()
        self._woken.set()

    def stop(self) -> None:
        """Make `run` return for good, once the task in hand is done. Any thread may call this."""
        self._stopped.set()
        self._woken.set()

    def _next_s(self) -> float | None:
        with self._passing:
            return self._schedule.next_s

    def _watch(self) -> None:
        cursor = None
        while not self._stopped.wait(_LEAST_PAUSE_S):
            try:
                news = self.client.news(cursor, timeout=_POLL_S)
            except Exception as error:
                # The owner may have closed the client by now. `run` reports an outage, and needs no news.
                _log.debug("%s has no news: %s", self.id, printable(error))
                self._stopped.wait(_OUTAGE_PAUSE_S)
                continue
            cursor = news.sequence
            if _UNBLOCKING.intersection(news.kinds):
                self._retry_blocked.set()
            if news.kinds or news.missed:
                self._woken.set()

    def _pass(self) -> Progress:
        progress, taken = Progress(), Counter[TaskKind]()
        with self._passing:
            for wanted in (self._retry_blocked, self._retry_all):
                if wanted.is_set():
                    wanted.clear()
                    self._schedule.hasten(only_blocked=wanted is self._retry_blocked)
            tasks = self._list()
            self._schedule.keep_only(tasks)
            for task in self._schedule.due(tasks, time.monotonic()):
                taken[task.kind] += 1
                if taken[task.kind] > MAX_OF_A_KIND or self._stopped.is_set():
                    progress.is_behind = True
                else:
                    self._try(task, progress)
        return progress

    def _list(self) -> list[Task]:
        tasks, after = dict[Task, None](), None
        for _ in range(MAX_PAGES):
            page = self.client.task_page(kind=self._duties, after=after)
            tasks |= dict.fromkeys(task for task in page.items if task.kind in self._duties)
            if (after := page.next) is None or self._stopped.is_set():
                break
        return list(tasks)

    def _try(self, task: Task, progress: Progress) -> None:
        name, refusal = printable(f"{self.id}: {task.kind} {task.id[:80]}"), None
        try:
            if receipt := self._duties[task.kind](task):
                _log.info("%s: %s", name, receipt.verdict)
                progress.done.append((task, receipt))
        except Later as later:
            refusal = later.receipt if isinstance(later, Blocked) else None
            _log.log(logging.WARNING if refusal else logging.DEBUG, "%s waits: %s", name, printable(later))
            progress.waiting.append((task, str(later)))
        except Exception as error:
            refusal = error.receipt if isinstance(error, Refused) else None
            trace = None if isinstance(error, RefundnetError) else error
            _log.warning("%s: %s", name, printable(str(error) or type(error).__name__), exc_info=trace)
            progress.problems.append((task, error))
        # One that is done is put off too, since a node may go on listing it.
        self._schedule.put_off(task, time.monotonic(), refusal)


def _check(client: object, rail: object, handlers: list[Any], trust_node: bool) -> None:
    if not isinstance(client, Client):
        raise TypeError("an Agent takes a Client; an async program uses `with agent.running():`")
    if not (client.is_light or trust_node):
        raise ValueError(
            "an agent signs with nobody watching, so it must not believe its node: "
            "give the Client the network's genesis=, or pass trust_node=True for a node of your own"
        )
    rails = rail.values() if isinstance(rail, Mapping) else [] if rail is None else [rail]
    if not all(isinstance(each, Rail) for each in rails):
        raise TypeError("rail is a refundnet.rails.Rail, or a dict of them by asset")
    if any(inspect.iscoroutinefunction(each) or not (each is None or callable(each)) for each in handlers):
        raise TypeError("a handler is a plain function of one argument")
