"""Export and import, as JSON Lines: a header, then each resource with its threads and their messages."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import msgspec
from msgspec import Struct

from legato._json import decode_as, dumps, loads
from legato._tasks import in_thread
from legato.errors import ConfigError
from legato.loop.contracts.memory import parse_id
from legato.loop.contracts.pause import Pause
from legato.memory.prompt import observing, working
from legato.memory.tables import calls, history, resources, threads, writing
from legato.memory.tables.store import NO_RESOURCE, Session, Store
from legato.messages import Message, ToolResult
from legato.messages.parts import new_id
from legato.storage import as_key, from_key

_FORMAT = "legato-memory"
_VERSION = 1  # an added optional field needs no new version, because readers skip the fields that they do not know
_HEADER = {"format": _FORMAT, "version": _VERSION}

# A call that a run is answering has no result yet, and must not wait for a second approval. It gets a stand-in.
_STAND_IN_PREFIX = "unfinished-at-export-"
_STAND_IN_TEXT = (
    "This call was running when the thread was exported, and its outcome is unknown: "
    "it may or may not have had its effect."
)


class _ResourceLine(Struct, tag="resource"):
    id: str
    working_memory: Any


class _ThreadLine(Struct, tag="thread"):
    thread: threads.Thread
    working_memory: Any
    observations: str
    pauses: list[tuple[int, Pause]]
    agent_paths: dict[str, list[str]] = {}


class _MessageLine(Struct, tag="message"):
    turn: int
    position: int
    observed: bool
    message: Message


_Line = _ResourceLine | _ThreadLine | _MessageLine


class _Section(NamedTuple):
    """What is imported in one transaction: a resource, or a thread with its messages."""

    head: _ResourceLine | _ThreadLine
    messages: list[_MessageLine]


async def export_file(store: Store, path: Path, resource: str | None) -> int:
    """Write one resource, or all, to a file that appears only when it is whole. Returns the number of messages."""
    chosen = await store.read(NO_RESOURCE, resources.all_ids) if resource is None else [resource]
    unfinished = path.parent / f"{path.name}.{new_id()[:8]}.partial"
    count = 0
    try:
        with await in_thread(unfinished.open, "w", encoding="utf-8", newline="\n") as file:
            with suppress(OSError):  # there is no earlier file, or the file system has no modes
                await in_thread(shutil.copymode, path, unfinished)  # a private file stays private
            _write_line(file, _HEADER)
            for each in chosen:
                count += await store.read(each, partial(_export_resource, file=file, start=file.tell()), long=True)
        await in_thread(unfinished.replace, path)
    finally:
        unfinished.unlink(missing_ok=True)
    return count


def _export_resource(db: Session, file: TextIO, start: int) -> int:
    file.seek(start)  # an earlier attempt may have written some of the lines
    file.truncate()
    _write_line(file, _ResourceLine(from_key(db.resource), working.read_document(db, None)))
    return sum(_export_thread(db, thread, file) for thread in threads.select(db, threads.ThreadQuery()))


def _export_thread(db: Session, thread: threads.Thread, file: TextIO) -> int:
    head = _ThreadLine(
        thread=thread,
        working_memory=working.read_document(db, thread.id),
        observations=observing.read_notes(db, thread.id),
        pauses=list(calls.waiting(db, thread.id)),
        agent_paths=threads.agent_paths(db, thread.id),
    )
    _write_line(file, head)
    count = 0
    for line in _message_lines(db, thread.id):
        _write_line(file, line)
        count += 1
    return count


def _message_lines(db: Session, thread: str) -> Iterator[_MessageLine]:
    stand_ins = _stand_ins(db, thread)
    sql = f"SELECT turn, position, observed, body FROM legato_messages WHERE thread = $1 {history.OLDEST_FIRST}"
    for turn, rows in groupby(db.execute(sql, as_key(thread)), key=lambda row: row[0]):
        position = 0
        for _, position, observed, body in rows:
            yield _MessageLine(turn, position, bool(observed), decode_as(Message, body))
        for offset, message in enumerate(stand_ins.get(turn, ()), 1):
            yield _MessageLine(turn, position + offset, False, message)


def _stand_ins(db: Session, thread: str) -> dict[int, list[Message]]:
    """A result for each call that a run has claimed, by turn."""
    sql = """SELECT turn, pause FROM legato_calls
             WHERE thread = $1 AND pause IS NOT NULL AND owner IS NOT NULL ORDER BY seq"""
    by_turn: dict[int, list[Message]] = {}
    for turn, pause in db.rows(sql, as_key(thread)):
        call = decode_as(Pause, pause).call
        result = ToolResult(call.tool_call_id, call.tool_name, _STAND_IN_TEXT, is_error=True, outcome="unknown")
        by_turn.setdefault(turn, []).append(Message("tool", (result,), id=_STAND_IN_PREFIX + call.tool_call_id))
    return by_turn


def _write_line(file: TextIO, line: object) -> None:
    file.write(f"{dumps(line)}\n")


async def import_file(store: Store, path: Path) -> int:
    """Check the whole file, and then add what the store lacks. Returns the number of messages added."""
    for thread, resource in (await in_thread(_check_file, path)).items():
        await store.read(resource, partial(threads.find, thread=thread))
    count = 0
    sections = _sections(path)
    while section := await in_thread(next, sections, None):
        head = section.head
        if isinstance(head, _ResourceLine):
            await store.write(head.id, partial(_import_working_memory, thread=None, document=head.working_memory))
        else:
            import_thread = partial(_import_thread, head=head, lines=section.messages)
            count += await store.write(head.thread.resource, import_thread, long=True)
    return count


def _check_file(path: Path) -> dict[str, str]:
    """Read the whole file. Returns the resource of each thread in it."""
    heads = (section.head for section in _sections(path))
    return {head.thread.id: head.thread.resource for head in heads if isinstance(head, _ThreadLine)}


def _sections(path: Path) -> Iterator[_Section]:
    section: _Section | None = None
    for number, line in _lines(path):
        if not isinstance(line, _MessageLine):
            if section is not None:
                yield section
            section = _Section(line, [])
        elif section is not None and isinstance(section.head, _ThreadLine):
            section.messages.append(line)
        else:
            raise ConfigError(f"{path}, line {number}: a message must follow its thread. Nothing was imported.")
    if section is not None:
        yield section


def _lines(path: Path) -> Iterator[tuple[int, _Line]]:
    """Each line after the header, with its number."""
    number = 0
    has_header = False
    owners: dict[str, str] = {}
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, text in enumerate(file, 1):
                if not text.strip():
                    continue
                data = loads(text, threads.MAX_STORED_DEPTH)
                if has_header:
                    yield number, _parse_line(data, owners)
                elif data == _HEADER:
                    has_header = True
                else:
                    raise ValueError(f"this Legato reads {_FORMAT} version {_VERSION}, and this is not its header")
        if not has_header:
            raise ValueError("the file is empty")
    except (ValueError, OSError) as error:
        raise ConfigError(f"{path}, line {number}: {error}. Nothing was imported.") from None


def _parse_line(data: object, owners: dict[str, str]) -> _Line:
    """`owners` collects the resource of each thread so far."""
    line: _Line = msgspec.convert(data, _Line)
    if isinstance(line, _ResourceLine):
        parse_id("resource", line.id)
    elif isinstance(line, _ThreadLine):
        thread = parse_id("thread", line.thread.id)
        resource = parse_id("resource", line.thread.resource)
        if owners.setdefault(thread, resource) != resource:
            raise ValueError(f"the thread {thread!r} is given to two resources")
    return line


def _import_working_memory(db: Session, thread: str | None, document: Any) -> None:
    if document is not None and working.read_document(db, thread) is None:
        working.write_document(db, thread, document)


def _import_thread(db: Session, head: _ThreadLine, lines: list[_MessageLine]) -> int:
    thread = head.thread
    is_new = threads.find(db, thread.id) is None
    threads.ensure(db, thread.id, title=thread.title, metadata=thread.metadata if is_new else None, agent=thread.agent)
    _import_working_memory(db, thread.id, head.working_memory)

    messages_by_turn: dict[int, list[Message]] = {}
    for line in lines:
        messages_by_turn.setdefault(line.turn, []).append(line.message)
    stored_turns: dict[int, int | None] = {}  # from the file's numbers to the store's
    added: list[Message] = []
    for file_turn, messages in messages_by_turn.items():
        turn = None if is_new else history.turn_of(db, thread.id, messages)
        to_add = messages if turn is None else _keep_one_result_each(db, thread.id, turn, messages)
        stored_turns[file_turn], new_messages = writing.add(db, thread.id, to_add, turn)
        added += new_messages

    added_call_ids = {call.tool_call_id for message in added for call in message.tool_calls}
    for file_turn, pause in head.pauses:
        if pause.call.tool_call_id in added_call_ids:  # an old export must not reopen a call that has been answered
            calls.set_pause(db, thread.id, pause, stored_turns.get(file_turn))

    if is_new:
        observing.write_notes(db, thread.id, head.observations, [line.message for line in lines if line.observed])
        threads.merge_agent_paths(db, thread.id, head.agent_paths)
        sql = "UPDATE legato_threads SET created_at = $2, updated_at = $3 WHERE id = $1"
        db.execute(sql, as_key(thread.id), thread.created_at.timestamp(), thread.updated_at.timestamp())
    return len(added)


def _keep_one_result_each(db: Session, thread: str, turn: int, messages: list[Message]) -> list[Message]:
    """The file's messages for a stored turn, without a second result for any call. A stored stand-in gives way."""
    results = [result for message in messages if not _is_stand_in(message) for result in message.tool_results]
    replaced = history.seqs_by_id(db, thread, [_STAND_IN_PREFIX + result.tool_call_id for result in results])
    if replaced:
        writing.delete(db, thread, replaced)
    stored = history.messages_of(history.whole_turn(db, thread, turn))
    # The run that has claimed a call will store its result.
    answered = [*stored, *_stand_ins(db, thread).get(turn, ())]
    answered_ids = {result.tool_call_id for message in answered for result in message.tool_results}

    kept = []
    for message in messages:
        second_results = [result for result in message.tool_results if result.tool_call_id in answered_ids]
        if not second_results:
            kept.append(message)
        elif other_parts := [part for part in message.parts if part not in second_results]:
            kept.append(message.with_parts(other_parts))
    return kept


def _is_stand_in(message: Message) -> bool:
    return message.id.startswith(_STAND_IN_PREFIX)
