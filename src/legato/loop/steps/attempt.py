"""One attempt at a reply: one request to one model, and the guards on what comes back."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from functools import partial

from msgspec.structs import replace

from legato._json import to_data
from legato.errors import LegatoError, ModelError
from legato.loop.contracts.operations import ModelOperation, Reply
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import Step
from legato.loop.guards.gate import ReplyGate
from legato.loop.guards.stages import guard_reply
from legato.loop.state import Run
from legato.messages import Message, Text, ToolCall
from legato.models import Model, ModelRequest, ModelResponse, Usage
from legato.models.contract import name_of

_NO_TOKENS = Usage()
_UNFINISHED = {
    "length": "The reply was cut off at a token limit.",
    "content-filter": "The model refused, or the provider filtered its reply.",
}


class Attempt:
    """One request. Whatever comes of it, its tokens are counted."""

    def __init__(self, run: Run, model: Model, request: ModelRequest) -> None:
        self.model_name = name_of(model)
        self.gate = ReplyGate(run, run.pipeline, run.exits, is_json=request.output is not None)
        self._run = run
        self._model = model
        self._request = request

    def make(self, observable_prompt: Sequence[Message]) -> Awaitable[Reply]:
        """Send the request, and give the reply as its guards leave it."""
        operation = ModelOperation(self.model_name, request=self._request, prompt=observable_prompt)
        return self._run.perform(operation, partial(self._ask, operation))

    def keep_delivered_text(self, attempts: int, *, has_failed: bool) -> None:
        """Record as a step what the reader was given of a reply that never ended."""
        text = self.gate.delivered_text
        if not text:
            return
        transcript = self._run.transcript
        message = transcript.new_message("assistant", [Text(text)])
        step = Step(
            number=self._run.step_number,
            message=replace(message, metadata={"interrupted": True}),
            tool_results=[],
            finish_reason="error" if has_failed else "aborted",
            usage=self._request.report.usage or _NO_TOKENS,
            model=self.model_name,
            attempts=attempts,
            warnings=[],
        )
        transcript.add_step(step)

    async def _ask(self, operation: ModelOperation) -> Reply:
        run = self._run
        run.is_cut_off = False
        response = None
        try:
            response = await self._receive()
        finally:
            reported = response.usage if response else self._request.report.usage or _NO_TOKENS
            usage = replace(reported, requests=reported.requests + 1)
            operation.charge = run.charge(self.model_name, usage)

        message = await self.gate.close(run.transcript.new_message("assistant", response.parts))
        if run.pipeline.process_output_step:
            message = await guard_reply(run, run.pipeline, message)

        finish_reason = "length" if run.is_cut_off else response.finish_reason
        warnings = list(response.warnings)
        if finish_reason in _UNFINISHED:
            about_calls = " Its tool calls were not run." if message.tool_calls else ""
            warnings.append(_UNFINISHED[finish_reason] + about_calls)
            message = message.with_parts(part for part in message.parts if type(part) is not ToolCall)
        elif not message.parts:
            warnings.append("The model's reply was empty.")
        return Reply(
            message=message,
            finish_reason=finish_reason,
            usage=usage,
            model=self.model_name,
            warnings=warnings,
            raw_finish_reason=response.raw_finish_reason,
            schema_needs_own_step=response.schema_needs_own_step,
            request=to_data(response.request_body) if run.plan.keep_requests else None,
        )

    async def _receive(self) -> ModelResponse:
        gate = self.gate
        response = None
        events = self._model.respond(self._request)
        try:
            async for event in events:
                if isinstance(event, ModelResponse):
                    response = event
                elif gate.is_live and gate.take(event):
                    await gate.catch_up()
        except (LegatoError, Trip, AssertionError):  # A scripted model in a test raises AssertionError.
            raise
        except Exception as error:
            self._run.raise_if_cancelled(error)
            is_transient = isinstance(error, ConnectionError | TimeoutError)
            said = f"{self.model_name} raised {type(error).__name__}: {error}"
            raise ModelError(said, retryable=is_transient) from error
        finally:
            if hasattr(events, "aclose"):
                await events.aclose()
        if response is None:
            raise ModelError(f"{self.model_name} ended without a ModelResponse.")
        return response
