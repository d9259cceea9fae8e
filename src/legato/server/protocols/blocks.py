"""What Mastra's stream and the AI SDK's share."""

from __future__ import annotations

from collections.abc import Iterator

from legato.run.contracts.events import Event


class Blocks:
    """Both wrap each stretch of text or of reasoning in a start and an end, under an id."""

    def __init__(self) -> None:
        self._kind: str | None = None
        self.id = "0"

    def before(self, event: Event) -> Iterator[tuple[str, str]]:
        """The ends and starts, each with its id, that have to come before this event."""
        kind = {"text-delta": "text", "reasoning-delta": "reasoning"}.get(event.type)
        if kind != self._kind and event.type != "tool-call-delta":
            if self._kind:
                yield f"{self._kind}-end", self.id
            self._kind, self.id = kind, str(int(self.id) + 1)
            if kind:
                yield f"{kind}-start", self.id
