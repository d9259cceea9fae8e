"""Recognising the text in a picture, with RapidOCR. Its models come inside its package."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from legato.knowledge.reading.limits import Limits

if TYPE_CHECKING:
    from PIL.Image import Image
    from rapidocr import RapidOCR

LONGEST_SIDE = 2000
"""The most pixels that the recogniser looks at, along a picture's longer side."""
_SECONDS_FOR_A_PAGE = 60
_MEMORY = 2 * 2**30
_COLUMN_OF_PROSE = 25  # Lines that have this many characters are a column of prose, and not of a table.


def is_installed() -> bool:
    """Whether the `ocr` extra is there."""
    return find_spec("rapidocr") is not None


class Scans:
    """Reads one file's scanned pages, as far as their number is allowed."""

    def __init__(self, allowed: int, limits: Limits) -> None:
        self._allowed = allowed
        self._count = 0
        self._limits = limits
        self.has_unread = False
        if "rapidocr" in sys.modules:  # An earlier file has loaded the models.
            limits.allow_extra_memory(_MEMORY)

    @property
    def advice(self) -> str:
        """A sentence on how to get the unread scans read."""
        if is_installed():
            return f"Raise ocr_pages, which is {self._allowed}."
        return "Install Legato's 'ocr' extra to read scans and pictures."

    def read(self, draw: Callable[[], Image]) -> str | None:
        """The text in the picture that `draw` makes, or None if no more pictures may be read."""
        if self._count >= self._allowed:
            self.has_unread = True
            return None
        self._count += 1
        self._limits.add_time(_SECONDS_FOR_A_PAGE)
        self._limits.allow_extra_memory(_MEMORY)
        return "\n".join(_in_reading_order(_recognise_upright(draw())))


class _Line(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float


@functools.cache
def _engine() -> RapidOCR:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Telemetry is on by default, and this is read at import.
    from rapidocr import RapidOCR

    # Each core has a reading process of its own.
    return RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.use_cls": False})


def _recognise(picture: Image) -> tuple[list[_Line], float]:
    """The lines, and how sure the recogniser is of them, from 0 to 1."""
    found: Any = _engine()(picture, text_score=0.0)
    if not getattr(found, "txts", None):
        return [], 1
    lines = [
        _Line(text, *box.min(axis=0).tolist(), *box.max(axis=0).tolist())
        for text, box, score in zip(found.txts, found.boxes, found.scores, strict=True)
        if score >= 0.5 and text.strip()
    ]
    return lines, sum(found.scores) / len(found.scores)


def _recognise_upright(picture: Image) -> list[_Line]:
    """A page may have gone through the scanner on its side, or upside down."""
    lines, certainty = _recognise(picture)
    tall_lines = sum(line.bottom - line.top > 1.5 * (line.right - line.left) for line in lines)
    is_on_its_side = tall_lines > len(lines) / 2
    if certainty > 0.9 and not is_on_its_side:
        return lines
    attempts = [] if is_on_its_side else [(lines, certainty)]
    attempts += [_recognise(picture.rotate(angle, expand=True)) for angle in ((90, 270) if is_on_its_side else (180,))]
    return max(attempts, key=lambda attempt: attempt[1] if attempt[0] else 0)[0]


def _in_reading_order(lines: list[_Line]) -> list[str]:
    """Row by row, except that two columns of prose are read one after the other."""
    if not lines:
        return []
    middle = (min(line.left for line in lines) + max(line.right for line in lines)) / 2
    ordered: list[str] = []
    band: list[_Line] = []  # the lines since the last one that crossed the middle of the page
    for row in _rows(lines):
        if any(line.left < middle < line.right for line in row):
            ordered += [*_read_band(band, middle), _joined(row)]
            band = []
        else:
            band += row
    return ordered + _read_band(band, middle)


def _read_band(lines: list[_Line], middle: float) -> list[str]:
    columns = [[line for line in lines if line.right <= middle], [line for line in lines if line.right > middle]]
    is_prose = all(len(each) > 2 and len(_joined(each)) > _COLUMN_OF_PROSE * len(each) for each in columns)
    return [_joined(row) for column in (columns if is_prose else [lines]) for row in _rows(column)]


def _rows(lines: list[_Line]) -> list[list[_Line]]:
    rows: list[list[_Line]] = []
    for line in sorted(lines, key=lambda line: line.top + line.bottom):
        if rows and (line.top + line.bottom) / 2 < rows[-1][0].bottom:
            rows[-1].append(line)
        else:
            rows.append([line])
    return rows


def _joined(row: list[_Line]) -> str:
    return " ".join(line.text for line in sorted(row, key=lambda line: line.left))
