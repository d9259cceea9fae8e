"""The history of a run that compacts its prompt."""

from __future__ import annotations

from itertools import takewhile

from legato.loop.contracts.summary import Summary
from legato.memory.prompt.window import Window
from legato.memory.tables import history
from legato.memory.tables.history import Place, StoredMessage
from legato.memory.tables.store import Session
from legato.messages import Message


def since(db: Session, thread: str, summary: Summary, continued_turn: int | None) -> list[StoredMessage] | None:
    """The history that goes with the summary. None if the run continues a turn from before the summary's end."""
    end = history.end_of_turn(continued_turn)
    last = history.find(db, thread, summary.through)
    if last is None or last.place > end:
        return None
    later = list(takewhile(lambda stored: stored.place > last.place, history.newest_first(db, thread, before=end)))
    while later and later[-1].message.role == "tool":  # These answer the calls of `last`.
        later.pop()
    kept = [stored for first_id in summary.kept for stored in history.step_of(db, thread, first_id)]
    return [*(stored for stored in kept if stored.place < last.place), *reversed(later)]


def with_unfinished_work(db: Session, thread: str, window: Window) -> Window:
    """The window, reaching back to the last whole answer before it. What follows that answer is one piece of work."""
    if not window.messages:
        return window
    start = window.messages[0].place
    if len(window.messages) > 1 and window.messages[1].message.role != "user":  # The task may stand apart.
        start = window.messages[1].place
    earlier = takewhile(lambda stored: not is_answer(stored.message), history.newest_first(db, thread, before=start))
    by_place: dict[Place, StoredMessage] = {stored.place: stored for stored in (*earlier, *window.messages)}
    return window._replace(messages=[by_place[place] for place in sorted(by_place)])


def is_answer(message: Message) -> bool:
    """Whether the agent ended its work with this message."""
    return message.role == "assistant" and not message.tool_calls and not (message.metadata or {}).get("interrupted")
