"""What an agent sees of the conversation from before it took over."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from legato._checks import check_function
from legato._tasks import maybe_await
from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message, MessagesLike, parse_messages
from legato.tools.tool import name_for_delegate

HistoryFilter = Callable[[list[Message]], MessagesLike | Awaitable[MessagesLike]]


class HandoffFilter:
    """An input processor. It finds the handoff among the messages, so it also works in later turns and processes."""

    id = "handoff-filter"

    def __init__(self, agent_name: str, choose: HistoryFilter) -> None:
        check_function("history", choose)
        self._tool_name = name_for_delegate("transfer_to_", agent_name)
        self._choose = choose

    async def process_input_step(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """The prompt, with the messages up to the latest handoff replaced by what the filter gives."""
        conversation = context.conversation
        handoffs = [index for index, message in enumerate(conversation) if self._hands_over(message)]
        if not handoffs:
            return messages
        earlier_ids = {message.id for message in conversation[: handoffs[-1] + 1]}
        earlier = [message for message in messages if message.id in earlier_ids]
        if not earlier:
            return messages
        start = messages.index(earlier[0])
        chosen: Any = await maybe_await(self._choose(earlier))
        later = [message for message in messages[start:] if message.id not in earlier_ids]
        return [*messages[:start], *(parse_messages(chosen) if chosen else ()), *later]

    def _hands_over(self, message: Message) -> bool:
        return any(result.tool_name == self._tool_name and not result.is_error for result in message.tool_results)
