"""`PIIDetector`."""

from __future__ import annotations

import hmac
import os
import re
from collections.abc import Sequence
from typing import Unpack

from legato._checks import as_list, check_number, parse_choice
from legato.errors import ConfigError
from legato.loop.config.pipeline import keeps_method
from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message, ToolResult
from legato.models.resolve import ModelLike
from legato.processors.judging.inspector import InspectorOptions, check_options
from legato.processors.matching.pacing import SHORT_TEXT
from legato.processors.matching.pattern_guard import PatternGuard, clean_message, is_all_streamed
from legato.processors.matching.rules import Rule, RuleSet
from legato.processors.pii.finder import MODEL_KINDS, PIIFinder
from legato.processors.pii.patterns import ALL_KINDS, PERSONAL_KINDS, built_in_rules
from legato.processors.pii.phones import parse_regions

_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


class PIIDetector(PatternGuard):
    """Redacts, blocks or warns of personal data in input, output and tool results.

    Patterns and checksums find `email`, `phone`, `credit-card`, `iban`, `ssn`, `ip-address` and `api-key`, and if asked
    `url`, `uuid` and `crypto-wallet`. A `model` adds `name`, `address` and `date-of-birth`, and holds each reply back.
    `phone_regions` lists the countries whose national phone numbers are found: by default US, CA, GB, FR, DE and JP.
    `redaction_method` is `mask`, `placeholder`, `remove` or `hash`, which is keyed anew for each detector.
    """

    id = "pii-detector"

    def __init__(
        self,
        model: ModelLike | None = None,
        *,
        detection_types: Sequence[str] | None = None,
        phone_regions: Sequence[str] | None = None,
        strategy: str = "redact",
        redaction_method: str = "mask",
        preserve_format: bool = True,
        threshold: float = 0.6,
        **options: Unpack[InspectorOptions],
    ) -> None:
        check_options(self, options)
        check_number("threshold", threshold, 0, 1)
        kinds = _parse_kinds(detection_types, has_model=bool(model))
        regions = parse_regions(phone_regions)
        super().__init__(built_in_rules(kinds, regions), strategy, self._replacement_for)
        self._sought = (frozenset(kinds), regions)
        self._method = parse_choice("redaction_method", redaction_method, ("mask", "placeholder", "remove", "hash"))
        self._preserve_format = preserve_format
        self._hash_key = os.urandom(16)
        self._finder: PIIFinder | None = None
        model_kinds = [kind for kind in kinds if kind in MODEL_KINDS]
        if model_kinds:
            if model is None:
                raise ConfigError(f"Only a model can find {model_kinds[0]!r}. Pass model=.")
            self._finder = PIIFinder(model, model_kinds, threshold, options)
        # The patterns still run at the stream stage, before a later processor can cut a match in two.
        self.holds_reply = self._finder is not None

    async def process_input(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """Check the new messages, and their metadata, which memory would store."""
        if self._finder is None:
            return await super().process_input(messages, context)
        return [await self._inspect(self._finder, message, context) for message in messages]

    async def process_output_step(self, message: Message, context: ProcessorContext) -> Message | None:
        """Check the reply's tool arguments, and with a model the whole reply."""
        if self._finder is None:
            return await super().process_output_step(message, context)
        return await self._inspect(self._finder, message, context)

    async def process_tool_result(self, result: ToolResult, context: ProcessorContext) -> ToolResult:
        """Check a tool's result."""
        if self._finder is None:
            return await super().process_tool_result(result, context)
        message = await self._inspect(self._finder, Message("tool", (result,)), context)
        return message.tool_results[0]

    def would_pass(self, value: Message | ToolResult, passed_by: object) -> bool:
        """Whether the patterns have seen all of `value`: on the stream, or in a detector with the same settings."""
        if self._finder is not None:
            return False
        if isinstance(passed_by, PIIDetector) and passed_by._settings() == self._settings():  # noqa: SLF001
            return all(keeps_method(guard, PIIDetector.process_tool_result) for guard in (self, passed_by))
        return is_all_streamed(value) and keeps_method(self, PIIDetector.process_output_step)

    def _settings(self) -> object:
        """What decides whether a text is changed, blocked or warned of."""
        return self._sought, self._strategy, self.id

    def _replacement_for(self, rule: Rule, found: str) -> str:
        match self._method:
            case "mask":
                return _mask(found) if self._preserve_format else "********"
            case "hash":
                digest = hmac.digest(self._hash_key, found.encode(errors="replace"), "sha256")
                return f"[{rule.name.upper()}:{digest.hex()[:12]}]"
            case "placeholder":
                return f"[{rule.name.upper()}]"
        return ""

    async def _inspect(self, finder: PIIFinder, message: Message, context: ProcessorContext) -> Message:
        """The patterns go first, so that the guard's own model does not see what they find."""
        message = await self._apply(self._rules, message, context)
        found = await finder.find(message, context)
        return await self._apply(RuleSet(found), message, context) if found else message

    async def _apply(self, rules: RuleSet, message: Message, context: ProcessorContext) -> Message:
        return await self._scan(rules, context, lambda clean: clean_message(message, clean))


def _mask(found: str) -> str:
    """A key can be of any length, and `re` holds the GIL, so the text is masked in slices."""
    slices = (found[start : start + SHORT_TEXT] for start in range(0, len(found), SHORT_TEXT))
    return "".join(_LETTER_OR_DIGIT.sub("*", piece) for piece in slices)


def _parse_kinds(detection_types: Sequence[str] | None, *, has_model: bool) -> list[str]:
    if not detection_types:
        defaults = [*PERSONAL_KINDS, "api-key"]
        return [*defaults, *MODEL_KINDS] if has_model else defaults
    kinds = []
    for given in as_list(detection_types):
        hyphenated = re.sub(r"(?<=\w)[_ ](?=\w)", "-", str(given))
        kinds.append(parse_choice("A detection type", hyphenated, ALL_KINDS + MODEL_KINDS))
    return kinds
