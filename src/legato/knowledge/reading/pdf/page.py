"""The characters of a page, and where they stand."""

from __future__ import annotations

import ctypes
import re
from collections import Counter
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

RIGHT_TO_LEFT = re.compile("[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
NO_CHARACTER = "\ufffe"
"""What PDFium gives for a hyphen at the end of a line, and for a glyph whose meaning it does not know."""
_LETTER_PAIR = re.compile(r"(\w)(?:\r\n)?(\w)")
_SAMPLES = 12


class Box(NamedTuple):
    """A rectangle, on a page that is turned so that its lines run across. `top` is more than `bottom`."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def area(self) -> float:
        return (self.right - self.left) * self.height

    def is_level_with(self, other: Box) -> bool:
        """Whether the two stand on one line."""
        return min(self.top, other.top) - max(self.bottom, other.bottom) > min(self.height, other.height) / 2


class PageText:
    """A page's text. `text` stays as PDFium gave it, and `pieces` has what is written for each of its characters."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self._rectangle = raw.FS_RECTF()
        self._turn = 0
        self._load(page)
        # PDFium sorts what stands side by side on the page as it is shown, and would take upright lines for columns.
        shown, self._turn = page.get_rotation(), self._turn_to_read()
        if self._turn != shown:
            page.set_rotation(self._turn)
            self.native.close()
            self._load(page)
            page.set_rotation(shown)
        self.pieces = list(self.text)

    def _load(self, page: pypdfium2.PdfPage) -> None:
        self.native = page.get_textpage()
        self.handle = self.native.raw
        self.text: str = self.native.get_text_range()
        count = self.native.count_chars()
        if len(self.text) != count:  # Some characters were left out or paired, so the positions do not agree.
            codes = (raw.FPDFText_GetUnicode(self.handle, index) for index in range(count))
            self.text = "".join(chr(code) if 2 < code < 0x110000 else NO_CHARACTER for code in codes)

    def _turn_to_read(self) -> int:
        """The angle by which to turn the page so that most lines run across. Vertical writing is turned too."""
        turns: Counter[int] = Counter()
        for start in self.samples():
            if pair := _LETTER_PAIR.search(self.text, start, start + 40):
                first, second = self.box(pair.start(1)), self.box(pair.start(2))
                across = second.left + second.right - first.left - first.right
                up = second.bottom + second.top - first.bottom - first.top
                if RIGHT_TO_LEFT.match(pair[0]):
                    across, up = -across, -up
                if across or up:
                    turns[(0 if across > 0 else 180) if abs(across) >= abs(up) else (90 if up > 0 else 270)] += 1
        return max(turns, key=turns.__getitem__, default=0)

    def samples(self) -> range:
        """A few positions from all over the text."""
        return range(0, len(self.text), len(self.text) // _SAMPLES + 1)

    def box(self, index: int) -> Box:
        """The room that a character takes, which is as high as its font."""
        raw.FPDFText_GetLooseCharBox(self.handle, index, self._rectangle)
        return self.turned(self._rectangle)

    def turned(self, rectangle: raw.FS_RECTF) -> Box:
        """A rectangle of the page, as it lies once the page is turned."""
        left, bottom, right, top = rectangle.left, rectangle.bottom, rectangle.right, rectangle.top
        if bottom > top:
            bottom, top = top, bottom
        for _ in range(self._turn // 90):
            left, bottom, right, top = bottom, -right, top, -left
        return Box(left, bottom, right, top)

    def glyph(self, index: int) -> tuple[bytes, int]:
        """The font's name and the code by which a character was drawn."""
        name = ctypes.create_string_buffer(256)
        raw.FPDFText_GetFontInfo(self.handle, index, name, len(name), None)
        return name.value, raw.FPDFText_GetUnicode(self.handle, index)

    def written(self) -> str:
        """The text, with all that has been mended."""
        text = "".join(self.pieces).replace("\r\n", "\n")
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
