"""What is filled in or written on a page: the values of a form, typed text and comments."""

from __future__ import annotations

import ctypes
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from legato.knowledge.reading import notation
from legato.knowledge.reading.pdf.page import Box, PageText

_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_WITH_TEXT = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_WITHOUT_COMMENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD = 1 << 13
_FARTHEST_LABEL_ABOVE = 30  # points


class _Entry(NamedTuple):
    text: str
    box: Box
    name: str = ""
    is_box: bool = False


def write_annotations(page: pypdfium2.PdfPage, text: PageText) -> None:
    """Put each value beside its label, and the comments at the end of the page."""
    entries: list[_Entry] = []
    comments = []
    for annotation in _annotations(page):
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind in _WITHOUT_COMMENT or raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
            continue
        contents = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        if kind == raw.FPDF_ANNOT_WIDGET and page.formenv:
            entries.append(_field(page.formenv, annotation, _box_of(annotation, text)))
        elif kind == raw.FPDF_ANNOT_FREETEXT:
            entries.append(_Entry(contents, _box_of(annotation, text)))
        elif contents:
            comments.append(f"\nComment: {contents}")
    if entries:
        _place(entries, text)
    text.pieces += comments


def _annotations(page: pypdfium2.PdfPage) -> Iterator[raw.FPDF_ANNOTATION]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        if annotation := raw.FPDFPage_GetAnnot(page, index):
            yield annotation
            raw.FPDFPage_CloseAnnot(annotation)


def _box_of(annotation: raw.FPDF_ANNOTATION, text: PageText) -> Box:
    """PDFium gives infinity for a number that is too large. Such a box is put in the page's corner."""
    rectangle = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, rectangle)
    box = text.turned(rectangle)
    return box if all(map(math.isfinite, box)) else Box(0, 0, 0, 0)


def _string(get: Callable[..., int], *arguments: object) -> str:
    size = get(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    get(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())


def _field(form: pypdfium2.PdfFormEnv, annotation: raw.FPDF_ANNOTATION, box: Box) -> _Entry:
    def string(get: Callable[..., int], *arguments: object) -> str:
        return _string(get, form, annotation, *arguments)

    name = string(raw.FPDFAnnot_GetFormFieldAlternateName) or string(raw.FPDFAnnot_GetFormFieldName)
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
    if kind in _BOXES:
        return _Entry(notation.box(bool(raw.FPDFAnnot_IsChecked(form, annotation))), box, name, is_box=True)
    if kind not in _WITH_TEXT or raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & _PASSWORD:
        return _Entry("", box)
    options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
    chosen = filter(partial(raw.FPDFAnnot_IsOptionSelected, form, annotation), options)
    labels = ", ".join(string(raw.FPDFAnnot_GetOptionLabel, index) for index in chosen)
    return _Entry(labels or string(raw.FPDFAnnot_GetFormFieldValue), box, name)


def _place(entries: list[_Entry], page: PageText) -> None:
    words = []
    for word in re.finditer(r"[^\s_]+", page.text):  # A row of underscores is the line that a value is written on.
        first, last = page.box(word.start()), page.box(word.end() - 1)
        words.append((word, Box(min(first.left, last.left), first.bottom, max(first.right, last.right), first.top)))
    before: dict[int, str] = {}
    after: dict[int, str] = {}
    for entry in sorted(
        (each for each in entries if each.text), key=lambda each: (-round(each.box.top / 6), each.box.left)
    ):
        box = entry.box
        level = [(word, at) for word, at in words if at.is_level_with(box)]
        left = [(box.left - at.right, -at.top, word.end() - 1) for word, at in level if at.right <= box.left + 5]
        right = [(at.left - box.right, word.start()) for word, at in level if at.left >= box.left]
        above = [
            (round((at.bottom - box.top) / 4), -word.end() + 1)
            for word, at in words
            if -at.height < at.bottom - box.top < _FARTHEST_LABEL_ABOVE and at.left < box.right and at.right > box.left
        ]
        if entry.is_box and right and (not left or min(right)[0] < min(left)[0]):
            index = min(right)[1]
            before[index] = f"{before.get(index, '')}{entry.text} "
        elif left or above:
            index = min(left)[2] if left else -min(above)[1]
            after[index] = f"{after.get(index, '')} {entry.text}"
        else:
            page.pieces.append(f"\n{entry.name}: {entry.text}" if entry.name else f"\n{entry.text}")
    for index in before.keys() | after.keys():
        page.pieces[index] = before.get(index, "") + page.pieces[index] + after.get(index, "")
