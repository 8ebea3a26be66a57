"""The only I/O in the clients: two runners that carry out the effects of `steps.py` with httpx."""

import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator, Sequence
from contextlib import aclosing, closing
from functools import cache
from typing import Any, TypeVar, cast

import httpx

from refundnet.client.steps import Effect, Emit, Items, NoAnswer, Reply, Request, Sleep, Steps, TimedOut

T = TypeVar("T")

_Chunks = AsyncGenerator[bytes, None]

# Four times the largest evidence pack.
MAX_REPLY_BYTES = 128 * 1024 * 1024
_CONNECT_TIMEOUT_S = 3.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Run:
    """One run of a generator, which is sent each effect's result or thrown its `NoAnswer`."""

    def __init__(self, steps: Generator[Any, Any, Any]) -> None:
        self._steps = steps
        self.outcome: Any = None
        self.result: Any = None

    def __iter__(self) -> Iterator[Any]:
        while True:
            outcome, self.outcome = self.outcome, None
            try:
                effect = (
                    self._steps.throw(outcome) if isinstance(outcome, NoAnswer) else self._steps.send(outcome)
                )
            except StopIteration as end:
                self.result = end.value
                return
            yield effect


class BlockingRunner:
    def __init__(self, urls: Sequence[str], token: str | None, ca_file: str | None) -> None:
        self.http = _open(httpx.Client, _settings(urls, token, ca_file))

    def run(self, steps: Steps[T]) -> T:
        run = _Run(steps)
        for effect in run:
            run.outcome = self._perform(effect, [])
        return cast(T, run.result)

    def iterate(self, steps: Items[T]) -> Generator[T, None, None]:
        run = _Run(steps)
        opened: list[tuple[httpx.Response, Iterator[bytes]]] = []
        try:
            for effect in run:
                if isinstance(effect, Emit):
                    yield effect.item
                else:
                    run.outcome = self._perform(effect, opened)
        finally:
            if opened:
                opened.pop()[0].close()

    def _perform(self, effect: Effect, opened: list[tuple[httpx.Response, Iterator[bytes]]]) -> object:
        try:
            if isinstance(effect, Sleep):
                time.sleep(effect.seconds)
                return None
            if not isinstance(effect, Request):
                return next(opened[0][1], _ended())
            if opened and effect.streamed:
                opened.pop()[0].close()
            response = self.http.send(_build(self.http, effect), stream=True)
            if effect.streamed and response.is_success:
                opened.append((response, response.iter_raw()))
                return Reply(response.status_code, b"")
            body = bytearray()
            with closing(response):
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        return _too_large()
            return Reply(response.status_code, bytes(body), _retry_after_s(response))
        except httpx.HTTPError as error:
            return _no_answer(error)


class AsyncRunner:
    def __init__(self, urls: Sequence[str], token: str | None, ca_file: str | None) -> None:
        self.http = _open(httpx.AsyncClient, _settings(urls, token, ca_file))

    async def run(self, steps: Steps[T]) -> T:
        run = _Run(steps)
        for effect in run:
            run.outcome = await self._perform(effect, [])
        return cast(T, run.result)

    async def iterate(self, steps: Items[T]) -> AsyncGenerator[T, None]:
        run = _Run(steps)
        opened: list[tuple[httpx.Response, AsyncIterator[bytes]]] = []
        try:
            for effect in run:
                if isinstance(effect, Emit):
                    yield effect.item
                else:
                    run.outcome = await self._perform(effect, opened)
        finally:
            if opened:
                await opened.pop()[0].aclose()

    async def _perform(
        self, effect: Effect, opened: list[tuple[httpx.Response, AsyncIterator[bytes]]]
    ) -> object:
        import anyio

        try:
            if isinstance(effect, Sleep):
                await anyio.sleep(effect.seconds)
                return None
            if not isinstance(effect, Request):
                return await anext(opened[0][1], _ended())
            if opened and effect.streamed:
                await opened.pop()[0].aclose()
            response = await self.http.send(_build(self.http, effect), stream=True)
            if effect.streamed and response.is_success:
                opened.append((response, response.aiter_raw()))
                return Reply(response.status_code, b"")
            body = bytearray()
            async with aclosing(response), aclosing(cast(_Chunks, response.aiter_raw())) as chunks:
                async for chunk in chunks:
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        return _too_large()
            return Reply(response.status_code, bytes(body), _retry_after_s(response))
        except httpx.HTTPError as error:
            return _no_answer(error)


def _open(client: Callable[..., T], settings: dict[str, Any]) -> T:
    """httpx sets up the environment's proxies here. Its errors may quote a password, and ours do not."""
    try:
        return client(**settings)
    except ImportError:
        cause = "is a SOCKS proxy; install httpx[socks], or unset it"
    except (ValueError, httpx.InvalidURL):
        cause = "is not usable; write it as http://HOST:PORT, check NO_PROXY too, or unset it"
    raise ValueError(f"the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY {cause}")


def _settings(urls: Sequence[str], token: str | None, ca_file: str | None) -> dict[str, Any]:
    parsed = [httpx.URL(url) for url in urls]
    return {
        "verify": _trusting(ca_file) if ca_file else _tls(any(url.scheme == "https" for url in parsed)),
        # Nothing is inflated, or a small reply could outgrow the limit in one step.
        "headers": {"accept-encoding": "identity", **({"authorization": f"Bearer {token}"} if token else {})},
        # A proxy named in the environment cannot reach this machine's loopback.
        "trust_env": not all(url.host in _LOOPBACK for url in parsed),
        # A call that waits for a receipt holds a connection, so a cap would stall the other calls.
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=4),
    }


@cache
def _tls(needed: bool) -> ssl.SSLContext:
    # Loading the trusted roots takes longer than a refund does. Without them, no certificate is trusted.
    return httpx.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _trusting(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ValueError(f"{ca_file} is not a readable PEM file of certificates: {error.strerror}") from None


def _retry_after_s(response: httpx.Response) -> float | None:
    seconds = response.headers.get("retry-after", "")
    return float(seconds[:9]) if seconds.isascii() and seconds.isdigit() else None


def _build(http: httpx.Client | httpx.AsyncClient, request: Request) -> httpx.Request:
    return http.build_request(
        "GET" if request.body is None else "POST",
        request.url,
        params={name: value for name, value in request.query.items() if value is not None},
        content=request.body,
        headers=None if request.body is None else {"content-type": "application/json"},
        timeout=httpx.Timeout(request.timeout_s, connect=min(request.timeout_s, _CONNECT_TIMEOUT_S)),
    )


def _too_large() -> NoAnswer:
    return NoAnswer(f"its answer is larger than {MAX_REPLY_BYTES} bytes")


def _ended() -> NoAnswer:
    return NoAnswer("the stream ended")


def _no_answer(error: httpx.HTTPError) -> NoAnswer:
    if isinstance(error, httpx.TimeoutException):
        return TimedOut("no answer in time")
    return NoAnswer(str(error).rpartition("] ")[2] or "the connection broke")
