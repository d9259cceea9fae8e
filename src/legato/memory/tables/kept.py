"""What a thread keeps for long work: the summary that compaction wrote, and the tools that searches found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from legato._json import decode_as, dumps
from legato.loop.contracts.summary import Summary
from legato.memory.tables import history
from legato.memory.tables.history import Place
from legato.memory.tables.store import Session
from legato.messages import Message
from legato.storage import as_key
from legato.tools.searchable import found_after


class Kept(NamedTuple):
    """A thread's summary, and the names of its found tools."""

    summary: Summary | None
    found_tools: list[str]


def read(db: Session, thread: str) -> Kept:
    """What the thread keeps."""
    row = db.row("SELECT summary, found_tools FROM legato_threads WHERE id = $1", as_key(thread))
    summary, found_tools = row or (None, None)
    return Kept(decode_as(Summary, summary) if summary else None, decode_as(list[str], found_tools or "[]"))


def store_summary(db: Session, thread: str, summary: Summary | None) -> None:
    """Replace the summary. One that ends at a message which is not stored, such as a call's `context`, is left out."""
    if summary is None or history.find(db, thread, summary.through):
        db.execute("UPDATE legato_threads SET summary = $2 WHERE id = $1", as_key(thread), summary and dumps(summary))


def store_found_tools(db: Session, thread: str, added: Sequence[Message]) -> None:
    """Note what the searches in these messages found, since the messages will leave the history in time."""
    if found_after([], added):
        found = found_after(read(db, thread).found_tools, added)
        db.execute("UPDATE legato_threads SET found_tools = $2 WHERE id = $1", as_key(thread), dumps(found))


def summarised_up_to(db: Session, thread: str) -> Place | None:
    """The place of the last message that the summary was made from, if there is a summary."""
    summary = read(db, thread).summary
    step = history.step_of(db, thread, summary.through) if summary else []
    return step[-1].place if step else None
