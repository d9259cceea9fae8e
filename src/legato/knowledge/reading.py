"""From a file to its text. Each format's library is imported when the first such file is read."""

from __future__ import annotations

import io
import logging
import re
import stat
import threading
import zipfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from bs4 import BeautifulSoup, UnicodeDammit

from legato._checks import needs_extra
from legato.errors import DocumentError, MissingExtraError
from legato.knowledge.splitting import Content, Section, parse_markdown

log = logging.getLogger("legato")

_PAGE_BREAK = "\n\n"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # the container of old Word files, and of new ones that have a password
_MAX_EXPANSION = 4  # how many times `max_bytes` a Word file may hold once it is unpacked
_NOT_CONTENT = "script, style, template, noscript, svg, nav, [role=navigation]"
_PERMALINK_MARKS = ("#", "¶", "§", "🔗", "\uf0c1")  # The last is the link icon of Read the Docs.
_NOT_DATA = ["h1", "h2", "h3", "h4", "h5", "h6", "pre", "table"]  # A cell that holds these is part of a layout.
_NOT_TEXT = "is damaged, or is not text. If it is text, save it as UTF-8."
_pdfium_lock = threading.Lock()  # PDFium may be used by only one thread at a time


class _UnreadableError(Exception):
    """The message is the rest of a sentence that starts with the file's name."""


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """The bytes of a file of a known kind. Raises `DocumentError`."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise DocumentError(f"{path} is not a regular file. For a folder, use sync.")
        if path.suffix.lower() not in _PARSERS:
            raise DocumentError(f"{path} is of an unknown kind. Knowledge reads {', '.join(_PARSERS)}.")
        if status.st_size > max_bytes:
            raise DocumentError(
                f"{path} is too large: it has {status.st_size:,} bytes, and max_bytes is {max_bytes:,}."
            )
        return path.read_bytes()
    except OSError as error:
        raise DocumentError(f"{path} cannot be read: {error.strerror}.") from error


def parse_file(path: Path, data: bytes, max_bytes: int) -> Content:
    """The text in a file's bytes. Raises `DocumentError`."""
    try:
        with needs_extra("knowledge"):
            content = _PARSERS[path.suffix.lower()](path, data, max_bytes)
    except MissingExtraError:
        raise
    except _UnreadableError as error:
        raise DocumentError(f"{path} {error}") from None
    except Exception as error:  # a parser may raise anything for a damaged file
        kind = path.suffix.lower()
        raise DocumentError(f"{path} is damaged, or is not a {kind} file ({type(error).__name__}).") from error
    if len(content.text) > max_bytes:
        raise DocumentError(f"{path} is too large: its text is longer than max_bytes, {max_bytes:,}.")
    return content


def _decode(path: Path, data: bytes) -> str:
    """The text, in the encoding that a byte order mark names, or else in UTF-8, or else in Windows-1252."""
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or "\0" in text or (text and decoded.contains_replacement_characters):
        raise _UnreadableError(_NOT_TEXT)
    encoding = decoded.original_encoding or "utf-8"
    if not encoding.startswith("utf"):
        log.warning("%s is not UTF-8, and was read as %s. If that is wrong, save it as UTF-8.", path, encoding)
    return re.sub(r"\r\n?", "\n", text)


def _parse_text(path: Path, data: bytes, max_bytes: int) -> Content:
    return Content(_decode(path, data))


def _parse_markdown(path: Path, data: bytes, max_bytes: int) -> Content:
    return parse_markdown(_decode(path, data))


def _parse_html(path: Path, data: bytes, max_bytes: int) -> Content:
    html = UnicodeDammit(data, user_encodings=["utf-8"], is_html=True).unicode_markup
    if html is None or "\0" in html:
        raise _UnreadableError(_NOT_TEXT)
    page = _body_of(html)
    _remove_permalinks(page)
    _flatten_layout_tables(page)
    return parse_markdown(_to_markdown(page))


def _body_of(html: str) -> BeautifulSoup:
    from selectolax.lexbor import LexborHTMLParser

    # This parser closes the tags that a page left open, as a browser does. The converter's own would nest them.
    page = LexborHTMLParser(html)
    for element in reversed(page.css(_NOT_CONTENT)):  # inner elements first
        element.decompose()
    body = "" if page.body is None else page.body.html  # a frameset has none
    return BeautifulSoup(body or "", "html.parser")


def _remove_permalinks(page: BeautifulSoup) -> None:
    """Generated manuals put a sign after each heading, as a link to that heading."""
    for link in page.find_all("a", href=re.compile("#")):
        if link.get_text().strip() in _PERMALINK_MARKS:
            link.clear()


def _flatten_layout_tables(page: BeautifulSoup) -> None:
    """A Markdown cell is one line, so a page that is laid out in a table would lose its headings and paragraphs."""
    layouts = [cell.find_parent("table") for cell in page.find_all("td") if cell.find(_NOT_DATA)]
    layout_ids = {id(table) for table in layouts}
    parts = [part for part in page.find_all(["tr", "td", "th"]) if id(part.find_parent("table")) in layout_ids]
    for element in filter(None, [*layouts, *parts]):
        element.name = "div"


def _to_markdown(page: BeautifulSoup) -> str:
    from markdownify import MarkdownConverter

    converter = MarkdownConverter(
        heading_style="atx",
        strip=["a", "img", "b", "strong", "i", "em"],
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return str(converter.convert_soup(page)).strip()


def _parse_word(path: Path, data: bytes, max_bytes: int) -> Content:
    import mammoth

    if data.startswith(_OLE_SIGNATURE):
        raise _UnreadableError("is encrypted, or is in the old .doc format. Save it as .docx, without a password.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked_size = sum(member.file_size for member in archive.infolist())
    if unpacked_size > _MAX_EXPANSION * max_bytes:
        raise _UnreadableError(f"is too large: it unpacks to {unpacked_size:,} bytes, and max_bytes is {max_bytes:,}.")
    without_picture = mammoth.images.img_element(lambda image: {})
    html = mammoth.convert_to_html(io.BytesIO(data), convert_image=without_picture).value
    markdown = _to_markdown(_body_of(html))
    if not markdown and "<img" in html:
        raise _UnreadableError("has pictures and no text. If it was scanned, run OCR on it first.")
    return parse_markdown(markdown)


def _parse_pdf(path: Path, data: bytes, max_bytes: int) -> Content:
    with _pdfium_lock:
        pages = _pdf_pages(data)
    empty_pages = [str(number) for number, text in enumerate(pages, 1) if not text.strip()]
    if len(empty_pages) == len(pages):
        raise _UnreadableError("has no text. If it was scanned, run OCR on it first.")
    if empty_pages:
        log.warning("These pages of %s have no text, and may be blank or scanned: %s.", path, ", ".join(empty_pages))
    sections = []
    start = 0
    for number, text in enumerate(pages, 1):
        sections.append(Section(start, page=number))
        start += len(text) + len(_PAGE_BREAK)
    return Content(_PAGE_BREAK.join(pages), sections)


def _pdf_pages(data: bytes) -> list[str]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise _UnreadableError("is encrypted. Save a copy without a password.") from None
        raise
    pages = []
    with closing(document):
        for page in document:
            with closing(page), closing(page.get_textpage()) as page_text:
                text = page_text.get_text_range()
            # PDFium joins a word that was broken at the end of a line, and puts U+FFFE where the hyphen was.
            pages.append(text.replace("\r\n", "\n").replace("\ufffe", ""))
    return pages


_PARSERS: dict[str, Callable[[Path, bytes, int], Content]] = {
    ".txt": _parse_text,
    ".text": _parse_text,
    ".rst": _parse_text,
    ".md": _parse_markdown,
    ".markdown": _parse_markdown,
    ".mdx": _parse_markdown,
    ".html": _parse_html,
    ".htm": _parse_html,
    ".xhtml": _parse_html,
    ".pdf": _parse_pdf,
    ".docx": _parse_word,
}
