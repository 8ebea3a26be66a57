"""A model's side of the conversation, through the official client."""

import json
from contextlib import asynccontextmanager

import mcp

from refundnet import AsyncClient
from refundnet.mcp.limits import Budget, Limits, units
from refundnet.mcp.server import Server
from refundnet.mcp.session import Session
from refundnet_protocol.durations import DAY_MS
from tests.fixtures import PATIENCE_S


class Model:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        """The result, or `{"error": text}`."""
        result = await self.client.call_tool(tool, arguments)
        (content,) = result.content
        return {"error": content.text} if result.is_error else json.loads(content.text)


def limits(budget="100", window_ms=DAY_MS, **caps):
    def credit(amount):
        return {"credit": units(amount)} if amount else {}

    return Limits(credit(budget), window_ms, credit(caps.get("max_amount")), credit(caps.get("max_trade")))


@asynccontextmanager
async def hosted(url, key, file, timeout=PATIENCE_S, genesis=None, agent=None, evidence=None, **caps):
    """The server in this process, which saves starting one for each test."""
    async with (
        AsyncClient(url, key, agent=agent, timeout=timeout, genesis=genesis) as client,
        mcp.Client(Server(Session(client, Budget(file, limits(**caps)), evidence))) as host,
    ):
        yield Model(host)
