"""A provider's error as a `ModelError`: what it says, whether to retry, and when."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from typing import Any

from legato._json import dumps, loads
from legato.errors import ModelError

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(?:exceeded|reached)|organization_usage_limit_exceeded"
    r'|"quotaId":"[^"]{0,200}PerDay'
)
_OVERFLOW = re.compile(
    r"context[_ ](?:length|size|window)|prompt is too long|exceeds the maximum number of tokens", re.IGNORECASE
)
_RETRY_DELAY = re.compile(r'"retryDelay":"([\d.]{1,20})s"')
# An error inside a stream has no status of its own, only one of these names.
_STATUS_BY_NAME = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "insufficient_quota": 429,
    "api_error": 500,
    "server_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_ADVICE = {
    401: "Check the API key.",
    403: "Check what the API key may use.",
    404: "Check the model's name and the base URL.",
}
_MAX_QUOTE = 1000


def http_error(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    """The error for a reply whose status is not a success."""
    if 300 <= status < 400:
        return ModelError(f"HTTP {status}: a redirect, which is never followed. Correct the base URL.", status=status)
    try:
        document = loads(body)
    except ValueError:
        document = " ".join(re.sub(r"<[^<>]{0,200}>", " ", body[:20_000].decode(errors="replace")).split())
    error = provider_error(document[0] if isinstance(document, list) and document else document, status)
    if (hint := headers.get("x-should-retry")) in ("true", "false"):
        error.retryable = hint == "true"
    if (wait := _retry_after(headers)) is not None:
        error.retry_after = wait
    return error


def provider_error(document: Any, status: int | None = None) -> ModelError:
    """The error for an error document, from a failed reply or from inside a stream."""
    detail = (document.get("error") or document) if isinstance(document, dict) else document
    fields = detail if isinstance(detail, dict) else {"message": detail}
    codes = [fields.get(key) for key in ("status_code", "code", "type")]
    if status is None:
        numbers = [code if type(code) is int else _STATUS_BY_NAME.get(str(code), 0) for code in codes]
        status = next((number for number in numbers if 400 <= number < 600), None)
    whole = dumps(fields)[:20_000]
    said = str(fields.get("message") or whole)
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("raw"):
        said += f" ({metadata['raw']})"
    retryable = None
    if _SPENT.search(whole):
        retryable = False
    elif status is None or "tool_use_failed" in codes:
        retryable = True
    delay = _RETRY_DELAY.search(whole)
    heading = f"HTTP {status}" if status else "an error in the reply"
    return ModelError(
        f"{heading}: {said[:_MAX_QUOTE]} {_ADVICE.get(status or 0, '')}".rstrip(),
        status=status,
        retryable=retryable,
        retry_after=_seconds(delay[1]) if delay else None,
        context_overflow=status in (400, 413) and bool(_OVERFLOW.search(whole)),
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    if (milliseconds := _seconds(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    stated = headers.get("retry-after", "")
    if (date := parsedate_tz(stated)) and 1970 <= date[0] <= 9999:
        return _seconds(str(mktime_tz(date) - time.time()))
    return _seconds(stated)


def _seconds(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None
