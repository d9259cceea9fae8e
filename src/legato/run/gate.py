"""Between one attempt's deltas and the caller: `process_output_stream`, and holding text back."""

from __future__ import annotations

from msgspec.structs import replace

from legato.messages import Message, Part, Reasoning, Text
from legato.models import ReasoningDelta, TextDelta, ToolCallDelta, Usage
from legato.models.contract import Delta
from legato.run.contracts.processor import ProcessorContext
from legato.run.contracts.result import Step
from legato.run.pipeline import as_text, call_guard
from legato.run.state import Run

_Channel = type[TextDelta] | type[ReasoningDelta]


class Gate:
    """Lets a reply's text through as it comes if every guard can check it that way (`live`), and else at its end."""

    def __init__(self, run: Run) -> None:
        pipeline = run.plan.pipeline
        self.run = run
        self.live = run.is_streaming and not pipeline.holds_step
        self.delivered = False
        self._guards = pipeline.stages.get("process_output_stream", ())
        self._raw: dict[type, list[str]] = {TextDelta: [], ReasoningDelta: []}
        self._passed: dict[type, list[str]] = {TextDelta: [], ReasoningDelta: []} if self._guards else self._raw
        self._open: dict[type, list[ProcessorContext]] = {}
        self._waiting: TextDelta | ReasoningDelta | None = None
        run.cut_off = False

    def take(self, delta: Delta) -> bool:
        """Take a delta of a live reply. True means: await `catch_up`."""
        if (kind := type(delta)) is ToolCallDelta:
            if self.run.plan.pipeline.outputs:  # arguments are shown whole, once the guards have seen them
                return False
        elif delta.text:
            self._raw[kind].append(delta.text)
            if self._guards:
                self._waiting = delta  # type: ignore[assignment]
                return True
        else:
            return False
        self.delivered = True
        return self.run.sink.put(delta)  # type: ignore[union-attr]

    async def catch_up(self) -> None:
        """Guard the delta that was taken, and wait for a slow reader."""
        if delta := self._waiting:
            self._waiting = None
            if type(delta) is TextDelta and ReasoningDelta in self._open:
                await self._pass(ReasoningDelta, "", final=True)
            await self._pass(type(delta), delta.text, final=False)
        await self.run.sink.room()  # type: ignore[union-attr]

    async def _pass(self, channel: _Channel, text: str, *, final: bool) -> None:
        if channel not in self._open:
            self._open[channel] = [ProcessorContext(self.run, guard) for guard in self._guards]
            if channel is TextDelta and (output := self.run.plan.output) and not output.model:
                for context in self._open[channel]:
                    context.buffer["json"] = True  # the text will be parsed, so its escapes count
        for guard, context in zip(self._guards, self._open[channel], strict=True):
            if text or final:
                context.channel, context.final = "text" if channel is TextDelta else "reasoning", final
                text = await call_guard(self.run, guard, "process_output_stream", text, context, as_text, traced=final)
        if final:
            del self._open[channel]
        if text:
            self._passed[channel].append(text)
            if self.live:
                self.delivered = True
                self.run.emit(channel(text))

    async def close(self, message: Message) -> Message:
        """The whole reply, with its text as the stream guards left it."""
        if not self._guards and not self.live:
            return message
        channels: list[tuple[_Channel, type, str]]
        channels = [(ReasoningDelta, Reasoning, message.reasoning), (TextDelta, Text, message.text)]
        for channel, kind, whole in channels:
            seen = "".join(self._raw[channel])
            rest = whole[len(seen) :] if whole.startswith(seen) else ""
            if rest or channel in self._open:
                await self._pass(channel, rest, final=True)
            if self._guards and (passed := "".join(self._passed[channel])) != whole:
                message = _with_text(message, kind, passed)
        return message

    def release(self, message: Message) -> None:
        """Show a reply that was not live, now that its guards have passed it."""
        if self.run.sink and not self.live:
            for delta in (ReasoningDelta(message.reasoning), TextDelta(message.text)):
                if delta.text:
                    self.run.emit(delta)

    def keep_delivered(self, model: str, attempts: int, *, failed: bool) -> None:
        """Record the text that the caller got of a reply that never ended."""
        run, text = self.run, "".join(self._passed[TextDelta])
        if text:
            run.add(message := replace(run.new_message("assistant", [Text(text)]), metadata={"interrupted": True}))
            finish = "error" if failed else "aborted"
            run.steps.append(Step(run.step_number, message, [], finish, Usage(), model, attempts, []))  # type: ignore[arg-type]


def _with_text(message: Message, kind: type, text: str) -> Message:
    """`message` with one part of this kind in place of those that it had. Signed reasoning is never edited."""
    first = next((index for index, part in enumerate(message.parts) if type(part) is kind), 0)
    signed = kind is Reasoning and any(type(part) is kind and part.provider_data for part in message.parts)
    parts: list[Part] = [part for part in message.parts if type(part) is not kind]
    if text and not signed:
        parts.insert(first, kind(text))
    return message.with_parts(parts)
