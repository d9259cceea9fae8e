"""Mending words: those with a ligature that PDFium does not know, and those broken at the end of a line."""

from __future__ import annotations

import io
import re
import unicodedata
from collections import Counter
from contextlib import suppress

from pypdfium2 import raw

from legato.knowledge.reading.pdf.page import NO_CHARACTER, PageText

_UNKNOWN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe]")
_ODD_IN_A_WORD = re.compile(r"(?<=[a-z])[!-&*+;-_{-\xde](?=[a-z])")
_BREAK = re.compile(r"(?<![\w-])([\w-]*+)\ufffe(?=([\w-]*))")
_KEEP_THEIR_HYPHEN = {"self", "well", "non", "half", "ill", "cross", "third", "long", "short", "high", "low"}
_TEX_LIGATURES = dict(
    zip(
        b"\x0b\x0c\x0e\x0f\x1b\x1c\x1d\x1e\x1f", ["ff", "fi", "ffi", "ffl", "ff", "fi", "fl", "ffi", "ffl"], strict=True
    )
)
_MOST_SECOND_READINGS = 10


def is_garbled(page: PageText) -> bool:
    """Whether the fonts do not say which letters they draw, so that the text is a cipher."""
    samples = page.samples()
    unmapped = sum(raw.FPDFText_HasUnicodeMapError(page.handle, index) == 1 for index in samples)
    if unmapped <= len(samples) / 2:
        return False
    plain = len(re.findall(r"[a-z0-9\s]", page.text, re.ASCII))  # An old font's own codes are often ASCII.
    return plain < 0.6 * len(page.text) or len(_UNKNOWN.findall(page.text)) > 0.08 * len(page.text)


class Ligatures:
    """Finds what an unknown glyph in a word stands for. pypdf knows more glyphs, but is too slow for all text."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._meanings: dict[tuple[bytes, int], str | None] = {}
        self._second_readings: dict[int, str] = {}

    def mend(self, page: PageText, page_index: int) -> bool:
        """Write each unknown glyph as its letters, or else as U+FFFD. Returns whether all words are whole."""
        is_whole = True
        for unknown in _UNKNOWN.finditer(page.text):
            index = unknown.start()
            if raw.FPDFText_IsHyphen(page.handle, index) == 1:
                page.pieces[index] = NO_CHARACTER
                continue
            before, after = _letters_around(page, index)
            page.pieces[index] = self._meaning(page, page_index, index) or "\ufffd"
            is_whole = is_whole and not (before and after and page.pieces[index] == "\ufffd")
        # For a glyph that it does not know, PDFium gives the font's own code, which may be that of a sign.
        for odd in _ODD_IN_A_WORD.finditer(page.text):
            index = odd.start()
            if raw.FPDFText_HasUnicodeMapError(page.handle, index) == 1:
                page.pieces[index] = self._meaning(page, page_index, index) or page.pieces[index]
        return is_whole

    def _meaning(self, page: PageText, page_index: int, index: int) -> str | None:
        before, after = _letters_around(page, index)
        glyph = page.glyph(index)
        if len(before + after) > 1 and glyph not in self._meanings:
            self._meanings[glyph] = self._look_up(before, after, page_index) or _by_tex_code(glyph)
        return self._meanings.get(glyph)

    def _look_up(self, before: str, after: str, page_index: int) -> str | None:
        if page_index not in self._second_readings and len(self._second_readings) < _MOST_SECOND_READINGS:
            self._second_readings[page_index] = self.read_again(page_index)
        # pypdf writes a glyph that it has no letters for by its name, such as `/f_f_i`.
        pattern = rf"(?<![^\W\d]){before} ?/?((?:[^\W\d_]_?){{1,3}}?)(?:\.liga)? ?{after}(?![^\W\d])"
        found = Counter(re.findall(pattern, self._second_readings.get(page_index, "")))
        ligatures = [letters.replace("_", "") for letters, _ in found.most_common() if len(letters) > 1]
        return next((each for each in ligatures if each[0] in "ftTsc"), None)

    def read_again(self, page_index: int) -> str:
        """The page's text as pypdf reads it."""
        import pypdf

        with suppress(Exception):  # The first reading stands if this library cannot read the page.
            text = pypdf.PdfReader(io.BytesIO(self._data)).pages[page_index].extract_text()
            return unicodedata.normalize("NFKC", text)
        return ""


def _letters_around(page: PageText, index: int) -> tuple[str, str]:
    before = re.split(r"[\W\d]", page.text[max(index - 12, 0) : index])[-1]
    return before, re.split(r"[\W\d]", page.text[index + 1 : index + 13])[0]


def _by_tex_code(glyph: tuple[bytes, int]) -> str | None:
    """TeX's bitmap fonts have no names, for themselves or for their glyphs, but keep the ligatures at fixed codes."""
    font, code = glyph
    return None if font else _TEX_LIGATURES.get(code)


def join_broken_words(pages: list[str]) -> list[str]:
    """A hyphen at the end of a line stays if it belongs to the word, as far as the rest of the document shows."""
    if not any(NO_CHARACTER in page for page in pages):
        return pages
    tokens = set(" ".join(pages).lower().split())
    words = {token.strip(".,;:!?()[]\"'“”") for token in tokens}
    words |= {part for word in words if "-" in word and NO_CHARACTER not in word for part in word.split("-")}

    def mend(broken: re.Match[str]) -> str:
        first, second = broken[1].lower(), broken[2].lower()
        if first + second in words:
            return broken[1]
        is_compound = (
            f"{first}-{second}" in words
            or "-" in first + second
            or not (first[-1:].isalpha() and second[:1].isalpha())
            or broken[1][-1].isupper() != broken[2][0].isupper()
            or (first in _KEEP_THEIR_HYPHEN and len(second) > 3)
            or (min(len(first), len(second)) > 2 and {first, second} <= words)
        )
        return broken[1] + "-" if is_compound else broken[1]

    return [_BREAK.sub(mend, page).replace(NO_CHARACTER, "") if NO_CHARACTER in page else page for page in pages]
