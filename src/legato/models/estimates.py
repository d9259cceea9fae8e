"""The usage of a request for which the provider has given no figures."""

from __future__ import annotations

import math

from msgspec.structs import replace

from legato._json import dumps
from legato.messages.tokens import message_tokens, text_tokens
from legato.models.contract import ModelRequest, Usage

_USUAL_REPLY_TOKENS = 500


def expected_usage(request: ModelRequest) -> Usage:
    """What a request is likely to take, before it is sent."""
    limit = request.settings.get("max_output_tokens") or _USUAL_REPLY_TOKENS
    return Usage(_prompt_tokens(request), min(limit, _USUAL_REPLY_TOKENS), requests=1, estimated_requests=1)


def completed_usage(reported: Usage, request: ModelRequest, reply_tokens: float) -> Usage:
    """`reported`, with estimates for what it lacks. `reply_tokens` is the size of the reply as far as it came."""
    input_tokens = reported.input_tokens or _prompt_tokens(request)
    output_tokens = max(reported.output_tokens, math.ceil(reply_tokens))
    return replace(reported, input_tokens=input_tokens, output_tokens=output_tokens, estimated_requests=1)


def _prompt_tokens(request: ModelRequest) -> int:
    tokens = message_tokens(request.messages)
    for tool in request.tools:
        tokens += text_tokens(dumps([tool.name, tool.description, tool.parameters]))
    if request.output:
        tokens += text_tokens(dumps(request.output.json))
    return math.ceil(tokens)
