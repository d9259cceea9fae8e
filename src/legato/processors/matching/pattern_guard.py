"""What the guards that work by patterns share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar, cast

from msgspec.structs import replace

from legato._checks import parse_choice
from legato._json import map_strings
from legato.loop.config.pipeline import keeps_method
from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message, Reasoning, Text, ToolResult
from legato.messages.parts import map_part
from legato.processors.matching.escapes import (
    decode_escapes,
    is_json_with_escapes,
    restore_escapes,
    split_unfinished_escape,
)
from legato.processors.matching.pacing import SHORT_TEXT, Pace, run_long_scan, run_scan
from legato.processors.matching.rules import Rule, RuleSet
from legato.processors.matching.scanning import Replace, Scanner, replace_matches

T = TypeVar("T")
Clean = Callable[[str], str]
_STREAMED_PARTS = (Text, Reasoning)


class _Matches:
    """Applies a guard's strategy to the matches of one scan.

    A scan may run in a thread, so warnings wait until `report` is called on the event loop.
    """

    def __init__(self, strategy: str, redact: Replace, context: ProcessorContext) -> None:
        self._strategy = strategy
        self._redact = redact
        self._context = context
        self._warned_rules: list[str] = []

    def replace(self, rule: Rule, found: str) -> str:
        if self._strategy == "redact":
            return self._redact(rule, found)
        if self._strategy == "block":
            self._context.abort(f"The text matches {rule.name}.", metadata={"rule": rule.name})
        if rule.name not in self._warned_rules:
            self._warned_rules.append(rule.name)
        return found

    def report(self, guard_id: str) -> None:
        """Give the warnings of the scan so far."""
        for name in self._warned_rules:
            self._context.warn(f"{guard_id}: the text matches {name}.")
        self._warned_rules.clear()


class _Stream:
    """One stretch of streamed text. If the text is JSON, the rules read it with its escapes decoded."""

    def __init__(self, rules: RuleSet, matches: _Matches, *, is_json: bool) -> None:
        self.matches = matches
        self._scanner = Scanner(rules, matches.replace)
        self._is_json = is_json
        self._unfinished_escape = ""

    def is_long_with(self, text: str) -> bool:
        return len(text) + self._scanner.held_length > SHORT_TEXT

    def feed(self, text: str, final: bool) -> str:
        if self._is_json:
            return restore_escapes(self._scanner.feed(self._decode(text, final), final=final))
        return self._scanner.feed(text, final=final)

    def feed_in_slices(self, text: str, final: bool, pace: Pace) -> str:
        if self._is_json:
            return restore_escapes(self._scanner.feed_in_slices(self._decode(text, final), pace, final=final))
        return self._scanner.feed_in_slices(text, pace, final=final)

    def _decode(self, text: str, final: bool) -> str:
        text = self._unfinished_escape + text
        if not final:
            text, self._unfinished_escape = split_unfinished_escape(text)
        return decode_escapes(text)


class PatternGuard:
    """Redacts, blocks or warns of matches in new messages, replies, tool arguments and tool results."""

    id: str
    checks_model_output = True

    def __init__(self, rules: Sequence[Rule], strategy: str, redact: Replace) -> None:
        self._rules = RuleSet(rules)
        self._strategy = parse_choice("strategy", strategy, ("redact", "block", "warn"))
        self._redact = redact

    async def process_input(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """Check the new messages, and their metadata, which memory would store."""

        def clean_all(clean: Clean) -> list[Message]:
            return [clean_message(message, clean) for message in messages]

        return await self._scan(self._rules, context, clean_all)

    async def process_output_stream(self, text: str, context: ProcessorContext) -> str:
        """Pass on as much of the reply as cannot become a match."""
        stream: _Stream | None = context.buffer.get("stream")
        if stream is None:
            matches = _Matches(self._strategy, self._redact, context)
            stream = context.buffer["stream"] = _Stream(self._rules, matches, is_json=bool(context.buffer.get("json")))
        if stream.is_long_with(text):
            text = await run_long_scan(partial(stream.feed_in_slices, text, context.final))
        else:
            text = stream.feed(text, context.final)
        stream.matches.report(self.id)
        return text

    async def process_output_step(self, message: Message, context: ProcessorContext) -> Message | None:
        """Check the parts of the reply that `process_output_stream` has not seen, such as tool arguments."""
        streamed = _streamed_texts(message)
        if len(streamed) == len(message.parts):
            return None

        def clean_the_rest(clean: Clean) -> Message:
            return message.map_text(lambda text: text if text in streamed else clean(text))

        return await self._scan(self._rules, context, clean_the_rest)

    async def process_tool_result(self, result: ToolResult, context: ProcessorContext) -> ToolResult:
        """Check a tool's result."""
        return await self._scan(self._rules, context, lambda clean: cast(ToolResult, map_part(result, clean)))

    def would_pass(self, value: Message | ToolResult, passed_by: object) -> bool:
        """Whether `value` is a reply of which `process_output_stream` has seen everything."""
        return is_all_streamed(value) and keeps_method(self, PatternGuard.process_output_step)

    async def _scan(self, rules: RuleSet, context: ProcessorContext, visit: Callable[[Clean], T]) -> T:
        """Call `visit` with a function that cleans one string. For a long text, `visit` is called again in a thread."""
        matches = _Matches(self._strategy, self._redact, context)

        def scan(pace: Pace) -> T:
            return visit(lambda text: _clean_text(text, rules, matches.replace, pace))

        cleaned = await run_scan(scan)
        matches.report(self.id)
        return cleaned


def is_all_streamed(value: Message | ToolResult) -> bool:
    """Whether `value` is a reply with nothing but the text that passes `process_output_stream`."""
    return isinstance(value, Message) and len(_streamed_texts(value)) == len(value.parts)


def _streamed_texts(reply: Message) -> list[str]:
    return [part.text for part in reply.parts if isinstance(part, _STREAMED_PARTS) and not part.provider_data]


def clean_message(message: Message, clean: Clean) -> Message:
    """The message with `clean` applied to all its text and to its metadata."""
    message = message.map_text(clean)
    if message.metadata:
        return replace(message, metadata=map_strings(message.metadata, clean))
    return message


def _clean_text(text: str, rules: RuleSet, replace_match: Replace, pace: Pace) -> str:
    if len(text) > SHORT_TEXT:
        pace.advance(len(text))  # leaves the event loop before the text is parsed
    if not is_json_with_escapes(text):
        return replace_matches(text, rules, replace_match, pace)
    decoded = decode_escapes(text)
    cleaned = replace_matches(decoded, rules, replace_match, pace)
    return text if cleaned == decoded else restore_escapes(cleaned)
