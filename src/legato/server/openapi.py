"""What the OpenAPI document says beyond the routes' signatures: the replies, and the token."""

from __future__ import annotations

from typing import Any

from fastapi import FastAPI

Data = dict[str, Any]
_TEXT = {"type": "string"}
_EVENT = {"type": "object", "properties": {"data": _TEXT}, "required": ["data"]}  # tools check each event against it
_ISSUE = {"type": "object", "properties": {"field": _TEXT, "message": _TEXT}, "required": ["field", "message"]}
_ERROR = {
    "type": "object",
    "properties": {"error": _TEXT, "issues": {"type": "array", "items": _ISSUE}},
    "required": ["error"],
}
_OF_ANY = {
    400: "The request cannot be used. `issues` names the field.",
    401: "Valid credentials are needed.",
    403: "The Host or Origin is not allowed, or the thread is another resource's.",
    404: "There is no such agent, thread or waiting call.",
    409: "An id is ambiguous: several threads have it.",
    413: "The body is too large.",
    500: "It failed and changed nothing, so it can be sent again.",
}
_OF_A_RUN = {
    422: "The model's answer does not fit the schema.",
    424: "The run failed after it had had effects, or will fail again. Do not send it again.",
    429: "The server is at its limit of runs.",
}


def streams(content_type: str) -> Data:
    """A route's `openapi_extra`, for a reply that is not JSON."""
    media_type = content_type.partition(";")[0]
    schema = _EVENT if media_type == "text/event-stream" else _TEXT
    return {"responses": {"200": {"content": {media_type: {"schema": schema}}}}}


def describe(app: FastAPI, *, has_token: bool) -> None:
    """Have the application's document completed when it is first asked for."""
    generate = app.openapi

    def document() -> Data:
        if app.openapi_schema is None:
            _complete(generate(), has_token=has_token)
        return generate()

    app.openapi = document  # type: ignore[method-assign]


def _complete(document: Data, *, has_token: bool) -> None:
    """Put our failures in place of FastAPI's 422 for a bad request, which we answer with 400."""
    components = document["components"]
    kept = {name: schema for name, schema in components["schemas"].items() if not name.endswith("ValidationError")}
    components["schemas"] = kept | {"Error": _ERROR}
    if has_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for methods in document["paths"].values():
        for method, operation in methods.items():
            if (tags := operation.get("tags")) not in (["agents"], ["memory"]):
                continue
            if "200" not in operation["responses"]:
                operation["responses"].pop("422", None)
                continue
            success = operation["responses"]["200"]
            if len(success["content"]) > 1:
                del success["content"]["application/json"]
            failures = _OF_ANY | _OF_A_RUN if (tags, method) == (["agents"], "post") else _OF_ANY
            operation["responses"] = {"200": success} | {
                str(status): {"description": failures[status], "content": content} for status in sorted(failures)
            }
            if has_token:
                operation["security"] = [{"token": []}]
