"""The files that a row attaches to its input."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from legato._checks import as_list
from legato.evals.files.row import Row
from legato.messages import Message, parse_messages
from legato.messages.media import parse_file


def attached_paths(row: Row, folder: Path) -> list[Path]:
    """The paths in a row's `files`, which is a list, or a text with `;` between the paths. They start at `folder`."""
    given = row.fields.get("files") or []
    items = given.split(";") if isinstance(given, str) else as_list(given)
    names = [str(item).strip() for item in items]
    return [folder / name for name in names if name]


def with_files(given: Any, paths: list[Path]) -> list[Message]:
    """A row's input, with the files on its last message if that is the user's. Raises `MessageError`."""
    attachments = Message("user", tuple(parse_file({"data": path}, image=False) for path in paths))
    if not given:
        return [attachments]
    *earlier, last = parse_messages(given)
    if last.role != "user":
        return [*earlier, last, attachments]
    return [*earlier, last.with_parts([*last.parts, *attachments.parts])]
