"""A provider's error as a `ModelError`: what the error says, whether to retry, and when.

An error quotes its cause whole. Only `text_to_show` shortens it, because half of a credential cannot be recognised.
"""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

from legato._json import dumps, loads
from legato.errors import ModelError
from legato.models.transport.redaction import redact

# What reading a reply raises when the reply has another shape than the protocol's.
MALFORMED_REPLY_ERRORS = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError)

_MAX_SHOWN_CHARACTERS = 1000
_MAX_SEARCHED_CHARACTERS = 20_000

# The patterns are compiled at their first use, since most programs start without an error.
# Waiting does not mend these errors, although most of them come with the status 429.
_OUT_OF_CREDIT = (
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(?:exceeded|reached)|organization_usage_limit_exceeded"
    r'|"quotaId":"[^"]{0,200}PerDay'  # Google's daily quota
    r'|"code":"?1113\b'  # Z.ai's empty balance
)
_CONTEXT_OVERFLOW = (
    r"(?i)context[_ ](?:length|size|window|limit)|(?:prompt|input) is too long|exceeds the maximum number of tokens"
    r"|maximum prompt length|reduce the length of the messages|too many input tokens|input tokens exceeded"
)
_RETRY_DELAY = r'"retryDelay":"([\d.]{1,20})s"'

# An error inside a stream has no status of its own, only a name. These names are in lower case.
_NAMES_BY_STATUS = {
    400: (
        "invalid_request_error",
        "context_length_exceeded",
        "validationexception",
        # The codes of a failed response that blame the request, in OpenAI's Responses API.
        "bio_policy",
        "data_residency_mismatch",
        "empty_image_file",
        "failed_to_download_image",
        "image_content_policy_violation",
        "image_file_not_found",
        "image_file_too_large",
        "image_parse_error",
        "image_too_large",
        "image_too_small",
        "invalid_base64_image",
        "invalid_image",
        "invalid_image_format",
        "invalid_image_mode",
        "invalid_image_url",
        "invalid_prompt",
        "misalignment_policy_violation",
        "unsupported_image_media_type",
    ),
    401: ("authentication_error",),
    402: ("billing_error",),
    403: ("permission_error", "accessdeniedexception"),
    404: ("not_found_error", "resourcenotfoundexception"),
    408: ("modeltimeoutexception",),
    413: ("request_too_large",),
    424: ("modelstreamerrorexception",),
    429: ("rate_limit_error", "rate_limit_exceeded", "insufficient_quota", "throttlingexception"),
    500: ("api_error", "server_error", "internalserverexception"),
    503: ("serviceunavailableexception",),
    504: ("timeout_error", "vector_store_timeout"),
    529: ("overloaded_error",),
}
_STATUS_BY_NAME = {name: status for status, names in _NAMES_BY_STATUS.items() for name in names}
# The model failed while it wrote, so a second try can succeed although the status blames the request.
_GENERATION_FAILURES = ("tool_use_failed", "modelerrorexception", "modelstreamerrorexception")

_ADVICE = {
    401: "Check the API key.",
    403: "Check what the API key may use.",
    404: "Check the model's name and the base URL.",
    407: "Check the user name and password in the proxy's URL.",
}
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id", "x-ms-request-id")


def http_error(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    """The error for a reply whose status is not a success."""
    if 300 <= status < 400:
        return ModelError(f"HTTP {status}: a redirect, which is never followed. Correct the base URL.", status=status)
    aws_error_name = headers.get("x-amzn-errortype", "").partition(":")[0]
    error = provider_error(parse_error_body(body), status, name=aws_error_name)

    should_retry = headers.get("x-should-retry")
    if should_retry in ("true", "false"):
        error.retryable = should_retry == "true"
    retry_after = _parse_retry_after(headers)
    if retry_after is not None:
        error.retry_after = retry_after
    return error


def parse_error_body(body: bytes) -> object:
    """The JSON document in an error's body, or else the body's text without HTML tags."""
    try:
        document = loads(body)
    except ValueError:
        without_tags = re.sub(r"<[^<>]{0,200}>", " ", body.decode(errors="replace"))
        return " ".join(without_tags.split())
    if isinstance(document, list) and document:  # Google wraps the error of a stream in a list
        return document[0]
    return document


def provider_error(document: object, status: int | None = None, *, name: str | None = None) -> ModelError:
    """The error for an error document, from a failed reply or from inside a stream.

    `name` is the error's name, for a provider that sends the name outside the document.
    """
    fields = _error_fields(document)
    codes = [str(code).lower() for code in (name, fields.get("status_code"), fields.get("code"), fields.get("type"))]
    if status is None:
        status = _status_from(codes)
    searched = dumps(fields)[:_MAX_SEARCHED_CHARACTERS]

    retryable = None  # the status decides
    if re.search(_OUT_OF_CREDIT, searched):
        retryable = False
    elif status is None or any(code in _GENERATION_FAILURES for code in codes):
        retryable = True

    heading = f"HTTP {status}" if status else "an error in the reply"
    if name:
        heading += f" ({name})"
    quotation = _error_message(fields) or dumps(fields)
    retry_delay = re.search(_RETRY_DELAY, searched)
    request_id = document.get("request_id") if isinstance(document, dict) else None
    return ModelError(
        f"{heading}: {quotation}",
        status=status,
        retryable=retryable,
        retry_after=_parse_duration(retry_delay[1]) if retry_delay else None,
        context_overflow=status in (400, 413) and re.search(_CONTEXT_OVERFLOW, searched) is not None,
        request_id=request_id if isinstance(request_id, str) else None,
    )


def malformed_reply(protocol: str, cause: Exception) -> ModelError:
    """The error for a successful reply that cannot be read."""
    return ModelError(
        f"the reply is not in the {protocol} protocol; check the base URL ({type(cause).__name__}: {cause})."
    )


def text_to_show(error: ModelError, secrets: Iterable[str]) -> str:
    """The error's text without the secrets, shortened, and with the advice for its status."""
    text = redact(str(error), secrets)[:_MAX_SHOWN_CHARACTERS]
    advice = _ADVICE.get(error.status or 0, "")
    return f"{text} {advice}".rstrip()


def find_request_id(headers: Mapping[str, str]) -> str | None:
    """The provider's id for a request, from the headers of the reply."""
    for name in _REQUEST_ID_HEADERS:
        if name in headers:
            return headers[name]
    return None


def _error_fields(document: object) -> dict[str, Any]:
    if isinstance(document, dict):
        document = document.get("error") or document
    if isinstance(document, dict):
        return document
    return {"message": document}


def _error_message(fields: Mapping[str, Any]) -> str:
    message = str(fields.get("message") or fields.get("Message") or "")
    metadata = fields.get("metadata")
    if message and isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter passes on its upstream's error
        return f"{message} ({metadata['raw']})"
    return message


def _status_from(codes: list[str]) -> int | None:
    for code in codes:
        if re.fullmatch("[45][0-9][0-9]", code):
            return int(code)
        if code in _STATUS_BY_NAME:
            return _STATUS_BY_NAME[code]
    return None


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    milliseconds = _parse_duration(headers.get("retry-after-ms", ""))
    if milliseconds is not None:
        return milliseconds / 1000
    stated = headers.get("retry-after", "")
    date = parsedate_tz(stated)
    if date and 1970 <= date[0] <= 9999:
        return _parse_duration(mktime_tz(date) - time.time())
    return _parse_duration(stated)


def _parse_duration(stated: str | float) -> float | None:
    try:
        duration = float(stated)
    except ValueError:
        return None
    return duration if 0 <= duration < math.inf else None
