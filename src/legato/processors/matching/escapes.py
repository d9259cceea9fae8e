"""JSON text as a pattern should read it. Left as they are, escapes would hide matches, or be cut in two by them."""

from __future__ import annotations

import json
import re

from legato._json import loads

_SURROGATE_PAIR = r"u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})"
_ESCAPE = re.compile(rf"\\(?:{_SURROGATE_PAIR}|u[0-9A-Fa-f]{{4}}|.|\Z)", re.DOTALL)
_LONGEST_ESCAPE = len(r"\ud83d\ude00")
_STAYS_ESCAPED = re.compile(r'["\\\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]')
# Escaped white space becomes white space that JSON never holds, to tell it from the white space between values.
_STAND_INS = {"\n": "\x1c", "\r": "\x1d", "\t": "\x1e"}


def is_json_with_escapes(text: str) -> bool:
    """Whether `text` is a JSON object or array with an escape in it."""
    if "\\" not in text or not text.lstrip().startswith(("{", "[")):
        return False
    try:
        loads(text)
    except ValueError:
        return False
    return True


def split_unfinished_escape(text: str) -> tuple[str, str]:
    """The start of `text`, and the rest from the first escape that more text could still extend."""
    for escape in _ESCAPE.finditer(text):
        if escape.start() + _LONGEST_ESCAPE > len(text):
            return text[: escape.start()], text[escape.start() :]
    return text, ""


def decode_escapes(text: str) -> str:
    """`text` with its escapes as the characters that they stand for, except those that JSON's syntax needs."""
    return _ESCAPE.sub(_decode_escape, text)


def restore_escapes(text: str) -> str:
    """The result of `decode_escapes`, as valid JSON again."""
    return text.replace("\x1c", r"\n").replace("\x1d", r"\r").replace("\x1e", r"\t")


def _decode_escape(escape: re.Match[str]) -> str:
    try:
        character: str = json.loads(f'"{escape[0]}"')
    except ValueError:
        return escape[0]
    if _STAYS_ESCAPED.match(character):
        return escape[0]
    return _STAND_INS.get(character, character)
