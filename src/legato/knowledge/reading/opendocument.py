"""OpenDocument texts. Their elements are close to HTML's, and are written as HTML."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape

from lxml.etree import QName, _Element, tostring

from legato.knowledge.content import Content
from legato.knowledge.markdown import parse_converted
from legato.knowledge.reading import notation
from legato.knowledge.reading.archives import Archive, resolve
from legato.knowledge.reading.attributes import column_count, whole_number
from legato.knowledge.reading.html import to_markdown
from legato.knowledge.reading.job import UNREAD_OBJECT, Job, UnreadableError
from legato.knowledge.reading.pictures import with_pictures

_HTML_NAMES = {"table": "table", "table-header-rows": "thead", "table-row": "tr", "text-box": "div", "ruby-text": "rt"}
_UNSEEN = {"tracked-changes", "forms", "covered-table-cell", "number", "title", "desc", "binary-data"}
_UNSEEN |= {"creator", "creator-initials", "date", "date-string"}  # of a comment
_DEEPEST_LEVEL = 10
_TEXT_NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns:text:1.0"


def read_opendocument(data: bytes, job: Job) -> Content:
    """The page headers, the body, the notes and comments, and the page footers."""
    archive = Archive(data, job)
    if archive.xml("META-INF/manifest.xml").find(".//{*}encryption-data") is not None:
        raise UnreadableError("is encrypted. Save a copy without a password.")
    content, styles = archive.xml("content.xml"), archive.xml("styles.xml")
    writer = _Writer(archive, [styles, content], job)

    def margins(*names: str) -> str:
        elements = [element for page in _used_pages(styles, content) for element in page]
        return "".join(dict.fromkeys(writer.html(each) for each in elements if _name(each).startswith(names)))

    body = writer.html(next(content.iterfind("{*}body")))
    html = margins("header") + body + "".join(writer.notes) + margins("footer")
    return parse_converted(with_pictures(to_markdown(html, job), writer.pictures, job))


def _used_pages(styles: _Element, content: _Element) -> list[_Element]:
    """The default design of a page, and those that a style or another design leads to. A file keeps unused ones too."""
    pages = {_attributes(page).get("name"): page for page in styles.iterfind("{*}master-styles/{*}master-page")}
    used = {"Standard" if "Standard" in pages else next(iter(pages), None)}
    for style in [*styles.iter("{*}style"), *content.iter("{*}style")]:
        used.add(_attributes(style).get("master-page-name"))
    while following := {_attributes(pages[name]).get("next-style-name") for name in used & pages.keys()} - used:
        used |= following
    return [page for name, page in pages.items() if name in used]


def _name(element: _Element) -> str:
    return QName(element).localname


def _attributes(element: _Element) -> dict[str, str]:
    return {QName(name).localname: value for name, value in element.items()}


class _Writer:
    def __init__(self, archive: Archive, roots: list[_Element], job: Job) -> None:
        self._archive = archive
        self._job = job
        self._styles = self._by("name", roots, "style")
        self._looks: dict[str | None, dict[str, str]] = {}
        self._fonts = self._by("name", roots, "font-face")
        self._font: str | None = None
        """The font of the element that is being written."""
        self._list_styles = self._by("name", roots, "list-style")
        self._outline = next(roots[0].iter("{*}outline-style"), None)
        self._controls = self._by("id", roots, "form/*")
        self._counts: dict[str, dict[int, int]] = {}
        """The number that each level has reached, by a list's id. The latest list of a style is also under its name."""
        self._label = ""
        """The label of the list item whose first paragraph is still to come."""
        self.notes: list[str] = []
        self.pictures: list[bytes] = []

    @staticmethod
    def _by(key: str, roots: list[_Element], path: str) -> dict[str, _Element]:
        return {_attributes(each).get(key, ""): each for root in roots for each in root.iterfind(f".//{{*}}{path}")}

    def html(self, element: _Element) -> str:
        name, attributes = _name(element), _attributes(element)
        is_field = name in ("date", "title", "creator") and QName(element).namespace == _TEXT_NAMESPACE
        if (name in _UNSEEN and not is_field) or attributes.get("display") in ("none", "false"):
            return ""
        match name:
            case "p" | "h":
                return self._paragraph(element, attributes)
            case "span":
                return self._styled(self._inside(element), attributes)
            case "s" | "tab":
                return " "
            case "line-break":
                return "<br>"
            case "list":
                return self._list(element, attributes)
            case "note":
                mark = escape(f"[{element.findtext('{*}note-citation', '')}]")
                self._label = f"{mark} "
                self.notes += map(self.html, element.iterfind("{*}note-body"))
                return mark
            case "annotation":
                self._label = "Comment: "
                self.notes.append(self._inside(element))
                return ""
            case "table-cell":
                rows = whole_number(attributes.get("number-rows-spanned"), 1)
                columns = column_count(attributes.get("number-columns-spanned"))
                copies = column_count(attributes.get("number-columns-repeated"))
                return f"<td rowspan={rows} colspan={columns}>{self._inside(element)}</td>" * copies
            case "frame":
                description = element.findtext("{*}title") or element.findtext("{*}desc")
                shown = next(element.iterchildren("*"), None)  # The other children stand in for the first.
                return "" if shown is None else self.html(shown) + escape(notation.picture(description))
            case "image" | "object" | "object-ole":
                return self._embedded(name, resolve(attributes.get("href", ""), ""))
            case "control":
                return self._control(attributes.get("control", ""))
        tag = _HTML_NAMES.get(name)
        return f"<{tag}>{self._inside(element)}</{tag}>" if tag else self._inside(element)

    def _inside(self, element: _Element) -> str:
        outer_font = self._font
        inherited = None if _name(element) in ("p", "h") else outer_font
        self._font = font = self._font_of(_attributes(element)) or inherited
        html = escape(notation.in_font(element.text or "", font))
        html += "".join(self.html(child) + escape(notation.in_font(child.tail or "", font)) for child in element)
        self._font = outer_font
        return html

    def _font_of(self, attributes: dict[str, str]) -> str | None:
        name = self._look(attributes).get("font-name", "")
        return _attributes(self._fonts[name]).get("font-family", name).strip("'") if name in self._fonts else name

    def _paragraph(self, element: _Element, attributes: dict[str, str]) -> str:
        label, self._label = self._label, ""
        tag = "p"
        if _name(element) == "h":
            level = min(max(whole_number(attributes.get("outline-level"), 1), 1), _DEEPEST_LEVEL)
            tag = f"h{min(level, 6)}"
            if not label and attributes.get("is-list-header") != "true":
                label = self._next_label(self._outline, self._counts.setdefault("", {}), level, None)
        return f"<{tag}>{label}{self._styled(self._inside(element), attributes)}</{tag}>"

    def _lineage(self, name: str | None) -> Iterator[_Element]:
        seen = set()
        while name not in seen and (style := self._styles.get(name or "")) is not None:
            seen.add(name)
            yield style
            name = _attributes(style).get("parent-style-name")

    def _look(self, attributes: dict[str, str]) -> dict[str, str]:
        name = attributes.get("style-name")
        if name not in self._looks:
            look: dict[str, str] = {}
            for style in self._lineage(name):
                for properties in style.iterfind("{*}text-properties"):
                    look = _attributes(properties) | look
            self._looks[name] = look
        return self._looks[name]

    def _styled(self, html: str, attributes: dict[str, str]) -> str:
        look = self._look(attributes)
        if look.get("display") == "none":
            return f"<span hidden>{html}</span>"
        if look.get("text-line-through-style", "none") != "none":
            html = f"<s>{html}</s>"
        if re.match("super|[1-9]", look.get("text-position", "")):
            return f"<sup>{html}</sup>"
        return f"<sub>{html}</sub>" if re.match("sub|-", look.get("text-position", "")) else html

    def _list(self, element: _Element, attributes: dict[str, str]) -> str:
        lists = [element, *element.iterancestors("{*}list")]
        style_name = _attributes(lists[-1]).get("style-name", "")
        if len(lists) == 1:
            continues = attributes.get("continue-numbering") == "true"
            earlier = attributes.get("continue-list", f"style {style_name}" if continues else "none")
            counts = self._counts.get(earlier, {})
            self._counts[f"style {style_name}"] = counts
            if "id" in attributes:
                self._counts[attributes["id"]] = counts
        counts = self._counts[f"style {style_name}"]
        items = []
        for item in element:
            if _name(item) == "list-item" and len(item) and _name(item[0]) != "list":
                start = _attributes(item).get("start-value")
                self._label = self._next_label(self._list_styles.get(style_name), counts, len(lists), start)
            items.append(self._inside(item))
        return "".join(items)

    def _next_label(self, style: _Element | None, counts: dict[int, int], level: int, start: str | None) -> str:
        levels = {whole_number(each.get("level"), 0): each for each in map(_attributes, [] if style is None else style)}
        own = levels.get(level, {})
        following = counts[level] + 1 if level in counts else whole_number(own.get("start-value"), 1)
        counts[level] = whole_number(start, following)
        for deeper in [each for each in counts if each > level]:
            del counts[deeper]
        if not own.get("num-format"):
            return "- " if "bullet-char" in own else ""
        shown = range(max(level - whole_number(own.get("display-levels"), 1), 0) + 1, level + 1)
        numerals = [notation.numeral(counts.get(at, 1), levels.get(at, {}).get("num-format", "1")) for at in shown]
        return escape(f"{own.get('num-prefix', '')}{'.'.join(numerals)}{own.get('num-suffix', '')} ")

    def _embedded(self, kind: str, name: str) -> str:
        if kind == "image":
            if name in self._archive.names:
                self.pictures.append(self._archive.read(name))
            return ""
        inner = self._archive.xml(f"{name}/content.xml")
        if _name(inner) == "math":
            return f"<math>{tostring(inner, encoding='unicode')}</math>"
        tables = list(inner.iter("{*}table"))  # of a sheet, or the data of a chart
        if not tables:
            self._job.warn(UNREAD_OBJECT)
        return "".join(map(self.html, tables))

    def _control(self, id: str) -> str:
        control = self._controls.get(id)
        if control is None or _name(control) == "password":
            return ""
        state = _attributes(control)
        if _name(control) in ("checkbox", "radio"):
            is_ticked = state.get("current-state") == "checked" or state.get("current-selected") == "true"
            return escape(f"{notation.box(is_ticked)} {state.get('label', '')}")
        chosen = [each.get("label", "") for each in map(_attributes, control) if each.get("current-selected") == "true"]
        return escape(f" {state.get('current-value') or state.get('label') or ', '.join(chosen)} ")
