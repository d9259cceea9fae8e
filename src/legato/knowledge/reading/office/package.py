"""The parts of an Office file, and the links between them."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from typing import NamedTuple

from lxml.etree import _Element

from legato.knowledge.reading.archives import Archive, resolve
from legato.knowledge.reading.attributes import whole_number

LINK = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")


class Link(NamedTuple):
    """A link from one part to another."""

    kind: str
    target: str


class Package(Archive):
    """An Office file. One that was saved as Strict Open XML is read as if it had the usual namespaces."""

    def read(self, name: str) -> bytes:
        data = super().read(name)
        if name.endswith((".xml", ".rels")):
            return _STRICT_NAMESPACE.sub(rb"http://schemas.openxmlformats.org/\1/2006/", data)
        return data

    def repacked(self, changed: dict[str, bytes]) -> bytes:
        """The file as a library should see it, with some parts changed."""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name in self.names:
                archive.writestr(name, changed[name] if name in changed else self.read(name))
        return packed.getvalue()

    def relationships(self, part: str) -> _Element:
        """The list of all of a part's links, as XML."""
        folder, name = posixpath.split(part)
        return self.xml(posixpath.join(folder, "_rels", f"{name}.rels"))

    def links(self, part: str) -> dict[str, Link]:
        """A part's links to the parts that are there, by their ids."""
        links = {
            each.get("Id", ""): Link(posixpath.basename(each.get("Type", "")), resolve(each.get("Target", ""), part))
            for each in self.relationships(part)
        }
        return {id: link for id, link in links.items() if link.target in self.names}

    def linked(self, part: str, *kinds: str) -> list[str]:
        """The parts of these kinds to which a part links. The whole file is the part without a name."""
        return [link.target for link in self.links(part).values() if link.kind in kinds]


def is_on(value: str | None) -> bool:
    """Whether a switch is on."""
    return value not in (None, "", "0", "false", "off")


def list_level(value: str | None) -> int:
    """The level of a list's item. Office has the levels 0 to 8."""
    return min(max(whole_number(value, 0), 0), 8)


def choose_alternatives(root: _Element) -> None:
    """A file has a shape or an equation in two forms, the second for old programs. Keep one form."""
    for alternatives in list(root.iter("{*}AlternateContent")):
        forms = list(alternatives)
        is_known = next(alternatives.iter("{*}drawing", "{*}oMath"), None) is not None
        alternatives[:] = forms[:1] if is_known else forms[-1:]
        for form in list(alternatives):
            unwrap(form)
        unwrap(alternatives)


def unwrap(element: _Element) -> None:
    """Put an element's children in its place."""
    for child in list(element):
        element.addprevious(child)
    remove(element)


def remove(element: _Element) -> None:
    """Take an element out of its tree."""
    if (parent := element.getparent()) is not None:
        parent.remove(element)
