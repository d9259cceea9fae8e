"""Email messages."""

from __future__ import annotations

import base64
import mimetypes
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes
from email.errors import MessageError
from email.headerregistry import HeaderRegistry
from email.message import EmailMessage
from email.policy import EmailPolicy
from typing import Any, cast

import webencodings

from legato.knowledge.content import Content, join, under_heading
from legato.knowledge.markdown import parse_converted
from legato.knowledge.reading.html import to_markdown
from legato.knowledge.reading.job import UNREAD_PICTURES, Job, UnreadableError, text_of_part
from legato.knowledge.reading.kinds import extension_of

_SHOWN_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_PLAIN_HEADERS = HeaderRegistry(use_default_map=False)


class _Policy(EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> Any:
        """A header that the library cannot parse is read as plain text, or is empty if it only describes a part."""
        with suppress(Exception):  # The library's parser raises errors of many kinds.
            return super().header_fetch_parse(name, value)
        text = value.encode(errors="surrogateescape").decode(errors="replace") if name.title() in _SHOWN_HEADERS else ""
        return _PLAIN_HEADERS(name, " ".join(text.split())) if text else self.header_factory(name, "")


# To fold the header of an attached message again, the library would parse it.
_POLICY = _Policy(refold_source="none")


def read_mail(data: bytes, job: Job) -> Content:
    """The headers that a mail program shows, and the body. The subject is the heading of it all."""
    data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    message = cast(EmailMessage, message_from_bytes(data, policy=_POLICY))
    if not message.keys():
        raise UnreadableError("is damaged, or is not a .eml file: it has no headers.")
    headers = [f"{name}: {message[name]}" for name in _SHOWN_HEADERS if message[name]]
    bodies = list(_read_part(message, job))
    headers += [f"Attachment: {name}" for name, _ in job.attachments]
    content = join([Content("\n".join(headers)), *bodies])
    subject = str(message["Subject"] or "").strip().encode(errors="replace").decode()
    return under_heading(subject, content) if subject else content


def _read_part(part: EmailMessage, job: Job) -> Iterator[Content]:
    kind = part.get_content_type()
    inner = cast("list[EmailMessage]", part.get_payload()) if part.is_multipart() else []
    name = part.get_filename()
    if kind == "message/rfc822":
        try:
            job.attachments += [_attached_message(part, each) for each in inner]
        except (ValueError, MessageError):  # The library cannot write all that it can read.
            job.warn("has an attached message that is damaged, and was not read.")
    elif kind == "message/delivery-status":  # Each inner part is only headers.
        yield Content("\n".join(f"{field}: {value}" for each in inner for field, value in each.items()))
    elif kind in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
        job.warn("has an encrypted part, which was not read.")
    elif kind == "multipart/alternative":  # The last form is the one that a mail program shows.
        forms = [each for each in inner if each.is_multipart() or each.get_content_subtype() in ("plain", "html")]
        yield from next(filter(_has_text, (list(_read_part(form, job)) for form in reversed(forms))), [])
        if any(each.get_content_type() == "text/calendar" for each in inner):
            job.warn("has an invitation, whose time and place were not read.")
    elif inner:
        for each in inner[:1] if kind == "multipart/signed" else inner:
            yield from _read_part(each, job)
    elif kind in ("text/plain", "text/html") and not name and not part.is_attachment():
        text = _text_of(part, job)
        yield parse_converted(to_markdown(text, job)) if kind == "text/html" else Content(_unfolded(text, part).strip())
    elif part.get_content_maintype() == "image" and part["Content-ID"] and not part.is_attachment():
        job.warn(UNREAD_PICTURES)
    else:
        job.attachments.append((_attachment_name(name, kind), _attached_file(part, job)))


def _attached_file(part: EmailMessage, job: Job) -> bytes:
    """A file's reader does not see the encoding that the part names, so such a text becomes UTF-8 with its mark."""
    if part.get_content_maintype() == "text" and part.get_content_charset() not in (None, "us-ascii", "utf-8"):
        return _text_of(part, job).encode("utf-8-sig")
    return _bytes_of(part)


def _attachment_name(name: str | None, kind: str) -> str:
    """A mail program opens an attachment by its type, if its name does not tell."""
    extension = mimetypes.guess_extension(kind) or ""
    if not name:
        return f"unnamed{extension}"
    return name + extension if not extension_of(name) and extension_of(f"file{extension}") else name


def _attached_message(part: EmailMessage, message: EmailMessage) -> tuple[str, bytes]:
    """The library does not undo the base64 of an attached message, and takes it for a body without headers."""
    data = message.as_bytes()
    if not message.keys() and str(part["Content-Transfer-Encoding"]).strip().lower() == "base64":
        data = base64.b64decode(data)
        message = cast(EmailMessage, message_from_bytes(data, policy=_POLICY))
    return _file_name(message), data


def _unfolded(text: str, part: EmailMessage) -> str:
    """In flowed text, a space at a line's end says that the line goes on. With `delsp`, that may be inside a word."""
    if str(part.get_param("format")).lower() != "flowed":
        return text
    gap = "" if str(part.get_param("delsp")).lower() == "yes" else " "
    lines: list[tuple[str, list[str]]] = []
    goes_on = False
    for line in text.split("\n"):
        words = line.lstrip(">")
        quote_marks = line.removesuffix(words)
        words = words.removeprefix(" ")
        if not goes_on or quote_marks != lines[-1][0]:
            lines.append((quote_marks, []))
        goes_on = words.endswith(" ") and words != "-- "  # That line starts a signature.
        lines[-1][1].append(words[:-1] + gap if goes_on else words)
    return "\n".join(f"{marks} {''.join(pieces)}" if marks else "".join(pieces) for marks, pieces in lines)


def _file_name(message: EmailMessage) -> str:
    """A name that ended in `/.eml` would have no extension."""
    return f"{str(message['Subject'] or '').rstrip('/') or 'message'}.eml"


def _has_text(contents: list[Content]) -> bool:
    return any(content.text for content in contents)


def _bytes_of(part: EmailMessage) -> bytes:
    return cast("bytes | None", part.get_payload(decode=True)) or b""


def _text_of(part: EmailMessage, job: Job) -> str:
    """A part names its own encoding, by the names that browsers know. ASCII is the name for having no name."""
    charset = part.get_content_charset("us-ascii")
    encoding = None if charset == "us-ascii" else webencodings.lookup(charset)
    if encoding is None:
        return text_of_part("a part", _bytes_of(part), job)
    text: str = webencodings.decode(_bytes_of(part), encoding)[0]
    return text.replace("\r\n", "\n")
