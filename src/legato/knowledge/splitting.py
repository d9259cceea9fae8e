"""From a document's text to passages. No passage crosses a page or a heading."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markdown_it import MarkdownIt
from semantic_text_splitter import TextSplitter

from legato.knowledge.passages import Passage

_LONGEST_HEADING = 200
_CHUNKS_IN_A_WINDOW = 8
_FRONT_MATTER = re.compile(r"---[ \t]*\r?\n.*?\n---[ \t]*\r?\n", re.DOTALL)
_LINE_END = re.compile(r"\r\n?|\n")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Section(NamedTuple):
    """A part of a text, which lasts until the next section starts."""

    start: int
    page: int | None = None
    headings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Content:
    """A document's text, and its pages or headed sections."""

    text: str
    sections: Sequence[Section] = (Section(0),)


class _Heading(NamedTuple):
    level: int
    title: str
    start: int
    end: int


def parse_markdown(text: str) -> Content:
    """Divide a text at its Markdown headings. A heading with nothing under it joins the next section."""
    sections = [Section(0)]
    open_headings: list[_Heading] = []
    previous_end = 0
    for heading in _headings(text):
        open_headings = [outer for outer in open_headings if outer.level < heading.level]
        open_headings.append(heading)
        has_body = bool(text[previous_end : heading.start].strip())
        start = heading.start if has_body else sections.pop().start
        sections.append(Section(start, headings=tuple(each.title for each in open_headings)))
        previous_end = heading.end
    return Content(text, sections)


def _headings(text: str) -> Iterator[_Heading]:
    front_matter = _FRONT_MATTER.match(text)  # its closing line would underline a heading
    body_start = front_matter.end() if front_matter else 0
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


def split(content: Content, size: int) -> list[Passage]:
    """Passages of at most `size` characters, which end at a paragraph, a line or a sentence where they can."""
    encodable = _SURROGATE.sub("\ufffd", content.text)  # of the same length, so that positions hold
    ends = [section.start for section in content.sections[1:]] + [len(encodable)]
    passages = []
    for section, end in zip(content.sections, ends, strict=True):
        for offset, chunk in _chunks(encodable[section.start : end], size):
            start = section.start + offset
            text = content.text[start : start + len(chunk)]
            passages.append(Passage(text=text, start=start, page=section.page, headings=section.headings))
    return passages


def _chunks(text: str, size: int) -> Iterator[tuple[int, str]]:
    """Each chunk, with its position. The splitter is given a window at a time: on one long line it is quadratic."""
    splitter = TextSplitter(size)
    start = 0
    while start < len(text):
        end = start + _CHUNKS_IN_A_WINDOW * size
        chunks = [(start + offset, chunk) for offset, chunk in splitter.chunk_indices(text[start:end])]
        if end < len(text) and chunks and chunks[-1][0] > start:
            end, _ = chunks.pop()  # the window may have cut the last chunk short, so the next window starts with it
        yield from chunks
        start = end
