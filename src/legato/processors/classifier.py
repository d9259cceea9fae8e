"""What the guards that have a model score text by category share."""

from __future__ import annotations

from collections.abc import Sequence

from legato._checks import as_list, check_number, parse_choice
from legato._tasks import for_each
from legato.errors import ConfigError
from legato.messages import Message
from legato.messages.parts import all_text
from legato.models.resolve import ModelLike
from legato.processors.inspector import Inspector, InspectorOptions, check_options, closed
from legato.run.contracts.processor import ProcessorContext

_AT_ONCE = 8


class Classifier:
    """Flags text that scores `threshold` or more in any category, and blocks it, filters it out or warns of it."""

    id: str

    def __init__(
        self,
        model: ModelLike,
        task: str,
        categories: Sequence[str],
        threshold: float,
        strategy: str,
        last_message_only: bool,
        include_scores: bool,
        options: InspectorOptions,
    ) -> None:
        check_options(self, options)
        check_number("threshold", threshold, 0, 1)
        if not (names := [str(name) for name in as_list(categories)]):
            raise ConfigError(f"{type(self).__name__} needs at least one category.")
        self._threshold, self._last_only, self._include_scores = threshold, last_message_only, include_scores
        self._strategy = parse_choice("strategy", strategy, ("block", "warn", "filter"))
        score = closed(category={"type": "string", "enum": names}, score={"type": "number", "minimum": 0, "maximum": 1})
        schema = closed(
            category_scores={"type": ["array", "null"], "items": score}, reason={"type": ["string", "null"]}
        )
        scale = f"Score each that applies from 0 (absent) to 1 (certain), and leave out the rest: {', '.join(names)}."
        self._inspector = Inspector(model, f"{task} {scale}", schema, options)

    async def _passes(self, text: str, context: ProcessorContext) -> bool:
        """The model's explanation is never shown: it tends to quote the text."""
        verdict = await self._inspector.ask(text, context) if text.strip() else None
        scores = (verdict and verdict["category_scores"]) or ()
        if not (flagged := {each["category"]: each["score"] for each in scores if each["score"] >= self._threshold}):
            return True
        named = ", ".join(f"{name} ({score:g})" if self._include_scores else name for name, score in flagged.items())
        if self._strategy == "block":
            context.abort(f"Content flagged for: {named}.", metadata={"categories": flagged})
        context.warn(f"{self.id}: content flagged for {named}{', and removed' * (self._strategy == 'filter')}.")
        return self._strategy == "warn"

    async def process_input(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """Check each new message on its own."""
        removed = set()

        async def check(message: Message) -> None:
            if not await self._passes(all_text(message), context):
                removed.add(message.id)

        chosen = messages[-1:] if self._last_only else messages
        await for_each(chosen, check, min(len(chosen), _AT_ONCE))
        return [message for message in messages if message.id not in removed]
