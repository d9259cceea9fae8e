"""`ToolCallFilter`."""

from __future__ import annotations

from collections.abc import Sequence

from legato._checks import as_list, check_number
from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message, Part, Reasoning, ToolCall
from legato.messages.pairing import pair_calls
from legato.processors.prompt.turn import latest_question


class ToolCallFilter:
    """Keeps earlier turns' tool calls and results out of the prompt: all of them, or those of the tools in `exclude`.

    With `filter_after_tool_steps`, this turn's calls are left out too, except those of that many latest steps.
    """

    id = "tool-call-filter"

    def __init__(self, exclude: Sequence[str] | None = None, *, filter_after_tool_steps: int | None = None) -> None:
        if filter_after_tool_steps is not None:
            check_number("filter_after_tool_steps", filter_after_tool_steps, 1, whole=True)
        self._hidden_tools = None if exclude is None else set(as_list(exclude))
        self._kept_steps = filter_after_tool_steps

    def process_input_step(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """Remove the calls and their results, so that later processors do not see them either."""
        keep_from = self._first_kept_index(messages, context)
        filtered = [self._without_calls(message) for message in messages[:keep_from]]
        return pair_calls(filtered + messages[keep_from:], set())  # drops the results that have lost their calls

    def _first_kept_index(self, messages: list[Message], context: ProcessorContext) -> int:
        question = latest_question(messages, context)
        turn_start = max((index for index, message in enumerate(messages) if message is question), default=0)
        steps = [index for index in range(turn_start, len(messages)) if messages[index].tool_calls]
        if self._kept_steps and steps:
            return min(steps[-self._kept_steps :])
        return turn_start

    def _without_calls(self, message: Message) -> Message:
        kept = [part for part in message.parts if not self._is_hidden(part)]
        if all(isinstance(part, Reasoning) for part in kept):
            return message.with_parts(())
        return message.with_parts(kept)

    def _is_hidden(self, part: Part) -> bool:
        if not isinstance(part, ToolCall):
            return False
        return self._hidden_tools is None or part.tool_name in self._hidden_tools
