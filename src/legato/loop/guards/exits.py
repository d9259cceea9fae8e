"""`Exits`: the one object through which anything leaves a run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence

from legato._tasks import log
from legato.loop.config.pipeline import Pipeline
from legato.loop.contracts.events import (
    ApprovalRequest,
    ChildEvent,
    Event,
    Handoff,
    MessageReceived,
    Sink,
    StepFinish,
    StepStart,
)
from legato.loop.contracts.result import Step
from legato.loop.parts.transcript import Transcript
from legato.messages import Message, Part, ToolCall, ToolResult
from legato.messages.parts import Outcome
from legato.models import ReasoningDelta, TextDelta

WITHHELD = "The tool ran, but its result is withheld."
_ERROR_WITHHELD = "The call did not succeed; the details are withheld."

StepCallback = Callable[[Step], Awaitable[None]]


class Exits:
    """Keeps promise 5: events, callbacks, storage, results, logs and observers all get a run's text from here.

    Most guards check each reply and tool result before it enters the transcript. A guard with `process_output_result`
    checks the transcript only at the end. Until then the new messages are *unchecked*, and are given to nobody. If
    that guard cannot check the stream either, the run is also *held*: it shows no event and calls no callback.
    """

    def __init__(self, transcript: Transcript, parent: Exits | None, *, is_helper: bool) -> None:
        self._transcript = transcript
        self._sink: Sink | None = None
        self.wants_pieces = False
        """Whether a reader wants each reply piece by piece, as the model writes it."""
        self._parent = parent
        self._is_helper = is_helper
        self._guards_output = False
        self._first_unchecked_message: int | None = None
        self._first_held_step: int | None = None
        self._held_events: dict[int, list[Event]] = {}

    def connect(self, sink: Sink | None, *, wants_pieces: bool) -> None:
        """Send the run's events to `sink`."""
        self._sink = sink
        self.wants_pieces = wants_pieces and sink is not None

    def guard_with(self, pipeline: Pipeline) -> None:
        """From now on, let out only what this pipeline has passed."""
        self._guards_output = self._guards_output or pipeline.guards_output
        if pipeline.process_output_result and self._first_unchecked_message is None:
            self._first_unchecked_message = len(self._transcript.messages)
        if pipeline.holds_run and self._first_held_step is None:
            self._first_held_step = len(self._transcript.steps)

    @property
    def is_checked(self) -> bool:
        """Whether every message in the transcript has passed every guard."""
        return self._first_unchecked_message is None

    @property
    def is_streaming(self) -> bool:
        """Whether events reach a reader now."""
        return self._sink is not None and self._first_held_step is None

    # Events and callbacks

    def emit(self, event: Event) -> bool:
        """Show an event, unless the run is held. True means that the run should `wait_for_room`."""
        if self._sink is None:
            return False
        if self._first_held_step is None:
            return self._sink.put(event)
        if isinstance(event, Handoff | MessageReceived):  # The steps have no record from which to make these again.
            self._held_events.setdefault(len(self._transcript.steps), []).append(event)
        return False

    def announce(self, event: Event) -> None:
        """Show the run's first or last event, which even a held run does."""
        if self._sink:
            self._sink.put(event)

    async def wait_for_room(self) -> None:
        """Wait until a slow reader has caught up."""
        if self._sink:
            await self._sink.wait_for_room()

    async def finish_step(self, step: Step, callback: StepCallback | None) -> None:
        """Report a finished step to the reader and to `on_step_finish`, unless the run is held."""
        if self._first_held_step is not None:
            return
        if self._sink and self._sink.put(StepFinish(step)):
            await self._sink.wait_for_room()
        if callback:
            await callback(step)

    # Storage and results

    def unchecked_messages(self) -> list[Message]:
        """The messages that `process_output_result` has yet to see. They are for that stage alone."""
        if self._first_unchecked_message is None:
            return []
        later = self._transcript.messages[self._first_unchecked_message :]
        return [message for message in later if message.role != "user"]  # The input guards have checked those.

    def accept_checked(self, checked: Sequence[Message]) -> bool:
        """Put what the guards made of the unchecked messages in their place. Gives whether they changed anything."""
        by_id = {old.id: new for old, new in zip(self.unchecked_messages(), checked, strict=True)}
        self._first_unchecked_message = None
        return self._transcript.rewrite([by_id.get(message.id, message) for message in self._transcript.messages])

    def shown_call(self, call: ToolCall) -> ToolCall:
        """A call, as a record that it has started may hold it."""
        return call if self.is_checked else ToolCall(call.tool_call_id, call.tool_name, {})

    def release(self) -> Transcript:
        """The transcript, to store or to return. Of unchecked messages, only which tools ran is kept."""
        if not self.is_checked:
            self.accept_checked([_without_content(message) for message in self.unchecked_messages()])
        return self._transcript

    async def show_held_steps(self, callback: StepCallback | None) -> None:
        """Give the reader and the callback what was held back, now that the guards have passed it."""
        first_step = self._first_held_step
        if first_step is None:
            return
        transcript = self.release()
        self._first_held_step = None
        if first_step == 0 and transcript.messages:
            for result in transcript.messages[0].tool_results:  # These answer the calls that the run resumed.
                self.emit(result)
        calls = {call.tool_call_id: call for message in transcript.messages for call in message.tool_calls}
        for index in range(first_step, len(transcript.steps)):
            step = transcript.steps[index]
            self._show_held_events(index)
            for event in _events_of(step, calls):
                self.emit(event)
            if step is transcript.steps[-1]:
                self._ask_for_approvals()
            await self.finish_step(step, callback)
        self._show_held_events(len(transcript.steps))
        if not transcript.steps:
            self._ask_for_approvals()

    def _show_held_events(self, steps_before: int) -> None:
        for event in self._held_events.pop(steps_before, ()):
            self.emit(event)

    def _ask_for_approvals(self) -> None:
        for pause in self._transcript.pauses:
            for call in pause.pending:
                if call.needs_approval:
                    self.emit(ApprovalRequest(call))

    # Errors, logs and observers

    def shown_failure(self, result: ToolResult) -> ToolResult:
        """A failed call's result, as an exception may quote it."""
        if self.is_checked:
            return result
        return ToolResult(result.tool_call_id, result.tool_name, f"The tool {result.tool_name!r} failed.", True)

    def log_exception(self, what: str, error: Exception) -> None:
        """Log that `what` raised, with the exception's text and traceback only if the run's text may be shown."""
        if self.may_show_text:
            log.error("%s raised", what, exc_info=error)
        else:
            log.error("%s raised %s", what, type(error).__name__)

    @property
    def may_show_text(self) -> bool:
        """False in a guard's own model call, and while a guard here or in a run above has yet to see the text."""
        if not self.is_checked or self._is_helper:
            return False
        return self._parent is None or self._parent.may_show_child_text

    # Sub-agents. Their text has not passed this run's guards, so it leaves only where there are none.

    @property
    def may_show_child_text(self) -> bool:
        """Whether what a sub-agent says may leave without being this run's tool result first."""
        return not self._guards_output and self.may_show_text

    def sink_for_child(self, call_id: str) -> Sink | None:
        """Where the events of the sub-agent of this call go."""
        if self._sink is None or self._guards_output:
            return None
        return _ChildSink(self._sink, call_id)

    def shown_child_warning(self, warning: str) -> str:
        """A sub-agent's warning, as this run's warnings may quote it."""
        return "the text is withheld." if self._guards_output else warning


class _ChildSink:
    """Passes a sub-agent's events to its parent's reader."""

    def __init__(self, sink: Sink, call_id: str) -> None:
        self._sink = sink
        self._call_id = call_id

    def put(self, event: Event) -> bool:
        return self._sink.put(ChildEvent(self._call_id, event))

    async def wait_for_room(self) -> None:
        await self._sink.wait_for_room()


def _events_of(step: Step, calls: Mapping[str, ToolCall]) -> list[Event]:
    events: list[Event] = [StepStart(step.number)]
    if step.reasoning:
        events.append(ReasoningDelta(step.reasoning))
    if step.text:
        events.append(TextDelta(step.text))
    answered = [calls[result.tool_call_id] for result in step.tool_results if result.tool_call_id in calls]
    in_background = [call for call in answered if call not in step.tool_calls]
    return [*events, *step.tool_calls, *in_background, *step.tool_results]


def outcome_when_withheld(result: ToolResult) -> Outcome | None:
    """The `outcome` of the error result that stands in for this result."""
    return result.outcome if result.is_error else "done"


def _without_content(message: Message) -> Message:
    parts: list[Part] = []
    for part in message.parts:
        if type(part) is ToolCall:
            parts.append(ToolCall(part.tool_call_id, part.tool_name, {}))
        elif type(part) is ToolResult:
            note = _ERROR_WITHHELD if part.is_error else WITHHELD
            parts.append(ToolResult(part.tool_call_id, part.tool_name, note, part.is_error, outcome=part.outcome))
    return message.with_parts(parts)
