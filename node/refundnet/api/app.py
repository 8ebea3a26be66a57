"""Puts the routes together."""

import trio
from fastapi import FastAPI

from refundnet import dashboard
from refundnet.api import (
    agents,
    commits,
    dry_run,
    events,
    explain,
    graph,
    network,
    operations,
    subgraphs,
    trades,
)
from refundnet.api.bodies import BodyLimit
from refundnet.api.description import describe
from refundnet.api.domains import DOMAINS
from refundnet.api.problems import answer_with_problems
from refundnet.server.service import Service

_CORE = (network, operations, dry_run, explain, trades, agents, subgraphs, graph, events, commits)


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
    for part in (*_CORE, *DOMAINS, dashboard):
        app.include_router(part.router)
    app.add_middleware(BodyLimit)
    return app
