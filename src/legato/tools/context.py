"""What a tool can learn about the run that calls it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from legato.context import AbortSignal
from legato.tools.questions import Asker

ContextT = TypeVar("ContextT", default=Any)


@dataclass(frozen=True, slots=True)
class ToolContext(Generic[ContextT]):
    """Annotate a tool's parameter with this to learn about the run. The model never sees that parameter."""

    request_context: ContextT
    abort_signal: AbortSignal
    run_id: str
    tool_call_id: str
    thread: str | None = field(default=None, kw_only=True)
    """The id of the run's thread, if it has one."""
    resource: str | None = field(default=None, kw_only=True)
    """Whom the run acts for. On a server that authenticates, this is the resource that is signed in."""
    tenant: str | None = field(default=None, kw_only=True)
    """The organisation that the resource belongs to, if the run has one."""
    approved_by: str | None = field(default=None, kw_only=True)
    """Who approved the call, if it waited for an approval and the answer named someone."""
    on_progress: Callable[[Any], Awaitable[None]] | None = field(default=None, kw_only=True, repr=False)
    """Receives what `emit` is given. A run sets it, and so can a test that calls a tool directly."""
    on_warning: Callable[[str], None] | None = field(default=None, kw_only=True, repr=False)
    """Receives what `warn` is given."""
    asker: Asker | None = field(default=None, kw_only=True, repr=False)
    """In an agent's run: pauses the run for a question, as an MCP server's tool needs."""

    @property
    def idempotency_key(self) -> str:
        """The same each time that this call of this run is attempted, and for no other call."""
        return f"{self.run_id}:{self.tool_call_id}"

    async def emit(self, data: object) -> None:
        """Report progress. A stream shows `data` as a `ToolProgress` event, once the output guards have passed it."""
        if self.on_progress:
            await self.on_progress(data)

    def warn(self, text: str) -> None:
        """Put a warning on the run's result, and in the log. Guards do not see warnings, so quote no one's text."""
        if self.on_warning:
            self.on_warning(text)
