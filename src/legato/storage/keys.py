"""Users' ids as text that both databases can hold and index."""

from __future__ import annotations

import hashlib

_LONGEST_KEY = 256


def as_key(text: str) -> str:
    """`text` with NUL and halves of surrogate pairs escaped. Text of over 256 characters is replaced by its hash."""
    if len(text) > _LONGEST_KEY:
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        return f"\\sha256:{digest}"
    if text.isprintable() and "\\" not in text:
        return text
    return _escaped(text)


def unhashed(text: str) -> str | None:
    """For a text that `as_key` hashes: all of it, for a column without an index. `from_key` reads it."""
    return _escaped(text) if len(text) > _LONGEST_KEY else None


def _escaped(text: str) -> str:
    return text.encode("unicode_escape").decode()


def optional_key(text: str | None) -> str | None:
    """`as_key`, for a column that may be NULL."""
    return None if text is None else as_key(text)


def from_key(key: str) -> str:
    """The text that `as_key` was given, which must have had at most 256 characters."""
    if "\\" not in key:
        return key
    return key.encode().decode("unicode_escape")
