"""The nodes that a client may use: which to ask next, and when to give up."""

import json
import logging
import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import httpx

from refundnet.client.errors import ApiError, FalseAnswer, NotFound, RolledBack, Unreachable
from refundnet.client.recent import Recent
from refundnet.client.steps import Behind, Lied, NoAnswer, Reply, Request, Sleep, Steps, TimedOut
from refundnet.nesting import load_json
from refundnet.views.codec import from_json
from refundnet.views.ids import is_id
from refundnet.views.network import NodeStatus
from refundnet.views.problems import Problem
from refundnet.views.receipts import HEARTBEAT_S

T = TypeVar("T")

# How long a node may take to answer, beyond any wait that it was asked for, while there is another to ask.
PATIENCE_S = 3.0
_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 300
_DROPPED_FOR_S = 600
# The most that a node takes as a height.
_MAX_NUMBER = 2**53
# Answers that mean "not now, or not me".
BUSY = (408, 409, 429, 502, 503, 504)
# The refusal that a node which is a little behind gives to a key that has just been added.
_MAY_BE_LAG = "unknown_key"

log = logging.getLogger("refundnet.client")


class Deadline:
    def __init__(self, timeout: float) -> None:
        if isinstance(timeout, bool) or not isinstance(timeout, int | float):
            raise TypeError(f"a timeout is a number of seconds, not {type(timeout).__name__}")
        if math.isnan(timeout) or timeout < 0:
            raise ValueError("a timeout is a number of seconds, 0 or more")
        self._at = time.monotonic() + timeout

    @property
    def left_s(self) -> float:
        return max(0.0, self._at - time.monotonic())


class Nodes:
    """A client stays with one node until that fails it. Calls from many threads or tasks may share this."""

    def __init__(
        self, urls: str | Sequence[str], network: str | None, on_rollback: Callable[[RolledBack], None]
    ) -> None:
        self.urls = tuple(dict.fromkeys(map(_base_url, [urls] if isinstance(urls, str) else urls)))
        if not self.urls:
            raise ValueError("a client needs at least one node's URL")
        self.current = self.urls[0]
        self.network = network
        """Given, or else taken from the first node that answers. Nodes of another are passed over."""
        self.seen = 0
        """The highest height that the client has heard of. No node answers it from an earlier one."""
        self.proved_height = 0
        # A refusal cannot be proved, so a client that trusts no node asks the others too.
        self._doubts_refusals = network is not None
        self._on_rollback = on_rollback
        self._of_our_network: set[str] = set()
        self._quiet_until: dict[str, float] = {}
        self._dropped: dict[str, tuple[float, str]] = {}
        # A saved trade may bring a lost height back with every call.
        self._forgotten: Recent[int, bool] = Recent()

    @property
    def dropped(self) -> dict[str, str]:
        """The nodes that have lied lately, each with its false answer."""
        now = time.monotonic()
        return {url: cause for url, (until, cause) in list(self._dropped.items()) if until > now}

    def in_order(self) -> list[str]:
        """From the node in use onward. Dropped nodes are left out, unless that would leave none."""
        first, dropped = self.urls.index(self.current), self.dropped
        urls = [*self.urls[first:], *self.urls[:first]]
        return [url for url in urls if url not in dropped] or urls

    def move_on(self, url: str) -> None:
        if self.current == url:
            self.current = next((other for other in self.in_order() if other != url), url)

    def drop(self, url: str, cause: Lied) -> None:
        if url not in self.dropped:
            log.warning("%s is dropped: %s", url, cause)
        self._dropped[url] = time.monotonic() + _DROPPED_FOR_S, str(cause)
        self.move_on(url)

    def saw(self, height: int | None) -> None:
        if height and height <= _MAX_NUMBER and not self._forgotten.get(height):
            self.seen = max(self.seen, height)

    def start_over(self, rollback: RolledBack) -> None:
        self.seen = self.proved_height = 0
        self._on_rollback(rollback)

    def status(self, deadline: Deadline) -> Steps[NodeStatus]:
        return (yield from self.ask(NodeStatus, "/v1/status", {}, None, deadline))

    def ask(
        self,
        view: type[T],
        path: str,
        query: dict[str, Any],
        body: object,
        deadline: Deadline,
        *,
        streamed: bool = False,
        from_seen: bool = False,
        check: Callable[[str, T], Steps[T]] | None = None,
        unanswered: set[str] | None = None,
    ) -> Steps[T]:
        """Each node gets one try. Slow or busy ones get more until the deadline, but dead ones do not.

        A view of `bytes` gives the body as it came. With `from_seen`, the node must have reached `seen`.
        `check` takes the node's URL and its answer, and returns what to believe or raises `NoAnswer`.
        `unanswered` gains each node that may have got the request and gave no true answer: what a later node
        says does not speak for those.
        """
        content = None if body is None else json.dumps(body).encode()
        wait_s = 2 * HEARTBEAT_S if streamed else query.get("wait") or 0

        def attempt(url: str) -> Steps[T]:
            is_alone = len(self.in_order()) == 1
            patience_s = max(PATIENCE_S, min(deadline.left_s, 30)) if is_alone else PATIENCE_S
            if view is not NodeStatus:
                yield from self._check_network(url, patience_s)
            request = Request(url + path, query, content, patience_s + wait_s, streamed)
            try:
                answer = yield from (self._try_from_seen if from_seen else self._try)(url, view, request)
                return (yield from check(url, answer)) if check else answer
            except NoAnswer:
                if unanswered is not None:
                    unanswered.add(url)
                raise

        return (yield from self.each(deadline, attempt))

    def each(self, deadline: Deadline, attempt: Callable[[str], Steps[T]]) -> Steps[T]:
        """Make the attempt at one node after another, until it does not raise `NoAnswer`."""
        failures: dict[str, Exception] = {url: Lied(cause) for url, cause in self.dropped.items()}
        catching_up = Deadline(min(PATIENCE_S, deadline.left_s))
        while True:
            worth_waiting, refusal = False, None
            for url in (urls := self.in_order()):
                if self._quiet_until.get(url, 0) > time.monotonic():
                    failures.setdefault(url, TimedOut("it has asked for a pause"))
                    worth_waiting = True
                    continue
                try:
                    answer = yield from attempt(url)
                except NoAnswer as error:
                    failures[url] = error
                    worth_waiting |= isinstance(error, TimedOut)
                    if isinstance(error, Lied):
                        self.drop(url, error)
                    self.move_on(url)
                except ApiError as error:
                    if not self._doubts_refusals and error.problem.code != _MAY_BE_LAG:
                        raise
                    refusal = refusal or error
                else:
                    self.current = url
                    return answer
            if refusal and refusal.problem.code == _MAY_BE_LAG and catching_up.left_s:
                yield Sleep(min(_PAUSE_S, catching_up.left_s))
                continue
            if refusal:
                raise refusal
            if not worth_waiting or not deadline.left_s:
                raise unreachable(failures)
            free_at = min(self._quiet_until.get(url, 0) for url in urls)
            # Spread out, so that clients who were turned away together do not come back together.
            pause_s = max(0, free_at - time.monotonic()) + random.uniform(0, _PAUSE_S)
            yield Sleep(min(pause_s, deadline.left_s))

    def ask_one(self, url: str, view: type[T], path: str, body: object = None, **query: Any) -> Steps[T]:
        """One try at one node. Raises `NoAnswer` or `ApiError`."""
        if view is not NodeStatus:
            yield from self._check_network(url, PATIENCE_S)
        content = None if body is None else json.dumps(body).encode()
        request = Request(url + path, query, content, PATIENCE_S + query.get("wait", 0))
        return (yield from self._try(url, view, request))

    def _check_network(self, url: str, patience_s: float) -> Steps[None]:
        if self._is_doubtful(url):
            yield from self._try(url, NodeStatus, Request(url + "/v1/status", {}, None, patience_s))

    def _try_from_seen(self, url: str, view: type[T], request: Request) -> Steps[T]:
        def asking() -> Request:
            return replace(request, query={**request.query, "seen": self.seen or None})

        seen = self.seen
        try:
            return (yield from self._try(url, view, asking()))
        except Behind:
            yield from self._doubt_height(url, seen)
            if self.seen >= seen:
                raise
        self._quiet_until.pop(url, None)
        return (yield from self._try(url, view, asking()))

    def _doubt_height(self, url: str, height: int) -> Steps[None]:
        """This node has waited for the height in vain. If it is ready, the height needs others' word."""
        status = yield from self.ask_one(url, NodeStatus, "/v1/status")
        if not status.ready or status.height >= height:
            return
        confirming = 0
        for other in self.in_order():
            with suppress(NoAnswer, ApiError):
                if other != url:
                    confirming += (yield from self.ask_one(other, NodeStatus, "/v1/status")).height >= height
        if confirming > 1 or self.seen != height:
            return
        self._forgotten.put(height, True)
        if confirming:
            # The one node that claims it may be the one that made it up.
            self.seen = min(height, max(status.height, self.proved_height))
        else:
            self.start_over(RolledBack(f"no node has height {height}, and {url} is at {status.height}"))

    def _is_doubtful(self, url: str) -> bool:
        return url not in self._of_our_network and (len(self.urls) > 1 or self.network is not None)

    def _try(self, url: str, view: type[T], request: Request) -> Steps[T]:
        reply: Reply = yield request
        if reply.status >= 300:
            raise self._failure(url, reply)
        answer: Any = reply.body
        if view is not bytes:
            try:
                answer = from_json(view, load_json(reply.body))
            except (ValueError, RecursionError) as error:
                raise NoAnswer(f"its answer is not a refundnet node's: {error}") from None
        if isinstance(answer, NodeStatus):
            if not (is_id(answer.network) and min(answer.height, answer.epoch, answer.clock_ms) >= 0):
                raise NoAnswer("its status is not a refundnet node's")
            if max(answer.height, answer.epoch, answer.clock_ms) > _MAX_NUMBER:
                raise Lied("it gave a height or a time that no network reaches")
            self.network = self.network or answer.network
            if answer.network != self.network:
                self._of_our_network.discard(url)
                raise NoAnswer(f"it is on network {answer.network[:64]}, not {self.network}")
            self._of_our_network.add(url)
        return answer  # type: ignore[no-any-return]

    def _failure(self, url: str, reply: Reply) -> Exception:
        try:
            problem = from_json(Problem, load_json(reply.body))
        except (ValueError, RecursionError):
            problem = Problem(reply.status, detail=f"HTTP status {reply.status}")
        if reply.status in BUSY:
            self._quiet_until[url] = time.monotonic() + min(reply.retry_after_s or _PAUSE_S, _LONGEST_PAUSE_S)
            return Behind(problem.detail) if problem.code == "behind" else TimedOut(problem.detail)
        if reply.status >= 500 or not problem.code:
            return NoAnswer(problem.detail)
        return NotFound(problem) if problem.code == "not_found" else ApiError(problem)


def unreachable(failures: Mapping[str, Exception]) -> Unreachable:
    """The error for a call that no node answered truly, given the cause for each."""
    causes = ", ".join(f"{url} ({cause})" for url, cause in failures.items())
    if lies := {url: str(cause) for url, cause in failures.items() if isinstance(cause, Lied)}:
        return FalseAnswer(f"no true answer from {causes}; name another node", lies)
    return Unreachable(f"no answer from {causes}; check that a node runs there, or name another")


def _base_url(text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"a node's URL is a string, not {type(text).__name__}")
    try:
        url = httpx.URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536
        usable = usable and bool(url.raw_host.decode().encode("idna")) and not (url.query or url.fragment)
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable:
        raise ValueError(f"{text[:80]!r} is not a node's URL; write it like http://127.0.0.1:7401")
    if url.userinfo:
        raise ValueError("a node's URL takes no name or password; give a token instead")
    return str(url).rstrip("/")
