"""Puts the routes together."""

import trio
from fastapi import FastAPI

from refundnet import dashboard
from refundnet.api import (
    agents,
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
    subgraphs,
    threads,
    trades,
)
from refundnet.api.bodies import BodyLimit
from refundnet.api.description import describe
from refundnet.api.problems import answer_with_problems
from refundnet.server.service import Service

_PARTS = (
    *(network, operations, dry_run, explain, trades, agents, subgraphs, graph, events, commits),
    *(escrow, cases, threads, payments, packs, membership),
)


def create_app(service: Service) -> FastAPI:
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
    for part in (*_PARTS, *dashboard.PARTS):
        app.router.routes.extend(part.router.routes)
    app.add_middleware(BodyLimit)
    return app
