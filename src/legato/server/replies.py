"""JSON replies, and which status and words a failure gets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from legato._json import dumps
from legato._tasks import log
from legato.errors import (
    ConfigError,
    MessageError,
    ModelError,
    StoreError,
    StructuredOutputError,
    ThreadAccessError,
    ToolError,
)


class Json(Response):
    """Unlike Starlette's own, it can carry any `str`."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return dumps(content).encode()


def explain(error: BaseException, *, had_effects: bool = False) -> tuple[int, str]:
    """Mastra's client retries a 5xx, so only a failure that changed nothing and may pass gets one."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, ThreadAccessError):
        return 403, str(error)
    if isinstance(error, ConfigError):
        return 400, str(error)
    if isinstance(error, StructuredOutputError):
        return 422, str(error)
    if isinstance(error, ModelError):  # its words may name the provider's address, or the account
        log.error("A run failed: %s", error)
        said = f"The model failed{f' with HTTP {error.status}' * bool(error.status)}. The server's log has the cause."
        return 500 if error.retryable and not had_effects else 424, said
    log.error("A request failed", exc_info=error)
    if isinstance(error, ToolError):
        return 424, f"The tool {error.tool_name!r} failed." if error.tool_name else "A tool failed."
    said = "The store failed" if isinstance(error, StoreError) else f"The server failed with {type(error).__name__}"
    return 424 if had_effects else 500, f"{said}. The server's log has the cause."


def bad_request(issues: Mapping[str, str]) -> Response:
    """A 400, from what is wrong with each field."""
    listed = [{"field": field, "message": said} for field, said in issues.items()]
    return Json({"error": "; ".join(f"{field}: {said}" for field, said in issues.items()), "issues": listed}, 400)


def failure(error: BaseException, *, had_effects: bool = False) -> Response:
    """The reply to a failure."""
    status, said = explain(error, had_effects=had_effects)
    if status == 400 and isinstance(said, str):
        named = re.fullmatch(r"([\w.\[\]]+): (.*)", said, re.DOTALL)
        field, said = named.groups() if named else ("messages" if isinstance(error, MessageError) else "body", said)
        return bad_request({field: said})
    return Json({"error": said}, status, getattr(error, "headers", None) if isinstance(error, HTTPException) else None)
