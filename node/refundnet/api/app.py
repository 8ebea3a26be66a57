"""Puts the routes together."""

from collections.abc import Sequence

from fastapi import APIRouter, FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from refundnet.api import (
    accounts,
    agents,
    arbiters,
    books,
    bounds,
    cases,
    commits,
    dry_run,
    escrow,
    events,
    evidence,
    explain,
    graph,
    membership,
    names,
    network,
    offers,
    operations,
    packs,
    payments,
    proofs,
    requests,
    reserves,
    subgraphs,
    tasks,
    trades,
)
from refundnet.api.answers import AnswerLimit
from refundnet.api.problems import FAILURES
from refundnet.server.service import Service
from refundnet.views.receipts import MAX_BODY_BYTES
from refundnet.web.bodies import BodyLimit
from refundnet.web.description import describe
from refundnet.web.problems import answer_with_problems

# This fits the largest operation in base64, or a dry run of it in JSON, with room to spare.
MAX_SINGLE_BODY_BYTES = 512 * 1024

_SUMMARY = """A Byzantine-fault-tolerant refund ledger for autonomous agents.

Amounts are decimal strings in whole units, agents are did:key, and ids and hashes are lower-case hex.
Times are milliseconds on the ledger's clock, but for `timestamp_ms`, which is Unix time.
Errors are RFC 9457 problem details. An action that the rules refuse is a receipt, and no error."""
_ERRORS = {
    "4XX": "The request is at fault or, with `Retry-After`, came too soon.",
    "503": "This node is behind, busy or stopping. Wait as `Retry-After` says, or use another.",
}

# In the order of the OpenAPI document.
_ROUTERS = (
    network.router,
    operations.router,
    dry_run.router,
    explain.router,
    trades.router,
    offers.router,
    agents.router,
    tasks.router,
    names.router,
    accounts.router,
    books.router,
    bounds.router,
    subgraphs.router,
    graph.router,
    events.router,
    commits.router,
    escrow.router,
    reserves.router,
    cases.router,
    evidence.router,
    arbiters.router,
    requests.router,
    payments.router,
    packs.router,
    proofs.router,
    membership.router,
)


def create_app(service: Service, extra_routers: Sequence[APIRouter] = ()) -> FastAPI:
    """The API of one node. A node's process passes the dashboard's routes as `extra_routers`."""
    # The stock documentation pages load their scripts from another host.
    app = FastAPI(
        title="refundnet",
        version=network.release(),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.service = service
    app.openapi = lambda: describe(app, _SUMMARY, _ERRORS, needs_token=False)  # type: ignore[method-assign]
    answer_with_problems(app, FAILURES)
    # `include_router` would build each route a second time, on the event loop, at the first request.
    for router in (*_ROUTERS, *extra_routers):
        app.router.routes.extend(router.routes)
    app.add_middleware(AnswerLimit)
    app.add_middleware(
        BodyLimit, most_bytes=MAX_SINGLE_BODY_BYTES, by_path={"/v1/operations/bulk": MAX_BODY_BYTES}
    )
    app.add_middleware(_HeadAsGet)
    return app


class _HeadAsGet:
    """Load balancers probe with HEAD, which FastAPI does not route. The server leaves the body out."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "HEAD" and scope["path"] != events.STREAM_PATH:
            scope = {**scope, "method": "GET"}
        await self._app(scope, receive, send)
