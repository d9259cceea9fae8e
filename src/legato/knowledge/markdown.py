"""Finding the sections of a Markdown text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from legato.knowledge.content import Content, Section

HEADING_MARK = "\ufdd3"  # a noncharacter
_MARKED_HEADING = re.compile(f"{HEADING_MARK}(#+) (.*)")
_LONGEST_HEADING = 200
_BYTE_ORDER_MARK = "\ufeff"
_FRONT_MATTER = re.compile(r"---[ \t]*[\r\n].*?[\r\n]---[ \t]*(?:\r\n?|\n)", re.DOTALL)
_LINE_END = re.compile(r"\r\n?|\n")


class _Heading(NamedTuple):
    level: int
    title: str
    start: int
    end: int


def parse_markdown(text: str) -> Content:
    """Divide a text at its Markdown headings. A heading with nothing under it joins the next section."""
    start = len(text) - len(text.lstrip(_BYTE_ORDER_MARK))
    return _divide(text, _headings(text, start), start)


def parse_converted(marked: str) -> Content:
    """Divide a converted document at the headings that have `HEADING_MARK` before them, and take the marks out.

    The rest of such a text may look like Markdown by chance, as "# of units" or a line of tildes does.
    """
    text = marked.replace(HEADING_MARK, "")
    return _divide(text, _marked_headings(marked), 0)


def _marked_headings(marked: str) -> Iterator[_Heading]:
    parser = MarkdownIt()
    start = 0
    for line in marked.split("\n"):
        end = start + len(line) - line.count(HEADING_MARK) + 1
        if found := _MARKED_HEADING.search(line):
            title = _without_markup(parser, found[2][: 10 * _LONGEST_HEADING])
            if 0 < len(title) <= _LONGEST_HEADING:
                yield _Heading(len(found[1]), title, start, end)
        start = end


def _divide(text: str, headings: Iterable[_Heading], previous_end: int) -> Content:
    sections = [Section(previous_end)]
    open_headings: list[_Heading] = []
    for heading in headings:
        open_headings = [outer for outer in open_headings if outer.level < heading.level]
        open_headings.append(heading)
        has_body = bool(text[previous_end : heading.start].strip())
        start = heading.start if has_body else sections.pop().start
        sections.append(Section(start, headings=tuple(each.title for each in open_headings)))
        previous_end = heading.end
    return Content(text, tuple(sections))


def _headings(text: str, start: int) -> Iterator[_Heading]:
    front_matter = _FRONT_MATTER.match(text, start)  # its closing line would underline a heading
    body_start = front_matter.end() if front_matter else start
    line_starts = [body_start, *(match.end() for match in _LINE_END.finditer(text, body_start)), len(text)]
    tokens = MarkdownIt().disable("inline").parse(text[body_start:])
    inline_parser = MarkdownIt()
    for position, token in enumerate(tokens):
        if token.type != "heading_open" or token.map is None:
            continue
        title = _without_markup(inline_parser, tokens[position + 1].content[: 10 * _LONGEST_HEADING])
        if 0 < len(title) <= _LONGEST_HEADING:
            first_line, next_line = token.map
            level = int(token.tag.removeprefix("h"))
            yield _Heading(level, title, start=line_starts[first_line], end=line_starts[next_line])


def _without_markup(parser: MarkdownIt, markdown: str) -> str:
    tokens = parser.parseInline(markdown)[0].children or []
    pieces = [token.content for token in tokens if token.type in ("text", "code_inline")]
    return " ".join("".join(pieces).split())
