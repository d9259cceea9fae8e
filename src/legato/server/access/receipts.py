"""Receipts prove that this server produced a tool's result, when a client keeps the conversation.

A receipt is a signature over the caller, the call and what the model reads of the result. Each wire format hands it to
the client in a place that the client sends back. Its position does not matter, so one search of a body finds them all.
"""

from __future__ import annotations

import dataclasses
import hmac
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeVar

from msgspec.structs import replace

from legato._json import loads
from legato.loop.config.plan import Plan
from legato.loop.contracts.events import Event, StepFinish
from legato.loop.contracts.pause import Approve, Decisions, Pause
from legato.loop.contracts.result import Result
from legato.loop.steps.call import DENIED
from legato.messages import Message, Part, ToolCall, ToolResult
from legato.messages.provider_data import pieces_of
from legato.server.access.secret import signing_key

PartT = TypeVar("PartT", bound=Part)

_OWN_DATA = "legato"
_PREFIX = "receipt1_"
_RECEIPT = re.compile(_PREFIX.encode() + rb"[0-9a-f]{32}")


def receipt_of(part: Part) -> str | None:
    """The receipt that a `Signer` has put on a part."""
    return part.data_for(_OWN_DATA).get("receipt")


class Signer:
    """Puts receipts on what one run gives its client."""

    def __init__(self, plan: Plan, pauses: Iterable[Pause], decisions: Decisions) -> None:
        self._plan = plan
        self._calls = {call.tool_call_id: call for call in _resumed_calls(pauses, decisions)}

    def event(self, event: Event) -> Event:
        """The next event, with its receipts."""
        if isinstance(event, ToolCall | ToolResult):
            return self._part(event)
        if isinstance(event, StepFinish):
            return StepFinish(replace(event.step, message=self._message(event.step.message)))
        return event

    def result(self, result: Result[Any]) -> Result[Any]:
        """The result, with receipts in its messages."""
        return dataclasses.replace(result, messages=self.messages(result.messages))

    def messages(self, messages: Iterable[Message]) -> list[Message]:
        """The messages, with their receipts."""
        return [self._message(message) for message in messages]

    def _message(self, message: Message) -> Message:
        return message.with_parts(map(self._part, message.parts))

    def _part(self, part: PartT) -> PartT:
        if isinstance(part, ToolCall):
            self._calls[part.tool_call_id] = part
        if isinstance(part, ToolResult) and (call := self._calls.get(part.tool_call_id)):
            facts = _denial(call) if part.outcome == "denied" else _outcome(call, part)
        elif not (facts := _pieces(part)):
            return part
        own = {_OWN_DATA: {"receipt": _receipt(self._plan, facts)}}
        return replace(part, provider_data={**(part.provider_data or {}), **own})


def _resumed_calls(pauses: Iterable[Pause], decisions: Decisions) -> Iterator[ToolCall]:
    """The calls that a leg answers though an earlier leg made them, with the arguments that they run with."""
    for pause in pauses:
        decision = decisions.get(pause.call.tool_call_id)
        if isinstance(decision, Approve) and decision.args is not None:
            yield replace(pause.call, args=dict(decision.args))
        else:
            yield pause.call


class Receipts:
    """The receipts in a request's body."""

    def __init__(self, plan: Plan, body: bytes) -> None:
        self._plan = plan
        self._found = {receipt.decode() for receipt in _RECEIPT.findall(body)}

    def proven_result(self, call: ToolCall, result: ToolResult) -> ToolResult | None:
        """The result as this server gave it for the call, or None if no receipt shows that it did."""
        if result.is_error and self._has(_denial(call)):  # Only the reason is the user's to choose.
            text = result.text if result.text.startswith(DENIED) else DENIED
            return ToolResult(call.tool_call_id, call.tool_name, text, is_error=True, outcome="denied")
        for reading in _readings(result):
            if self._has(_outcome(call, reading)):
                return reading
        return None

    def prove_pieces(self, part: Part) -> bool:
        """Whether the provider's own blocks in a part, such as the results of its search, came from this server."""
        facts = _pieces(part)
        return not facts or self._has(facts)

    def _has(self, facts: Sequence[object]) -> bool:
        return bool(self._found) and _receipt(self._plan, facts) in self._found


def without_receipt(part: PartT) -> PartT:
    """The part as the model gets it."""
    if not part.provider_data or _OWN_DATA not in part.provider_data:
        return part
    rest = {name: data for name, data in part.provider_data.items() if name != _OWN_DATA}
    return replace(part, provider_data=rest or None)


def _readings(result: ToolResult) -> Iterator[ToolResult]:
    """Some formats carry a result only as JSON text."""
    yield result
    if isinstance(result.output, str) and result.model_output is None:
        with suppress(ValueError):
            yield replace(result, output=loads(result.output))


def _outcome(call: ToolCall, result: ToolResult) -> list[object]:
    read = result.output if result.model_output is None else result.model_output
    files = [[file.as_url, file.filename] for file in result.files]
    return ["result", call.tool_name, call.args, read, result.is_error, files]


def _denial(call: ToolCall) -> list[object]:
    return ["denial", call.tool_name, call.args]


def _pieces(part: Part) -> list[object]:
    pieces = pieces_of(part.provider_data)
    return ["pieces", pieces] if pieces else []


def _receipt(plan: Plan, facts: Sequence[object]) -> str:
    thread = [plan.thread.resource, plan.thread.thread] if plan.thread else None
    signed = json.dumps(_as_in_javascript([plan.agent_name, thread or plan.resource, *facts]), sort_keys=True)
    return _PREFIX + hmac.new(signing_key(), signed.encode(), "sha256").hexdigest()[:32]


def _as_in_javascript(value: Any) -> Any:
    """A browser has one kind of number: it sends 1.0 back as 1, and rounds whole numbers above 2^53."""
    if isinstance(value, dict):
        return {str(key): _as_in_javascript(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_in_javascript(item) for item in value]
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return float(Decimal(value)) or 0.0
    return value
