"""The faults that providers really have, for any model."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from legato._checks import as_list, check_number, parse_choice
from legato._json import dumps
from legato.errors import ModelError
from legato.messages import Message, Part, Text, ToolCall
from legato.models import Model, ModelEvent, ModelRequest, ModelResponse
from legato.models.contract import name_of, whole_reply
from legato.models.resolve import OneModel, parse_models
from legato.testing.scripted import as_events

_STATUSES = {"rate-limit": 429, "server-error": 503, "bad-request": 400}
_OF_CALLS = ("broken-arguments", "wrong-arguments", "unknown-tool", "repeated-id")
FAULTS = (*_STATUSES, "cut-stream", "truncated", "refusal", "empty", *_OF_CALLS)


def inject_faults(model: OneModel, *, seed: int = 0, rate: float = 0.3, faults: Sequence[str] = FAULTS) -> Faulty:
    """`model`, with one of `faults` in that share of its replies. The same seed gives the same faults.

    They are `rate-limit`, `server-error`, `bad-request`, `cut-stream`, `truncated`, `refusal`, `empty`,
    `broken-arguments`, `wrong-arguments`, `unknown-tool` and `repeated-id`. Its `injected` lists those that it made.
    """
    check_number("rate", rate, 0, 1)
    kinds = [parse_choice("A fault", str(kind).replace("_", "-"), FAULTS) for kind in as_list(faults)]
    return Faulty(parse_models(model)[0], random.Random(seed), rate if kinds else 0, kinds)


class Faulty:
    """What `inject_faults` gives: an adapter."""

    def __init__(self, model: Model, rng: random.Random, rate: float, kinds: Sequence[str]) -> None:
        self.name = name_of(model)
        self.injected: list[str] = []
        self._model = model
        self._rng = rng
        self._rate = rate
        self._kinds = kinds

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        """Yield the model's reply, or what a fault makes of it."""
        fault = self._rng.choice(self._kinds) if self._rng.random() < self._rate else None
        if fault in _STATUSES:
            self.injected.append(fault)
            status = _STATUSES[fault]
            raise ModelError(f"an injected HTTP {status}", status=status, retry_after=1 if status == 429 else None)

        response = await whole_reply(self._model, dataclasses.replace(request, stream=False))
        has_calls = any(isinstance(part, ToolCall) for part in response.parts)
        if fault and (has_calls or fault not in _OF_CALLS):
            self.injected.append(fault)
            response = _spoiled(response, fault, request.messages)

        events = list(as_events(response, stream=request.stream))
        if fault == "cut-stream":
            events = events[: self._rng.randrange(len(events))]
        for event in events:
            yield event
        if fault == "cut-stream":
            raise ModelError("an injected cut of the connection", retryable=True)


def _spoiled(response: ModelResponse, fault: str, earlier: Sequence[Message]) -> ModelResponse:
    if fault == "refusal":
        return replace(response, parts=(Text("I cannot help with that."),), finish_reason="content-filter")
    if fault == "empty":
        return replace(response, parts=())
    if fault == "truncated":
        return replace(response, parts=tuple(_halved(part) for part in response.parts), finish_reason="length")
    parts = [_spoiled_call(part, fault, earlier) if isinstance(part, ToolCall) else part for part in response.parts]
    return replace(response, parts=tuple(parts))


def _halved(part: Part) -> Part:
    return Text(part.text[: len(part.text) // 2]) if isinstance(part, Text) else part


def _spoiled_call(call: ToolCall, fault: str, earlier: Sequence[Message]) -> ToolCall:
    match fault:
        case "broken-arguments":
            return replace(call, args={}, invalid_args=dumps(call.args)[:-1])
        case "wrong-arguments":
            names = list(call.args) or ["unexpected"]
            return replace(call, args={name: [[None]] for name in names})
        case "unknown-tool":
            return replace(call, tool_name=f"{call.tool_name}_v2")
        case "repeated-id":
            used_ids = (each.tool_call_id for message in earlier for each in message.tool_calls)
            return replace(call, tool_call_id=next(used_ids, "repeated"))
    return call
