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
    *(escrow, cases, threads, payments, packs, membership, dashboard),
)


def create_app(service: Service) -> FastAPI:
    # The stock documentation pages load their scripts from another host.
    app = FastAPI(
        title="refundnet",
        version=network.release(),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.large_answer = trio.Lock()
    app.openapi = lambda: describe(app)  # type: ignore[method-assign]
    answer_with_problems(app)
    for part in _PARTS:
        app.include_router(part.router)
    app.add_middleware(BodyLimit)
    return app
