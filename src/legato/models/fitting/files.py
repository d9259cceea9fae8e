"""Files that a provider cannot take."""

from __future__ import annotations

import base64
import re
import struct

from legato.errors import MessageError, ModelError
from legato.messages import File, Text
from legato.messages.parts import file_text
from legato.models.capabilities import Capabilities
from legato.models.fitting.rules import PromptRules

_PNG_HEADER = "iVBORw0KGgo[A-Za-z0-9+/]{21}"  # the first 24 bytes, as base64


class UnsupportedFileError(MessageError, ModelError):
    """The user's new message has a file that this model cannot take. The next model of a list is still tried."""


def find_obstacle(file: File, rules: PromptRules, capabilities: Capabilities, *, from_tool: bool = False) -> str | None:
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
        return _find_size_obstacle(file.media_type, file.data or "", capabilities)
    scheme = file.url.partition(":")[0].lower()
    if scheme in rules.url_schemes and _is_among(file.media_type, rules.url_media_types):
        return None
    return f"needs the bytes of this {file.media_type} file, not a URL (Legato never downloads one)"


def note_for(file: File) -> Text:
    """What the model reads in place of a file."""
    name = file.filename or file.url
    described = f"{name} ({file.media_type})" if name else f"of type {file.media_type}"
    return Text(f"[A file {described} is left out here, because you cannot be shown it.]")


def _find_size_obstacle(media_type: str, data: str, capabilities: Capabilities) -> str | None:
    if not data:
        return f"does not take an empty {media_type} file"
    if not media_type.startswith("image/"):
        return None
    if capabilities.max_image_bytes and len(data) > capabilities.max_image_bytes:
        return f"does not take an image of over {capabilities.max_image_bytes:,} bytes as base64"
    if capabilities.max_image_side and _longest_side_of_png(data) > capabilities.max_image_side:
        return f"does not take an image of over {capabilities.max_image_side:,} pixels a side"
    return None


def _longest_side_of_png(data: str) -> int:
    """Screenshots of whole pages are PNGs, whose width and height are in bytes 16 to 24. Any other image gives 0."""
    if not re.match(_PNG_HEADER, data):
        return 0
    width, height = struct.unpack(">II", base64.b64decode(data[:32])[16:24])
    return int(max(width, height))


def _is_among(media_type: str, allowed: frozenset[str]) -> bool:
    kind = media_type.partition("/")[0]
    return media_type in allowed or f"{kind}/*" in allowed or "*/*" in allowed
