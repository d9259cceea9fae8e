"""A PDF, page by page. A page that is a scan is read by OCR."""

from __future__ import annotations

import re
from contextlib import closing
from typing import TYPE_CHECKING

import pypdfium2
from pypdfium2 import raw

from legato.knowledge.content import Content, Section, join
from legato.knowledge.reading.job import Job, UnreadableError
from legato.knowledge.reading.ocr import LONGEST_SIDE
from legato.knowledge.reading.pdf.annotations import write_annotations
from legato.knowledge.reading.pdf.lines import mark_superscripts, order_right_to_left
from legato.knowledge.reading.pdf.page import PageText
from legato.knowledge.reading.pdf.words import Ligatures, is_garbled, join_broken_words

if TYPE_CHECKING:
    from PIL.Image import Image

_LONGEST_STAMP = 300  # A page with more characters than this is not a scan with a stamp on it.
_SHARE_OF_A_SCAN = 0.3
_SHARE_OF_A_FIGURE = 0.1
_FEWEST_OUTLINES = 20  # Letters that were turned into curves are many objects.


def read_pdf(data: bytes, job: Job) -> Content:
    """The text of each page. Files that are attached to the PDF are read too."""
    with closing(_open(data)) as document:
        document.init_forms()
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            job.warn("is an XFA form, whose fields were not read. Print it to a new PDF.")
        for index in range(document.count_attachments()):
            attachment = document.get_attachment(index)
            job.attachments.append((attachment.get_name(), _contents_of(attachment)))
        reader = _PageReader(data, job)
        pages = []
        for index in range(len(document)):
            with closing(document[index]) as page:
                pages.append(reader.read(page, index))
    if reader.unread and not reader.has_text and not job.attachments:
        raise UnreadableError(f"was scanned, or has no text that can be copied. {job.scans.advice}")
    reader.warn()
    texts = join_broken_words(pages)
    return join(Content(text, (Section(0, page=number),)) for number, text in enumerate(texts, 1))


def _open(data: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("is encrypted. Save a copy without a password.") from None
        raise


def _contents_of(attachment: pypdfium2.PdfAttachment) -> bytes:
    try:
        return bytes(attachment.get_data())
    except pypdfium2.PdfiumError:  # An empty attachment is an error to PDFium.
        return b""


class _PageReader:
    """Reads the pages of one file, and notes the numbers of those that fall short."""

    def __init__(self, data: bytes, job: Job) -> None:
        self._job = job
        self._ligatures = Ligatures(data)
        self._with_figures: list[int] = []
        self._with_unknown_letters: list[int] = []
        self.unread: list[int] = []
        self.has_text = False
        """Whether any page has given more than a stamp's few words."""

    def read(self, page: pypdfium2.PdfPage, index: int) -> str:
        characters = PageText(page)
        is_cipher = is_garbled(characters)
        text = "" if is_cipher else self._mend(page, characters, index)
        if not characters.text and any(page.get_objects(filter=[raw.FPDF_PAGEOBJ_TEXT])):
            # PDFium leaves out text that it cannot draw, as in a font that is neither embedded nor installed.
            text = self._ligatures.read_again(index)
        covered = _share_of_pictures(page)
        if text.strip():
            is_scan = covered > _SHARE_OF_A_SCAN and len(text) < _LONGEST_STAMP
        else:
            is_scan = is_cipher or covered > 0 or raw.FPDFPage_CountObjects(page) >= _FEWEST_OUTLINES
        if not is_scan:
            self.has_text = self.has_text or bool(text.strip())
            self._with_figures += [index + 1] if covered > _SHARE_OF_A_FIGURE else []
            return text
        recognised = self._job.scans.read(lambda: _draw(page))
        if recognised is None:
            self.has_text = self.has_text or len(text) > _LONGEST_STAMP / 5
            self.unread.append(index + 1)
            return text
        self.has_text = True
        own_letters = _letters(text)
        return "\n".join([text, *(line for line in recognised.split("\n") if not _is_in(line, own_letters))]).strip()

    def _mend(self, page: pypdfium2.PdfPage, characters: PageText, index: int) -> str:
        if not self._ligatures.mend(characters, index):
            self._with_unknown_letters.append(index + 1)
        mark_superscripts(characters)
        order_right_to_left(characters)
        write_annotations(page, characters)
        return characters.written()

    def warn(self) -> None:
        job = self._job
        if self.unread:
            job.warn(f"has scans that were not read, on {_listed(self.unread)}. {job.scans.advice}")
        if self._with_figures:
            job.warn(f"has pictures beside its text, on {_listed(self._with_figures)}. What they show was not read.")
        if self._with_unknown_letters:
            job.warn(f"has letters that its fonts do not name, on {_listed(self._with_unknown_letters)}.")


def _listed(pages: list[int]) -> str:
    return f"page{'s' * (len(pages) > 1)} {', '.join(map(str, pages))}"


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text).lower()


def _is_in(line: str, letters: str) -> bool:
    return len(_letters(line)) > 3 and _letters(line) in letters


def _share_of_pictures(page: pypdfium2.PdfPage) -> float:
    """How much of the page its pictures cover."""
    handle = page.raw
    objects = (raw.FPDFPage_GetObject(handle, index) for index in range(raw.FPDFPage_CountObjects(handle)))
    width, height = page.get_size()
    return float(sum(map(_area_of_pictures, objects)) / (width * height or 1))


def _area_of_pictures(item: raw.FPDF_PAGEOBJECT) -> float:
    kind = raw.FPDFPageObj_GetType(item)
    if kind not in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM):
        return 0
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    scale: float = abs(matrix.a * matrix.d - matrix.b * matrix.c)
    if kind == raw.FPDF_PAGEOBJ_IMAGE:  # A picture is drawn into a square of side 1.
        return scale
    inner = (raw.FPDFFormObj_GetObject(item, index) for index in range(raw.FPDFFormObj_CountObjects(item)))
    return scale * sum(map(_area_of_pictures, inner))


def _draw(page: pypdfium2.PdfPage) -> Image:
    picture: Image = page.render(scale=LONGEST_SIDE / max(page.get_size())).to_pil()
    return picture.convert("RGB")
