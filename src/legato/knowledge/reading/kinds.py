"""Which reader reads which file, and the reading of the files that are attached to another."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from pathlib import PurePath

from legato.knowledge.content import Content, join, under_heading
from legato.knowledge.reading.job import Job, UnreadableError

_DEEPEST_ATTACHMENT = 5
_EXTENSIONS = {
    "text:read_text": ".txt .text .rst",
    "text:read_markdown": ".md .markdown .mdx",
    "html:read_html": ".html .htm .xhtml",
    "pdf.document:read_pdf": ".pdf",
    "office.word:read_word": ".docx",
    "office.workbook:read_workbook": ".xlsx .xlsm",
    "office.slides:read_slides": ".pptx",
    "opendocument:read_opendocument": ".odt",
    "delimited:read_delimited": ".csv",
    "delimited:read_tab_separated": ".tsv",
    "epub:read_epub": ".epub",
    "mail:read_mail": ".eml",
    "pictures:read_picture": ".png .jpg .jpeg .tif .tiff .webp .bmp .gif",
}
_READERS = {extension: reader for reader, extensions in _EXTENSIONS.items() for extension in extensions.split()}
UNKNOWN_KIND = f"is of an unknown kind. Knowledge reads {', '.join(_READERS)}."


def extension_of(name: str | PurePath) -> str | None:
    """The extension of a file's name, if such files can be read."""
    extension = PurePath(name).suffix.lower()
    return extension if extension in _READERS else None


def read_file(extension: str, data: bytes, job: Job, depth: int = 0) -> Content:
    """The text of a file, and then of its attachments. Raises `UnreadableError`."""
    read: Callable[[bytes, Job], Content] = pkgutil.resolve_name(f"{__package__}.{_READERS[extension]}")
    job.attachments = []
    attachments = job.attachments
    try:
        content = read(data, job)
    except (UnreadableError, ModuleNotFoundError, MemoryError):
        raise
    except Exception as error:  # A parser may raise anything for a damaged file.
        raise UnreadableError(f"is damaged, or is not a {extension} file ({type(error).__name__}).") from error
    return join([content, *(_read_attachment(name, data, job, depth + 1) for name, data in attachments)])


def _read_attachment(name: str, data: bytes, job: Job, depth: int) -> Content:
    name = name.encode(errors="replace").decode()
    warnings, job.warnings = job.warnings, []
    content = Content("")
    try:
        if depth > _DEEPEST_ATTACHMENT:
            job.warn(f"lies more than {_DEEPEST_ATTACHMENT} attachments deep.")
        elif extension := extension_of(name):
            content = read_file(extension, data, job, depth)
        else:
            job.warn("is of an unknown kind, and was not read.")
    except UnreadableError as error:
        job.warn(str(error))
    job.warnings = warnings + [f"has an attachment, {name}, that {warning}" for warning in job.warnings]
    return under_heading(f"Attachment: {name}", content)
