"""A workbook as openpyxl should see it. openpyxl refuses a whole file for one odd style, which Excel would open."""

from __future__ import annotations

import math
import re

from lxml.builder import ElementMaker
from lxml.etree import QName, _Element, tostring
from openpyxl.worksheet.cell_range import CellRange

from legato.knowledge.reading.attributes import whole_number
from legato.knowledge.reading.office.number_formats import BUILT_IN_FORMATS
from legato.knowledge.reading.office.package import Package, is_on

_STYLES = "xl/styles.xml"  # openpyxl looks nowhere else.
_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_FONTS = [(), ("b",), ("strike",), ("b", "strike")]
_STYLE_NUMBER = re.compile(rb'(<(?:\w+:)?(?:c|row|col)(?= )[^<>]*? (?:s|style)=")([^"]*)')
_MERGED_RANGE = re.compile(rb'(<(?:\w+:)?mergeCell ref=")([^"]*)')
_LARGEST_MERGE = 100_000  # cells. openpyxl makes an object for each.


def repaired(package: Package, sheets: list[str]) -> bytes:
    """The file with plain styles, and without the styles and merged ranges that its sheets cannot have."""
    styles = _plain_styles(package.xml(_STYLES))
    known_styles = {b"%d" % number for number, _ in enumerate(styles.iterfind("{*}cellXfs/*"))}
    changed = {_STYLES: tostring(styles)}
    for sheet in sheets:
        xml = package.read(sheet)
        xml = _STYLE_NUMBER.sub(lambda found: found[0] if found[2] in known_styles else found[1] + b"0", xml)
        changed[sheet] = _MERGED_RANGE.sub(lambda found: found[0] if _can_merge(found[2]) else found[1] + b"A1", xml)
    return package.repacked(changed)


def _can_merge(cells: bytes) -> bool:
    try:
        return math.prod(CellRange(cells.decode()).size.values()) <= _LARGEST_MERGE
    except (ValueError, TypeError):
        return False


def _plain_styles(root: _Element) -> _Element:
    """Only what bears on the text: each style's number format, and whether its font is bold or crossed out."""
    make = ElementMaker(namespace=_NAMESPACE)
    fonts = dict(enumerate(map(_plain_font, root.iterfind("{*}fonts/{*}font"))))
    codes = BUILT_IN_FORMATS | {
        whole_number(each.get("numFmtId"), -1): each.get("formatCode", "General")
        for each in root.iterfind("{*}numFmts/{*}numFmt")
    }
    formats = [make.numFmt(numFmtId=str(number), formatCode=code) for number, code in codes.items()]
    known_formats = {*range(164), *codes}  # The first 164 are built in.
    styles = []
    for style in root.iterfind("{*}cellXfs/{*}xf"):
        number_format = whole_number(style.get("numFmtId"), 0)
        font = fonts.get(whole_number(style.get("fontId"), 0), 0)
        styles.append(make.xf(numFmtId=str(number_format if number_format in known_formats else 0), fontId=str(font)))
    plain: _Element = make.styleSheet(
        make.numFmts(*formats),
        make.fonts(*(make.font(*map(make, switches)) for switches in _FONTS)),
        make.fills(make.fill(make.patternFill())),
        make.borders(make.border()),
        make.cellXfs(*styles or [make.xf()]),
        make.dxfs(*(make.dxf() for _ in root.iterfind("{*}dxfs/{*}dxf"))),  # Conditional formats refer to these.
    )
    return plain


def _plain_font(font: _Element) -> int:
    """The font's position in `_FONTS`."""
    switched_on = {QName(each).localname for each in font.iterchildren("*") if is_on(each.get("val", "1"))}
    return _FONTS.index(tuple(name for name in ("b", "strike") if name in switched_on))
