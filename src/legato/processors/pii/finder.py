"""Having a model find the personal data that no pattern can."""

from __future__ import annotations

import re
from collections.abc import Sequence

from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message
from legato.models.resolve import ModelLike
from legato.processors.judging.inspector import Inspector, InspectorOptions, object_schema
from legato.processors.matching.escapes import decode_escapes, is_json_with_escapes
from legato.processors.matching.rules import Rule

MODEL_KINDS = ("name", "address", "date-of-birth")
_TASK = "Find the personal data of these kinds in a text: {}. Copy each value exactly as the text spells it."


class PIIFinder:
    """Asks a model for the personal data in a message, and turns its answer into rules."""

    def __init__(self, model: ModelLike, kinds: list[str], threshold: float, options: InspectorOptions) -> None:
        detection = object_schema(
            type={"type": "string", "enum": kinds},
            value={"type": "string"},
            confidence={"type": "number"},
        )
        schema = object_schema(detections={"type": ["array", "null"], "items": detection})
        self._inspector = Inspector(model, _TASK.format(", ".join(kinds)), schema, options)
        self._threshold = threshold

    async def find(self, message: Message, context: ProcessorContext) -> list[Rule]:
        """Rules that match each value that the model finds."""
        texts = _texts_of(message)
        if not texts:
            return []
        verdict = await self._inspector.ask("\n".join(texts), context)
        rules: list[Rule] = []
        for detection in verdict.get("detections") or ():
            if detection["confidence"] < self._threshold or not re.search(r"\w", detection["value"]):
                continue
            patterns = _patterns_for_value(detection["value"], texts)
            if not patterns:
                self._inspector.give_up("found personal data, but not as the text spells it", context)
            rules += [Rule(detection["type"], pattern) for pattern in patterns]
        return rules


def _texts_of(message: Message) -> list[str]:
    """The texts of a message, as the patterns read them."""
    texts: list[str] = []

    def collect(text: str) -> str:
        if text.strip():
            texts.append(decode_escapes(text) if is_json_with_escapes(text) else text)
        return text

    message.map_text(collect)
    return texts


def _patterns_for_value(value: str, texts: Sequence[str]) -> list[re.Pattern[str]]:
    """A pattern for `value`, or else one for each of its words: a record has a first and a last name in two fields."""
    whole = _pattern_for_words(value.split(), texts)
    if whole:
        return [whole]
    patterns = []
    for word in re.findall(r"\w+", value):
        pattern = _pattern_for_words([word], texts)
        if pattern is None:
            return []
        patterns.append(pattern)
    return patterns


def _pattern_for_words(words: Sequence[str], texts: Sequence[str]) -> re.Pattern[str] | None:
    """A pattern that finds the words in the texts. Whole words are preferred, so that Ed is not found in "edited"."""
    anywhere = r"\s+".join(re.escape(word) for word in words)
    for source in (rf"(?<![a-z]){anywhere}(?![a-z])", anywhere):
        pattern = re.compile(source, re.IGNORECASE)
        if any(pattern.search(text) for text in texts):
            return pattern
    return None
