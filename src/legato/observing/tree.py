"""What is noted of a run while it goes on: a tree of the operations that it performs."""

from __future__ import annotations

import os
import traceback
from typing import Any

from legato.errors import LegatoError, ModelError
from legato.loop.contracts.operations import Operation
from legato.loop.contracts.runtime import RunView
from legato.observing.log.records import LoggedError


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
        self.error: LoggedError | None = None


def describe_error(error: BaseException) -> LoggedError:
    """An error, for the log. The text of an exception that is not Legato's may hold a secret, and is left out."""
    name = type(error).__name__
    if isinstance(error, LegatoError):
        return LoggedError(name, message=str(error), status=error.status if isinstance(error, ModelError) else None)
    location = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        location = f"{os.path.basename(frame.f_code.co_filename)}:{line} in {frame.f_code.co_name}"
    return LoggedError(name, location=location)
