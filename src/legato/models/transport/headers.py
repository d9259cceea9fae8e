"""Checks of the HTTP headers that users give."""

from __future__ import annotations

import re
from collections.abc import Mapping

from legato._checks import check_type
from legato._json import well_formed
from legato.errors import ConfigError

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def parse_headers(given: Mapping[str, str | None]) -> dict[str, str]:
    """Headers with lower-case names and no None values. A header that could smuggle in a second header is refused."""
    check_type("headers", given, Mapping, "a dict of strings")
    headers = {}
    for name, value in given.items():
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name.strip(" ")):
            raise ConfigError(f"{name!r} is not a header name. Use letters, digits and hyphens, with no line break.")
        if value is None:
            continue
        check_type(f"The header {name!r}", value, str, "a string")
        if _CONTROL_CHARACTER.search(value) or well_formed(value) != value:
            raise ConfigError(f"The header {name!r} holds a line break or a control character. Remove it.")
        headers[name.strip().lower()] = value.strip()
    return headers


def key_headers(header_name: str, key: str) -> dict[str, str]:
    """The header that carries an API key or a token. A blank key gives no header."""
    key = key.strip()
    if not key:
        return {}
    if header_name == "authorization":
        return parse_headers({header_name: f"Bearer {key}"})
    return parse_headers({header_name: key})
