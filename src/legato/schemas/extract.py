"""Finding the JSON in a model's answer. Nothing here completes or mends it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from legato._json import loads

_FENCE = re.compile(r"```[A-Za-z]*\s*(.*?)```", re.DOTALL)
_OPENER = re.compile(r"[\[{]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
# This also matches Python and JavaScript literals, since a well-formed piece of such a literal is no answer either.
_BEGINS_JSON = re.compile(r"""[\[{]\s*(?:["'\[{\d-]|true|false|null|\w+\s*:|/[/*]|$)""")
_FOOTNOTE = re.compile(r"\[\d+\]")
_MAX_CANDIDATES = 100


def json_values(text: str) -> Iterator[Any]:
    """The values that `text` may mean, likeliest first: all of it, else its fenced blocks, else those in its prose.

    Only outermost values count, and nothing counts if one is left open: a piece of a cut-off answer is no answer.
    """
    try:
        yield loads(text.strip().removeprefix("\ufeff"))
        return
    except ValueError:
        spans = _outermost_spans(text)
    if spans is None:
        return
    # A model tends to put its final answer last, so later candidates come first.
    fenced = [match[1] for match in _FENCE.finditer(text)]
    fenced.reverse()
    without_footnotes = [span for span in spans if not _FOOTNOTE.fullmatch(span)]
    longest_first = sorted(without_footnotes or spans, key=len)
    longest_first.reverse()
    for candidate in [*fenced[:_MAX_CANDIDATES], *longest_first[:_MAX_CANDIDATES]]:
        try:
            yield loads(candidate)
        except ValueError:
            continue


def _outermost_spans(text: str) -> list[str] | None:
    """The balanced `{...}` and `[...]` of the text, or None if JSON is still open at its end."""
    spans = []
    position = 0
    while opener := _OPENER.search(text, position):
        start = opener.start()
        if not _BEGINS_JSON.match(text, start) and not text.startswith(("[]", "{}"), start):
            position = opener.end()
            continue
        end = _end_of_value(text, start)
        if end is None:
            return None
        spans.append(text[start:end])
        position = end
    return spans


def _end_of_value(text: str, start: int) -> int | None:
    """The position after the bracket that closes the bracket at `start`, or None if no bracket does."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        if token[0] in ("[", "{"):
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
        if depth == 0:
            return token.end()
    return None
