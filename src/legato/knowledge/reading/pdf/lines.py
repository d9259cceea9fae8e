"""Mending lines by where their characters stand: superscripts, and scripts that run from right to left."""

from __future__ import annotations

import itertools
import re
import unicodedata
from dataclasses import dataclass

from pypdfium2 import raw

from legato.knowledge.reading.pdf.page import RIGHT_TO_LEFT, Box, PageText

_NUMBER = re.compile(r"[-+\u2212\u2013]?\d+")
_LINE = re.compile(r"[^\r\n]+")
_ALEFS = "\u0622\u0623\u0625\u0627"
_LAM = "\u0644"


def mark_superscripts(page: PageText) -> None:
    """Write `^` before each number that is small and raised, such as a power or the mark of a footnote."""
    for number in _NUMBER.finditer(page.text):
        start, last = number.start(), number.end() - 1
        lead = page.text[max(start - 3, 0) : start]
        previous = start - 1 - (len(lead) - len(lead.rstrip()))
        first = max(previous, 0)
        last_box = page.box(last)
        if last_box.height > 0.9 * page.box(first).height and (
            start == last or last_box.height > 0.9 * page.box(start).height
        ):
            continue
        for before, index in itertools.pairwise([first, *range(start, last + 1)]):
            base = page.box(before)
            if _is_raised(page.box(index), base):
                page.pieces[before + 1 : index] = [""] * (index - before - 1)  # PDFium may have seen a new line.
                page.pieces[index] = "^" + page.pieces[index]
                if page.text.startswith("\r\n", last + 1) and last + 3 < len(page.text):
                    if page.box(last + 3).is_level_with(base):
                        page.pieces[last + 1 : last + 3] = [" " if page.text[last + 3].isalnum() else "", ""]
                break


def _is_raised(box: Box, base: Box) -> bool:
    is_next = -0.3 * base.height < box.left - base.right < 0.25 * base.height
    return is_next and box.height < 0.9 * base.height and base.bottom + 0.2 * base.height < box.bottom < base.top


@dataclass
class _Glyph:
    text: str
    box: Box

    @property
    def middle(self) -> float:
        return (self.box.left + self.box.right) / 2


def order_right_to_left(page: PageText) -> None:
    """Write Arabic and Hebrew lines anew. PDFium reverses the letters of a ligature, and misplaces marks and spaces."""
    if not RIGHT_TO_LEFT.search(page.text):
        return
    spans = [line.span() for line in _LINE.finditer(page.text) if RIGHT_TO_LEFT.search(line[0])]
    lines = {span: _glyphs(page, *span) for span in spans}
    # No ligature is an alef and then a lam, so one that begins with a lam and an alef shows that all is well.
    is_in_order = any(re.match(f"{_LAM}[{_ALEFS}]", glyph.text) for line in lines.values() for glyph in line)
    letters = sum(map(str.isalpha, page.text))
    is_page_right_to_left = 2 * len(RIGHT_TO_LEFT.findall(page.text)) > letters
    for (start, end), glyphs in lines.items():
        for glyph in glyphs:
            if not is_in_order and RIGHT_TO_LEFT.match(glyph.text):
                glyph.text = glyph.text[::-1]
        text = page.text[start:end]
        if is_page_right_to_left or 2 * len(RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text)):
            text = _from_the_right(glyphs)
        else:
            text = " ".join("".join(glyph.text for glyph in glyphs).split())
        page.pieces[start:end] = [text] + [""] * (end - start - 1)


def _glyphs(page: PageText, start: int, end: int) -> list[_Glyph]:
    glyphs: list[_Glyph] = []
    for index in range(start, end):
        text, box = page.pieces[index], page.box(index)
        if text == " " and raw.FPDFText_IsGenerated(page.handle, index):
            glyphs.append(_Glyph(text, Box(0, 0, 0, 0)))
        elif glyphs and glyphs[-1].box == box:  # The letters of a ligature share one box.
            glyphs[-1].text += text
        else:
            glyphs.append(_Glyph(text, box))
    return glyphs


def _from_the_right(glyphs: list[_Glyph]) -> str:
    drawn = [glyph for glyph in glyphs if glyph.text and glyph.box.height]
    marks = [glyph for glyph in drawn if all(map(unicodedata.combining, glyph.text))]
    bases = sorted((glyph for glyph in drawn if glyph not in marks), key=lambda glyph: -glyph.middle)
    letters = [glyph for glyph in bases if glyph.text.strip()]
    for mark in marks if letters else []:
        min(letters, key=lambda letter: abs(letter.middle - mark.middle)).text += mark.text
    texts = []
    for right, glyph in itertools.pairwise(bases[:1] + bases):
        if right.box.left - glyph.box.right > 0.15 * glyph.box.height:
            texts.append(" ")
        texts.append(glyph.text)
    # Latin words, and numbers, run from the left within the line.
    kinds = "".join(map(_direction, texts))
    for run in re.finditer(r"[LN][LN .]*L[N.]*N|[LN][LN .]*L|L[LN .]*N|N[N.]*N", kinds):
        texts[run.start() : run.end()] = reversed(texts[run.start() : run.end()])
    return " ".join("".join(texts).split())


def _direction(text: str) -> str:
    """R or L for a letter, N for a digit, a space for a space, and a dot for any other sign."""
    if RIGHT_TO_LEFT.search(text):
        return "R"
    return "L" if text[0].isalpha() else "N" if text[-1].isdigit() else " " if text.isspace() else "."
