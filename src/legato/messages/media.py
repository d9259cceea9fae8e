"""Parsing an image or a file, in any of the ways that message formats spell one."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from msgspec import Struct

from legato.errors import MessageError
from legato.messages.parts import File

FILES_ONLY_TEXT = "See the attached files."

_CONTENT_KEYS = ("image", "image_url", "data", "file_data", "url", "file_url")
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"%PDF": "application/pdf",
}


class _Content(Struct, frozen=True):
    """Base64 data or else a URL, and the media type that a `data:` URL declares."""

    data: str | None = None
    url: str | None = None
    media_type: str | None = None


def parse_file(fields: Mapping[str, Any], *, image: bool) -> File:
    """A `File` from a part's snake_case fields. A string is a URL or base64, and is never opened as a path."""
    given = _find_content(fields)
    media_type = fields.get("media_type") or fields.get("mime_type") or fields.get("content_type")
    filename = fields.get("filename") or fields.get("name")
    if not isinstance(media_type or "", str) or not isinstance(filename or "", str):
        raise MessageError("A file's media type and name must be strings.")
    if isinstance(given, os.PathLike):
        filename = filename or os.path.basename(given)
        given = _read_path(given)
    content = _parse_content(given)

    media_type = media_type or content.media_type or ""
    media_type = media_type.partition(";")[0].strip().lower()
    if media_type in ("image", "image/*"):
        image = True
        media_type = ""
    if media_type == "image/jpg":
        media_type = "image/jpeg"
    if not media_type:
        media_type = _type_of_data(content.data) or _type_of_name(filename, content.url)
    elif media_type.startswith("image/"):  # providers refuse an image that is not what it is said to be
        media_type = _type_of_data(content.data) or media_type

    if image and content.data == "":
        raise MessageError("An image's data is empty.")
    if not media_type and not image:
        raise MessageError("A file needs its media type, such as 'mimeType': 'application/pdf'.")
    return File(media_type or "image/jpeg", data=content.data, url=content.url, filename=filename)


def sniff_media_type(content: bytes) -> str | None:
    """The media type of a picture or a PDF, from its first bytes."""
    if content[8:12] == b"WEBP":
        return "image/webp"
    for signature, media_type in _SIGNATURES.items():
        if content.startswith(signature):
            return media_type
    return None


def _find_content(fields: Mapping[str, Any]) -> object:
    for key in _CONTENT_KEYS:
        content = fields.get(key)
        if isinstance(content, Mapping):  # Chat Completions' {"url": ...}, or the AI SDK's tagged data
            if isinstance(content.get("text"), str):
                return content["text"].encode(errors="replace")
            return content.get("url") or content.get("data")
        if content is not None:
            return content
    return None


def _read_path(path: os.PathLike[str]) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise MessageError(f"Cannot read {os.fspath(path)}: {error.strerror}.") from error


def _parse_content(content: object) -> _Content:
    if isinstance(content, bytes | bytearray | memoryview) and content:
        return _Content(data=base64.b64encode(content).decode())
    if not isinstance(content, str) or not content.strip():
        raise MessageError("An image or file part needs a URL, base64 text, bytes or a pathlib.Path.")
    text = content.strip()
    if text[:5].lower() == "data:":
        return _parse_data_url(text)
    if "://" not in text[:16]:
        return _Content(data=_standard_base64(text))
    try:
        urlsplit(text)
    except ValueError as error:
        raise MessageError(f"An image or file has a malformed URL: {error}.") from None
    return _Content(url=text)


def _parse_data_url(url: str) -> _Content:
    header, _, payload = url[len("data:") :].partition(",")
    media_type = header.partition(";")[0] or "text/plain"
    if header.lower().endswith(";base64"):
        return _Content(data=_standard_base64(payload), media_type=media_type)
    content = unquote_to_bytes(payload.encode(errors="replace"))
    return _Content(data=base64.b64encode(content).decode(), media_type=media_type)


def _standard_base64(text: str) -> str:
    """Base64 with padding, without line breaks, and in the standard alphabet."""
    data = "".join(text.split())
    data = data.replace("-", "+").replace("_", "/").rstrip("=")
    data += "=" * (-len(data) % 4)
    try:
        base64.b64decode(data, validate=True)
    except ValueError:
        raise MessageError(
            f"{text[:40]!r} is neither a URL nor base64. To send a local file, pass its bytes or a pathlib.Path."
        ) from None
    return data


def _type_of_data(data: str | None) -> str | None:
    return sniff_media_type(base64.b64decode(data[:16])) if data else None


def _type_of_name(filename: str | None, url: str | None) -> str | None:
    import mimetypes

    return mimetypes.guess_type(filename or urlsplit(url or "").path)[0]
