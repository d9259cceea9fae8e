"""Getting one reply: retries on one model, and then the next model."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from legato._json import dumps
from legato.errors import CredentialsError, ModelError
from legato.loop.config.plan import ToolChoice
from legato.loop.contracts.operations import Reply, ReplyOperation
from legato.loop.contracts.processor import Trip, aside_id
from legato.loop.guards.gate import ReplyGate
from legato.loop.guards.stages import NOTHING_LEFT, guard_prompt, wants_retry
from legato.loop.parts.agent import StepPlan
from legato.loop.state import Run
from legato.loop.steps.attempt import Attempt
from legato.messages import Message, Text
from legato.messages.pairing import pair_calls
from legato.messages.parts import Role, new_id
from legato.models import Model, ModelRequest, ReasoningDelta, TextDelta
from legato.models.contract import name_of
from legato.models.fitting.refusals import may_be_about_files, without_files


def next_reply(run: Run, step: StepPlan, choice: ToolChoice, asides: Sequence[Message] = ()) -> Awaitable[Reply]:
    """The model's next reply. `asides` are added to the prompt for this reply only."""
    find = _ReplySearch(run, step, choice, asides).find
    return _find_or_replay(run, find) if run.runtime.is_durable else run.perform(ReplyOperation(), find)


async def _find_or_replay(run: Run, find: Callable[[], Awaitable[Reply]]) -> Reply:
    """A reader gets the reasoning and the text of a stored reply in one piece each."""
    operation = ReplyOperation()
    reply = await run.perform(operation, find)
    if operation.started_at is None:
        if reply.message.reasoning:
            run.exits.emit(ReasoningDelta(reply.message.reasoning))
        if reply.message.text:
            run.exits.emit(TextDelta(reply.message.text))
    return reply


def aside(role: Role, text: str) -> Message:
    """A message for one prompt, which is never stored."""
    return Message(role, (Text(text),), aside_id(new_id()))


class _GaveUp(Exception):
    """One model has failed for good, and nothing of its reply has been shown, so the next model may be tried."""

    def __init__(self, error: ModelError) -> None:
        self.error = error


class _ReplySearch:
    """Keeps promise 6. Retries for errors and retries for guards are counted apart, for each model."""

    def __init__(self, run: Run, step: StepPlan, choice: ToolChoice, asides: Sequence[Message]) -> None:
        self._run = run
        self._step = step
        self._choice = choice
        self._asides = list(asides)
        self._rejected_ids: set[str] = set()
        self._attempts = 0
        self._earlier_summary = run.transcript.summary

    async def find(self) -> Reply:
        models = self._step.models
        for index, model in enumerate(models):
            try:
                return await self._ask_with_retries(model)
            except _GaveUp as gave_up:
                error = gave_up.error
            if index + 1 < len(models):
                self._warn_of_fallback(model, error, models[index + 1])
        error.args = (f"{error}{self._last_words(error)}",)
        raise error

    async def _ask_with_retries(self, model: Model) -> Reply:
        run = self._run
        run.guard_retries = 0
        error_retries = 0
        while True:
            run.signal.raise_if_aborted()
            request = await self._request(model)
            attempt = Attempt(run, model, request)
            self._attempts += 1
            try:
                reply = await attempt.make(self._observable(request.messages))
            except Trip as trip:
                has_retries_left = run.guard_retries < (run.plan.max_processor_retries or 0)
                if not trip.retry or attempt.gate.has_delivered or not has_retries_left:
                    raise
                self._ask_to_mend(trip)
                run.guard_retries += 1
            except BaseException as error:
                if attempt.gate.has_delivered:  # Two attempts are never joined, so this one stands as far as it came.
                    attempt.keep_delivered_text(self._attempts, has_failed=isinstance(error, ModelError))
                    raise
                if not isinstance(error, ModelError):
                    raise
                if await self._should_retry(error, error_retries):
                    error_retries += 1
                elif self._may_do_without_files(model, error, request.messages):
                    self._leave_out_files(model, error)
                else:
                    raise _GaveUp(error) from None
            else:
                return await self._accept(reply, attempt.gate)

    async def _should_retry(self, error: ModelError, retries: int) -> bool:
        run = self._run
        if retries >= run.plan.error_retry_cap or isinstance(error, CredentialsError):
            return False
        return await wants_retry(run, run.pipeline, error, retries)

    async def _request(self, model: Model) -> ModelRequest:
        run, step, choice = self._run, self._step, self._choice
        messages = [*step.system_messages(run.transcript.system), *run.transcript.conversation, *self._asides]
        if run.pipeline.process_input_step:
            messages = pair_calls(await guard_prompt(run, run.pipeline, messages), set())
            if all(message.role == "system" for message in messages):
                raise Trip(NOTHING_LEFT)
        if run.models_refusing_files and name_of(model) in run.models_refusing_files:
            messages = self._without_files(messages)
        output = run.plan.output
        return ModelRequest(
            messages=messages,
            tools=tuple(step.tools.values()) if choice.offers_tools else (),
            provider_tools=step.provider_tools if choice.offers_tools else (),
            tool_choice=choice.mode,
            required_tool=choice.tool_name,
            settings=step.settings,
            provider_options=step.provider_options,
            headers=step.headers,
            output=output.schema if output and not output.model else None,
            stream=run.exits.wants_pieces,
            memo=run.adapter_memo,
        )

    def _may_do_without_files(self, model: Model, error: ModelError, prompt: Sequence[Message]) -> bool:
        """A stored file that is refused would fail every later turn too. A model that can read it is tried first."""
        is_last_hope = model is self._step.models[-1] and name_of(model) not in self._run.models_refusing_files
        return is_last_hope and may_be_about_files(error) and self._without_files(prompt) != list(prompt)

    def _leave_out_files(self, model: Model, error: ModelError) -> None:
        name = name_of(model)
        self._run.models_refusing_files.add(name)
        self._run.warn(
            f"{name} refused a prompt with files ({error.status}), "
            "so it got notes in place of the files from tools and from earlier turns."
        )

    def _without_files(self, prompt: Sequence[Message]) -> list[Message]:
        """The files that the caller has just sent stay, since the caller can still mend those."""
        given = [*self._run.plan.context, *self._run.transcript.input]
        return without_files(prompt, kept_ids={message.id for message in given if message.role == "user"})

    def _observable(self, prompt: Sequence[Message]) -> Sequence[Message]:
        if not self._rejected_ids:
            return prompt
        return [message for message in prompt if message.id not in self._rejected_ids]

    def _ask_to_mend(self, trip: Trip) -> None:
        """Show the model the reply that a guard rejected, and the guard's reason."""
        if trip.rejected and (text := _as_text(trip.rejected)):
            shown = aside("assistant", text)
            self._rejected_ids.add(shown.id)
            self._asides.append(shown)
        complaint = f"Your last reply was rejected: {trip.tripwire.reason}\nWrite it again without that fault."
        self._asides.append(aside("user", complaint))

    async def _accept(self, reply: Reply, gate: ReplyGate) -> Reply:
        """Show the reader what the guards held back, and give each call an id of its own."""
        run = self._run
        for warning in reply.warnings:
            run.warn(warning, logged=False)
        message = reply.message
        gate.release(message)
        if message.tool_calls:
            message = run.transcript.with_unique_call_ids(message)
            if run.thread:
                message = await run.thread.turn.reserve_ids(message)
        summary = None if run.transcript.summary is self._earlier_summary else run.transcript.summary
        return replace(reply, message=message, attempts=self._attempts, summary=summary)

    def _warn_of_fallback(self, model: Model, error: ModelError, next_model: Model) -> None:
        cause = "no credentials" if isinstance(error, CredentialsError) else error.status or "no status"
        self._run.warn(f"{name_of(model)} failed ({cause}), so {name_of(next_model)} was tried next.")

    def _last_words(self, error: ModelError) -> str:
        words = ""
        if error.retry_after:
            words += f" The provider asks for a wait of {error.retry_after:g} s."
        if self._attempts > 1:
            words += f" Gave up after {self._attempts} attempts."
        return words


def _as_text(message: Message) -> str:
    """A reply in words. Its calls were not run, and a provider refuses a call that has no result."""
    lines = [message.text.strip()]
    lines += [f"(Call of {call.tool_name} with {dumps(call.args)})" for call in message.tool_calls]
    return "\n".join(lines).strip()
