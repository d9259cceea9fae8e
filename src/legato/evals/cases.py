"""Cases: what an agent is asked, and what is expected of it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import msgspec

from legato._json import dumps, jsonable, loads, to_data
from legato._numbers import LongNumber
from legato.errors import ConfigError, MessageError
from legato.evals.files import Row, read_rows
from legato.evals.files.attachments import attached_paths, with_files
from legato.evals.files.read import TABLE_SUFFIXES
from legato.evals.files.row import CASE_VERSION, CASE_VERSION_KEY, parse_row
from legato.evals.replay import RecordedCall
from legato.messages import File, Message, MessagesLike, parse_messages

FilePath = str | os.PathLike[str]

_NUMBERS = (int, float, LongNumber)


@dataclass(frozen=True)
class Case:
    """One input or one conversation, and what is expected of the answer."""

    input: Any = None
    """For an agent: a text, or whatever else `generate` takes. For a workflow or a function: its input."""
    expected: Any = None
    """The scorers' ground truth."""
    _: KW_ONLY
    turns: Sequence[MessagesLike] = ()
    """In place of `input`: what the user says in each turn of a conversation. The last answer is scored."""
    answers: Sequence[Any] = ()
    """The answers to the questions that the run waits for, such as a workflow's suspensions, in their order."""
    id: str | None = None
    """A name for reports."""
    request_context: Any = field(default=None, repr=False)
    """Given to the run and to the scorers. It is never written to a report."""
    resource: str | None = None
    """Whom the run acts for. Tools see it as `ToolContext.resource`."""
    tenant: str | None = None
    recorded_calls: Sequence[RecordedCall] | None = None
    """With these, even if there are none, no tool runs. A call gets its recorded result, or else an error."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Anything else about the case, such as a file's other columns."""
    place: str | None = field(default=None, compare=False)
    """Where the case is in its file, such as `line 4`."""

    def to_dict(self) -> dict[str, Any]:
        """The case as one line of a JSON Lines file. The request context is left out, as it may hold secrets."""
        data: dict[str, Any] = {CASE_VERSION_KEY: CASE_VERSION}
        if self.id is not None:
            data["id"] = self.id
        if self.turns:
            data["turns"] = [_input_data(turn) for turn in self.turns]
        else:
            data["input"] = _input_data(self.input)
        given = {
            "expected": jsonable(self.expected),
            "answers": jsonable(self.answers) or None,
            "resource": self.resource,
            "tenant": self.tenant,
            "recorded_calls": to_data(self.recorded_calls),
        }
        data.update((name, value) for name, value in given.items() if value is not None)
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
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        raise ConfigError(f"{path} is named like a table, but cases are written as JSON Lines. Name it .jsonl.")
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


def messages_of(case: Case) -> list[list[Message]]:
    """What an agent is sent in each turn. A number, as a spreadsheet gives it, is a text."""
    turns = case.turns or [case.input]
    return [parse_messages(str(turn) if type(turn) in _NUMBERS else turn) for turn in turns]


def is_conversation(case: Case) -> bool:
    """Whether the case holds texts or messages, and not other data for a workflow or a function."""
    return bool(case.turns) or type(case.input) in _NUMBERS or _is_messages(case.input)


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
        return _checked(replace(item, place=item.place or place))
    fields = item if isinstance(item, Mapping) else {"input": item}
    return _parse_case(parse_row(number, place, fields), folder=Path())


def _parse_case(row: Row, folder: Path) -> Case:
    """The paths of the row's files start at `folder`. Their names stay in the metadata, for reports."""
    if row.problem:
        raise MessageError(f"{row.problem}.")
    fields = dict(row.fields)
    given = fields.pop("input", None)
    if paths := attached_paths(row, folder):
        given = with_files(str(given) if type(given) in _NUMBERS else given, paths)
    turns = _parse_list("turns", fields.pop("turns", None))
    if given is None and not turns:
        others = ", ".join(repr(name) for name in fields)
        raise MessageError(f"it has no input; it has {others or 'nothing'}.")

    expected = fields.pop("expected", None)
    if isinstance(expected, str) and not expected.strip():
        expected = None  # A blank is no expectation: every answer would include it.
    case_id = fields.pop("id", None)
    case = Case(
        input=given,
        expected=expected,
        turns=turns or (),
        answers=fields.pop("answers", ()),
        id=None if case_id is None else str(case_id),
        request_context=fields.pop("request_context", None),
        resource=fields.pop("resource", None),
        tenant=fields.pop("tenant", None),
        recorded_calls=fields.pop("recorded_calls", None),
        place=row.place,
    )
    if isinstance(fields.get("metadata"), Mapping):
        fields.update(fields.pop("metadata"))
    return _checked(replace(case, metadata=fields))


def _checked(case: Case) -> Case:
    """The case with its lists and owners parsed, whether it comes from a file or was made in code."""
    case = replace(
        case,
        turns=_parse_list("turns", case.turns) or (),
        answers=_parse_list("answers", case.answers) or (),
        recorded_calls=_parse_recorded_calls(case.recorded_calls),
    )
    if case.turns and case.input not in (None, ""):
        raise MessageError("it has both an input and turns. Make the input the first turn.")
    if is_conversation(case):
        messages_of(case)
    return replace(case, resource=_parse_owner("resource", case.resource), tenant=_parse_owner("tenant", case.tenant))


def _parse_owner(name: str, given: object) -> str | None:
    """A spreadsheet gives a numeric id as a number, and a case without an owner as a blank."""
    if given is None:
        return None
    if type(given) not in (str, int):
        raise MessageError(f"its {name} must be a text, such as a customer's id, not {type(given).__name__}.")
    return str(given).strip() or None


def _parse_list(name: str, given: object) -> list[Any] | None:
    """A spreadsheet's cell holds a list as JSON."""
    if isinstance(given, str):
        with suppress(ValueError):
            given = loads(given) if given.strip() else None
    if given is not None and not isinstance(given, list | tuple):
        raise MessageError(f'its {name} must be a list, such as ["Hello", "And now?"].')
    return None if given is None else list(given)


def _parse_recorded_calls(given: object) -> list[RecordedCall] | None:
    calls = _parse_list("recorded_calls", given)
    try:
        return None if calls is None else msgspec.convert(calls, list[RecordedCall])
    except (msgspec.ValidationError, UnicodeEncodeError) as error:  # The second is for a key with half a surrogate.
        raise MessageError(f"its recorded_calls are damaged: {error}.") from None


def _is_messages(given: object) -> bool:
    """Whether this is meant as messages. A plain object or list is data."""
    if isinstance(given, str):
        return True
    items = given if isinstance(given, list | tuple) else [given]
    return any(isinstance(item, Message | File) or (isinstance(item, Mapping) and "role" in item) for item in items)


def _input_data(given: object) -> object:
    if isinstance(given, str) or not _is_messages(given):
        return jsonable(given)
    return [_message_data(message) for message in parse_messages(cast(MessagesLike, given))]


def _message_data(message: Message) -> dict[str, Any]:
    return {"role": message.role, "parts": to_data(message.parts)}


def _digest(case: Case) -> str:
    """Saved evaluations hold these digests, so what goes into one is part of their format."""
    from pydantic_core import to_jsonable_python

    expected = jsonable(case.expected)
    if type(expected) in _NUMBERS:
        expected = str(expected)  # As a spreadsheet gives it.
    # A context may hold a live object, such as a connection, whose text differs from one process to the next.
    context = to_jsonable_python(case.request_context or None, fallback=lambda value: type(value).__name__)
    identity = [_question_of(case), expected, context]
    if case.resource is not None:
        identity.append(case.resource)
    if case.tenant is not None or case.answers:
        identity.append({"tenant": case.tenant, "answers": dumps(jsonable(case.answers))})
    text = json.dumps(identity, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _question_of(case: Case) -> object:
    try:
        return [_message_content(message) for turn in messages_of(case) for message in turn]
    except MessageError:  # The input of a workflow or a function.
        return dumps(jsonable(case.input))


def _message_content(message: Message) -> list[object]:
    files = [part.as_url for part in message.parts if isinstance(part, File)]
    calls = [[call.tool_name, call.args] for call in message.tool_calls]
    results = [result.text for result in message.tool_results]
    return [message.role, message.text, files, calls, results]
