"""Taking credentials out of text that a server or a library wrote."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

REDACTED = "[redacted]"
_SHORTEST_SECRET = 6
_RECOGNISABLE_START = 16
_PUBLIC_HEADERS = ("content-type", "anthropic-version", "anthropic-beta")
_PUBLIC_PARAMETERS = ("api-version", "alt")
# A long word with a digit in it, or a UUID. The names of models and deployments have shorter words.
_LOOKS_LIKE_A_KEY = r"(?=[A-Za-z]*\d)[A-Za-z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}"


def secrets_in(headers: Mapping[str, str], path: str, query: str) -> list[str]:
    """The values in a request's headers, path and query that may be secret.

    A header's value comes without a scheme such as `Bearer`. A query's value comes both escaped and unescaped.
    """
    secrets = [value.rpartition(" ")[2] for name, value in headers.items() if name not in _PUBLIC_HEADERS]
    secrets += [segment for segment in path.split("/") if re.search(_LOOKS_LIKE_A_KEY, segment)]
    for parameter in query.split("&"):
        name, _, value = parameter.partition("=")
        if name not in _PUBLIC_PARAMETERS:
            secrets += [value, unquote(value)]
    return secrets


def redact(text: str, secrets: Iterable[str]) -> str:
    """`text` without the secrets. The start of a long secret goes too, since a server may cut its quotation short."""
    longest_first = sorted((secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True)
    for secret in longest_first:  # Whole secrets go first, because two secrets may have the same start.
        text = text.replace(secret, REDACTED)
    for secret in longest_first:
        start, remainder = secret[:_RECOGNISABLE_START], secret[_RECOGNISABLE_START:]
        text, *after_each_start = text.split(start)
        for following in after_each_start:
            text += REDACTED + following[_common_prefix_length(remainder, following) :]
    return text


def _common_prefix_length(first: str, second: str) -> int:
    for index, (left, right) in enumerate(zip(first, second, strict=False)):
        if left != right:
            return index
    return min(len(first), len(second))
