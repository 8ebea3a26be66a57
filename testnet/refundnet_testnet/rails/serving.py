"""A small JSON server on loopback that can lose what a network loses."""

import json
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MAX_BODY_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass(frozen=True)
class Reply:
    body: Any
    status: int = HTTPStatus.OK
    headers: dict[str, str] = field(default_factory=dict)


class Server:
    """Answers each request in a thread of its own. `name_of` gives the name by which a fault picks one."""

    def __init__(self, answer: Callable[[Request], Reply], name_of: Callable[[Request], str]) -> None:
        self._answer, self._name_of, self._lock = answer, name_of, threading.Lock()
        self._to_lose, self._to_delay = Counter[str](), Counter[str]()
        self._delayed: list[Request] = []
        serve = self._serve

        class Handler(BaseHTTPRequestHandler):
            timeout = 60

            def do_GET(self) -> None:
                serve(self)

            def do_POST(self) -> None:
                serve(self)

            def log_message(self, format: str, *args: Any) -> None:
                """The terminal belongs to the demo."""

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.socket.listen(128)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()

    def lose_reply(self, name: str) -> None:
        """Carry out the next such request, and hang up without answering."""
        with self._lock:
            self._to_lose[name] += 1

    def delay_request(self, name: str) -> None:
        """Hang up on the next such request, and carry it out only at `deliver_delayed`."""
        with self._lock:
            self._to_delay[name] += 1

    def deliver_delayed(self) -> list[Reply]:
        """Gives the replies, which nobody is left to hear."""
        with self._lock:
            delayed, self._delayed = self._delayed, []
        return [self._answer(request) for request in delayed]

    def _serve(self, handler: BaseHTTPRequestHandler) -> None:
        length = handler.headers.get("content-length", "0")
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_BODY_BYTES:
            handler.send_error(HTTPStatus.BAD_REQUEST, f"a body is at most {MAX_BODY_BYTES} bytes")
            return
        request = Request(handler.command, handler.path, handler.headers, handler.rfile.read(int(length)))
        name = self._name_of(request)
        with self._lock:
            if _take(self._to_delay, name):
                self._delayed.append(request)
                return
            is_lost = _take(self._to_lose, name)
        reply = self._answer(request)
        if is_lost:
            return
        body = json.dumps(reply.body).encode()
        try:
            handler.send_response_only(reply.status)
            headers = {"Content-Type": "application/json", "Content-Length": str(len(body)), **reply.headers}
            for header, value in headers.items():
                handler.send_header(header, value)
            handler.end_headers()
            handler.wfile.write(body)
        except ConnectionError:
            # The client has been killed, which is what these servers are for.
            return


def _take(faults: Counter[str], name: str) -> bool:
    if not faults[name]:
        return False
    faults[name] -= 1
    return True
