"""Turns each row of the table into a route."""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import anyio
import anyio.to_thread
from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp

from refundnet.client.errors import ApiError
from refundnet.errors import RefundnetError
from refundnet.sidecar.calls import PAGING, Paging, SidecarClient
from refundnet.sidecar.description import openapi
from refundnet.sidecar.failures import FAILURES, Failure, failure_of
from refundnet.sidecar.fields import KEY_HEADER, Form, blame
from refundnet.sidecar.guard import MAX_REQUESTS, Guard
from refundnet.sidecar.table import ROUTES
from refundnet.sidecar.webhooks import Webhooks
from refundnet.views.codec import to_json
from refundnet.views.pages import DEFAULT_PAGE_ITEMS, Page
from refundnet.views.receipts import Receipt
from refundnet.views.trades import Offer, Trade
from refundnet.web.bodies import BodyLimit
from refundnet.web.problems import answer_with_problems
from refundnet_protocol.ledger.cases.records import MAX_FILE_BYTES
from refundnet_protocol.ledger.verdicts import Verdict

MAX_BODY_BYTES = 512 * 1024
# The largest file in base64, with its line ends and the other fields.
MAX_EVIDENCE_BYTES = MAX_FILE_BYTES * 3 // 2

# A dry run's verdict is what was asked for, whichever it is.
_ONLY_ASKING = ("dry_run",)


def create_app(client: SidecarClient, token: str, webhooks: Webhooks | None = None) -> ASGIApp:
    """The API of one agent."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    answer_with_problems(app, FAILURES)
    forms = [Form(route, getattr(client, route.call)) for route in ROUTES]
    threads = anyio.CapacityLimiter(MAX_REQUESTS)

    async def in_thread(work: Callable[[], Response]) -> Response:
        # A call whose caller has gone runs to its end, and a repeat then gets its receipt.
        return await anyio.to_thread.run_sync(work, limiter=threads, abandon_on_cancel=True)

    async def serve(form: Form, request: Request) -> Response:
        query, keys = request.query_params.multi_items(), request.headers.getlist(KEY_HEADER)
        body = await request.body() if request.method == "POST" else b""
        return await in_thread(
            lambda: _answer(client, form, form.read(request.path_params, query, body, keys))
        )

    async def webhook(request: Request) -> Response:
        if webhooks is None:
            raise Failure(404, "not_found", "this server was started without --webhook")
        return _json(webhooks.status)

    document = cache(partial(openapi, forms))

    async def description(request: Request) -> Response:
        return await in_thread(lambda: _json(document()))

    for form in forms:
        app.router.add_route(form.route.path, partial(serve, form), [form.route.method])
    app.router.add_route("/webhook", webhook)
    app.router.add_route("/openapi.json", description)
    return Guard(BodyLimit(app, MAX_BODY_BYTES, {"/evidence": MAX_EVIDENCE_BYTES}), token)


def _answer(client: SidecarClient, form: Form, given: dict[str, Any]) -> Response:
    call, arguments = getattr(client, form.route.call), dict(given)
    try:
        if form.is_list:
            after = None if form.has_own_cursor else arguments.pop("after", None)
            # The thread has its own copy of the context.
            PAGING.set(paging := Paging(arguments.pop("limit", DEFAULT_PAGE_ITEMS), after))
            items = tuple(call(**arguments))
            return _json(Page(items, paging.next))
        result = call(**arguments)
    except ApiError as error:
        if error.problem.status == 400:
            raise blame(error, given) from None
        raise
    except RefundnetError:
        raise
    except ValueError as error:
        raise blame(error, given) from None
    is_action = form.route.method == "POST" and form.route.call not in _ONLY_ASKING
    if is_action and isinstance(result, Receipt) and not result.accepted:
        if result.verdict is Verdict.HELD_FOR_ARBITRATION:
            return _json(result, 202)
        raise failure_of(result)
    # With its heading, a signed document is also a file that the commands read.
    return _json(result.to_dict() if isinstance(result, Offer | Trade) else result)


def _json(view: object, status: int = 200) -> Response:
    return Response(json.dumps(to_json(view)) + "\n", status, media_type="application/json")
