"""The bounds on what a provider may send."""

from __future__ import annotations

from dataclasses import dataclass

from legato._checks import check_number
from legato._json import MAX_DEPTH


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one reply may hold. A reply past any of these limits is a `ModelError`."""

    response_bytes: int = 64 * 1024 * 1024
    json_depth: int = MAX_DEPTH
    tool_calls: int = 1000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_number(name, value, 1, whole=True)
