"""The nodes that a client may use: which to ask next, and when to give up."""

import json
import math
import random
import time
from collections.abc import Sequence
from typing import Any, TypeVar

import httpx

from refundnet.client.errors import ApiError, NotFound, Unreachable
from refundnet.client.steps import NoAnswer, Reply, Request, Sleep, Steps, TimedOut
from refundnet.views.codec import from_json
from refundnet.views.network import NodeStatus
from refundnet.views.problems import Problem
from refundnet.views.receipts import HEARTBEAT_S

T = TypeVar("T")

# How long a node may take to answer, beyond any wait that it was asked for, while there is another to ask.
PATIENCE_S = 3.0
_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 300
# Answers that mean "not now, or not me".
BUSY = (408, 409, 429, 502, 503, 504)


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

    def __init__(self, urls: str | Sequence[str], network: str | None) -> None:
        self.urls = tuple(dict.fromkeys(map(_base_url, [urls] if isinstance(urls, str) else urls)))
        if not self.urls:
            raise ValueError("a client needs at least one node's URL")
        self.current = self.urls[0]
        self.network = network
        """Given, or else taken from the first node that answers. Nodes of another are passed over."""
        self._of_our_network: set[str] = set()
        self._quiet_until: dict[str, float] = {}

    def move_on(self, url: str) -> None:
        if self.current == url:
            self.current = self.urls[(self.urls.index(url) + 1) % len(self.urls)]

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
        unanswered: set[str] | None = None,
    ) -> Steps[T]:
        """Each node gets one try. Slow or busy ones get more until the deadline, but dead ones do not.

        A view of `bytes` gives the body as it came. `unanswered` gains each node that may have got the
        request and gave no answer: what a later node says does not speak for those.
        """
        content = None if body is None else json.dumps(body).encode()
        wait_s = 2 * HEARTBEAT_S if streamed else query.get("wait") or 0
        failures: dict[str, str] = {}
        while True:
            worth_waiting = False
            first = self.urls.index(self.current)
            for url in (*self.urls[first:], *self.urls[:first]):
                if self._quiet_until.get(url, 0) > time.monotonic():
                    failures.setdefault(url, "it has asked for a pause")
                    worth_waiting = True
                    continue
                patience_s = PATIENCE_S if len(self.urls) > 1 else max(PATIENCE_S, min(deadline.left_s, 30))
                request = None
                try:
                    if view is not NodeStatus and self._is_doubtful(url):
                        yield from self._try(
                            url, NodeStatus, Request(url + "/v1/status", {}, None, patience_s)
                        )
                    request = Request(url + path, query, content, patience_s + wait_s, streamed)
                    answer = yield from self._try(url, view, request)
                except NoAnswer as error:
                    if request and unanswered is not None:
                        unanswered.add(url)
                    failures[url] = str(error)
                    worth_waiting |= isinstance(error, TimedOut)
                    self.move_on(url)
                else:
                    self.current = url
                    return answer
            if not worth_waiting or not deadline.left_s:
                causes = ", ".join(f"{url} ({cause})" for url, cause in failures.items())
                raise Unreachable(f"no answer from {causes}; check that a node runs there, or name another")
            free_at = min(self._quiet_until.get(url, 0) for url in self.urls)
            # Spread out, so that clients who were turned away together do not come back together.
            pause_s = max(0, free_at - time.monotonic()) + random.uniform(0, _PAUSE_S)
            yield Sleep(min(pause_s, deadline.left_s))

    def _is_doubtful(self, url: str) -> bool:
        return url not in self._of_our_network and (len(self.urls) > 1 or self.network is not None)

    def _try(self, url: str, view: type[T], request: Request) -> Steps[T]:
        reply: Reply = yield request
        if reply.status >= 300:
            raise self._failure(url, reply)
        answer: Any = reply.body
        if view is not bytes:
            try:
                answer = from_json(view, json.loads(reply.body))
            except (ValueError, RecursionError) as error:
                raise NoAnswer(f"its answer is not a refundnet node's: {error}") from None
        if isinstance(answer, NodeStatus):
            self.network = self.network or answer.network
            if answer.network != self.network:
                self._of_our_network.discard(url)
                raise NoAnswer(f"it is on network {answer.network[:64]}, not {self.network}")
            self._of_our_network.add(url)
        return answer  # type: ignore[no-any-return]

    def _failure(self, url: str, reply: Reply) -> Exception:
        try:
            problem = from_json(Problem, json.loads(reply.body))
        except (ValueError, RecursionError):
            problem = Problem(reply.status, detail=f"HTTP status {reply.status}")
        if reply.status in BUSY:
            self._quiet_until[url] = time.monotonic() + min(reply.retry_after_s or _PAUSE_S, _LONGEST_PAUSE_S)
            return TimedOut(problem.detail)
        if reply.status >= 500 or not problem.code:
            return NoAnswer(problem.detail)
        return NotFound(problem) if problem.code == "not_found" else ApiError(problem)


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
