"""/openapi.json: what FastAPI derives, with our own errors in place of its stock ones."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import TypeAdapter

from refundnet.views.problems import MEDIA_TYPE, Problem

_SUMMARY = """A Byzantine-fault-tolerant refund ledger for autonomous agents.

Amounts are decimal strings in whole units, agents are did:key, and ids and hashes are lower-case hex.
Times are milliseconds on the ledger's clock, but for `timestamp_ms`, which is Unix time.
Errors are RFC 9457 problem details. An action that the rules refuse is a receipt, and no error."""
_ERRORS = {
    "4XX": "The request is at fault or, with `Retry-After`, came too soon.",
    "503": "This node is behind, busy or stopping. Wait as `Retry-After` says, or use another.",
}


def describe(app: FastAPI) -> dict[str, Any]:
    if app.openapi_schema is None:
        for route in app.routes:
            if isinstance(route, APIRoute):
                route.operation_id = route.name
        document = get_openapi(title=app.title, version=app.version, description=_SUMMARY, routes=app.routes)
        components = document["components"]
        for stock in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(stock, None)
        components["schemas"].setdefault("Problem", TypeAdapter(Problem).json_schema())
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        # The empty choice: a node on loopback may ask for no token.
        document["security"] = [{}, {"token": []}]
        content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for methods in document["paths"].values():
            for operation in methods.values():
                operation["responses"].pop("422", None)
                for status, meaning in _ERRORS.items():
                    operation["responses"][status] = {"description": meaning, "content": content}
        app.openapi_schema = document
    return app.openapi_schema
