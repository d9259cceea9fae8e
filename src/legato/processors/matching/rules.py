"""Rules, and finding their matches in a text."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from legato.processors.matching.partial import PartialMatcher

CONTEXT_LENGTH = 48
"""How many characters before a match a built-in rule may read."""
_LONGEST_TAIL = 640
_TINY_TEXT = 32


@dataclass(frozen=True, eq=False)
class Rule:
    """A pattern to look for. A user's rule has a name, a pattern and perhaps a replacement.

    The other fields make the built-in rules exact and quick.
    """

    name: str
    pattern: re.Pattern[str]
    replacement: str | None = None
    accept: Callable[[re.Match[str]], int] | None = None
    """Gives how many characters of a match count: 0 for a match that fails a checksum, for example."""
    clue: re.Pattern[str] | None = None
    """A quick pattern that is found in every match. The rule is skipped for a text without the clue."""
    tails: tuple[str, ...] = ()
    """Short patterns for the end of a text that may still become a match, or stop being one."""
    is_bounded: bool = False
    """Whether the tails cover a whole match. If not, they cover it up to the clue, and `partial` does the rest."""

    @functools.cached_property
    def partial(self) -> PartialMatcher:
        """The pattern's partial matcher, which is built when it is first needed."""
        return PartialMatcher(self.pattern)

    def find(self, text: str, start: int, limit: int) -> Iterator[Span]:
        """The accepted matches that begin at `start` or later, and before `limit`."""
        while start < limit:
            match = self.pattern.search(text, start)
            if match is None or match.start() >= limit:
                return
            length = self.accept(match) if self.accept else match.end() - match.start()
            if length:
                yield Span(match.start(), match.start() + length, self)
            start = match.start() + max(length, 1)


class Span(NamedTuple):
    """A stretch of text that a rule matches."""

    start: int
    end: int
    rule: Rule


class RuleSet:
    """Rules that search the same text. Matches that overlap become one span, named by the rule that matches first."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._clues = list(dict.fromkeys(rule.clue for rule in rules if rule.clue))
        self._rules_without_clue = [rule for rule in rules if rule.clue is None]

    @functools.cached_property
    def lookbehind(self) -> int:
        """How many characters before a match the rules may read."""
        return max([CONTEXT_LENGTH, *(rule.partial.lookbehind for rule in self._rules_without_clue)])

    @functools.cached_property
    def _tail(self) -> re.Pattern[str]:
        tails = dict.fromkeys(tail for rule in self._rules for tail in rule.tails)
        return re.compile(rf"(?:{'|'.join(tails)})?\Z")

    @functools.cached_property
    def _any_clue(self) -> re.Pattern[str]:
        return re.compile("|".join(clue.pattern for clue in self._clues))

    def candidates(self, text: str, start: int = 0) -> list[Rule]:
        """The rules that the clues do not rule out for the text from `start` on."""
        # For a piece of a stream, one search costs less than several. For a longer text it is the other way round.
        if self._clues and len(text) - start <= _TINY_TEXT and not self._any_clue.search(text, start):
            return self._rules_without_clue
        found = [clue for clue in self._clues if clue.search(text, start)]
        if not found:
            return self._rules_without_clue
        return [rule for rule in self._rules if rule.clue is None or rule.clue in found]

    def search(self, text: str, start: int, *, final: bool) -> tuple[list[Span], int]:
        """The spans from `start` on, and the position up to which no further text can change them."""
        rules = self.candidates(text, start)
        limit = len(text) if final else self._unfinished_from(rules, text, start)
        if not rules:
            return [], limit
        spans = _merge([span for rule in rules for span in rule.find(text, start, limit)])
        if spans and spans[-1].end > limit:  # an unfinished match may still join this span
            limit = spans.pop().start
        return spans, limit

    def _unfinished_from(self, rules: Sequence[Rule], text: str, start: int) -> int:
        tail = self._tail.search(text, max(start, len(text) - _LONGEST_TAIL))
        position = tail.start() if tail else len(text)
        for rule in rules:
            if not rule.is_bounded:
                position = min(position, rule.partial.unfinished_from(text, start))
        return position


def _merge(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start < merged[-1].end:
            previous = merged[-1]
            merged[-1] = Span(previous.start, max(previous.end, span.end), previous.rule)
        else:
            merged.append(span)
    return merged
