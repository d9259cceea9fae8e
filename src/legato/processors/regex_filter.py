"""`RegexFilterProcessor`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from legato._checks import as_list, check_type, parse_choice, parse_keys
from legato.errors import ConfigError
from legato.processors.matching.pattern_guard import PatternGuard
from legato.processors.matching.rules import Rule
from legato.processors.pii.patterns import PERSONAL_KINDS, built_in_rules

_PRESETS = {"pii": PERSONAL_KINDS, "secrets": ("api-key",), "urls": ("url",)}
_UNUSED_METHODS = {
    "all": (),
    "input": ("process_output_stream", "process_output_step"),
    "output": ("process_input",),
}


class RegexFilterProcessor(PatternGuard):
    """Guards input, output and tool results by regular expressions. A stream gives what the whole text would.

    A rule is a pattern, or a dict with a `pattern`, a `name` and a `replacement`. `presets` are `pii`, `secrets` and
    `urls`. `strategy` is `redact`, `block` or `warn`. `phase` narrows the guard to `input` or `output`.
    """

    id = "regex-filter"

    def __init__(
        self,
        rules: Sequence[str | re.Pattern[str] | Mapping[str, Any]] = (),
        *,
        presets: Sequence[str] = (),
        strategy: str = "redact",
        replacement: str = "[REDACTED]",
        phase: str = "all",
    ) -> None:
        check_type("replacement", replacement, str, "a string")
        self._replacement = replacement
        parsed = [_parse_rule(number, rule) for number, rule in enumerate(as_list(rules), 1)]
        for preset in as_list(presets):
            parsed += built_in_rules(_PRESETS[parse_choice("A preset", preset, _PRESETS)])
        if not parsed:
            raise ConfigError("RegexFilterProcessor needs rules or presets.")
        super().__init__(parsed, strategy, self._replacement_for)
        for method in _UNUSED_METHODS[parse_choice("phase", phase, _UNUSED_METHODS)]:
            setattr(self, method, None)  # a run skips a method that is None

    def _replacement_for(self, rule: Rule, found: str) -> str:
        return self._replacement if rule.replacement is None else rule.replacement


def _parse_rule(number: int, given: object) -> Rule:
    """A rule without a name is named by its number, since its pattern may spell the secret that it guards."""
    fields: dict[str, Any] = {"pattern": given}
    if isinstance(given, Mapping):
        fields = parse_keys(f"Rule {number}", given, ("name", "pattern", "replacement"))
    check_type(f"Rule {number}'s pattern", fields.get("pattern"), (str, re.Pattern), "a regular expression")
    check_type(f"Rule {number}'s replacement", fields.get("replacement", ""), str, "a string")
    try:
        pattern = re.compile(fields["pattern"])
    except (re.error, OverflowError) as error:
        raise ConfigError(f"Rule {number} is not a regular expression: {error}.") from None
    check_type(f"Rule {number}'s pattern", pattern.pattern, str, "for text")
    return Rule(fields.get("name", f"rule {number}"), pattern, replacement=fields.get("replacement"))
