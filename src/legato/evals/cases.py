"""Cases: what an agent is asked, and what is expected of it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

from legato._json import dumps, jsonable, to_data
from legato._numbers import LongNumber
from legato.errors import ConfigError, MessageError
from legato.evals.files import Row, read_rows
from legato.evals.files.attachments import attached_paths, with_files
from legato.evals.files.row import CASE_VERSION, CASE_VERSION_KEY, parse_row
from legato.messages import File, Message, MessagesLike, parse_messages

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Case:
    """One input for an agent, and what is expected of the answer."""

    input: MessagesLike
    """A text, or whatever else `generate` takes."""
    expected: Any = None
    """The scorers' ground truth."""
    _: KW_ONLY
    id: str | None = None
    """A name for reports."""
    request_context: Any = field(default=None, repr=False)
    """Given to the run and to the scorers. It is never written to a report."""
    resource: str | None = None
    """Whom the run acts for. Tools see it as `ToolContext.resource`."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Anything else about the case, such as a file's other columns."""
    place: str | None = field(default=None, compare=False)
    """Where the case is in its file, such as `line 4`."""

    def to_dict(self) -> dict[str, Any]:
        """The case as one line of a JSON Lines file. The request context is left out, as it may hold secrets."""
        data: dict[str, Any] = {CASE_VERSION_KEY: CASE_VERSION}
        if self.id is not None:
            data["id"] = self.id
        if isinstance(self.input, str):
            data["input"] = self.input
        else:
            data["input"] = [_message_data(message) for message in parse_messages(self.input)]
        if self.expected is not None:
            data["expected"] = jsonable(self.expected)
        if self.resource is not None:
            data["resource"] = self.resource
        if self.metadata:
            data["metadata"] = jsonable(self.metadata)
        return data


Cases = FilePath | Iterable[Case | Mapping[str, Any] | str]


def read_cases(path: FilePath) -> list[Case]:
    """The cases of a JSON Lines, JSON, CSV or .xlsx file. The first bad row raises a `ConfigError` that names it."""
    cases = []
    for row in read_rows(Path(path)):
        try:
            cases.append(_parse_case(row, Path(path).parent))
        except MessageError as error:
            raise ConfigError(f"{path}, {row.place}: {error}") from None
    if not cases:
        raise ConfigError(f"{path} has no cases.")
    return cases


def write_cases(path: FilePath, cases: Iterable[Case]) -> None:
    """Write cases as JSON Lines, without their request contexts."""
    lines = [dumps(case.to_dict()) + "\n" for case in cases]
    Path(path).write_text("".join(lines), encoding="utf-8")


def parse_cases(given: Cases) -> list[Case]:
    """The cases of a file, or of a list of cases, dicts and texts."""
    if isinstance(given, str | os.PathLike):
        return read_cases(given)
    items = [given] if isinstance(given, Case | Mapping) else given
    cases = []
    for number, item in enumerate(items, 1):
        place = f"case {number}"
        try:
            cases.append(_parse_item(number, place, item))
        except MessageError as error:
            raise ConfigError(f"{place.capitalize()}: {error}") from None
    if not cases:
        raise ConfigError("There are no cases. Give at least one.")
    return cases


def case_keys(cases: Iterable[Case]) -> list[str]:
    """A key for each case, by which it is found in another evaluation. Equal cases are numbered in their order.

    A key depends on what is asked and expected, and not on the case's id or position, which change with the file.
    """
    seen: dict[str, int] = {}
    keys = []
    for case in cases:
        digest = _digest(case)
        seen[digest] = seen.get(digest, 0) + 1
        keys.append(f"{digest}-{seen[digest]}")
    return keys


def _parse_item(number: int, place: str, item: object) -> Case:
    if isinstance(item, Case):
        parse_messages(item.input)  # Refuses a bad input before any case has cost money.
        return replace(item, resource=_parse_resource(item.resource), place=item.place or place)
    fields = item if isinstance(item, Mapping) else {"input": item}
    return _parse_case(parse_row(number, place, fields), folder=Path())


def _parse_case(row: Row, folder: Path) -> Case:
    """The paths of the row's files start at `folder`. Their names stay in the metadata, for reports."""
    if row.problem:
        raise MessageError(f"{row.problem}.")
    fields = dict(row.fields)
    given = fields.pop("input", None)
    if type(given) in (int, float, LongNumber):
        given = str(given)
    if paths := attached_paths(row, folder):
        given = with_files(given, paths)
    if given is None:
        others = ", ".join(repr(name) for name in fields)
        raise MessageError(f"it has no input; it has {others or 'nothing'}.")
    parse_messages(given)  # Refuses a bad input before any case has cost money.

    expected = fields.pop("expected", None)
    if isinstance(expected, str) and not expected.strip():
        expected = None  # A blank is no expectation: every answer would include it.
    case_id = fields.pop("id", None)
    request_context = fields.pop("request_context", None)
    resource = _parse_resource(fields.pop("resource", None))
    if isinstance(fields.get("metadata"), Mapping):
        fields.update(fields.pop("metadata"))
    return Case(
        input=given,
        expected=expected,
        id=None if case_id is None else str(case_id),
        request_context=request_context,
        resource=resource,
        metadata=fields,
        place=row.place,
    )


def _parse_resource(given: object) -> str | None:
    """A spreadsheet gives a numeric id as a number, and a case without a resource as a blank."""
    if given is None:
        return None
    if type(given) not in (str, int):
        raise MessageError(f"its resource must be a text, such as a user's id, not {type(given).__name__}.")
    return str(given).strip() or None


def _message_data(message: Message) -> dict[str, Any]:
    return {"role": message.role, "parts": to_data(message.parts)}


def _digest(case: Case) -> str:
    """Saved evaluations hold these digests, so what goes into one is part of their format."""
    from pydantic_core import to_jsonable_python

    expected = jsonable(case.expected)
    if type(expected) in (int, float, LongNumber):
        expected = str(expected)  # As a spreadsheet gives it.
    # A context may hold a live object, such as a connection, whose text differs from one process to the next.
    context = to_jsonable_python(case.request_context or None, fallback=lambda value: type(value).__name__)
    conversation = [_message_content(message) for message in parse_messages(case.input)]
    identity = [conversation, expected, context]
    if case.resource is not None:
        identity.append(case.resource)
    text = json.dumps(identity, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _message_content(message: Message) -> list[object]:
    files = [part.as_url for part in message.parts if isinstance(part, File)]
    calls = [[call.tool_name, call.args] for call in message.tool_calls]
    results = [result.text for result in message.tool_results]
    return [message.role, message.text, files, calls, results]
