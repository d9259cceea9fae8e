"""What the OpenAPI document says beyond the routes' signatures: streams, failures and the token."""

from __future__ import annotations

from fastapi import FastAPI

from legato.server.data import Data
from legato.server.gate import is_public
from legato.server.reply_models import Error

_TEXT = {"type": "string"}
_EVENT = {"type": "object", "properties": {"data": _TEXT}, "required": ["data"]}  # Tools check each event against it.
_SCHEMAS = "#/components/schemas/"
_FAILURES = {
    400: "The request cannot be used. `issues` names the field.",
    401: "Valid credentials are needed.",
    403: "The Host or Origin is not allowed, or the thread is another resource's.",
    404: "There is no such agent, thread, run or waiting call.",
    408: "The body stopped arriving.",
    409: "An id is ambiguous or taken.",
    413: "The body is too large.",
    500: "The request failed and changed nothing, so it can be sent again.",
}
_FAILURES_OF_A_RUN = {
    422: "The model's answer does not fit the schema.",
    424: "The run failed after it had an effect, or will fail again. Do not send it again.",
    429: "The server or the resource is at a limit. Wait for `Retry-After` seconds.",
    503: "The server shut down before the run had any effect, so it can be sent again.",
}
_TAGS_WITH_RUNS = {"agents", "approvals", "workflows"}


def streams(media_type: str) -> Data:
    """A route's `openapi_extra`, for a reply that is not JSON."""
    schema = _EVENT if media_type == "text/event-stream" else _TEXT
    return {"responses": {"200": {"content": {media_type: {"schema": schema}}}}}


def describe(app: FastAPI, *, has_token: bool) -> None:
    """Have the application's document completed when it is first asked for."""
    generate = app.openapi

    def document() -> Data:
        made = generate()
        if "Error" not in made["components"]["schemas"]:
            _complete(made, has_token=has_token)
        return made

    app.openapi = document  # type: ignore[method-assign]


def _complete(document: Data, *, has_token: bool) -> None:
    components = document["components"]
    schemas = components["schemas"]
    schemas.pop("HTTPValidationError", None)
    schemas.pop("ValidationError", None)
    schemas["Error"] = Error.model_json_schema(ref_template=_SCHEMAS + "{model}")
    schemas.update(schemas["Error"].pop("$defs"))
    if has_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        if is_public(path):
            continue
        for method, operation in operations.items():
            _describe_replies(method, operation)
            if has_token:
                operation["security"] = [{"token": []}]


def _describe_replies(method: str, operation: Data) -> None:
    replies = operation["responses"]
    replies.pop("422", None)  # FastAPI's status for a bad request, which Legato answers with 400.
    content = replies.get("200", {}).get("content", {})
    if len(content) > 1:
        del content["application/json"]
    failures = dict(_FAILURES)
    if method == "post" and not _TAGS_WITH_RUNS.isdisjoint(operation.get("tags", ())):
        failures.update(_FAILURES_OF_A_RUN)
    error = {"application/json": {"schema": {"$ref": f"{_SCHEMAS}Error"}}}
    for status in sorted(failures):
        replies.setdefault(str(status), {"description": failures[status], "content": error})
