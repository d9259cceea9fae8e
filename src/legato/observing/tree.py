"""What is noted of a run while it goes on: a tree of the operations that it performs."""

from __future__ import annotations

from typing import Any, Protocol

from legato.loop.contracts.operations import Operation
from legato.loop.contracts.runtime import RunView


class Node:
    """One operation. The operation itself has the name and the times."""

    __slots__ = ("children", "error", "has_ended", "may_show_text", "operation", "run", "status", "value")

    def __init__(self, run: RunView, operation: Operation) -> None:
        self.run = run
        self.operation = operation
        self.children: list[Node] = []
        self.has_ended = False
        self.may_show_text = False
        """Whether the guards had passed the operation's text when the operation ended."""
        self.value: Any = None
        self.status = "unfinished"
        self.error: BaseException | None = None
        """What the operation raised, which includes a guard's `Trip`."""


class Exporter(Protocol):
    """Takes a run's nodes somewhere. Both methods are called in the task that performs the operation."""

    def start(self, node: Node) -> None:
        """The operation begins."""

    def end(self, node: Node) -> None:
        """The operation has ended, in whatever way."""
