"""Finding the JSON in a model's answer. Nothing here completes or mends it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from legato._json import loads

_FENCE = re.compile(r"```[A-Za-z]*\s*(.*?)```", re.DOTALL)
_OPENER = re.compile(r"[\[{]")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
# Or something like it, as Python or JavaScript write it: a well-formed piece of that is not the answer either.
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
        spans = _outermost(text)
    if spans is None:
        return
    fenced = [match[1] for match in _FENCE.finditer(text)][::-1]
    spans = [span for span in spans if not _FOOTNOTE.fullmatch(span)] or spans
    longest_first = sorted(spans, key=len)[::-1]  # of two as long, the later
    for candidate in [*fenced[:_MAX_CANDIDATES], *longest_first[:_MAX_CANDIDATES]]:
        try:
            yield loads(candidate)
        except ValueError:
            continue


def _outermost(text: str) -> list[str] | None:
    """The balanced `{...}` and `[...]` of the text, or None if JSON is still open at its end."""
    spans, position = [], 0
    while opener := _OPENER.search(text, position):
        position = opener.end()
        if not _BEGINS_JSON.match(text, opener.start()) and text[opener.start() : position + 1] not in ("[]", "{}"):
            continue
        depth = 1
        for token in _TOKEN.finditer(text, position):
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
            if depth == 0:
                position = token.end()
                spans.append(text[opener.start() : position])
                break
        else:
            return None
    return spans
