"""What every reader is given besides a file's bytes."""

from __future__ import annotations

from legato._text import decode_text
from legato.knowledge.reading.limits import Limits
from legato.knowledge.reading.ocr import Scans
from legato.knowledge.reading.protocol import Settings

# The warnings that several readers give.
HIDDEN_TEXT = "has hidden text, which was left out."
UNREAD_PICTURES = "has pictures beside its text. What they show was not read."
UNREAD_OBJECT = "has an embedded object, which was not read."


class UnreadableError(Exception):
    """The message is the rest of a sentence that starts with the file's name."""


class Job:
    """The reading of one file."""

    def __init__(self, settings: Settings, limits: Limits) -> None:
        self.settings = settings
        self.scans = Scans(settings.ocr_pages, limits)
        self.warnings: list[str] = []
        self.attachments: list[tuple[str, bytes]] = []
        """The files that the reader has found inside this one, with their names. They are read after it."""

    def warn(self, warning: str) -> None:
        """Say what was not read, as the rest of a sentence that starts with the file's name."""
        if warning not in self.warnings:
            self.warnings.append(warning)


def text_of(data: bytes) -> str:
    """The text of a text file, with `\\n` for each line end."""
    try:
        text = decode_text(data)
    except ValueError:
        raise UnreadableError("is damaged, or is not text. If it is text, save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def text_of_part(part: str, data: bytes, job: Job) -> str:
    """Like `text_of`, for one of a file's parts. A part that is not text gives a warning, and the rest is read."""
    try:
        return text_of(data)
    except UnreadableError:
        job.warn(f"has {part} that is damaged, or is not text.")
        return ""
