"""What the guards that work by patterns share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from legato._checks import parse_choice
from legato._json import map_strings
from legato.messages import Message, Reasoning, Text, ToolResult
from legato.messages.parts import map_part
from legato.processors.escapes import escaped, has_escapes, unescaped, whole_escapes
from legato.processors.scanning import Rule, Scanner
from legato.run.contracts.processor import ProcessorContext


class PatternGuard:
    """Redacts, blocks or warns of matches in new messages, replies, tool arguments and tool results."""

    id: str
    checks_model_output = True

    def __init__(self, rules: Sequence[Rule], strategy: str, replacement: Callable[[Rule, str], str]) -> None:
        self._rules, self._replacement = rules, replacement
        self._strategy = parse_choice("strategy", strategy, ("redact", "block", "warn"))

    def _on_match(self, context: ProcessorContext, rule: Rule, found: str) -> str:
        if self._strategy == "redact":
            return self._replacement(rule, found)
        if self._strategy == "block":
            context.abort(f"The text matches {rule.name}.", metadata={"rule": rule.name})
        context.warn(f"{self.id}: the text matches {rule.name}.")
        return found

    def _cleaner(self, context: ProcessorContext, rules: Sequence[Rule] | None = None) -> Callable[[str], str]:
        chosen, on_match = self._rules if rules is None else rules, partial(self._on_match, context)

        def scan(text: str) -> str:
            matches = any(rule.pattern.search(text) for rule in chosen)
            return Scanner(chosen, on_match).feed(text, final=True) if matches else text

        def clean(text: str) -> str:
            if not has_escapes(text):
                return scan(text)
            plain = unescaped(text)
            return text if (cleaned := scan(plain)) == plain else escaped(cleaned)

        return clean

    def process_input(self, messages: list[Message], context: ProcessorContext) -> Any:
        """Check the new messages, and their metadata, which memory would store."""
        clean = self._cleaner(context)
        return [replace(m.map_text(clean), metadata=map_strings(m.metadata, clean)) for m in messages]

    def process_output_stream(self, text: str, context: ProcessorContext) -> str:
        """Pass on as much of the reply as cannot become a match."""
        if "scanner" not in context.buffer:
            context.buffer["scanner"] = Scanner(self._rules, partial(self._on_match, context))
        scanner: Scanner = context.buffer["scanner"]
        if not context.buffer.get("json"):
            return scanner.feed(text, final=context.final)
        text = context.buffer.get("escape", "") + text
        ready = len(text) if context.final else whole_escapes(text)
        context.buffer["escape"] = text[ready:]
        return escaped(scanner.feed(unescaped(text[:ready]), final=context.final))

    def process_output_step(self, message: Message, context: ProcessorContext) -> Any:
        """Check what of the reply is not plain text, which the stream method has seen."""
        plain = [part for part in message.parts if isinstance(part, Text | Reasoning) and not part.provider_data]
        if len(plain) == len(message.parts):
            return None
        clean, seen = self._cleaner(context), {part.text for part in plain}
        return message.map_text(lambda text: text if text in seen else clean(text))

    def process_tool_result(self, result: ToolResult, context: ProcessorContext) -> Any:
        """Check a tool's result."""
        return map_part(result, self._cleaner(context))
