"""What Word works out as it shows a document: the look that a style gives, and the numbers of lists."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lxml.etree import _Element

from legato.knowledge.reading import notation
from legato.knowledge.reading.attributes import whole_number
from legato.knowledge.reading.office.package import is_on, list_level

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_NUMERALS = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    "decimalZero": "01",
    "decimalEnclosedCircle": "①",
    "decimalEnclosedCircleChinese": "①",
    "chineseCounting": "一",
    "chineseCountingThousand": "一",
    "japaneseCounting": "一",
    "taiwaneseCountingThousand": "一",
}


def value_at(element: _Element | None, path: str) -> str | None:
    """The value at a path, such as `pPr/pStyle` or `rPr/rFonts@ascii`. A setting without a value is on."""
    path, _, attribute = path.partition("@")
    found = None if element is None else element.find("/".join(W + name for name in path.split("/")))
    if found is None:
        return None
    return found.get(W + attribute) if attribute else found.get(f"{W}val", "1")


class Styles:
    """A document's styles."""

    def __init__(self, root: _Element) -> None:
        self._styles = {style.get(f"{W}styleId"): style for style in root.iterfind(f"{W}style")}
        self._settings: dict[tuple[str | None, str], str | None] = {}

    def setting(self, element: _Element, path: str) -> str | None:
        """A setting of a paragraph or a run: its own, or else its style's."""
        own = value_at(element, path)
        return self.of_style(self._style_of(element), path) if own is None else own

    def of_style(self, id: str | None, path: str) -> str | None:
        """A setting of a style, or of a style that it is based on."""
        if (id, path) not in self._settings:
            values = (value_at(style, path) for style in self._lineage(id))
            self._settings[id, path] = next((value for value in values if value is not None), None)
        return self._settings[id, path]

    def heading_level(self, paragraph: _Element) -> int | None:
        """The level of a paragraph that is a heading, from 1, whatever its style is called."""
        level = whole_number(self.setting(paragraph, "pPr/outlineLvl"), 9)  # 9 is body text.
        return level + 1 if 0 <= level < 9 else None

    def _style_of(self, element: _Element) -> str | None:
        return value_at(element, "pPr/pStyle" if element.tag == f"{W}p" else "rPr/rStyle")

    def _lineage(self, id: str | None) -> Iterator[_Element]:
        seen: set[str | None] = {None}
        while id not in seen and (style := self._styles.get(id)) is not None:
            seen.add(id)
            yield style
            id = value_at(style, "basedOn")


class Numbering:
    """Counts the items of a document's lists. It must be shown the paragraphs in their order."""

    def __init__(self, root: _Element, styles: Styles) -> None:
        self._styles = styles
        self._lists = {each.get(f"{W}numId"): each for each in root.iterfind(f"{W}num")}
        self._designs = {each.get(f"{W}abstractNumId"): each for each in root.iterfind(f"{W}abstractNum")}
        self._counts: dict[_Element, dict[int, int]] = {}
        """The number that each level has reached. Lists of one design count on from one another."""
        self._begun: set[tuple[_Element, int]] = set()

    def next_label(self, paragraph: _Element) -> str | None:
        """The number or bullet that Word shows before a paragraph."""
        instance = self._lists.get(self._styles.setting(paragraph, "pPr/numPr/numId"))
        design = self._design_of(instance)
        if instance is None or design is None:
            return None
        overrides = {whole_number(each.get(f"{W}ilvl"), 0): each for each in instance.iterfind(f"{W}lvlOverride")}
        definitions = [*design.iterfind(f"{W}lvl"), *instance.iterfind(f"{W}lvlOverride/{W}lvl")]
        levels = {whole_number(each.get(f"{W}ilvl"), 0): each for each in definitions}
        level = self._level_of(paragraph, levels)

        counts = self._counts.setdefault(design, {})
        restart = None if (instance, level) in self._begun else value_at(overrides.get(level), "startOverride")
        self._begun.add((instance, level))
        for outer in range(level):
            counts.setdefault(outer, _start(levels.get(outer)))
        counts[level] = whole_number(restart, counts.get(level, _start(levels.get(level)) - 1) + 1)
        for inner in list(counts):
            if level < min(inner, whole_number(value_at(levels.get(inner), "lvlRestart"), inner)):
                del counts[inner]
        return _label(levels, level, counts)

    def _design_of(self, instance: _Element | None) -> _Element | None:
        design = self._designs.get(value_at(instance, "abstractNumId"))
        if style := value_at(design, "numStyleLink"):
            linked = self._lists.get(self._styles.of_style(style, "pPr/numPr/numId"))
            return self._designs.get(value_at(linked, "abstractNumId"))
        return design

    def _level_of(self, paragraph: _Element, levels: dict[int, _Element]) -> int:
        if (level := self._styles.setting(paragraph, "pPr/numPr/ilvl")) is not None:
            return list_level(level)
        style = value_at(paragraph, "pPr/pStyle")
        of_style = (each for each in levels.values() if style and value_at(each, "pStyle") == style)
        return next((list_level(each.get(f"{W}ilvl")) for each in of_style), 0)


def _start(level: _Element | None) -> int:
    return whole_number(value_at(level, "start"), 1)


def _label(levels: dict[int, _Element], level: int, counts: dict[int, int]) -> str:
    own = levels.get(level)
    if value_at(own, "numFmt") == "bullet":
        return "-"

    def numeral(place: re.Match[str]) -> str:
        at = int(place[1]) - 1
        style = "decimal" if is_on(value_at(own, "isLgl")) else value_at(levels.get(at), "numFmt") or "decimal"
        return "" if style == "none" else notation.numeral(counts.get(at, 1), _NUMERALS.get(style, "1"))

    form = value_at(own, "lvlText")
    return re.sub(r"%([1-9])", numeral, f"%{level + 1}." if form is None else form)
