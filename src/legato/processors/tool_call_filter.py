"""`ToolCallFilter`."""

from __future__ import annotations

from collections.abc import Sequence

from legato._checks import as_list, check_number
from legato.messages import Message, ToolCall
from legato.messages.pairing import pair_calls
from legato.processors.turn import latest_question
from legato.run.contracts.processor import ProcessorContext


class ToolCallFilter:
    """Keeps earlier turns' tool calls and results out of the prompt: all of them, or those of the tools in `exclude`.

    With `filter_after_tool_steps`, so are this turn's, but for that many of the latest steps.
    """

    id = "tool-call-filter"

    def __init__(self, exclude: Sequence[str] | None = None, *, filter_after_tool_steps: int | None = None) -> None:
        if filter_after_tool_steps is not None:
            check_number("filter_after_tool_steps", filter_after_tool_steps, 1, whole=True)
        self._names, self._kept_steps = None if exclude is None else set(as_list(exclude)), filter_after_tool_steps

    def process_input_step(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """Remove the calls, and the results that have lost theirs, which later processors must not see either."""
        question = latest_question(messages, context)
        start = max((index for index, message in enumerate(messages) if message is question), default=0)
        steps = [index for index in range(start, len(messages)) if messages[index].tool_calls]
        if self._kept_steps and steps:
            start = steps[-self._kept_steps :][0]
        return pair_calls([*map(self._without_calls, messages[:start]), *messages[start:]], set())

    def _without_calls(self, message: Message) -> Message:
        hidden = [call for call in message.tool_calls if self._names is None or call.tool_name in self._names]
        kept = [part for part in message.parts if not (isinstance(part, ToolCall) and part in hidden)]
        return message.with_parts(kept if any(part.type != "reasoning" for part in kept) else ())
