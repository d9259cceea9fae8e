"""The text of one record, with each message once."""

from __future__ import annotations

from collections.abc import Iterable

from legato._json import dumps
from legato.messages import Message
from legato.models import ModelRequest
from legato.observing.log.stored import StoredSpan


class Contents:
    """The messages of prompts, and other JSON values, to which spans refer by index.

    The messages are numbered apart, so that a conversation is one range of indexes however long it grows.
    """

    def __init__(self) -> None:
        self._values: dict[str, int] = {}
        self._messages: dict[str, int] = {}
        # By id(), so that a message is encoded once. The run's tree keeps the messages alive meanwhile.
        self._message_indexes: dict[int, int] = {}
        self._last_request: tuple[tuple[object, ...], int] | None = None

    def add(self, value: object) -> int:
        """The index of a value."""
        return self._values.setdefault(dumps(value), len(self._values))

    def _add_message(self, message: Message) -> int:
        """The index of a message. Its id is left out, since equal instructions get a new id for each step."""
        index = self._message_indexes.get(id(message))
        if index is None:
            encoded = dumps({"role": message.role, "parts": message.parts})
            index = self._messages.setdefault(encoded, len(self._messages))
            self._message_indexes[id(message)] = index
        return index

    def add_messages(self, messages: Iterable[Message]) -> list[list[int]]:
        """The `[start, stop]` ranges of the messages' indexes."""
        ranges: list[list[int]] = []
        for message in messages:
            index = self._add_message(message)
            if ranges and ranges[-1][1] == index:
                ranges[-1][1] += 1
            else:
                ranges.append([index, index + 1])
        return ranges

    def add_request(self, request: ModelRequest) -> int:
        """The index of a request without its messages. Headers and providers' options may hold keys, and stay out."""
        choice = request.required_tool or request.tool_choice
        facts = (request.tools, choice, request.settings, request.output, request.stream)
        if self._last_request and self._last_request[0] == facts:
            return self._last_request[1]
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in request.tools
        ]
        described = {
            "tools": tools,
            "tool_choice": choice,
            "settings": dict(request.settings),
            "output_schema": request.output.json if request.output else None,
            "stream": request.stream,
        }
        index = self.add(described)
        self._last_request = facts, index
        return index

    def details_json(self, root: StoredSpan) -> str:
        """The JSON of a `Details` with this tree."""
        messages = ",".join(self._messages)
        values = ",".join(self._values)
        return f'{{"root":{dumps(root)},"messages":[{messages}],"values":[{values}]}}'
