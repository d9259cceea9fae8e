"""Converting any Python value to JSON data, with its files and sources set apart."""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import datetime
import decimal
import enum
import inspect
import math
import os
import re
import threading
import uuid
from collections.abc import AsyncIterable, Iterable, Iterator, Sequence, Set
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from legato._frames import libraries_of, unique_key, unpack_frame
from legato._json import MAX_DEPTH, dumps, jsonable, to_data
from legato._numbers import LongNumber
from legato.errors import MessageError
from legato.messages import File, Source
from legato.messages.media import FILES_ONLY_TEXT, parse_file, sniff_media_type
from legato.tools.iterators import MAX_ITEMS, CutList, read_async_iterable, read_iterable
from legato.tools.objects import (
    declared_fields,
    has_own_text,
    is_quick_to_read,
    picture_of,
    public_attributes,
    public_properties,
)
from legato.tools.threads import in_tool_thread

MAX_VALUES = 5_000_000
_MAX_VALUES_ON_LOOP = 2000
_MAX_NESTING = MAX_DEPTH - 10  # a stored message adds some levels around a result
_MAX_NUMBER_BITS = 1000  # a larger integer overflows the doubles that providers parse numbers into
_MAX_DIGITS = 100_000  # writing out an integer takes quadratic time, and blocks every thread
_MAX_HEX_BYTES = 256
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")
_SECRET_NAME = re.compile(
    r"(password|passwd|secret|(api|secret|access|private)[_-]?key|(access|auth|refresh|session|api)[_-]?token|^token"
    r"|authorization|^auth|cookies?|credentials?)$",
    re.IGNORECASE,
)
_STANDARD_SCALARS = (
    datetime.datetime,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    decimal.Decimal,
    uuid.UUID,
    complex,
    re.Pattern,
)


class Converted(Struct):
    """A value as JSON data, the files and sources that were in the value, and what could not be shown."""

    data: Any = None
    files: list[File] = []
    sources: list[Source] = []
    problems: list[str] = []


async def convert_output(value: Any, *, files: Sequence[File], attach_nested_files: bool) -> Converted:
    """Convert an output. A file that is returned alone or directly in a list needs no label to mark its place."""
    items = value if type(value) in (list, tuple) else [value]
    if File not in map(type, items):
        return await convert_value(value, files=files, attach_files=attach_nested_files)
    attached = await convert_value([item for item in items if type(item) is File], files=files)
    rest: Any = [item for item in items if type(item) is not File]
    if attached.problems:
        rest += attached.data  # the labels say which files are missing
    if not rest:
        rest = FILES_ONLY_TEXT
    elif len(rest) == 1:
        rest = rest[0]
    converted = await convert_value(rest, files=attached.files, attach_files=attach_nested_files)
    converted.problems += attached.problems
    return converted


async def convert_value(value: object, *, files: Sequence[File] = (), attach_files: bool = True) -> Converted:
    """Convert `value`: at once if it is small and plain, and otherwise in a thread.

    Each file in the value is added after `files`, and a label takes its place. Without `attach_files`, a file stays
    in the data as base64.
    """
    try:
        return _Converter(files, attach_files, worker=None).run(value)
    except _NeedsThread:
        worker = _Worker()
    converter = _Converter(files, attach_files, worker)
    try:
        return await in_tool_thread(lambda: converter.run(value))
    finally:
        worker.cancel()


class _NeedsThread(Exception):
    """The value is too large for the event loop, or reading it runs code that may block."""


class _Worker:
    """The link between a converting thread and the task that waits for it."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._loop = asyncio.get_running_loop()
        self._reading: concurrent.futures.Future[list[Any]] | None = None

    def read_on_loop(self, source: AsyncIterable[Any]) -> list[Any]:
        self._reading = asyncio.run_coroutine_threadsafe(read_async_iterable(source), self._loop)
        if self.stop.is_set():
            self._reading.cancel()
        return self._reading.result()

    def cancel(self) -> None:
        self.stop.set()
        if self._reading:
            self._reading.cancel()


class _Converter:
    """One walk over a value. Without a worker it is on the event loop, and gives up before it has any effect."""

    def __init__(self, files: Sequence[File], attach_files: bool, worker: _Worker | None) -> None:
        self._result = Converted(files=list(files))
        self._attach_files = attach_files
        self._worker = worker
        self._values_left = MAX_VALUES if worker else _MAX_VALUES_ON_LOOP
        self._ancestors: set[int] = set()  # the ids of the values around the current value
        self._hides_secrets = False

    def run(self, value: object) -> Converted:
        self._result.data = self._convert(value)
        return self._result

    def _convert(self, value: Any) -> Any:
        self._values_left -= 1
        kind = type(value)
        if kind is str or kind is bool or kind is LongNumber or value is None:
            return value
        if kind is int:
            return value if value.bit_length() <= _MAX_NUMBER_BITS else self._convert_huge_integer(value)
        if kind is float:
            return value if math.isfinite(value) else _convert_non_finite(value)
        if id(value) in self._ancestors:
            return self._leave_out(f"a circular reference to a {kind.__name__}")
        if len(self._ancestors) >= _MAX_NESTING:
            return self._leave_out(f"data nested deeper than {_MAX_NESTING} levels")
        self._ancestors.add(id(value))
        try:
            if kind is dict:
                return self._convert_dict(value)
            if kind is list or kind is tuple:
                return self._convert_list(value)
            return self._convert_object(value)
        except _NeedsThread:
            raise
        except Exception as error:  # its text stays out, as it may hold secrets
            return self._leave_out(f"a {kind.__name__} that raised {type(error).__name__} when it was read")
        finally:
            self._ancestors.remove(id(value))

    def _convert_dict(self, value: dict[Any, Any]) -> dict[str, Any]:
        converted: dict[str, Any] = {}
        for key, item in value.copy().items():  # a copy, since other threads run meanwhile
            if self._values_left <= 0:
                converted[unique_key("...", converted)] = self._leave_out_the_rest()
                break
            name = key if type(key) is str else _key_text(self._convert(key))
            if name in converted:
                name = unique_key(name, converted)
            if self._hides_secrets and item is not None and _SECRET_NAME.search(name):
                converted[name] = self._leave_out("an object's attribute that is named like a secret")
            else:
                converted[name] = self._convert(item)
        return converted

    def _convert_list(self, items: Iterable[Any]) -> list[Any]:
        converted = []
        for item in items:
            if self._values_left <= 0:
                converted.append(self._leave_out_the_rest())
                break
            converted.append(self._convert(item))
        if type(items) is CutList:
            converted.append(self._leave_out(f"the items of an iterator after the first {MAX_ITEMS:,}"))
        return converted

    def _convert_object(self, value: Any) -> Any:
        if isinstance(value, Source):
            if value not in self._result.sources:
                self._result.sources.append(value)
            return to_data(replace(value, provider_data=None))
        if isinstance(value, enum.Enum):
            return self._convert(value.value)
        if type(value) in _STANDARD_SCALARS:
            return jsonable(value)
        if self._worker is None and is_quick_to_read(value):
            return self._convert(self._unpack(value))
        worker = self._require_worker()
        if worker.stop.is_set():
            return None  # nobody waits for the result any more
        if isinstance(value, File):
            return self._convert_file(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._convert_bytes(bytes(value))
        content = self._unpack(value)
        if type(content) is dict:
            return self._convert_dict(content)
        if content is not value:
            return self._convert(content)
        if isinstance(value, list | tuple):
            return self._convert_list(value)
        if isinstance(value, Set):  # sorted, so that the prompt is the same in every process
            return sorted(self._convert_list(value), key=_sort_key)
        if isinstance(value, Iterator | Sequence):
            return self._convert(read_iterable(value, worker.stop))
        if isinstance(value, AsyncIterable) and not isinstance(value, Iterable):
            return self._convert(worker.read_on_loop(value))
        return self._convert_plain_object(value, worker)

    def _unpack(self, value: Any) -> Any:
        """The content of a value of a known kind, one layer deep. Any other value is returned as it is."""
        content = unpack_frame(value)
        if content is not value:
            return content
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, collections.UserString):
            return value.data
        if isinstance(value, int):
            return int(value)
        if isinstance(value, float):
            return float(value)
        if isinstance(value, _STANDARD_SCALARS):
            return jsonable(value)
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, BaseException):
            return f"{type(value).__name__}: {value}"
        return picture_of(value) or declared_fields(value, self._convert)

    def _convert_plain_object(self, value: Any, worker: _Worker) -> Any:
        name = type(value).__name__
        if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value) or inspect.isawaitable(value):
            return self._leave_out(f"a {name}, which is not data")
        attributes = public_attributes(value)
        if has_own_text(value):  # the class says how to show it, and may be hiding a secret
            text = str(value)
            is_standard = not libraries_of(value).isdisjoint(("ipaddress", "fractions", "zoneinfo", "numpy"))
            if not is_standard and any(str(attribute) not in text for attribute in attributes.values()):
                self._report(f"the attributes of a {name}, which is shown as its str()")
            return text
        if isinstance(value, Iterable):
            items = read_iterable(value, worker.stop)
            if not attributes:
                return self._convert(items)
            attributes.setdefault("items", items)
        attributes = attributes or public_properties(value)
        if not attributes:
            return self._leave_out(f"a {name}, which has no public attributes")
        # Nobody chose these attributes as data, and they may lead to a client or to settings.
        was_hiding = self._hides_secrets
        self._hides_secrets = True
        try:
            return self._convert_dict(attributes)
        finally:
            self._hides_secrets = was_hiding

    def _convert_huge_integer(self, value: int) -> str:
        self._require_worker()
        digits = int(math.log10(abs(value))) + 1
        if digits > _MAX_DIGITS:
            return self._leave_out(f"an integer of about {digits:,} digits")
        return format(decimal.Decimal(value), "f")  # str() refuses more than 4,300 digits

    def _convert_bytes(self, content: bytes) -> Any:
        media_type = sniff_media_type(content)
        if media_type:
            return self._convert_file(File.from_bytes(media_type, content))
        text = _as_text(content)
        if text is not None:
            return text
        if len(content) <= _MAX_HEX_BYTES:  # a hash, or a key in a database row
            return f"0x{content.hex()}"
        if self._attach_files:
            self._report("bytes of an unknown kind, which are attached as a file (return a File with its media type)")
        return self._convert_file(File.from_bytes("application/octet-stream", content))

    def _convert_file(self, file: File) -> Any:
        try:
            file = checked_file(file)
        except MessageError:
            return self._leave_out(f"a File of type {file.media_type} that has neither a URL, base64 nor bytes")
        if not self._attach_files:
            return to_data(file)
        files = self._result.files
        if file not in files:
            files.append(file)
        return f"[attached file {files.index(file) + 1}: {file.filename or file.media_type}]"

    def _require_worker(self) -> _Worker:
        if self._worker is None:
            raise _NeedsThread
        return self._worker

    def _leave_out_the_rest(self) -> str:
        self._require_worker()
        return self._leave_out(f"what follows the first {MAX_VALUES:,} values")

    def _leave_out(self, what: str) -> str:
        """Report a value that cannot be shown. Returns the text that tells the model of the gap."""
        self._report(what)
        return f"[not shown: {what}]"

    def _report(self, what: str) -> None:
        if what not in self._result.problems:
            self._result.problems.append(what)


def checked_file(file: File) -> File:
    """`file` as a message would hold it: with standard base64 and a true media type. Raises `MessageError`."""
    if file.data == "":
        return file
    return replace(parse_file(asdict(file), image=False), provider_data=file.provider_data)


def _convert_non_finite(value: float) -> str | None:
    if math.isnan(value):
        return None  # data libraries use NaN for a missing value
    return "Infinity" if value > 0 else "-Infinity"


def _as_text(content: bytes) -> str | None:
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return None
    return None if _CONTROL_CHARACTER.search(text) else text


def _key_text(key: Any) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, list):
        return ",".join(_key_text(item) for item in key)
    return "None" if key is None else dumps(key)


def _sort_key(item: Any) -> tuple[float, str]:
    """Numbers in their order, and then all else by its text."""
    if isinstance(item, int | float):
        return item, ""
    return math.inf, _key_text(item)
