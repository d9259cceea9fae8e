"""Files that a provider cannot take."""

from __future__ import annotations

from legato.errors import MessageError, ModelError
from legato.messages import File, Text
from legato.messages.parts import file_text
from legato.models.fitting.rules import PromptRules


class UnsupportedFileError(MessageError, ModelError):
    """The user's new message has a file that this model cannot take. The next model of a list is still tried."""


def find_obstacle(file: File, rules: PromptRules, *, from_tool: bool = False) -> str | None:
    """Why the file cannot be sent, as words that follow the model's name. None if it can be sent."""
    if file_text(file) is not None:
        return None
    taken = _is_among(file.media_type, rules.media_types)
    if taken and from_tool and rules.result_media_types is not None:
        taken = _is_among(file.media_type, rules.result_media_types)
    if not taken:
        kinds = f"{file.media_type} files"
        return f"does not take {kinds}" if rules.media_types else f"reads only text, and does not take {kinds}"
    if not file.url:
        return None if file.data else f"does not take an empty {file.media_type} file"
    scheme = file.url.partition(":")[0].lower()
    if scheme in rules.url_schemes and _is_among(file.media_type, rules.url_media_types):
        return None
    return f"needs the bytes of this {file.media_type} file, not a URL (Legato never downloads one)"


def note_for(file: File) -> Text:
    """What the model reads in place of a file."""
    name = file.filename or file.url
    described = f"{name} ({file.media_type})" if name else f"of type {file.media_type}"
    return Text(f"[A file {described} is left out here, because you cannot be shown it.]")


def _is_among(media_type: str, allowed: frozenset[str]) -> bool:
    kind = media_type.partition("/")[0]
    return media_type in allowed or f"{kind}/*" in allowed or "*/*" in allowed
