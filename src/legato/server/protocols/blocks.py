"""Giving a run's deltas the starts and ends that every stream format wants around them."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from legato._json import loads
from legato.events import Event, ReasoningDelta, StepFinish, StepReset, TextDelta, ToolCall, ToolCallDelta

Kind = Literal["text", "reasoning"]


class BlockStart(Struct):
    """A stretch of text or of reasoning begins."""

    kind: Kind
    id: str


class BlockDelta(Struct, gc=False):
    """A piece of the open block."""

    kind: Kind
    id: str
    text: str


class BlockEnd(Struct):
    """The open block ends. `text` is all of it."""

    kind: Kind
    id: str
    text: str


class InputStart(Struct):
    """A call's arguments begin. `ToolCallDelta`s follow."""

    tool_call_id: str
    tool_name: str


class InputEnd(Struct):
    """A call is complete. `streamed` is the text of its deltas, or None if it had no `InputStart`."""

    call: ToolCall
    streamed: str | None

    @property
    def was_streamed_exactly(self) -> bool:
        """Whether a client that parses the deltas gets the call's arguments."""
        try:
            return self.streamed is not None and loads(self.streamed) == self.call.args
        except ValueError:
            return False


class InputDropped(Struct):
    """Arguments that had begun led to no call with that id, as when a reply is cut off."""

    tool_call_id: str
    tool_name: str


Item = Event | BlockStart | BlockDelta | BlockEnd | InputStart | InputEnd | InputDropped


class _Input(Struct):
    tool_name: str
    pieces: list[str]
    is_complete: bool = False


class Blocks:
    """Turns one run's events into items. Text deltas become `BlockDelta`s, and a `ToolCall` becomes an `InputEnd`.

    `holds_steps` is for a format that cannot take text back. A step's deltas then come only once the step has been
    accepted, and no `StepReset` comes.
    """

    def __init__(self, *, holds_steps: bool = False) -> None:
        self._held: list[Event] | None = [] if holds_steps else None
        self._kind: Kind | None = None
        self._number = 0
        self._pieces: list[str] = []
        self._inputs: dict[str, _Input] = {}
        self._used_call_ids: set[str] = set()

    def items(self, event: Event) -> list[Item]:
        """The items for the next event."""
        if self._held is None:
            return self._items(event)
        if isinstance(event, TextDelta | ReasoningDelta | ToolCallDelta):
            self._held.append(event)
            return []
        released, self._held = self._held, []
        if isinstance(event, StepReset):
            return []
        return [item for each in (*released, event) for item in self._items(each)]

    def extend_text(self, delta: TextDelta) -> str | None:
        """A short cut for the commonest event. If the delta only adds to an open block, take it and give the id."""
        if self._kind != "text" or self._held is not None:
            return None
        self._pieces.append(delta.text)
        return str(self._number)

    def close(self) -> list[Item]:
        """The ends of all that is open."""
        dropped = [InputDropped(call_id, started.tool_name) for call_id, started in self._inputs.items()]
        self._inputs.clear()
        return [*self._end_block(), *dropped]

    def _items(self, event: Event) -> list[Item]:
        match event:
            case TextDelta():
                return self._add_text("text", event.text)
            case ReasoningDelta():
                return self._add_text("reasoning", event.text)
            case ToolCallDelta():
                return self._add_input(event)
            case ToolCall():
                self._used_call_ids.add(event.tool_call_id)
                started = self._inputs.pop(event.tool_call_id, None)
                return [*self._end_block(), InputEnd(event, "".join(started.pieces) if started else None)]
            case StepFinish() | StepReset():
                return [*self.close(), event]
        return [*self._end_block(), event]

    def _add_text(self, kind: Kind, text: str) -> list[Item]:
        items: list[Item] = []
        if kind != self._kind:
            items += self._end_block()
            self._kind = kind
            self._number += 1
            items.append(BlockStart(kind, str(self._number)))
        self._pieces.append(text)
        items.append(BlockDelta(kind, str(self._number), text))
        return items

    def _end_block(self) -> list[Item]:
        if self._kind is None:
            return []
        end = BlockEnd(self._kind, str(self._number), "".join(self._pieces))
        self._kind = None
        self._pieces = []
        return [end]

    def _add_input(self, delta: ToolCallDelta) -> list[Item]:
        """The run gives a new id to a call whose id is missing or taken. Such a call is shown only when complete."""
        call_id = delta.tool_call_id
        if not call_id or not delta.tool_name or call_id in self._used_call_ids:
            return []
        items: list[Item] = []
        if call_id not in self._inputs:
            self._inputs[call_id] = _Input(delta.tool_name, [])
            items += [*self._end_block(), InputStart(call_id, delta.tool_name)]
        started = self._inputs[call_id]
        if delta.text.startswith("{") and _is_whole_object(started.pieces):  # A second call, under the same id.
            started.is_complete = True
        if delta.text and not started.is_complete:
            started.pieces.append(delta.text)
            items.append(delta)
        return items


def _is_whole_object(pieces: list[str]) -> bool:
    if not pieces or not pieces[-1].endswith("}"):
        return False
    try:
        loads("".join(pieces))
    except ValueError:
        return False
    return True
