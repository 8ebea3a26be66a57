"""Runs the agent, its API and its webhooks in one process, until SIGTERM or SIGINT."""

import signal
import socket
import threading
from collections.abc import AsyncIterator, Callable

import anyio.to_thread
import trio

from refundnet.agent import Agent
from refundnet.sidecar.app import create_app
from refundnet.sidecar.calls import SidecarClient
from refundnet.sidecar.webhooks import Webhooks
from refundnet.web.http import HttpServer


async def run(
    *,
    client: SidecarClient,
    agent: Agent,
    webhooks: Webhooks | None,
    token: str,
    listening: socket.socket,
    on_ready: Callable[[], None],
) -> None:
    """If the agent's loop fails, all of it ends, so that a supervisor starts it again."""
    server, stop = HttpServer(create_app(client, token, webhooks)), trio.Event()

    async def work() -> None:
        # The agent may be killed anywhere, so a task in hand is not waited for.
        await anyio.to_thread.run_sync(agent.run, abandon_on_cancel=True)

    async def wait_for(signals: AsyncIterator[int]) -> None:
        await anext(signals)
        stop.set()

    if webhooks:
        threading.Thread(target=webhooks.run, name="webhooks", daemon=True).start()
    try:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(work)
                nursery.start_soon(wait_for, signals)
                on_ready()
                await server.run(listening, stop)
                nursery.cancel_scope.cancel()
    finally:
        agent.stop()
        if webhooks:
            webhooks.stop()
