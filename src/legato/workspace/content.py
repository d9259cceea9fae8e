"""What the model is shown of a file or a list: a page of text that says how to read on, or an image."""

from __future__ import annotations

import base64
import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from legato.errors import ToolError
from legato.messages import File

MAX_FILE_BYTES = 10 * 1024 * 1024
MAX_OUTPUT_CHARS = 30_000
_MAX_IMAGE_BYTES = 3_750_000  # 5 MB as base64. A provider that refused the image would refuse the thread ever after.
_IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def check_at_least(minimum: int, **arguments: int | None) -> None:
    """Refuse a number from the model that is below `minimum`."""
    for name, value in arguments.items():
        if value is not None and value < minimum:
            raise ToolError(f"{name} must be at least {minimum}, not {value}.")


def decode_text(path: Path, content: bytes) -> str:
    """The text of a UTF-8 file."""
    if b"\0" in content:
        raise ToolError(f"{str(path)!r} is a binary file of {len(content):,} bytes, not UTF-8 text.")
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise ToolError(f"{str(path)!r} is binary, or text that is not UTF-8 (see byte {error.start:,}).") from error


def as_image(path: Path, content: bytes) -> File | None:
    """The file as an image for the model, or None if the content is no image."""
    for media_type, signature in _IMAGE_SIGNATURES.items():
        if re.match(signature, content):
            if len(content) > _MAX_IMAGE_BYTES:
                raise ToolError(
                    f"The image {str(path)!r} is too large: {len(content):,} bytes, "
                    f"and the limit is {_MAX_IMAGE_BYTES:,}."
                )
            return File(media_type=media_type, data=base64.b64encode(content).decode(), filename=path.name)
    return None


def page_of_text(text: str, *, offset: int, column: int = 1, limit: int | None = None, max_chars: int, via: str) -> str:
    """Up to `limit` lines from line `offset`. A cut page ends with a note that tells how to read on `via` a tool."""
    check_at_least(0, offset=offset, column=column)
    check_at_least(1, limit=limit)
    offset = max(offset, 1)  # models often write 0 for the start
    column = max(column, 1)
    if not text:
        return "[The file is empty.]"
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)  # splitlines() would also split at form feeds, unlike grep
    if offset > len(lines):
        raise ToolError(f"offset {offset} is past the end: the last line is {len(lines)}.")
    wanted = lines[offset - 1 :][:limit]
    wanted[0] = wanted[0][column - 1 :]
    if len(wanted[0]) > max_chars:
        position = f"offset={offset}, column={column + max_chars}"
        note = f"[Cut inside line {offset} of {len(lines)}. To read on, call {via} with {position}.]"
        return f"{wanted[0][:max_chars]}\n{note}"
    shown, _ = _take_fitting(wanted, max_chars)
    page = "".join(shown)
    last = offset + len(shown) - 1
    if last == len(lines):
        return page
    return f"{page}[Cut after line {last} of {len(lines)}. To read on, call {via} with offset={last + 1}.]"


def page_of_list(items: Iterable[object], *, offset: int, max_chars: int, via: str) -> str:
    """Items, one to a line, after skipping `offset` items. Only as many items as fit are drawn."""
    check_at_least(0, offset=offset)
    numbered = itertools.dropwhile(lambda pair: pair[0] < offset, enumerate(items))
    shown, has_more = _take_fitting((f"{item}\n" for _, item in numbered), max_chars)
    page = "".join(shown)
    if has_more:
        return f"{page}[Cut here. To read on, call {via} again with offset={offset + len(shown)}.]"
    return page.removesuffix("\n")


def _take_fitting(lines: Iterable[str], max_chars: int) -> tuple[list[str], bool]:
    """The first lines that fit, at least one, and whether more follow."""
    taken: list[str] = []
    size = 0
    for line in lines:
        size += len(line)
        if taken and size > max_chars:
            return taken, True
        taken.append(line)
    return taken, False
