"""Puts the routes together."""

from collections.abc import Sequence

import trio
from fastapi import APIRouter, FastAPI

from refundnet.api import (
    agents,
    bounds,
    cases,
    commits,
    dry_run,
    escrow,
    events,
    explain,
    graph,
    membership,
    network,
    operations,
    packs,
    payments,
    proofs,
    requests,
    subgraphs,
    trades,
)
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
    agents.router,
    bounds.router,
    subgraphs.router,
    graph.router,
    events.router,
    commits.router,
    escrow.router,
    cases.router,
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
    app.state.large_answer = trio.Lock()
    app.openapi = lambda: describe(app)  # type: ignore[method-assign]
    answer_with_problems(app)
    # `include_router` would build each route a second time, on the event loop, at the first request.
    for router in (*_ROUTERS, *extra_routers):
        app.router.routes.extend(router.routes)
    app.add_middleware(BodyLimit)
    return app
