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
from refundnet.api.bodies import BodyLimit
from refundnet.api.description import describe
from refundnet.api.problems import answer_with_problems
from refundnet.server.service import Service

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
    app.openapi = lambda: describe(app)  # type: ignore[method-assign]
    answer_with_problems(app)
    # `include_router` would build each route a second time, on the event loop, at the first request.
    for router in (*_ROUTERS, *extra_routers):
        app.router.routes.extend(router.routes)
    app.add_middleware(AnswerLimit)
    app.add_middleware(BodyLimit)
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
