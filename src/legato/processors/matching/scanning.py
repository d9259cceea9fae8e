"""Replacing matches in text that arrives in pieces, with the same outcome however the text is split."""

from __future__ import annotations

from collections.abc import Callable

from legato.processors.matching.pacing import Pace
from legato.processors.matching.rules import Rule, RuleSet

Replace = Callable[[Rule, str], str]
"""Gives the text that takes the place of a rule's match."""

_SLICE_LENGTH = 16_384
_SHORT_HOLD = 256


class Scanner:
    """Gives text back with each match replaced, holding back whatever could still become a match."""

    def __init__(self, rules: RuleSet, replace: Replace) -> None:
        self._rules = rules
        self._replace = replace
        self._text = ""
        self._start = 0  # the text before this position has been given back, and stays only for lookbehinds
        self._waiting: list[str] = []  # pieces that have not been searched yet
        self._waiting_length = 0

    @property
    def held_length(self) -> int:
        """The number of characters that have not been given back."""
        return len(self._text) - self._start + self._waiting_length

    def feed(self, text: str, *, final: bool) -> str:
        """Take more text, and give back the text that is now settled. `final` says that no more will come."""
        held = len(self._text) - self._start
        if held > _SHORT_HOLD:  # searching a long hold again for every piece would take quadratic time
            self._waiting.append(text)
            self._waiting_length += len(text)
            if not final and self._waiting_length < held // 4:
                return ""
            text = "".join(self._waiting)
            self._waiting.clear()
            self._waiting_length = 0
        self._text += text
        return self._settle(final)

    def feed_in_slices(self, text: str, pace: Pace, *, final: bool) -> str:
        """Like `feed`, for text of any length. `re` holds the GIL, so no single search may be long."""
        settled = []
        for start in range(0, len(text), _SLICE_LENGTH):
            piece = text[start : start + _SLICE_LENGTH]
            pace.advance(len(piece))
            settled.append(self.feed(piece, final=False))
        if final:
            settled.append(self.feed("", final=True))
        return "".join(settled)

    def _settle(self, final: bool) -> str:
        text = self._text
        position = self._start
        spans, limit = self._rules.search(text, position, final=final)
        settled = ""
        for span in spans:
            settled += text[position : span.start]
            settled += self._replace(span.rule, text[span.start : span.end])
            position = span.end
        settled += text[position:limit]
        keep_from = limit if final else max(0, limit - self._rules.lookbehind)
        self._text = text[keep_from:]
        self._start = limit - keep_from
        return settled


def replace_matches(text: str, rules: RuleSet, replace: Replace, pace: Pace) -> str:
    """A whole text, with each match replaced."""
    if len(text) > _SLICE_LENGTH:
        return Scanner(rules, replace).feed_in_slices(text, pace, final=True)
    pace.advance(len(text))
    if not rules.candidates(text):
        return text
    return Scanner(rules, replace).feed(text, final=True)
