"""A node that lies: a proxy on loopback that passes requests to a real node, and alters its answers.

    with Liar(node_url, at_random(seed=1, share=0.2)) as liar:
        client = Client([liar.url, other_url], key, genesis=genesis_file)

A lie is a function from an `Exchange` to the JSON data to answer with. `places` lists every field of an
answer, and `altered` changes one, so a test can try each in turn.
"""

import copy
import json
import random
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self

import httpx

from refundnet import Key

# The keys and indexes that lead to one value in JSON data.
Place = tuple[str | int, ...]

_TIMEOUT_S = 70
_STRANGER = Key(bytes(32)).id
_AMOUNT = re.compile(r"[0-9]{1,30}(\.[0-9]+)?")
# Each has a worse neighbour than a misspelling, which no client would act on.
_SWAPS = {
    "pending": "final",
    "final": "expired",
    "purchase": "payout",
    "payout": "purchase",
    "ALLOW": "STOP",
    "STOP": "ALLOW",
    "HOLD": "ALLOW",
    "RECONCILE": "ALLOW",
    "ATTEMPT_REFUSED": "ATTEMPT_OPENED",
    "REFUND_APPROVED": "AMOUNT_EXCEEDED",
    "held": "released",
}


class Exchange(NamedTuple):
    """One request, and the real node's answer. Each event of a stream is an exchange of its own."""

    # Without the query.
    path: str
    request: Any
    answer: Any


Lie = Callable[[Exchange], Any]


class Liar:
    """`lie` may be replaced at any time. Only successful JSON answers are altered; `lies` counts them."""

    def __init__(self, node_url: str, lie: Lie | None = None) -> None:
        self.lie = lie
        self.lies = 0
        self._node = httpx.Client(base_url=node_url, timeout=_TIMEOUT_S, trust_env=False)
        liar = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                # A node that is down, or a client that has left, ends the connection.
                keep_alive, self.close_connection = not self.close_connection, True
                with suppress(httpx.HTTPError, OSError, RuntimeError):
                    self.close_connection = not (liar._relay(self) and keep_alive)

            do_POST = do_GET

            def log_message(self, format: str, *args: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._node.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _relay(self, asked: BaseHTTPRequestHandler) -> bool:
        """Returns whether the connection can take another request."""
        body = asked.rfile.read(int(asked.headers.get("content-length", 0)))
        headers = {
            name: asked.headers[name] for name in ("content-type", "authorization") if name in asked.headers
        }
        path = asked.path.partition("?")[0]
        if not path.startswith("/") or path.startswith("//"):
            return False
        with self._node.stream(asked.command, asked.path, content=body or None, headers=headers) as real:
            kind = real.headers.get("content-type", "")
            asked.send_response_only(real.status_code)
            for name in ("content-type", "retry-after"):
                if name in real.headers:
                    asked.send_header(name, real.headers[name])
            if kind.startswith("text/event-stream"):
                asked.end_headers()
                for line in real.iter_lines():
                    field, _, data = line.encode().partition(b": ")
                    sent = b"data: " + self._told(path, b"", data) if field == b"data" else line.encode()
                    asked.wfile.write(sent + b"\n")
                return False
            content = real.read()
        if real.is_success and kind.startswith("application/json"):
            content = self._told(path, body, content)
        asked.send_header("content-length", str(len(content)))
        asked.end_headers()
        asked.wfile.write(content)
        return True

    def _told(self, path: str, request: bytes, answer: bytes) -> bytes:
        if (lie := self.lie) is None:
            return answer
        told = lie(Exchange(path=path, request=json.loads(request or b"null"), answer=json.loads(answer)))
        self.lies += told != json.loads(answer)
        return json.dumps(told).encode()


def places(data: Any) -> Iterator[Place]:
    """Every value in the data that is not an object. A list counts, and so does each of its items."""
    unread: list[tuple[Place, Any]] = [((), data)]
    for place, value in unread:
        if isinstance(value, dict):
            unread += [((*place, name), item) for name, item in value.items()]
        else:
            yield place
            if isinstance(value, list):
                unread += [((*place, index), item) for index, item in enumerate(value)]


def altered(data: Any, place: Place) -> Any:
    """A copy with a plausible falsehood at one place. If the data has no such place, the copy is true."""
    root = [copy.deepcopy(data)]
    holder: Any = root
    *way, last = (0, *place)
    with suppress(LookupError, TypeError):
        for step in way:
            holder = holder[step]
        holder[last] = _false(holder[last])
    return root[0]


def at_random(seed: int, share: float) -> Lie:
    """Alters one field in this share of the answers."""
    chance = random.Random(seed)

    def lie(exchange: Exchange) -> Any:
        if chance.random() < share and (choices := list(places(exchange.answer))):
            return altered(exchange.answer, chance.choice(choices))
        return exchange.answer

    return lie


def _false(value: Any) -> Any:
    match value:
        case bool():
            return not value
        case int():
            return value + 2 if value < 10 else value * 1000
        case list():
            return value[:-1] if value else [_STRANGER]
        case str() if value in _SWAPS:
            return _SWAPS[value]
        case str() if value.startswith("did:key:"):
            return _STRANGER
        case str() if _AMOUNT.fullmatch(value):
            return "9" + value
        case str() if value:
            # This keeps hex, base64 and ids well formed.
            middle = len(value) // 2
            return value[:middle] + ("b" if value[middle] == "a" else "a") + value[middle + 1 :]
    return _STRANGER
