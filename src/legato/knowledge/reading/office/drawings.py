"""Shapes, tables, charts and SmartArt, which are written alike in all Office files."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress

from lxml.etree import QName, _Element

from legato.knowledge.reading import notation
from legato.knowledge.reading.attributes import whole_number
from legato.knowledge.reading.equations import from_office_math
from legato.knowledge.reading.job import HIDDEN_TEXT, UNREAD_OBJECT, Job
from legato.knowledge.reading.office.number_formats import show_number
from legato.knowledge.reading.office.package import LINK, Package, is_on, list_level
from legato.knowledge.reading.tables import Cell, Row, write_table

_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I", "circleN": "①"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


class Drawings:
    """Reads the drawings of one part."""

    def __init__(self, package: Package, part: str, job: Job) -> None:
        self._package = package
        self._links = package.links(part)
        self._job = job
        self.pictures: list[bytes] = []
        """The pictures that have been come across."""

    def read(self, element: _Element) -> Iterator[str]:
        """The blocks of text in a drawing, or in anything that holds drawings."""
        properties = element.find("*/{*}cNvPr")
        if properties is not None and is_on(properties.get("hidden")):
            self._job.warn(HIDDEN_TEXT)
            return
        match QName(element).localname:
            case "txBody":
                yield text_of_shape(element)
            case "tbl":
                yield write_table(_table_rows(element), self._job.settings.passage_size)
            case "chart" if link := self._links.get(element.get(f"{LINK}id", "")):
                yield from self._chart(self._package.xml(link.target))
            case "relIds" if link := self._links.get(element.get(f"{LINK}dm", "")):  # SmartArt
                yield "\n".join(
                    filter(None, map(text_of_shape, self._package.xml(link.target).iterfind(".//{*}pt/{*}t")))
                )
            case "blip" | "imagedata":
                if link := self._links.get(element.get(f"{LINK}embed") or element.get(f"{LINK}id", "")):
                    self.pictures.append(self._package.read(link.target))
            case "oleObj" | "OLEObject":
                self._job.warn(UNREAD_OBJECT)
            case name:
                if name == "pic" and properties is not None:
                    yield notation.picture(properties.get("descr"))
                for child in element:
                    yield from self.read(child)

    def _chart(self, chart: _Element) -> Iterator[str]:
        """The titles, and the values as a table with a column for each series."""
        titles = ["".join(text.text or "" for text in each.iter("{*}t", "{*}v")) for each in chart.iter("{*}title")]
        yield f"Chart: {'; '.join(filter(None, titles))}".removesuffix(": ")
        headings: Row = {}
        rows: dict[tuple[int, str], Row] = {}
        for number, series in enumerate(chart.iter("{*}ser"), 1):
            name = " ".join(_points(series, "tx").values()) or f"Series {number}"
            categories = _points(series, "cat", "xVal")
            columns = {name: _points(series, "val", "yVal"), f"{name} size": _points(series, "bubbleSize")}
            for heading, values in columns.items():
                column = len(headings) + 1
                if values:
                    headings[column] = Cell(heading, is_heading=True)
                for index, value in values.items():
                    category = categories.get(index, "")
                    rows.setdefault((index, category), {0: Cell(category)})[column] = Cell(value)
        if rows:
            yield write_table([headings, *rows.values()], self._job.settings.passage_size)
        else:
            self._job.warn("has a chart whose values were not read.")


def _points(series: _Element, *names: str) -> dict[int, str]:
    """The values by their position. A category has the names of its groups before it, as in `2030 Q1`."""
    source = next(series.iterchildren(*(f"{{*}}{name}" for name in names)), None)
    if source is None:
        return {}
    points, *outer_levels = map(_values, source.findall(".//{*}lvl") or [source])
    for groups in outer_levels:
        group = ""
        for index in sorted(points):
            group = groups.get(index, group)  # A group is named at its first member.
            points[index] = f"{group} {points[index]}".strip()
    return points


def _values(source: _Element) -> dict[int, str]:
    values: dict[int, str] = {}
    code = source.findtext(".//{*}formatCode")
    for point in source.iter("{*}pt"):
        value = point.findtext("{*}v", "")
        if code and value.lstrip("-")[:1].isdigit():
            with suppress(ValueError):  # A label, such as "1st", only starts like a number.
                value = show_number(float(value), code)
        values.setdefault(whole_number(point.get("idx"), 0), value)
    return values


def _table_rows(table: _Element) -> list[Row]:
    rows: list[Row] = []
    for element in table.iterfind("{*}tr"):
        row: Row = {}
        for column, cell in enumerate(element.iterfind("{*}tc")):
            if is_on(cell.get("hMerge")) and row:
                row[column] = row[column - 1]
            elif is_on(cell.get("vMerge")) and rows and column in rows[-1]:
                row[column] = rows[-1][column]
            else:
                row[column] = Cell(" ".join(map(text_of_shape, cell.iterfind("{*}txBody"))))
        rows.append(row)
    return rows


def text_of_shape(body: _Element) -> str:
    """The paragraphs of a shape, one to a line, with the numbers or bullets that they set."""
    lines = []
    counts: dict[int, int] = {}
    for paragraph in body.iterfind(f"{_DRAWING}p"):
        if not (text := _text_of_paragraph(paragraph).strip()):
            continue
        properties = paragraph.find("{*}pPr")
        level = 0 if properties is None else list_level(properties.get("lvl"))
        numbering = paragraph.find("{*}pPr/{*}buAutoNum")
        count = counts.get(level, 0) + 1
        counts = {outer: number for outer, number in counts.items() if outer < level}
        if numbering is not None:
            counts[level] = count
            scheme = numbering.get("type", "")
            start = whole_number(numbering.get("startAt"), 1)
            numeral = notation.numeral(start + count - 1, _NUMERALS.get(scheme[:7], "1"))
            form = next((form for ending, form in _PUNCTUATION.items() if scheme.endswith(ending)), "{}.")
            text = f"{form.format(numeral)} {text}"
        elif paragraph.find("{*}pPr/{*}buChar") is not None:
            text = f"- {text}"
        lines.append("  " * level + text)
    return "\n".join(lines)


def _text_of_paragraph(paragraph: _Element) -> str:
    line = ""
    for (baseline, is_struck), runs in itertools.groupby(paragraph, key=_look):
        text = "".join(map(_text_of_run, runs))
        if baseline:
            text = notation.raised(text) if baseline > 0 else notation.lowered(text, line)
        line += notation.struck(text) if is_struck else text
    return line


def _look(run: _Element) -> tuple[int, bool]:
    properties = run.find("{*}rPr")
    if properties is None:
        return 0, False
    return whole_number(properties.get("baseline"), 0), properties.get("strike", "noStrike") != "noStrike"


def _text_of_run(run: _Element) -> str:
    match QName(run).localname:
        case "br":
            return "\n"
        case "m":
            return "; ".join(map(from_office_math, run))
    fonts = {QName(font).localname: font.get("typeface") for font in run.iterfind("{*}rPr/*[@typeface]")}
    text = notation.in_font(run.findtext("{*}t", ""), fonts.get("latin"))
    return notation.in_font(text, fonts.get("sym"), has_letters=False)
