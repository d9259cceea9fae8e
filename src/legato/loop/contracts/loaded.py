"""What memory gives a run when the thread is read."""

from __future__ import annotations

from msgspec import Struct

from legato.loop.contracts.pause import Pause
from legato.loop.contracts.summary import Summary
from legato.messages import Message


class LoadedContext(Struct):
    """What memory adds to a prompt."""

    system: list[Message]
    history: list[Message]
    new: list[Message]
    """The run's input, without the messages that the thread has already."""
    pauses: list[Pause] = []
    """The calls that still wait in the turn that the input continues. This run has claimed those that it decides."""
    turn: int | None = None
    """The number of the turn that the input continues, if it continues one."""
    warnings: list[str] = []
    recalled: list[Message] = []
    """Text that changes with each turn. It goes after `history`, so that the start of the prompt stays the same."""
    continued: list[Pause] = []
    """Every pause that the turn had when the input came, including those that the input answers."""
    with_staff: list[Pause] = []
    """The calls of other turns that wait for staff. `history` has their messages."""
    is_late: bool = False
    """Whether the decided calls belong to a turn that other turns have followed. What the run says makes a new turn."""
    summary: Summary | None = None
    """The thread's summary. `history` then has the steps that the summary keeps, and all later steps."""
    found_tools: list[str] = []
    """The tools that searches have found in the thread, also those searches that `history` lacks."""
