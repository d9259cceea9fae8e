"""Files that a provider refuses although no rule foresaw it: the model reads only text, or a file is damaged."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from legato.errors import ModelError
from legato.messages import File, Message, Part, ToolResult
from legato.messages.parts import file_text
from legato.models.fitting.files import note_for

# Routers answer 404 when no host takes images, and servers that run a model themselves often answer 500.
_STATUSES = (400, 404, 415, 422, 500)
_TOO_LARGE = 413
_ABOUT_FILES = (
    r"(?i)image|vision|multi-?modal|audio|video|document(?!ation)|pdf|mime|media.?type|\bfiles?(\b|_)|must be a string"
)


def may_be_about_files(error: ModelError) -> bool:
    """Whether the same prompt might be taken without its files."""
    if error.status == _TOO_LARGE:
        return True
    return error.status in _STATUSES and not error.context_overflow and bool(re.search(_ABOUT_FILES, str(error)))


def without_files(messages: Sequence[Message], kept_ids: Collection[str]) -> list[Message]:
    """The messages with a note in place of each file that is not text. The messages in `kept_ids` stay whole."""
    changed = []
    for message in messages:
        if message.id in kept_ids:
            changed.append(message)
        else:
            changed.append(message.with_parts([_without_files(part) for part in message.parts]))
    return changed


def _without_files(part: Part) -> Part:
    if type(part) is File and file_text(part) is None:
        return note_for(part)
    if type(part) is not ToolResult:
        return part
    notes = [note_for(file).text for file in part.files if file_text(file) is None]
    if not notes:
        return part
    text_files = tuple(file for file in part.files if file_text(file) is not None)
    return replace(part, files=text_files, model_output="\n".join([part.text, *notes]).lstrip())
