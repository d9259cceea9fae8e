"""`ReplyGate`: what stands between the pieces of one reply and the reader."""

from __future__ import annotations

from msgspec import Struct

from legato.loop.config.pipeline import Pipeline
from legato.loop.contracts.processor import ProcessorContext, ProcessorHost
from legato.loop.guards.exits import Exits
from legato.loop.guards.stages import guard_chunk
from legato.messages import Message, Part, Reasoning, Text
from legato.models import ReasoningDelta, TextDelta, ToolCallDelta
from legato.models.contract import Delta


class _Channel(Struct, eq=False):
    """One kind of text in a reply: the answer, or the reasoning."""

    name: str
    delta_type: type[TextDelta | ReasoningDelta]
    part_type: type[Text | Reasoning]
    received: list[str] = []
    passed: list[str] = []
    """What the stream guards made of the received text."""
    contexts: list[ProcessorContext] | None = None
    """One context for each stream guard, while a stretch of this channel is open."""


class ReplyGate:
    """Passes one attempt's text through `process_output_stream`.

    If every guard can check the text as it comes, the gate is *live*, and the reader gets the text piece by piece.
    Otherwise the reader gets the text whole, once the reply has passed its guards.
    """

    def __init__(self, run: ProcessorHost, pipeline: Pipeline, exits: Exits, *, is_json: bool) -> None:
        self.is_live = exits.wants_pieces and exits.is_streaming and not pipeline.holds_reply
        self.has_delivered = False
        """Whether the reader has been given any of this attempt."""
        self._run = run
        self._exits = exits
        self._guards = pipeline.process_output_stream
        self._hides_arguments = bool(pipeline.outputs)
        self._is_json = is_json
        self._text = _Channel("text", TextDelta, Text)
        self._reasoning = _Channel("reasoning", ReasoningDelta, Reasoning)
        self._unguarded: tuple[_Channel, str] | None = None

    def take(self, delta: Delta) -> bool:
        """Take a piece of a live reply. True means that `catch_up` has to be awaited before the next piece.

        This method is not async, so that a piece that needs no guard costs no more than a function call.
        """
        if type(delta) is ToolCallDelta:
            if self._hides_arguments:  # With guards, a call is shown only whole, after the guards have seen it.
                return False
        elif not delta.text:
            return False
        else:
            channel = self._text if type(delta) is TextDelta else self._reasoning
            channel.received.append(delta.text)
            if self._guards:
                self._unguarded = channel, delta.text
                return True
        self.has_delivered = True
        return self._exits.emit(delta)

    async def catch_up(self) -> None:
        """Guard the piece that was taken last, and wait for a slow reader."""
        if self._unguarded:
            channel, text = self._unguarded
            self._unguarded = None
            if channel is self._text and self._reasoning.contexts is not None:
                await self._pass(self._reasoning, "", final=True)
            is_full = await self._pass(channel, text, final=False)
            if not is_full:
                return
        await self._exits.wait_for_room()

    async def close(self, message: Message) -> Message:
        """The whole reply, with its text as the stream guards left it."""
        if not self._guards and not self.is_live:
            return message
        for channel, whole in ((self._reasoning, message.reasoning), (self._text, message.text)):
            received = "".join(channel.received)
            rest = whole[len(received) :] if whole.startswith(received) else ""
            if rest or channel.contexts is not None:
                await self._pass(channel, rest, final=True)
            passed = "".join(channel.passed)
            if self._guards and passed != whole:
                message = _with_text(message, channel.part_type, passed)
        return message

    def release(self, message: Message) -> None:
        """Show a reply that was not live, now that its guards have passed it."""
        if self.is_live or not self._exits.is_streaming:
            return
        if message.reasoning:
            self._exits.emit(ReasoningDelta(message.reasoning))
        if message.text:
            self._exits.emit(TextDelta(message.text))

    @property
    def delivered_text(self) -> str:
        """The part of the answer that the reader has been given."""
        return "".join(self._text.passed if self._guards else self._text.received)

    async def _pass(self, channel: _Channel, text: str, *, final: bool) -> bool:
        """Guard a piece and show what is left of it. Gives what `Exits.emit` gives."""
        if channel.contexts is None:
            channel.contexts = [self._new_context(guard, channel) for guard in self._guards]
        for context in channel.contexts:
            if text or final:
                context.final = final
                text = await guard_chunk(self._run, context.processor, text, context)
        if final:
            channel.contexts = None
        if text:
            channel.passed.append(text)
            if self.is_live:
                self.has_delivered = True
                return self._exits.emit(channel.delta_type(text))
        return False

    def _new_context(self, guard: object, channel: _Channel) -> ProcessorContext:
        context = ProcessorContext(self._run, guard)
        context.channel = channel.name
        if self._is_json and channel is self._text:
            context.buffer["json"] = True  # The text will be parsed, so a guard has to read through JSON's escapes.
        return context


def _with_text(message: Message, part_type: type[Text | Reasoning], text: str) -> Message:
    """`message` with one part of this type in place of those that it had. Signed reasoning is dropped, never edited."""
    positions = [index for index, part in enumerate(message.parts) if type(part) is part_type]
    is_signed = part_type is Reasoning and any(message.parts[index].provider_data for index in positions)
    parts: list[Part] = [part for part in message.parts if type(part) is not part_type]
    if text and not is_signed:
        parts.insert(positions[0] if positions else 0, part_type(text))
    return message.with_parts(parts)
