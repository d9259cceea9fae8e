"""Getting one step's reply: retries, fallback to the next model, and the guards on each attempt."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from legato._json import to_data
from legato.errors import LegatoError, ModelError
from legato.messages import Message, Text, ToolCall
from legato.messages.pairing import pair_calls, rename_calls, unused_id
from legato.models import Model, ModelRequest, ModelResponse, Usage
from legato.models.contract import ModelFinish
from legato.models.resolve import name_of
from legato.run.contracts.processor import Trip
from legato.run.contracts.result import Step, Tripwire
from legato.run.contracts.runtime import Operation
from legato.run.gate import Gate
from legato.run.pipeline import as_message, as_messages
from legato.run.state import Run

_ONE_REQUEST = Usage(requests=1)
_UNFINISHED = {
    "length": "The reply was cut off at a token limit.",
    "content-filter": "The model refused, or the provider filtered its reply.",
}


class Choice(NamedTuple):
    """Whether the model may, or must, call tools in this step."""

    mode: str
    tool: str | None = None
    offer_tools: bool = True

    def is_met_by(self, calls: Sequence[ToolCall]) -> bool:
        """Whether these calls release a forced choice."""
        return self.mode == "required" and any(self.tool in (None, call.tool_name) for call in calls)


class Reply(Struct, frozen=True):
    """A model's reply, after its guards."""

    message: Message
    finish_reason: ModelFinish
    usage: Usage
    model: str
    warnings: list[str]
    raw_finish_reason: str | None
    schema_needs_own_step: bool
    request: Any
    attempts: int = 1

    def as_step(self, number: int) -> Step:
        """The step that this reply begins."""
        goes_on = self.finish_reason == "paused" or self.message.tool_calls
        finish: Any = "tool-calls" if goes_on else self.finish_reason
        details = self.usage, self.model, self.attempts, self.warnings, self.raw_finish_reason, self.request
        return Step(number, self.message, [], finish, *details)


async def next_reply(run: Run, choice: Choice, aside: Sequence[Message] = ()) -> Reply:
    """The model's next reply. `aside` is added to this prompt only."""
    return await run.perform(_REPLY, partial(_first_to_answer, run, choice, aside))


_REPLY = Operation("reply", "reply", Reply)


async def _first_to_answer(run: Run, choice: Choice, aside: Sequence[Message]) -> Reply:
    plan, attempts, models = run.plan, 0, list(run.models)
    run.retries = 0
    while True:
        run.signal.raise_if_aborted()
        request = await _request(run, choice, aside)
        gate, name = Gate(run), name_of(models[0])
        attempts += 1
        try:
            reply = await run.perform(
                Operation("model", name, subject=request), partial(_ask, gate, models[0], request)
            )
        except Trip as trip:
            if not trip.retry or gate.delivered or run.retries >= plan.guard_retries:
                raise
            complaint = f"Your last reply was rejected: {trip.tripwire.reason}\nWrite it again without that fault."
            aside = [*aside, Message("user", (Text(complaint),))]
        except BaseException as error:
            if gate.delivered:  # two attempts are never joined, so the caller keeps this one as far as it came
                gate.keep_delivered(name, attempts, failed=isinstance(error, ModelError))
            if gate.delivered or not isinstance(error, ModelError):
                raise
            if run.retries >= plan.error_retries or not await plan.pipeline.wants_retry(run, error):
                del models[0]
                if not models:
                    error.args = (f"{error}{_giving_up(error, attempts)}",)
                    raise
                run.warn(f"{name} failed ({error.status or 'no status'}), so {name_of(models[0])} was tried next.")
                run.retries = -1
        else:
            return await _accept(run, replace(reply, attempts=attempts), gate)
        run.retries += 1


def _giving_up(error: ModelError, attempts: int) -> str:
    wait = f" The provider asks for a wait of {error.retry_after:g} s." if error.retry_after else ""
    return wait + (f" Gave up after {attempts} attempts." if attempts > 1 else "")


async def _request(run: Run, choice: Choice, aside: Sequence[Message]) -> ModelRequest:
    plan = run.plan
    messages = [*run.system, *run.conversation, *aside]
    if "process_input_step" in plan.pipeline:
        messages = pair_calls(await plan.pipeline.apply(run, "process_input_step", messages, as_messages), set())
        if all(message.role == "system" for message in messages):
            raise Trip(Tripwire("the input processors left no message to answer", "input_processors"))
    return ModelRequest(
        messages,
        tuple(run.tools.values()) if choice.offer_tools else (),
        run.provider_tools if choice.offer_tools else (),
        choice.mode,
        choice.tool,
        plan.settings,
        plan.provider_options,
        plan.headers,
        plan.output.schema if plan.output and not plan.output.model else None,
        run.sink is not None,
        run.memo,
    )


async def _ask(gate: Gate, model: Model, request: ModelRequest) -> Reply:
    """One attempt: the request, and the guards on its reply."""
    run, name = gate.run, name_of(model)
    usage = _ONE_REQUEST
    try:
        response = await _receive(gate, model, request)
        usage = replace(response.usage, requests=response.usage.requests + 1)
    finally:
        run.charge(name, usage)
    message = await gate.close(run.new_message("assistant", response.parts))
    if "process_output_step" in run.plan.pipeline:
        message = await run.plan.pipeline.apply(run, "process_output_step", message, as_message)
    finish = "length" if run.cut_off else response.finish_reason
    warnings = list(response.warnings)
    if finish in _UNFINISHED:
        calls = " Its tool calls were not run." if message.tool_calls else ""
        warnings.append(_UNFINISHED[finish] + calls)
        message = message.with_parts(part for part in message.parts if type(part) is not ToolCall)
    elif not message.parts:
        warnings.append("The model's reply was empty.")
    sent = to_data(response.request_body) if run.plan.keep_requests else None
    return Reply(
        message, finish, usage, name, warnings, response.raw_finish_reason, response.schema_needs_own_step, sent
    )


async def _receive(gate: Gate, model: Model, request: ModelRequest) -> ModelResponse:
    response = None
    events = model.respond(request)
    try:
        async for event in events:
            if type(event) is ModelResponse:
                response = event
            elif gate.live and gate.take(event):  # type: ignore[arg-type]
                await gate.catch_up()
    except (LegatoError, Trip, AssertionError):
        raise
    except Exception as error:
        gate.run.raise_if_cancelled(error)
        passing = isinstance(error, ConnectionError | TimeoutError)
        raise ModelError(f"{name_of(model)} raised {type(error).__name__}: {error}", retryable=passing) from error
    finally:
        if hasattr(events, "aclose"):
            await events.aclose()
    if response is None:
        raise ModelError(f"{name_of(model)} ended without a ModelResponse.")
    return response


async def _accept(run: Run, reply: Reply, gate: Gate) -> Reply:
    """Give each call an id of its own, and show the caller whatever the guards held back."""
    message = reply.message
    for warning in reply.warnings:
        run.warn(warning, logged=False)
    gate.release(message)
    if given := [call.tool_call_id for call in message.tool_calls]:
        if not all(given) or len(set(given)) < len(given) or not run.call_ids.isdisjoint(given):
            taken, ids = set(run.call_ids), []
            for call_id in given:
                ids.append(unused_id(call_id or f"call_{run.key[:12]}", taken))
                taken.add(ids[-1])
            message = rename_calls(message, ids)
        if run.turn:
            message = await run.turn.reserve_ids(message)
    return replace(reply, message=message)
