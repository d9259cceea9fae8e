"""What was said in a run: the prompt that it started from, and the messages, steps and pauses that it added."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from legato.loop.contracts.pause import Carryover, Pause
from legato.loop.contracts.result import Step
from legato.loop.contracts.summary import Summary
from legato.messages import Message, Part, ToolCall, ToolResult
from legato.messages.pairing import pair_calls, rename_calls, unused_id
from legato.messages.parts import Role
from legato.tools.searchable import found_after

RUN_ENDED = "the run ended first."
INTERRUPTED = "The call was interrupted, and its outcome is unknown: it may or may not have had its effect."


class Transcript:
    """Keeps promise 3 within a run: every call has an id of its own, and ends with one result or one pause.

    Other code reads the messages, steps and pauses, and changes them only through the methods.
    """

    def __init__(self, run_key: str) -> None:
        self._run_key = run_key
        self._call_ids: set[str] = set()
        self._undecided_ids: set[str] = set()
        self.is_open = False
        """Whether the prompt has been put together."""
        self.system: Sequence[Message] = ()
        """The system messages other than the agent's instructions."""
        self.opening: Sequence[Message] = ()
        """The conversation as it stood when the run began, with the input."""
        self.input: Sequence[Message] = ()
        """The new messages, after the input guards."""
        self.conversation: list[Message] = []
        """What the next prompt holds after its system messages."""
        self.messages: list[Message] = []
        """The assistant and tool messages that the run added."""
        self.steps: list[Step] = []
        self.pauses: list[Pause] = []
        self.summary: Summary | None = None
        """What compaction puts in the prompt in place of the conversation's early steps."""
        self.found_earlier: Sequence[str] = ()
        """The tools that searches found in the thread's earlier turns."""

    def open(self, system: Sequence[Message], opening: Sequence[Message], new_input: Sequence[Message]) -> None:
        """Set what the run starts from."""
        self.system = system
        self.opening = opening
        self.input = new_input
        self.conversation = list(opening)
        self.is_open = True

    def pair_calls(self, *, strict: bool) -> None:
        """Put each result directly after its call, and leave out the calls that have no result."""
        self.conversation = pair_calls(self.conversation, self._call_ids, strict=strict)

    def replace_input(self, guarded: Sequence[Message]) -> None:
        """Put `guarded` in place of the input, everywhere that the input stands."""
        self.replace_in_prompt(self.input, guarded)
        self.input = guarded

    def replace_in_prompt(self, old: Sequence[Message], new: Sequence[Message]) -> None:
        """Put `new` where the messages `old` stand in what the run started from."""
        old_ids = {message.id for message in old}
        self.system = _replace_run(self.system, old_ids, new)
        self.opening = _replace_run(self.opening, old_ids, new)
        self.conversation = _replace_run(self.conversation, old_ids, new)

    def amend_calls(self, calls: Sequence[ToolCall]) -> None:
        """Put these calls in place of the earlier run's calls that have the same ids."""
        by_id = {call.tool_call_id: call for call in calls}
        self.opening = _with_latest_calls_replaced(self.opening, by_id)
        self.conversation = _with_latest_calls_replaced(self.conversation, by_id)

    def new_message(self, role: Role, parts: Sequence[Part]) -> Message:
        """The run's next message. Its id is the same when a durable run is replayed."""
        if role == "tool" and self.messages and self.messages[-1].role != "user":
            return Message(role, tuple(parts), f"{self.messages[-1].id}-results")
        return Message(role, tuple(parts), message_id(self._run_key, len(self.messages)))

    def with_unique_call_ids(self, message: Message) -> Message:
        """`message`, with new ids for the calls whose ids are missing or already taken."""
        given = [call.tool_call_id for call in message.tool_calls]
        if all(given) and len(set(given)) == len(given) and self._call_ids.isdisjoint(given):
            return message
        taken = set(self._call_ids)
        unique = []
        for call_id in given:
            new_id = unused_id(call_id or f"call_{self._run_key[:12]}", taken)
            taken.add(new_id)
            unique.append(new_id)
        return rename_calls(message, unique)

    def add_step(self, step: Step) -> None:
        """Record a reply."""
        self.steps.append(step)
        if step.message.parts:
            self._add(step.message)
            for call in step.message.tool_calls:
                self._call_ids.add(call.tool_call_id)

    def add_calls(self, calls: Sequence[ToolCall]) -> None:
        """Record calls that the run has made by itself, for sub-agents in the background."""
        self._add(self.new_message("assistant", calls))

    def reserve_call_id(self, call_id: str) -> None:
        """Keep the model's calls from getting this id."""
        self._call_ids.add(call_id)

    def add_results(self, results: Sequence[ToolResult]) -> None:
        """Record the results of the latest step's calls or, before the first step, of the calls that were resumed."""
        if not results:
            return
        self._add(self.new_message("tool", results))
        if self.steps:
            self.steps[-1].tool_results.extend(results)

    def add_to_prompt(self, message: Message) -> None:
        """Show the model a message that is neither stored nor part of the result."""
        self.conversation.append(message)

    def add_sent(self, message: Message) -> None:
        """Record a message that the user sent while the run was under way."""
        self._add(message)

    @property
    def sent(self) -> list[Message]:
        """The messages that `add_sent` has recorded."""
        return [message for message in self.messages if message.role == "user" and message.parts]

    def replace_sent(self, guarded: Sequence[Message]) -> None:
        """Put these in place of the sent messages with their ids. The others stay, without content."""
        by_id = {message.id: message for message in guarded}
        changes = {message.id: by_id.get(message.id, message.with_parts(())) for message in self.sent}
        self.messages = [changes.get(message.id, message) for message in self.messages]
        conversation = [changes.get(message.id, message) for message in self.conversation]
        self.conversation = [message for message in conversation if message.parts or message.id not in changes]

    def add_pauses(self, pauses: Sequence[Pause]) -> None:
        """Record calls that this run has paused, for the first time or again."""
        self.pauses += pauses

    def add_undecided(self, pauses: Sequence[Pause]) -> None:
        """Record an earlier run's pauses that this run has left alone."""
        self.pauses += pauses
        self._undecided_ids.update(pause.call.tool_call_id for pause in pauses)

    def attach_to_pauses(self, carryover: Carryover) -> None:
        """Give every pause what the next run of the turn needs, since any of them may be answered first."""
        self.pauses = [replace(pause, carryover=carryover) for pause in self.pauses]

    def close_pauses(self) -> None:
        """Answer the calls that this run paused, because a run that ends early cannot be resumed.

        The undecided calls of an earlier run go on waiting, in the thread or in the state that has them.
        """
        own = [pause for pause in self.pauses if pause.call.tool_call_id not in self._undecided_ids]
        self.add_results([pause.unanswered(RUN_ENDED, "not-run") for pause in own])
        self.pauses = []

    def rewrite(self, messages: Sequence[Message]) -> bool:
        """Put `messages` in place of the run's own, in the steps and pauses too. Gives whether anything changed."""
        changed = list(messages) != self.messages
        # A result's exception, the body of a request and a summary would still show the text that was removed.
        self.messages = [_without_exceptions(message) if changed else message for message in messages]
        if changed:
            self.summary = None
        by_id = {message.id: message for message in self.messages}
        calls = {call.tool_call_id: call for message in self.messages for call in message.tool_calls}
        results = {result.tool_call_id: result for message in self.messages for result in message.tool_results}
        steps = []
        for step in self.steps:
            kept_results = [results[old.tool_call_id] for old in step.tool_results if old.tool_call_id in results]
            message = by_id.get(step.message.id, step.message) if step.message.parts else step.message
            request = None if changed else step.request
            steps.append(replace(step, message=message, tool_results=kept_results, request=request))
        self.steps = steps
        self.pauses = [replace(pause, call=calls.get(pause.call.tool_call_id, pause.call)) for pause in self.pauses]
        return changed

    def calls_of_the_turn(self) -> list[ToolCall]:
        """The calls that were made since the user last spoke."""
        calls: list[ToolCall] = []
        for message in reversed(self.conversation):
            if message.role == "user":
                break
            calls += message.tool_calls
        return calls

    def found_tools(self) -> list[str]:
        """The names of the tools that searches have found."""
        return found_after(self.found_earlier, self.conversation)

    def latest_question(self) -> Message | None:
        """The last message from the user."""
        return next((message for message in reversed(self.conversation) if message.role == "user"), None)

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        self.conversation.append(message)


def message_id(run_key: str, position: int) -> str:
    """The id of the message that a run adds at this position, from 0."""
    return f"{run_key}-{position}"


def _replace_run(messages: Sequence[Message], old_ids: set[str], new: Sequence[Message]) -> list[Message]:
    """`messages` without those in `old_ids`, and with `new` where the first of them stood."""
    replaced: list[Message] = []
    waiting = list(new)
    for message in messages:
        if message.id in old_ids:
            replaced += waiting
            waiting = []
        else:
            replaced.append(message)
    return replaced


def _with_latest_calls_replaced(messages: Sequence[Message], calls: dict[str, ToolCall]) -> list[Message]:
    """Replace only the latest call of each id, since a transcript from a client may repeat ids."""
    waiting = dict(calls)
    replaced = []
    for message in reversed(messages):
        parts = [waiting.pop(part.tool_call_id, part) if type(part) is ToolCall else part for part in message.parts]
        replaced.append(message.with_parts(parts))
    return replaced[::-1]


def _without_exceptions(message: Message) -> Message:
    parts = [replace(part, error=None) if type(part) is ToolResult else part for part in message.parts]
    return message.with_parts(parts)
