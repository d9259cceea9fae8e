"""Reading an image or a file, in any of the ways that message formats spell one."""

from __future__ import annotations

import base64
import binascii
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from legato.errors import MessageError
from legato.messages.parts import File

_CONTENT_KEYS = ("image", "image_url", "data", "file_data", "url", "file_url")
_SIGNATURES = {"iVBORw0KGgo": "image/png", "/9j/": "image/jpeg", "R0lGOD": "image/gif", "JVBERi": "application/pdf"}


def read_file(fields: Mapping[str, Any], *, image: bool) -> File:
    """A `File` from a part's snake_case fields. A string is a URL or base64, and is never opened as a path."""
    content = next((fields[key] for key in _CONTENT_KEYS if fields.get(key) is not None), None)
    if isinstance(content, Mapping):
        content = content.get("url")
    media_type = fields.get("media_type") or fields.get("mime_type") or fields.get("content_type")
    filename = fields.get("filename") or fields.get("name")
    if not isinstance(media_type or "", str) or not isinstance(filename or "", str):
        raise MessageError("A file's media type and name must be strings.")
    if isinstance(content, os.PathLike):
        filename = filename or os.path.basename(content)
        content = _read_path(content)
    data, url, declared = _read_content(content)
    media_type = (media_type or declared or "").partition(";")[0].strip().lower()
    if media_type in ("", "image/*"):
        image = image or bool(media_type)
        media_type = _type_of_data(data) or _type_of_name(filename or (url and urlsplit(url).path)) or ""
    elif media_type.startswith("image/"):  # providers refuse an image that is not what it is said to be
        media_type = _type_of_data(data) or {"image/jpg": "image/jpeg"}.get(media_type, media_type)
    if image and data == "":
        raise MessageError("An image's data is empty.")
    if not media_type and not image:
        raise MessageError("A file needs its media type, such as 'mimeType': 'application/pdf'.")
    return File(media_type or "image/jpeg", data, url, filename)


def _read_path(path: os.PathLike[str]) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise MessageError(f"Cannot read {os.fspath(path)}: {error.strerror}.") from error


def _read_content(content: object) -> tuple[str | None, str | None, str | None]:
    """Base64 data or else a URL, and the media type that a `data:` URL declares."""
    if isinstance(content, bytes | bytearray | memoryview) and content:
        return base64.b64encode(content).decode(), None, None
    if not isinstance(content, str) or not (content := content.strip()):
        raise MessageError("An image or file part needs a URL, base64 text, bytes or a pathlib.Path.")
    declared = None
    if content[:5].lower() == "data:":
        head, _, content = content[5:].partition(",")
        declared = head.partition(";")[0] or "text/plain"
        if not head.lower().endswith(";base64"):
            return base64.b64encode(unquote_to_bytes(content.encode(errors="replace"))).decode(), None, declared
    elif "://" in content[:16]:
        try:
            urlsplit(content)
        except ValueError as error:
            raise MessageError(f"An image or file has a malformed URL: {error}.") from None
        return None, content, None
    data = "".join(content.split()).replace("-", "+").replace("_", "/").rstrip("=")
    data += "=" * (-len(data) % 4)
    try:
        base64.b64decode(data, validate=True)
    except (binascii.Error, ValueError):
        raise MessageError(
            f"{content[:40]!r} is neither a URL nor base64. To send a local file, pass its bytes or a pathlib.Path."
        ) from None
    return data, None, declared


def _type_of_data(data: str | None) -> str | None:
    if data and base64.b64decode(data[:16])[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if (data or "").startswith(start)), None)


def _type_of_name(name: str | None) -> str | None:
    import mimetypes

    return mimetypes.guess_type(name or "")[0]
