"""The kind of tool that `Knowledge.as_tool` gives. It is here, so that telling it apart needs no extra."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from legato.tools.tool import Tool


class DocumentSearch(Tool):
    """A tool that searches documents."""

    search: Callable[..., Awaitable[Sequence[Any]]]
    """Takes a query, a `resource` and a `tenant`, and gives the hits that the tool would quote."""
