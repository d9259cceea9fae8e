"""Taking credentials out of text that a server or a library wrote."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

REDACTED = "[redacted]"
_SHORTEST_SECRET = 6
_RECOGNISABLE_START = 16
_PUBLIC_HEADERS = ("content-type", "anthropic-version", "anthropic-beta")


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    """The values in a request's headers that may be secret, each without a scheme such as `Bearer`."""
    return [value.rpartition(" ")[2] for name, value in headers.items() if name not in _PUBLIC_HEADERS]


def redact(text: str, secrets: Iterable[str]) -> str:
    """`text` without the secrets. The start of a long secret goes too, since quotations are cut short."""
    for secret in secrets:
        if len(secret) < _SHORTEST_SECRET:
            continue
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
