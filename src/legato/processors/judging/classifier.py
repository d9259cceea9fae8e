"""What the guards that have a model score text by category share."""

from __future__ import annotations

from collections.abc import Sequence

from legato._checks import as_list, check_number, parse_choice
from legato._tasks import for_each
from legato.errors import ConfigError
from legato.loop.config.pipeline import keeps_method
from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message
from legato.messages.parts import all_text
from legato.models.resolve import ModelLike
from legato.processors.judging.inspector import Inspector, InspectorOptions, check_options, object_schema

_CONCURRENT_CHECKS = 8


class Classifier:
    """Flags text that scores `threshold` or more in any category, and blocks it, filters it out or warns of it."""

    id: str

    def __init__(
        self,
        model: ModelLike,
        *,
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
        names = [str(name) for name in as_list(categories)]
        if not names:
            raise ConfigError(f"{type(self).__name__} needs at least one category.")
        self._threshold = threshold
        self._strategy = parse_choice("strategy", strategy, ("block", "warn", "filter"))
        self._last_message_only = last_message_only
        self._include_scores = include_scores
        score = object_schema(
            category={"type": "string", "enum": names},
            score={"type": "number", "minimum": 0, "maximum": 1},
        )
        schema = object_schema(
            category_scores={"type": ["array", "null"], "items": score},
            reason={"type": ["string", "null"]},
        )
        scale = f"Score each that applies from 0 (absent) to 1 (certain), and leave out the rest: {', '.join(names)}."
        self._inspector = Inspector(model, f"{task} {scale}", schema, options)

    @property
    def only_judges(self) -> bool:
        """Whether `process_input` never changes the messages, so that it can run beside other such guards."""
        return self._strategy != "filter" and keeps_method(self, Classifier.process_input)

    async def process_input(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """Check each new message on its own."""
        removed_ids: set[str] = set()

        async def check(message: Message) -> None:
            if not await self._passes(all_text(message), context):
                removed_ids.add(message.id)

        checked = messages[-1:] if self._last_message_only else messages
        await for_each(checked, check, min(len(checked), _CONCURRENT_CHECKS))
        return [message for message in messages if message.id not in removed_ids]

    async def _passes(self, text: str, context: ProcessorContext) -> bool:
        """Whether the text may stay. The model's explanation is never shown, since it tends to quote the text."""
        flagged = await self._flagged_scores(text, context)
        if not flagged:
            return True
        if self._include_scores:
            categories = ", ".join(f"{name} ({score:g})" for name, score in flagged.items())
        else:
            categories = ", ".join(flagged)
        if self._strategy == "block":
            context.abort(f"Content flagged for: {categories}.", metadata={"categories": flagged})
        if self._strategy == "filter":
            context.warn(f"{self.id}: content flagged for {categories}, and removed.")
            return False
        context.warn(f"{self.id}: content flagged for {categories}.")
        return True

    async def _flagged_scores(self, text: str, context: ProcessorContext) -> dict[str, float]:
        """The scores that reach the threshold, by category."""
        if not text.strip():
            return {}
        verdict = await self._inspector.ask(text, context)
        scores = verdict.get("category_scores") or ()
        return {entry["category"]: entry["score"] for entry in scores if entry["score"] >= self._threshold}
