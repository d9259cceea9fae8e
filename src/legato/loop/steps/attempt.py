"""One attempt at a reply: one request to one model, and the guards on what comes back."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from functools import partial

from msgspec.structs import replace

from legato._json import to_data
from legato.errors import AbortError, LegatoError, ModelError
from legato.loop.contracts.caps import PlannedRequest
from legato.loop.contracts.operations import ModelOperation, Reply
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import Step
from legato.loop.guards.gate import ReplyGate
from legato.loop.guards.stages import guard_reply
from legato.loop.parts.ledger import Cap
from legato.loop.state import Run
from legato.messages import Message, Text, ToolCall
from legato.messages.tokens import message_tokens, text_tokens
from legato.models import Model, ModelRequest, ModelResponse, Usage
from legato.models.contract import name_of
from legato.models.estimates import completed_usage, expected_usage
from legato.models.prices import Charge

_NO_TOKENS = Usage()
_UNFINISHED = {
    "length": "The reply was cut off at a token limit.",
    "content-filter": "The model refused, or the provider filtered its reply.",
}
_enclosing_request: ContextVar[PlannedRequest | None] = ContextVar("legato_request", default=None)


class Attempt:
    """One request. It has to pass every cap above its run, and whatever comes of it, its tokens are counted."""

    def __init__(self, run: Run, model: Model, request: ModelRequest) -> None:
        self.model_name = name_of(model)
        self.gate = ReplyGate(run, run.pipeline, run.exits, is_json=request.output is not None)
        self._run = run
        self._model = model
        self._request = request
        self._planned: PlannedRequest | None = None
        self._received_texts: list[str] = []
        self._usage: Usage | None = None

    def make(self, observable_prompt: Sequence[Message]) -> Awaitable[Reply]:
        """Send the request, and give the reply as its guards leave it."""
        operation = ModelOperation(self.model_name, request=self._request, prompt=observable_prompt)
        if caps := self._run.ledger.caps_in_force():
            return self._make_under(caps, operation)
        return self._run.perform(operation, partial(self._ask, operation))

    async def _make_under(self, caps: Sequence[Cap], operation: ModelOperation) -> Reply:
        run = self._run
        estimate = Charge(self.model_name, expected_usage(self._request), run.price_of(self.model_name))
        enclosing = _enclosing_request.get()
        planned = PlannedRequest(estimate, is_nested=enclosing is not None and not enclosing.has_ended)
        self._planned = planned
        token = _enclosing_request.set(planned)
        try:
            await run.ledger.pass_caps(caps, planned)
            return await run.perform(operation, partial(self._ask, operation))
        finally:
            _enclosing_request.reset(token)
            await planned.end(None)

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
            usage=self._usage or _NO_TOKENS,
            model=self.model_name,
            attempts=attempts,
            warnings=[],
        )
        transcript.add_step(step)

    async def _ask(self, operation: ModelOperation) -> Reply:
        run = self._run
        run.is_cut_off = False
        try:
            response = await self._receive()
        except BaseException as error:
            await self._count(operation, self._usage_before(error))
            raise
        usage = await self._count(operation, self._usage_of(response))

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

    def _usage_of(self, response: ModelResponse) -> Usage:
        if response.usage.total_tokens:
            return response.usage
        return completed_usage(response.usage, self._request, message_tokens([Message("assistant", response.parts)]))

    def _usage_before(self, error: BaseException) -> Usage:
        """The usage of a request that gave no whole reply. Only a request that was never taken on is free."""
        report = self._request.report
        reported = report.usage or _NO_TOKENS
        was_stopped = isinstance(error, Trip | AbortError) or not isinstance(error, Exception)
        was_cut = isinstance(error, ModelError) and (error.timed_out or (report.was_accepted and error.status is None))
        if not (was_stopped or was_cut or self._received_texts):
            return reported
        return completed_usage(reported, self._request, text_tokens("".join(self._received_texts)))

    async def _count(self, operation: ModelOperation, tokens: Usage) -> Usage:
        usage = self._usage = replace(tokens, requests=tokens.requests + 1)
        operation.charge = self._run.charge(self.model_name, usage)
        if self._planned:
            if usage.estimated_requests:
                self._run.warn(f"{self.model_name} did not report its tokens, so caps count an estimate.", logged=False)
            await self._planned.end(operation.charge)
        return usage

    async def _receive(self) -> ModelResponse:
        gate = self.gate
        response = None
        events = self._model.respond(self._request)
        try:
            async for event in events:
                if isinstance(event, ModelResponse):
                    response = event
                    continue
                self._received_texts.append(event.text)
                if gate.is_live and gate.take(event):
                    await gate.catch_up()
        except (LegatoError, Trip, AssertionError):  # A scripted model in a test raises AssertionError.
            raise
        except Exception as error:
            self._run.raise_if_cancelled(error)
            is_transient = isinstance(error, ConnectionError | TimeoutError)
            said = f"{self.model_name} raised {type(error).__name__}: {error}"
            raise ModelError(said, retryable=is_transient, timed_out=isinstance(error, TimeoutError)) from error
        finally:
            if hasattr(events, "aclose"):
                await events.aclose()
        if response is None:
            raise ModelError(f"{self.model_name} ended without a ModelResponse.")
        return response
