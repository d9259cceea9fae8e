"""Word documents. Mammoth turns them into HTML, once what it would drop has been written into them as plain text."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable

import mammoth
from lxml.etree import Element, SubElement, _Element, tostring

from legato.knowledge.content import Content
from legato.knowledge.markdown import parse_converted
from legato.knowledge.reading import notation
from legato.knowledge.reading.attributes import column_count, whole_number
from legato.knowledge.reading.equations import from_office_math
from legato.knowledge.reading.html import to_markdown
from legato.knowledge.reading.job import HIDDEN_TEXT, Job
from legato.knowledge.reading.office.drawings import Drawings
from legato.knowledge.reading.office.package import (
    LINK,
    Package,
    choose_alternatives,
    is_on,
    list_level,
    remove,
    unwrap,
)
from legato.knowledge.reading.office.word_styles import Numbering, Styles, W, value_at
from legato.knowledge.reading.pictures import with_pictures

_STYLE_MAP = "comment-reference => sup\np[style-name='Title'] => h1:fresh"
_NOTE_KINDS = ("footnote", "endnote", "comment")
_LINK_BACK = re.compile(r' ?<a href="#(?:footnote|endnote|comment)-ref-[^"]*">↑</a>')
_NOTE = re.compile(r'<li id="(?:footnote|endnote)-[^"]*"')
# These marks are noncharacters. The characters for private use would not do, because icon fonts have them.
_INDENT = "\ufdd2"  # stands for the spaces before an inner list's item, which HTML would not keep
_BLOCK = re.compile("\ufdd0(\\d+)\ufdd1")  # stands for a chart or the like, until the rest is Markdown too


def read_word(data: bytes, job: Job) -> Content:
    """The page headers, the body, the page footers, and the notes and comments. Tracked changes count as accepted."""
    package = Package(data, job)
    [main] = package.linked("", "officeDocument") or ["word/document.xml"]

    def part(kind: str) -> str:
        return next(iter(package.linked(main, kind)), f"word/{kind}.xml")

    style_list = package.xml(part("styles"))
    styles = Styles(style_list)
    preparer = _Preparer(package, styles, Numbering(package.xml(part("numbering")), styles), job)
    changed = {name: preparer.prepare(name) for name in (main, *(part(f"{kind}s") for kind in _NOTE_KINDS))}
    for comment in changed[part("comments")]:
        comment.set(f"{W}initials", "C")  # A comment's mark is [C1], where a footnote's is [1].
    changed[part("numbering")] = Element(f"{W}numbering")  # The numbers are in the text now.
    changed[part("styles")] = _with_whole_styles(style_list)
    pictures = list(preparer.pictures)  # without the logos of the page headers
    [body] = changed[main].findall(f"{W}body")
    links = package.links(main)
    margins = [links[id] for id in _shown_margins(body, package.xml(part("settings"))) if id in links]
    body[:0] = preparer.margins([link.target for link in margins if link.kind == "header"])
    body.extend(preparer.margins([link.target for link in margins if link.kind == "footer"]))

    for kind in _NOTE_KINDS:
        _drop_lost_references(changed.values(), kind, changed[part(f"{kind}s")], job)
    repacked = package.repacked({name: tostring(root) for name, root in changed.items()})
    result = mammoth.convert_to_html(io.BytesIO(repacked), style_map=_STYLE_MAP, include_embedded_style_map=False)
    for message in result.messages:
        if "was ignored" in message.message:
            job.warn(f"has a part that was not read. {message.message}.")
    markdown = to_markdown(_with_note_marks(result.value), job).replace(_INDENT, "  ")
    markdown = _BLOCK.sub(lambda place: preparer.blocks[int(place[1])], markdown)
    return parse_converted(with_pictures(markdown, pictures, job))


def _shown_margins(body: _Element, settings: _Element) -> list[str]:
    """The ids of the page headers and footers. A file keeps those for first and even pages when they are turned off."""
    shown: list[str] = []
    latest: dict[tuple[str, str], str] = {}  # A section has those of the section before, unless it names its own.
    for section in [*body.iterfind(f".//{W}pPr/{W}sectPr"), *body.iterfind(f"{W}sectPr")]:
        for reference in section.iterchildren(f"{W}headerReference", f"{W}footerReference"):
            latest[str(reference.tag), reference.get(f"{W}type", "default")] = reference.get(f"{LINK}id", "")
        switches = {"first": value_at(section, "titlePg"), "even": value_at(settings, "evenAndOddHeaders")}
        shown += [id for (_, pages), id in latest.items() if is_on(switches.get(pages, "1"))]
    return list(dict.fromkeys(shown))


def _accept_removed_breaks(root: _Element) -> None:
    """A paragraph whose end was deleted or moved away runs on into the next, if that is not a table."""
    for paragraph in list(root.iter(f"{W}p")):
        marks = [*paragraph.iterfind(f"{W}pPr/{W}rPr/{W}del"), *paragraph.iterfind(f"{W}pPr/{W}rPr/{W}moveFrom")]
        if not marks:
            continue
        for mark in marks:
            remove(mark)
        following = next(paragraph.itersiblings(f"{W}p", f"{W}tbl", f"{W}sdt"), None)
        contents = [each for each in paragraph if each.tag not in (f"{W}pPr", f"{W}del", f"{W}moveFrom")]
        if following is not None and following.tag == f"{W}p":
            start = len(following.findall(f"{W}pPr"))
            following[start:start] = contents
            remove(paragraph)
        elif all(each.find(f".//{W}t") is None for each in contents):
            paragraph[:] = contents  # Without its settings, it takes no number from a list.


def _with_whole_styles(style_list: _Element) -> _Element:
    """Mammoth fails on a style without a type or an id. Word takes such a style for a paragraph's."""
    for style in style_list.iterfind(f"{W}style"):
        style.set(f"{W}type", style.get(f"{W}type", "paragraph"))
        style.set(f"{W}styleId", style.get(f"{W}styleId", ""))
    return style_list


def _drop_lost_references(roots: Iterable[_Element], kind: str, notes: _Element, job: Job) -> None:
    """Mammoth fails on a note without an id, and on the mark of a note that is not there."""
    for note in list(notes):
        if note.get(f"{W}id") is None:
            remove(note)
    ids = {note.get(f"{W}id") for note in notes.iterfind(W + kind)}
    for reference in [each for root in roots for each in root.iter(f"{W}{kind}Reference")]:
        if reference.get(f"{W}id") not in ids:
            job.warn(f"lacks one of its {kind}s.")
            remove(reference)


def _with_note_marks(html: str) -> str:
    """Each note begins with the mark that stands for it in the text."""
    numbers = iter(range(1, len(html)))
    return _NOTE.sub(lambda note: f'{note[0]} data-legato-label="[{next(numbers)}]"', _LINK_BACK.sub("", html))


def _run(text: str) -> _Element:
    run = Element(f"{W}r")
    SubElement(run, f"{W}t").text = text
    return run


def _set(element: _Element, group: str, name: str, value: str) -> None:
    settings = element.find(W + group)
    if settings is None:
        settings = SubElement(element, W + group)
    for old in settings.findall(W + name):
        remove(old)
    SubElement(settings, W + name).set(f"{W}val", value)


class _Preparer:
    """Rewrites the parts of one document."""

    def __init__(self, package: Package, styles: Styles, numbering: Numbering, job: Job) -> None:
        self._package = package
        self._styles = styles
        self._numbering = numbering
        self._job = job
        self.blocks: list[str] = []
        self.pictures: list[bytes] = []

    def prepare(self, part: str) -> _Element:
        root = self._package.xml(part)
        choose_alternatives(root)
        _accept_removed_breaks(root)
        for unseen in list(
            root.iter(f"{W}moveFrom", f"{W}rt", f"{W}rubyPr", f"{W}tblPrEx", f"{W}permStart", f"{W}permEnd")
        ):
            remove(unseen)
        for wrapper in list(root.iter(f"{W}fldSimple", f"{W}ruby", f"{W}rubyBase", f"{W}dir", f"{W}bdo")):
            unwrap(wrapper)
        for run in list(root.iter(f"{W}r")):
            self._show_run(run)
        for equation in [*root.iter("{*}oMathPara"), *root.iter("{*}oMath")]:
            equation.addprevious(_run(from_office_math(equation)))
            remove(equation)
        self._lift_drawings(root, part)
        for paragraph in list(root.iter(f"{W}p")):
            self._show_paragraph(paragraph)
        for row in root.iter(f"{W}tr"):
            for _ in range(min(whole_number(value_at(row, "trPr/gridBefore"), 0), 63)):  # It starts further in.
                row.insert(0, Element(f"{W}tc"))
        self._mend_odd_values(root, part)
        return root

    def _mend_odd_values(self, root: _Element, part: str) -> None:
        """Mammoth fails on each of these."""
        for span in root.iter(f"{W}gridSpan"):
            span.set(f"{W}val", str(column_count(span.get(f"{W}val"))))
        for symbol in root.iter(f"{W}sym"):
            if not re.fullmatch("[0-9A-Fa-f]{1,6}", symbol.get(f"{W}char", "")):
                symbol.set(f"{W}char", "0")  # Mammoth then says that it left a symbol out.
        link_ids = {each.get("Id") for each in self._package.relationships(part)}
        for link in root.iter(f"{W}hyperlink"):
            if link.get(f"{LINK}id") not in link_ids:
                link.attrib.pop(f"{LINK}id", "")

    def margins(self, parts: list[str]) -> list[_Element]:
        """The contents of page headers or footers. Each is given once, and a bare page number is not."""
        by_text: dict[str, _Element] = {}
        for root in map(self.prepare, parts):
            for link in root.iter(f"{W}hyperlink"):
                link.attrib.pop(f"{LINK}id", "")  # The ids of this part mean nothing in the body.
            by_text.setdefault("".join(text.text or "" for text in root.iter(f"{W}t")).strip(), root)
        return [block for text, root in by_text.items() if text and not text.isdigit() for block in root]

    def _show_run(self, run: _Element) -> None:
        if is_on(self._styles.setting(run, "rPr/vanish")):
            if run.findtext(f"{W}t", "").strip():
                self._job.warn(HIDDEN_TEXT)
            for text in run.findall(f"{W}t"):
                remove(text)
        for text in run.iterfind(f"{W}t"):
            text.text = notation.in_font(text.text or "", self._styles.setting(run, "rPr/rFonts@ascii"))
        if run.find(f"{W}t") is not None and (position := self._styles.setting(run, "rPr/vertAlign")):
            _set(run, "rPr", "vertAlign", position)
        if is_on(self._styles.setting(run, "rPr/strike")) or is_on(self._styles.setting(run, "rPr/dstrike")):
            _set(run, "rPr", "strike", "1")
        for gap in run.iterchildren(f"{W}cr", f"{W}ptab", f"{W}br"):  # A page break also parts two words.
            gap.tag = f"{W}tab" if gap.tag == f"{W}ptab" else f"{W}br"
            gap.attrib.clear()
        for choices in run.iterfind(f"{W}fldChar/{W}ffData/{W}ddList"):
            entries = [entry.get(f"{W}val", "") for entry in choices.iterfind(f"{W}listEntry")]
            run.addprevious(_run("".join(entries[whole_number(value_at(choices, "result"), 0) :][:1])))

    def _lift_drawings(self, root: _Element, part: str) -> None:
        """Put the contents of text boxes, charts and the like after the paragraphs that they are anchored in."""
        drawings = Drawings(self._package, part, self._job)
        for drawing in reversed(list(root.iter(f"{W}drawing", f"{W}pict", f"{W}object"))):
            anchor = next(drawing.iterancestors(f"{W}p"), None)
            if anchor is None or next(drawing.iterancestors(f"{W}del"), None) is not None:
                continue
            for block in reversed([block for box in drawing.iter(f"{W}txbxContent") for block in box]):
                anchor.addnext(block)
            for properties in drawing.iterfind("*/{*}docPr[@descr]"):
                for picture in drawing.iterfind(".//{*}nvPicPr/{*}cNvPr"):
                    picture.set("descr", properties.get("descr", ""))
            word_art = [each.get("string", "") for each in drawing.iter("{*}textpath")]
            if text := "\n\n".join(filter(None, [*drawings.read(drawing), *word_art])):
                is_in_table = next(anchor.iterancestors(f"{W}tc"), None) is not None
                paragraph = Element(f"{W}p")
                paragraph.append(_run(text if is_in_table else f"\ufdd0{len(self.blocks)}\ufdd1"))
                anchor.addnext(paragraph)
                self.blocks.append(text)
            remove(drawing)
        self.pictures += reversed(drawings.pictures)

    def _show_paragraph(self, paragraph: _Element) -> None:
        has_text = any(text.text for text in paragraph.iter(f"{W}t"))
        if not has_text and is_on(value_at(paragraph, "pPr/rPr/vanish")):  # A hidden item takes no number.
            return
        level = self._styles.heading_level(paragraph)
        label = self._numbering.next_label(paragraph)
        if label and has_text:
            depth = 0 if level else list_level(value_at(paragraph, "pPr/numPr/ilvl"))
            paragraph.insert(0, _run(f"{_INDENT * depth}{label} "))
        if level:
            _set(paragraph, "pPr", "pStyle", f"Heading{min(level, 6)}")
