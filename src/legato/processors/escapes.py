"""JSON text as a pattern should read it. Left as they are, escapes hide matches, or are cut in two by them."""

from __future__ import annotations

import json
import re

from legato._json import loads

_ESCAPE = re.compile(r"\\(?:u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|u[0-9A-Fa-f]{4}|.|\Z)", re.DOTALL)
_LONGEST = len(r"\ud83d\ude00")
_STAYS_ESCAPED = re.compile(r'["\\\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]')
# Escaped white space becomes white space that JSON never holds, to tell it from the white space between values.
_STAND_INS = str.maketrans("\n\r\t", "\x1c\x1d\x1e")
_BACK = str.maketrans({"\x1c": r"\n", "\x1d": r"\r", "\x1e": r"\t"})


def has_escapes(text: str) -> bool:
    """Whether `text` is a JSON object or array with an escape in it."""
    if "\\" not in text or not text.lstrip().startswith(("{", "[")):
        return False
    try:
        loads(text)
    except ValueError:
        return False
    return True


def whole_escapes(text: str) -> int:
    """How much of `text` has no escape that more text could still extend."""
    starts = (escape.start() for escape in _ESCAPE.finditer(text))
    return next((start for start in starts if start + _LONGEST > len(text)), len(text))


def unescaped(text: str) -> str:
    """`text` with its escapes as the characters that they stand for."""
    return _ESCAPE.sub(_character, text)


def escaped(text: str) -> str:
    """What `unescaped` gave, as JSON again."""
    return text.translate(_BACK)


def _character(escape: re.Match[str]) -> str:
    try:
        character: str = json.loads(f'"{escape[0]}"')
    except ValueError:
        return escape[0]
    return escape[0] if _STAYS_ESCAPED.match(character) else character.translate(_STAND_INS)
