"""`PIIDetector`."""

from __future__ import annotations

import hmac
import os
import re
from collections.abc import Sequence
from typing import Any, Unpack

from msgspec.structs import replace

from legato._checks import as_list, check_number, parse_choice
from legato._json import map_strings
from legato.errors import ConfigError
from legato.messages import Message, ToolResult
from legato.models.resolve import ModelLike
from legato.processors.escapes import has_escapes, unescaped
from legato.processors.inspector import Inspector, InspectorOptions, check_options, closed
from legato.processors.pattern_guard import PatternGuard
from legato.processors.patterns import KINDS, PERSONAL, rules_for
from legato.processors.scanning import Rule
from legato.run.contracts.processor import ProcessorContext

_BY_MODEL = ("name", "address", "date-of-birth")
_TASK = "Find the personal data of these kinds in a text: {}. Copy each value exactly as the text spells it."


class PIIDetector(PatternGuard):
    """Redacts, blocks or warns of personal data in input, output and tool results.

    Patterns and checksums find `email`, `phone`, `credit-card`, `iban`, `ssn`, `ip-address` and `api-key`, and if asked
    `url`, `uuid` and `crypto-wallet`. A `model` adds `name`, `address` and `date-of-birth`, and holds each reply back.
    `redaction_method` is `mask`, `placeholder`, `remove` or `hash`, which is keyed anew for each detector.
    """

    id = "pii-detector"

    def __init__(
        self,
        model: ModelLike | None = None,
        *,
        detection_types: Sequence[str] | None = None,
        strategy: str = "redact",
        redaction_method: str = "mask",
        preserve_format: bool = True,
        threshold: float = 0.6,
        **options: Unpack[InspectorOptions],
    ) -> None:
        check_options(self, options)
        check_number("threshold", threshold, 0, 1)
        given = as_list(detection_types or (*PERSONAL, "api-key", *(_BY_MODEL if model else ())))
        kinds = [
            parse_choice("A detection type", re.sub("(?<=\\w)[_ ](?=\\w)", "-", kind), KINDS + _BY_MODEL)
            for kind in given
        ]
        super().__init__(rules_for(*kinds), strategy, self._redacted)
        self._method = parse_choice("redaction_method", redaction_method, ("mask", "placeholder", "remove", "hash"))
        self._preserve_format, self._threshold, self._key = preserve_format, threshold, os.urandom(16)
        if not (asked := [kind for kind in kinds if kind in _BY_MODEL]):
            return
        if model is None:
            raise ConfigError(f"Only a model can find {asked[0]!r}. Pass model=.")
        found = closed(type={"type": "string", "enum": asked}, value={"type": "string"}, confidence={"type": "number"})
        schema = closed(detections={"type": ["array", "null"], "items": found})
        self._inspector = Inspector(model, _TASK.format(", ".join(asked)), schema, options)
        vars(self).update(
            process_input=self._inspect_all,
            holds_reply=True,  # the patterns still come at the stream stage, before a later processor cuts a match
            process_output_step=self._inspect,
            process_tool_result=self._inspect_result,
        )

    def _redacted(self, rule: Rule, found: str) -> str:
        if self._method == "mask":
            return re.sub(r"[^\W_]", "*", found) if self._preserve_format else "********"
        if self._method == "hash":
            return (
                f"[{rule.name.upper()}:{hmac.digest(self._key, found.encode(errors='replace'), 'sha256').hex()[:12]}]"
            )
        return f"[{rule.name.upper()}]" if self._method == "placeholder" else ""

    async def _inspect(self, message: Message, context: ProcessorContext) -> Message:
        """Patterns go first, so that the guard's own model does not see what they find."""
        by_pattern = self._cleaner(context)
        message = message.map_text(by_pattern)
        pieces = _pieces(message)
        verdict: Any = await self._inspector.ask("\n".join(pieces), context) if pieces else None
        rules: list[Rule] = []
        for each in (verdict and verdict["detections"]) or ():
            if each["confidence"] >= self._threshold and re.search(r"\w", each["value"]):
                if not (patterns := _spellings(each["value"], pieces)):
                    self._inspector.give_up("found personal data, but not as the text spells it", context)
                rules += [Rule(each["type"], pattern) for pattern in patterns]
        by_model = self._cleaner(context, rules)
        metadata = map_strings(message.metadata, lambda value: by_model(by_pattern(value)))
        return replace(message.map_text(by_model), metadata=metadata)

    async def _inspect_all(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        return [await self._inspect(message, context) for message in messages]

    async def _inspect_result(self, result: ToolResult, context: ProcessorContext) -> ToolResult:
        return (await self._inspect(Message("tool", (result,)), context)).tool_results[0]


def _pieces(message: Message) -> list[str]:
    """The texts of a message, as the patterns read them."""
    pieces: list[str] = []

    def collect(piece: str) -> str:
        if piece.strip():
            pieces.append(unescaped(piece) if has_escapes(piece) else piece)
        return piece

    message.map_text(collect)
    return pieces


def _spellings(value: str, pieces: Sequence[str]) -> list[re.Pattern[str]]:
    """Patterns for `value`, or else for each of its words: a record has a first and a last name in two fields."""

    def find(words: Sequence[str]) -> re.Pattern[str] | None:
        spelled = r"\s+".join(map(re.escape, words))
        for source in (rf"(?<![a-z]){spelled}(?![a-z])", spelled):  # so that Ed is not found in "edited" as well
            if any(map((pattern := re.compile(source, re.IGNORECASE)).search, pieces)):
                return pattern
        return None

    if whole := find(value.split()):
        return [whole]
    apart = [find([word]) for word in re.findall(r"\w+", value)]
    return list(filter(None, apart)) if all(apart) else []
