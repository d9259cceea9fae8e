"""Web pages. Word files, OpenDocument files, books and mail become HTML first, and then come this way too."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter
from selectolax.lexbor import LexborHTMLParser

from legato.knowledge.content import Content
from legato.knowledge.markdown import HEADING_MARK, parse_converted
from legato.knowledge.reading import notation
from legato.knowledge.reading.attributes import column_count, whole_number
from legato.knowledge.reading.css import mark_styles, unseen_pieces
from legato.knowledge.reading.equations import from_mathml
from legato.knowledge.reading.job import HIDDEN_TEXT, Job, text_of
from legato.knowledge.reading.tables import Cell, Row, write_table

_NOT_CONTENT = "script, style, template, noscript, nav, [role=navigation], datalist, rp, svg title, svg desc, iframe"
_EMPTY_XML_ELEMENT = re.compile(r"<(?!br\b)([\w:]++)([^<>]*)/>")
_PERMALINK_MARKS = ("#", "¶", "§", "🔗", "\uf0c1")  # The last is the link icon of Read the Docs.
_HEADINGS = ["h1", "h2", "h3", "h4", "h5", "h6"]
_INLINE = ("span", "a", "font", "small", "label", "b", "strong", "i", "em")  # `convert_span` shows their styles.
_UP, _DOWN = "\ufdd4", "\ufdd5"  # Noncharacters, which stand around raised text until its neighbours are known.
_RAISED = re.compile(f"{_UP}([^{_UP}{_DOWN}]*){_DOWN}")
_NOT_DATA = [*_HEADINGS, "pre", "table"]  # A cell that holds these is part of a layout.


def read_html(data: bytes, job: Job) -> Content:
    """The body of a page."""
    return parse_converted(to_markdown(text_of(data), job))


def to_markdown(html: str, job: Job, linked_css: str = "") -> str:
    """What a browser shows of a page, without its navigation. The text is for `parse_converted`."""
    if "http://www.w3.org/1999/xhtml" in html[:2000]:  # To an HTML parser, `<title/>` would never end.
        html = _EMPTY_XML_ELEMENT.sub(r"<\1\2></\1>", html)
    # This parser closes the tags that a page left open, as a browser does. The converter's own would nest them.
    page = LexborHTMLParser(html)
    if page.body is None or page.css_first("iframe, object, embed"):  # A frameset has no body.
        job.warn("shows other files in frames. Those files were not read.")
    mark_styles(page, linked_css)
    _remove_unseen(page, job)
    body = BeautifulSoup((page.body and page.body.html) or "", "html.parser")
    _remove_permalinks(body)
    _flatten_layout_tables(body)
    _label_items(body)
    _strike_blocks(body)
    markdown = str(_Converter(job.settings.passage_size).convert_soup(body))
    return _with_powers(markdown).strip().replace("\xad", "")


def _with_powers(text: str) -> str:
    """Write the raised text. An editor may have stored one exponent as several pieces."""
    return _RAISED.sub(lambda found: notation.raised(found[1]), text.replace(_DOWN + _UP, ""))


def _remove_unseen(page: LexborHTMLParser, job: Job) -> None:
    for element in reversed(page.css(_NOT_CONTENT)):  # inner elements first
        element.decompose()
    for element in reversed(page.css("body [data-legato-hidden]")):
        if element.text(strip=True):
            job.warn(HIDDEN_TEXT)
        element.decompose()
    for piece in unseen_pieces(page):
        if piece.text(strip=True):
            job.warn(HIDDEN_TEXT)
        piece.decompose()


def _strike_blocks(page: BeautifulSoup) -> None:
    """A line through a row or a paragraph goes through each text inside."""
    blocks = [each for each in page.find_all(True, {"data-legato-struck": True}) if each.name not in _INLINE]
    texts = {id(text): text for block in blocks for text in block.strings if text.strip()}
    for text in texts.values():
        text.wrap(page.new_tag("s"))


def _remove_permalinks(page: BeautifulSoup) -> None:
    """Generated manuals put a sign after each heading, as a link to that heading."""
    for link in page.find_all("a", href=re.compile("#")):
        if link.get_text().strip() in _PERMALINK_MARKS:
            link.clear()


def _rows_of(table: Tag) -> Iterator[Tag]:
    groups = table.find_all(["thead", "tbody", "tfoot"], recursive=False)
    for group in sorted(groups, key=lambda group: ["thead", "tbody", "tfoot"].index(group.name)):
        yield from group.find_all("tr", recursive=False)


def _cells_of(row: Tag) -> list[Tag]:
    return list(row.find_all(["td", "th"], recursive=False))


def _flatten_layout_tables(page: BeautifulSoup) -> None:
    """A Markdown cell is one line, so a page that is laid out in a table would lose its headings and paragraphs."""
    for table in page.find_all("table"):
        rows = list(_rows_of(table))
        cells = [cell for row in rows for cell in _cells_of(row)]
        has_plain_headings = len(rows) > 1 and len(_cells_of(rows[0])) > 1 and not rows[0].find(_NOT_DATA)
        is_data = has_plain_headings and (cells[0].name == "th" or not table.find(_HEADINGS))
        holds_blocks = not is_data and any(cell.name == "td" and cell.find(_NOT_DATA) for cell in cells)
        if holds_blocks or len(cells) == 1 or table.get("role") == "presentation":
            for element in [table, *rows, *cells]:
                element.name = "div"


def _label_items(page: BeautifulSoup) -> None:
    for ordered in page.find_all("ol"):
        items = ordered.find_all("li", recursive=False)
        step = -1 if ordered.has_attr("reversed") else 1
        number = whole_number(ordered.get("start"), len(items) if step < 0 else 1)
        for item in items:
            number = whole_number(item.get("value"), number)
            item.attrs.setdefault("data-legato-label", notation.numeral(number, str(ordered.get("type", "1"))) + ".")
            number += step


class _Converter(MarkdownConverter):
    """Each `convert_` method is given an element and the Markdown of what is inside it."""

    def __init__(self, passage_size: int) -> None:
        super().__init__(
            heading_style="atx",
            strip=["tr", "caption"],
            escape_asterisks=False,
            escape_underscores=False,
            wrap=True,
            wrap_width=None,  # Each paragraph is one line.
        )
        self._passage_size = passage_size
        self._cell_texts: dict[int, str] = {}

    def convert_sup(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        is_note_mark = text.strip().isalnum() and (element.name == "a" or element.find("a") is not None)
        if is_note_mark:
            return f"[{text.strip()}]"
        core = text.rstrip()
        return f"{_UP}{_with_powers(core)}{_DOWN}{text[len(core) :]}" if core else text

    def convert_sub(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return notation.lowered(text, element.previous_sibling.get_text() if element.previous_sibling else "")

    def convert_del(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return notation.struck(text)

    convert_s = convert_strike = convert_del

    def convert_span(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        if element.has_attr("data-legato-raised") and not text.startswith(_UP):
            text = self.convert_sup(element, text, parent_tags)
        if element.has_attr("data-legato-struck"):
            text = notation.struck(text)
        return f" {text} " if element.has_attr("data-legato-block") else text

    convert_a = convert_font = convert_small = convert_label = convert_span
    convert_b = convert_strong = convert_i = convert_em = convert_span

    def convert_hN(self, level: int, element: Tag, text: str, parent_tags: set[str]) -> str:
        if "_inline" in parent_tags:
            return f" {text} "
        return f"\n\n{HEADING_MARK}{'#' * min(max(level, 1), 6)} {' '.join(text.split())}\n\n"

    def convert_rt(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return f"({text})"

    def convert_img(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return notation.picture(str(element.get("alt", "")))

    def convert_math(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return from_mathml(element)

    def convert_input(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        kind = str(element.get("type", "")).lower()
        if kind in ("checkbox", "radio"):
            following = element.next_sibling.get_text() if element.next_sibling else ""
            return notation.box(element.has_attr("checked")) + ("" if following[:1].isspace() else " ")
        return "" if kind in ("hidden", "password") else f" {element.get('value', '')} "

    def convert_select(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        chosen = element.find_all("option", selected=True) or element.find_all("option", limit=1)
        return f" {', '.join(option.get_text().strip() for option in chosen)} "

    def convert_button(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return f" {text} "

    convert_text = convert_textarea = convert_button  # `text` is a label in an SVG drawing.

    def convert_main(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return f" {text.strip()} " if "_inline" in parent_tags else f"\n\n{text.strip()}\n\n"

    convert_header = convert_footer = convert_aside = convert_address = convert_center = convert_main
    convert_details = convert_summary = convert_form = convert_fieldset = convert_legend = convert_main

    def convert_li(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        label = str(element.get("data-legato-label", "-"))
        indented = re.sub(r"\n(?=.)", "\n" + " " * (len(label) + 1), text.strip())
        return f"{label} {indented}\n" if indented else ""

    def convert_td(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        self._cell_texts[id(element)] = _with_powers(text)
        return ""

    convert_th = convert_td

    def convert_table(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        """`text` is the caption, because the cells have kept theirs."""
        rows = self._grid(element)
        if "td" in parent_tags or "th" in parent_tags:
            lines = (", ".join(cell.text.strip() for _, cell in sorted(row.items())) for row in rows)
            return f" {text} {'; '.join(lines)} "
        return f"\n\n{text.strip()}\n\n{write_table(rows, self._passage_size)}\n\n".replace("\n\n\n\n", "\n\n")

    def _grid(self, table: Tag) -> list[Row]:
        elements = list(_rows_of(table))
        rows: list[Row] = [{} for _ in elements]
        has_head = table.find("thead", recursive=False) is not None
        for index, row in enumerate(elements):
            column = 0
            is_in_head = row.parent is not None and row.parent.name == "thead"
            for element in _cells_of(row):
                while column in rows[index]:
                    column += 1
                text = self._cell_texts.pop(id(element), "")
                width = column_count(element.get("colspan"))
                height = max(whole_number(element.get("rowspan"), 1), 0) or len(rows)  # 0 means to the end.
                heads_rows = index > 0 and height > 1 and column == 0
                is_heading = is_in_head if has_head else element.name == "th" and not heads_rows
                cell = Cell(text, is_heading, is_number=not any(map(str.isalpha, text)))
                for covered in range(index, min(index + height, len(rows))):
                    if elements[covered].parent is row.parent:
                        rows[covered].update(dict.fromkeys(range(column, column + width), cell))
        return rows
