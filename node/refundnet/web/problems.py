"""Every error leaves as RFC 9457 problem details."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from refundnet.views.codec import ShapeError, to_json
from refundnet.views.problems import MEDIA_TYPE, Problem
from refundnet_protocol.encoding import Malformed

_MAX_DETAIL_CHARACTERS = 1000

log = structlog.get_logger()


class Refusal(Exception):
    """Raise it in a route. `detail` is one line with the cause and the remedy."""

    def __init__(self, status: int, code: str, detail: str, retry_after_s: int | None = None) -> None:
        super().__init__(detail)
        # It may quote the request, which may hold anything.
        detail = detail[:_MAX_DETAIL_CHARACTERS].encode(errors="backslashreplace").decode()
        self.problem = Problem(status, HTTPStatus(status).phrase, detail, code)
        self.retry_after_s = retry_after_s

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        """An ASGI application, so middleware can send it too."""
        response = Response(json.dumps(to_json(self.problem)), self.problem.status, headers, MEDIA_TYPE)
        if self.retry_after_s is not None:
            response.headers["retry-after"] = str(self.retry_after_s)
        return response


def answer_with_problems(app: FastAPI, failures: Mapping[Any, Callable[[Any], Refusal]]) -> None:
    """`failures` has, by the type of an exception, the answer that this app gives for it."""
    expected = (Refusal, Malformed, ShapeError, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, _answer)
    for kind, refusal_for in failures.items():
        app.add_exception_handler(kind, partial(_answer_as, refusal_for))


async def _answer_as(refusal_for: Callable[[Any], Refusal], request: Request, error: Exception) -> Response:
    return refusal_for(error).response()


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return error.response()
        case Malformed() | ShapeError():
            refusal = Refusal(400, "malformed", str(error))
        case RequestValidationError():
            refusal = Refusal(400, "malformed", "; ".join(map(_fault, error.errors()[:3])))
        case HTTPException(status_code=404 | 405):
            code = "no_route" if error.status_code == 404 else "wrong_method"
            detail = f"there is no {request.method} {request.scope['path'][:200]}; see /openapi.json"
            return Refusal(error.status_code, code, detail).response(error.headers)
        case HTTPException():
            refusal = Refusal(error.status_code, "malformed", error.detail)
        case ClientDisconnect():
            refusal = Refusal(400, "malformed", "the request ended before its body did")
        case _:
            log.error("API request failed", path=request.scope["path"], exc_info=error)
            refusal = Refusal(500, "fault", "a fault in refundnet; please report it with the server's log")
    return refusal.response()


def _fault(error: dict[str, Any]) -> str:
    if isinstance(error.get("input"), bytes):
        return "the body: send JSON, with Content-Type: application/json"
    place = ".".join(map(str, error["loc"][1:])) if error["type"] != "json_invalid" else ""
    return f"{place or 'the body'}: {error['msg']}"
