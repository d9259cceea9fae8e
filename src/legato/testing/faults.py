"""The faults that providers really have, for any model."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import AsyncIterator, Sequence
from typing import Any

from msgspec.structs import replace

from legato._checks import as_list, check_number, parse_choice
from legato._json import dumps
from legato.errors import ModelError
from legato.messages import Message, Part, Text, ToolCall
from legato.models import Model, ModelEvent, ModelRequest, ModelResponse
from legato.models.resolve import OneModel, name_of, parse_models, whole_reply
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
        self._model, self._rng, self._rate, self._kinds = model, rng, rate, kinds

    async def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        """Yield the model's reply, or what a fault makes of it."""
        fault = self._rng.choice(self._kinds) if self._rng.random() < self._rate else None
        if fault and (status := _STATUSES.get(fault)):
            self.injected.append(fault)
            raise ModelError(f"an injected HTTP {status}", status=status, retry_after=1 if status == 429 else None)
        response = await whole_reply(self._model, dataclasses.replace(request, stream=False))
        if fault and (fault not in _OF_CALLS or any(isinstance(part, ToolCall) for part in response.parts)):
            self.injected.append(fault)
            response = _spoiled(response, fault, request.messages)
        events = list(as_events(response, stream=request.stream))
        for event in events[: self._rng.randrange(len(events))] if fault == "cut-stream" else events:
            yield event
        if fault == "cut-stream":
            raise ModelError("an injected cut of the connection", retryable=True)


def _spoiled(response: ModelResponse, fault: str, earlier: Sequence[Message]) -> ModelResponse:
    used = next((call.tool_call_id for message in earlier for call in message.tool_calls), "repeated")

    def spoil(part: Part) -> Part:
        if isinstance(part, Text) and fault == "truncated":
            return Text(part.text[: len(part.text) // 2])
        if not isinstance(part, ToolCall):
            return part
        changes: dict[str, dict[str, Any]] = {
            "broken-arguments": {"args": {}, "invalid_args": dumps(part.args)[:-1]},
            "wrong-arguments": {"args": {name: [[None]] for name in part.args or ["unexpected"]}},
            "unknown-tool": {"tool_name": f"{part.tool_name}_v2"},
            "repeated-id": {"tool_call_id": used},
        }
        return replace(part, **changes.get(fault, {}))

    if fault == "refusal":
        return replace(response, parts=(Text("I cannot help with that."),), finish_reason="content-filter")
    parts = () if fault == "empty" else tuple(map(spoil, response.parts))
    return replace(response, parts=parts, finish_reason="length" if fault == "truncated" else response.finish_reason)
