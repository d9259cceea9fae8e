"""`ModerationProcessor`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from legato._checks import check_number
from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message, Reasoning, Text
from legato.messages.parts import all_text
from legato.models.resolve import ModelLike
from legato.processors.judging.classifier import Classifier
from legato.processors.judging.inspector import InspectorOptions

_TASK = "You are a content moderator. Decide whether a text contains harmful content of the following kinds."
_CATEGORIES = (
    "hate",
    "hate/threatening",
    "harassment",
    "harassment/threatening",
    "self-harm",
    "self-harm/intent",
    "self-harm/instructions",
    "sexual",
    "sexual/minors",
    "violence",
    "violence/graphic",
)


class ModerationProcessor(Classifier):
    """Has a model check new messages, or each reply, for harmful content.

    A reply is held back until it has passed. With `buffer_size` it streams instead, in windows of that many
    characters, each checked together with the `chunk_window` windows before it.
    """

    id = "moderation"

    def __init__(
        self,
        model: ModelLike,
        *,
        categories: Sequence[str] = _CATEGORIES,
        threshold: float = 0.5,
        strategy: str = "block",
        last_message_only: bool = False,
        include_scores: bool = False,
        buffer_size: int = 0,
        chunk_window: int = 1,
        **options: Unpack[InspectorOptions],
    ) -> None:
        super().__init__(
            model,
            task=_TASK,
            categories=categories,
            threshold=threshold,
            strategy=strategy,
            last_message_only=last_message_only,
            include_scores=include_scores,
            options=options,
        )
        check_number("buffer_size", buffer_size, 0, whole=True)
        check_number("chunk_window", chunk_window, 0, whole=True)
        self._buffer_size = buffer_size
        self._overlap = buffer_size * chunk_window
        # Without a stream method, the run holds each reply back until `process_output_step` has passed it.
        self.process_output_stream = self._check_window if buffer_size else None

    async def _check_window(self, text: str, context: ProcessorContext) -> str:
        window: str = context.buffer.pop("held", "") + text
        is_ready = context.final or len(window) >= self._buffer_size
        if not window or not is_ready:
            context.buffer["held"] = window
            return ""
        with_earlier_text = context.buffer.get("earlier", "") + window
        if self._overlap:
            context.buffer["earlier"] = with_earlier_text[-self._overlap :]
        if await self._passes(with_earlier_text, context):
            return window
        return ""

    async def process_output_step(self, message: Message, context: ProcessorContext) -> Message:
        """Check the reply: its text, its reasoning and the arguments of its calls."""
        streamed_types = (Text, Reasoning) if self._buffer_size else ()
        unseen = message.with_parts(part for part in message.parts if not isinstance(part, streamed_types))
        if await self._passes(all_text(unseen), context):
            return message
        return message.with_parts(part for part in message.parts if isinstance(part, streamed_types))
