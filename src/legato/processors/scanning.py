"""Finding patterns in text that arrives in pieces, with the same outcome however it is split."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from legato.processors.unfinished import Unfinished

_SHORT_HOLD = 256


@dataclass(frozen=True)
class Rule:
    """A pattern. `accept` gives how much of a match counts: 0 for one that fails a checksum."""

    name: str
    pattern: re.Pattern[str]
    accept: Callable[[str], int] = len
    replacement: str | None = None

    @functools.cached_property
    def unfinished(self) -> Unfinished:
        """Made when the rule first meets a stream."""
        return Unfinished(self.pattern)


class _Span(NamedTuple):
    start: int
    rule: int
    end: int


class Scanner:
    """Gives text back with each match replaced, holding back whatever could still become one.

    Every rule searches the original text, and matches that overlap are replaced as one.
    """

    def __init__(self, rules: Sequence[Rule], replace: Callable[[Rule, str], str]) -> None:
        self._rules, self._replace = rules, replace
        self._text, self._given = "", 0  # of `_text`, the first `_given` characters stay only for lookbehinds
        self._waiting: list[str] = []
        self._waiting_length = 0
        self._searched = [0] * len(rules)
        self._spans: list[_Span] = []

    def feed(self, piece: str, *, final: bool) -> str:
        """The text that is now settled."""
        self._waiting.append(piece)
        self._waiting_length += len(piece)
        held = len(self._text) - self._given
        if not final and held > _SHORT_HOLD and self._waiting_length < held // 4:
            return ""  # searching a long hold again for every piece would be quadratic
        self._text += "".join(self._waiting)
        self._waiting, self._waiting_length = [], 0
        for index in range(len(self._rules)):
            self._search(index, final)
        settled = self._settle(min(self._searched))
        if not final:
            self._forget(self._given - max(rule.unfinished.lookbehind for rule in self._rules))
        return settled

    def _search(self, index: int, final: bool) -> None:
        rule, text, position = self._rules[index], self._text, self._searched[index]
        open_from = len(text) if final else -1
        while True:
            if open_from < position:
                unfinished = rule.unfinished.pattern.search(text, position)
                open_from = unfinished.start() if unfinished else len(text)
            match = rule.pattern.search(text, position)
            if not match or match.start() >= open_from:
                self._searched[index] = open_from
                return
            if length := rule.accept(match[0]):
                self._spans.append(_Span(match.start(), index, match.start() + length))
            position = match.start() + (length or 1)

    def _settle(self, limit: int) -> str:
        merged: list[_Span] = []
        for span in sorted(self._spans):
            if merged and span.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
            else:
                merged.append(span)
        self._spans = [span for span in merged if span.end > limit]
        limit = min(limit, self._spans[0].start) if self._spans else limit
        pieces: list[str] = []
        for span in merged[: len(merged) - len(self._spans)]:
            found = self._text[span.start : span.end]
            pieces += self._text[self._given : span.start], self._replace(self._rules[span.rule], found)
            self._given = span.end
        pieces.append(self._text[self._given : limit])
        self._given = limit
        return "".join(pieces)

    def _forget(self, count: int) -> None:
        if count > 0:
            self._text, self._given = self._text[count:], self._given - count
            self._searched = [position - count for position in self._searched]
            self._spans = [_Span(span.start - count, span.rule, span.end - count) for span in self._spans]
