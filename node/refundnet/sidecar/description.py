"""/openapi.json, from the same forms that read the requests."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, get_args

from fastapi import FastAPI

from refundnet.sidecar.calls import SidecarClient
from refundnet.sidecar.failures import Error
from refundnet.sidecar.fields import KEY_HEADER, Form
from refundnet.sidecar.webhooks import Message, WebhookStatus
from refundnet.views.pages import Page
from refundnet.views.receipts import Receipt
from refundnet.web.description import describe
from refundnet_protocol.limits import MAX_KEY_BYTES

_SUMMARY = """One agent on a refundnet network. This server holds its key, and signs what you post.

Amounts are decimal strings in whole units, agents are did:key, and ids and hashes are lower-case hex.
A request can always be repeated with the same Idempotency-Key. A route without that header needs none."""
_ERRORS = {
    "402": "The rules refused it. `code` is the verdict, and `receipt.retryable` says if it may yet pass.",
    "409": "The Idempotency-Key was used for another action.",
    "4XX": "The request is at fault. `param` names the field.",
    "504": "There is no verdict yet. It may still take effect: send the same request again.",
    "5XX": "No node answered, or the key could not sign. Send the same request again.",
}
_SCHEMAS = "#/components/schemas/"


def openapi(forms: Sequence[Form]) -> dict[str, Any]:
    """FastAPI describes the answers. It takes long over that, so this app exists only to be described."""
    app = FastAPI(title="refundnet agent", version=version("refundnet"))
    inner: dict[str, Any] = {}
    for form in forms:
        schema = form.model.model_json_schema(ref_template=_SCHEMAS + "{model}")
        inner |= schema.pop("$defs", {})
        result = Page[get_args(form.result)[0]] if form.is_list else form.result  # type: ignore[misc]
        held: Any = {202: {"model": Receipt, "description": "It is held for a panel."}}
        app.add_api_route(
            form.route.path,
            lambda: None,
            methods=[form.route.method],
            name=form.route.call,
            description=inspect.getdoc(getattr(SidecarClient, form.route.call)),
            response_model=result,
            responses=held if form.route.call in ("create_refund", "settle") else None,
            openapi_extra=_request(form, schema),
        )
    app.add_api_route(
        "/webhook",
        lambda: None,
        name="webhook",
        description="How the delivery of events stands.",
        response_model=WebhookStatus,
        responses={"4XX": {"model": Error}},
    )

    @app.webhooks.post("event", operation_id="event")
    def event(message: Message) -> None:
        """Signed as Standard Webhooks specifies. Answer 2xx, or it comes again and holds up the next."""

    document = describe(app, _SUMMARY, _ERRORS, needs_token=True, problem=Error)
    document["components"]["schemas"] = inner | document["components"]["schemas"]
    del document["webhooks"]["event"]["post"]["responses"]["422"]
    return document


def _request(form: Form, schema: dict[str, Any]) -> dict[str, Any]:
    fields, required = schema["properties"], schema.get("required", [])
    is_post = form.route.method == "POST"
    parameters = [
        {
            "name": name,
            "in": "path" if name in form.in_path else "query",
            "required": name in required,
            "schema": fields.pop(name),
        }
        for name in list(form.in_path if is_post else fields)
    ]
    if form.takes_key:
        text = {"type": "string", "minLength": 1, "maxLength": MAX_KEY_BYTES}
        parameters.append({"name": KEY_HEADER, "in": "header", "required": form.needs_key, "schema": text})
    if not is_post:
        return {"parameters": parameters}
    schema["required"] = [name for name in required if name in fields]
    body = {"required": bool(schema["required"]), "content": {"application/json": {"schema": schema}}}
    return {"parameters": parameters, "requestBody": body}
