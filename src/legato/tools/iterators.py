"""Reading what a tool returns lazily: generators, database cursors, open files and async iterators."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import io
import threading
from collections.abc import AsyncIterable, Iterable, Iterator
from typing import Any

from legato._frames import as_record
from legato.tools.threads import in_tool_thread

MAX_ITEMS = 100_000
_ITEMS_BETWEEN_PAUSES = 1000


class CutList(list[Any]):
    """The first `MAX_ITEMS` items of an iterator that had more."""


def is_cursor(value: object) -> bool:
    """Whether `value` is a DB-API cursor."""
    return hasattr(type(value), "fetchall") and hasattr(value, "description")


def read_iterable(source: Iterable[Any], stop: threading.Event) -> Any:
    """The content of an open file, or else a list of the items. Reading ends early once `stop` is set."""
    if isinstance(source, io.BytesIO | io.StringIO):
        return source.getvalue()  # a buffer that was just written stands at its end
    if isinstance(source, io.IOBase):
        return source.read()
    items: list[Any] = []
    for item in _labelled_rows(source) if is_cursor(source) else source:
        if len(items) == MAX_ITEMS or stop.is_set():
            if inspect.isgenerator(source):
                source.close()
            return CutList(items)
        items.append(item)
    return items


def _labelled_rows(cursor: Any) -> Iterator[Any]:
    if cursor.description is None:  # the statement gives no rows
        return
    columns = [column[0] for column in cursor.description]
    for row in cursor:
        yield as_record(columns, row) if type(row) is tuple else row


async def read_async_iterable(source: AsyncIterable[Any]) -> list[Any]:
    """A list of the items. An async generator is closed afterwards."""
    items: list[Any] = []
    async with contextlib.AsyncExitStack() as stack:
        if inspect.isasyncgen(source):
            stack.push_async_callback(source.aclose)
        async for item in source:
            if len(items) == MAX_ITEMS:
                return CutList(items)
            items.append(item)
            if len(items) % _ITEMS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)  # a generator that never waits would hold the event loop
    return items


async def read_if_lazy(value: Any) -> Any:
    """The content of an iterator, without blocking the event loop. Any other value is returned as it is."""
    if type(value) in (str, dict, list):  # The checks below are slow, and most tools return one of these.
        return value
    if isinstance(value, AsyncIterable) and not isinstance(value, Iterable):
        return await read_async_iterable(value)
    if not isinstance(value, Iterator):
        return value
    stop = threading.Event()
    if is_cursor(value):  # it was opened on the event loop's thread, and SQLite refuses any other thread
        return read_iterable(value, stop)
    try:
        return await in_tool_thread(lambda: read_iterable(value, stop))
    finally:
        stop.set()
