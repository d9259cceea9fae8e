"""From a document's text to passages. No passage crosses a page, a sheet, a slide or a heading."""

from __future__ import annotations

import re
from collections.abc import Iterator

from semantic_text_splitter import TextSplitter

from legato.knowledge.content import Content
from legato.knowledge.passages import Passage

_CHUNKS_IN_A_WINDOW = 8
_SURROGATE = re.compile("[\ud800-\udfff]")
_TABLE = re.compile(
    r"""^(?P<columns>[^\r\n|]*+\|[^\r\n]*+) \r?\n
        (?=[^\n|]*+\|) (?=[^\n-]*+-) [-:|\ \t]++ \r?\n  # the line of dashes under the headings
        (?:[^\n|]*+\|[^\n]*+\n?)++""",
    re.MULTILINE | re.VERBOSE,
)


def split(content: Content, size: int) -> list[Passage]:
    """Passages of at most `size` characters, which end at a paragraph, a line or a sentence where they can."""
    encodable = _SURROGATE.sub("\ufffd", content.text)  # of the same length, so that positions hold
    ends = [section.start for section in content.sections[1:]] + [len(encodable)]
    passages = []
    for section, end in zip(content.sections, ends, strict=True):
        text = encodable[section.start : end]
        tables = _TABLE.finditer(text)
        table = next(tables, None)
        for offset, chunk in _chunks(text, size):
            while table is not None and table.end() <= offset:
                table = next(tables, None)
            start = section.start + offset
            passage = Passage(
                text=content.text[start : start + len(chunk)],
                start=start,
                page=section.page,
                sheet=section.sheet,
                slide=section.slide,
                headings=section.headings,
                columns=table["columns"].strip()[:size] if table and table.start("columns") < offset else None,
            )
            passages.append(passage)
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
