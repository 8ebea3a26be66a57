"""/openapi.json: what FastAPI derives, with our own errors in place of its stock ones."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import TypeAdapter

from refundnet.views.problems import MEDIA_TYPE, Problem


def describe(
    app: FastAPI, summary: str, errors: Mapping[str, str], *, needs_token: bool, problem: type = Problem
) -> dict[str, Any]:
    if app.openapi_schema is None:
        for route in app.routes:
            if isinstance(route, APIRoute):
                route.operation_id = route.name
        document = get_openapi(
            title=app.title,
            version=app.version,
            description=summary,
            routes=app.routes,
            webhooks=app.webhooks.routes,
        )
        components = document["components"]
        for stock in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(stock, None)
        components["schemas"].setdefault(problem.__name__, TypeAdapter(problem).json_schema())
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        # The empty choice: a node on loopback may ask for no token.
        document["security"] = [{"token": []}] if needs_token else [{}, {"token": []}]
        content = {MEDIA_TYPE: {"schema": {"$ref": f"#/components/schemas/{problem.__name__}"}}}
        for methods in document["paths"].values():
            for operation in methods.values():
                operation["responses"].pop("422", None)
                for status, meaning in errors.items():
                    operation["responses"][status] = {"description": meaning, "content": content}
        app.openapi_schema = document
    return app.openapi_schema
