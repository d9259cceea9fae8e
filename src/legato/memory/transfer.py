"""Export and import, as JSON Lines: a header, then each resource with its threads and their messages."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import msgspec
from msgspec import Struct

from legato._json import decode_as, dumps, loads
from legato.errors import ConfigError
from legato.memory import calls, history, observing, threads, working
from legato.memory.stores import Session, Store, as_key, from_key
from legato.messages import Message
from legato.messages.parts import new_id
from legato.run.contracts.memory import parse_id
from legato.run.contracts.pause import Pause

_FORMAT, _VERSION = "legato-memory", 1


class _Resource(Struct, tag="resource"):
    id: str
    working_memory: Any


class _Thread(Struct, tag="thread"):
    thread: threads.Thread
    working_memory: Any
    observations: str
    pauses: list[tuple[int, Pause]]


class _Message(Struct, tag="message"):
    turn: int
    position: int
    observed: bool
    message: Message


_Line = _Resource | _Thread | _Message


def resources(db: Session) -> list[str]:
    """Every resource's id."""
    return [from_key(key) for (key,) in db.rows("SELECT id FROM legato_resources ORDER BY id")]


def export(store: Store, path: Path, resource: str | None) -> int:
    """Write the file, which appears only when it is whole. Gives the number of messages."""
    chosen = store.transact("", False, resources) if resource is None else [resource]
    unfinished = path.parent / f"{path.name}.{new_id()[:8]}.partial"
    try:
        with unfinished.open("w", encoding="utf-8", newline="\n") as file:
            print(dumps({"format": _FORMAT, "version": _VERSION}), file=file)
            count = sum(store.transact(each, False, lambda db: _export_resource(db, file)) for each in chosen)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    return count


def _export_resource(db: Session, file: TextIO) -> int:
    count = 0
    print(dumps(_Resource(from_key(db.resource), working.read(db, None))), file=file)
    for thread in threads.listed(db, history.EVERYTHING, 0):
        held = working.read(db, thread.id), observing.read_notes(db, thread.id), calls.waiting(db, thread.id)
        print(dumps(_Thread(thread, *held)), file=file)
        sql = "SELECT turn, position, observed, body FROM legato_messages WHERE thread = ? ORDER BY turn, position"
        for turn, position, observed, body in db.run(sql, as_key(thread.id)):
            print(dumps(_Message(turn, position, bool(observed), decode_as(Message, body))), file=file)
            count += 1
    return count


def import_(store: Store, path: Path) -> int:
    """Check the whole file, then add what the store lacks, a thread at a time. Gives the number of messages added."""
    for head, _ in _sections(path):
        if isinstance(head, _Thread):
            store.transact(head.thread.resource, False, partial(threads.find, thread=head.thread.id))
    count = 0
    for head, messages in _sections(path):
        resource = head.thread.resource if isinstance(head, _Thread) else head.id
        count += store.transact(resource, True, partial(_import_section, head=head, lines=messages))
    return count


def _sections(path: Path) -> Iterator[tuple[_Resource | _Thread, list[_Message]]]:
    head: _Resource | _Thread | None = None
    messages: list[_Message] = []
    for number, line in _lines(path):
        if not isinstance(line, _Message):
            if head:
                yield head, messages
            head, messages = line, []
        elif isinstance(head, _Thread):
            messages.append(line)
        else:
            raise ConfigError(f"{path}, line {number}: a message must follow its thread. Nothing was imported.")
    if head:
        yield head, messages


def _lines(path: Path) -> Iterator[tuple[int, _Line]]:
    number, header, owners = 0, None, dict[str, str]()
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, text in enumerate(file, 1):
                if not text.strip():
                    continue
                if header is not None:
                    line: _Line = msgspec.convert(loads(text, 1000), _Line)
                    _check_ids(line, owners)
                    yield number, line
                elif (header := loads(text)) != {"format": _FORMAT, "version": _VERSION}:
                    raise ValueError(f"this Legato reads {_FORMAT} version {_VERSION}, and this is not its header")
        if header is None:
            raise ValueError("the file is empty")
    except (ValueError, OSError) as error:
        raise ConfigError(f"{path}, line {number}: {error}. Nothing was imported.") from None


def _check_ids(line: _Line, owners: dict[str, str]) -> None:
    if isinstance(line, _Resource):
        parse_id("resource", line.id)
    elif isinstance(line, _Thread):
        thread, resource = parse_id("thread", line.thread.id), parse_id("resource", line.thread.resource)
        if owners.setdefault(thread, resource) != resource:
            raise ValueError(f"the thread {thread!r} is given to two resources")


def _import_section(db: Session, head: _Resource | _Thread, lines: list[_Message]) -> int:
    thread = head.thread.id if isinstance(head, _Thread) else None
    is_new = thread is not None and threads.find(db, thread) is None
    if head.working_memory is not None and working.read(db, thread) is None:
        working.write(db, thread, head.working_memory)
    if not isinstance(head, _Thread):
        return 0
    about, key = head.thread, as_key(head.thread.id)
    threads.ensure(db, about.id, about.title, about.metadata if is_new else None)
    turns: dict[int, int | None] = {}  # from the file's numbers to the store's
    added: set[str] = set()
    for line in lines:
        turn = turns.get(line.turn) or history.turn_of(db, about.id, [line.message])
        turns[line.turn], fresh = history.add(db, about.id, [line.message], turn)
        added.update(message.id for message in fresh)
        if is_new and line.observed:
            db.run("UPDATE legato_messages SET observed = 1 WHERE thread = ? AND id = ?", key, as_key(line.message.id))
    made = {call.tool_call_id for line in lines if line.message.id in added for call in line.message.tool_calls}
    for turn, pause in head.pauses:
        if pause.call.tool_call_id in made:  # an old export must not reopen a call that has been answered
            calls.set_pause(db, about.id, pause, turns.get(turn))
    if is_new:
        sql = "UPDATE legato_threads SET observations = ?, created_at = ?, updated_at = ? WHERE id = ?"
        db.run(sql, dumps(head.observations), about.created_at.timestamp(), about.updated_at.timestamp(), key)
    return len(added)
