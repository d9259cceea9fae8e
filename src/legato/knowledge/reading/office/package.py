"""The parts of an Office file, and the links between them."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from typing import NamedTuple

from lxml.etree import _Element, tostring

from legato.knowledge.reading.archives import Archive, resolve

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

    def repacked(self, changed: dict[str, _Element]) -> bytes:
        """The file as a library should see it, with some parts changed."""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name in self.names:
                archive.writestr(name, tostring(changed[name]) if name in changed else self.read(name))
        return packed.getvalue()

    def links(self, part: str) -> dict[str, Link]:
        """A part's links to the parts that are there, by their ids."""
        folder, name = posixpath.split(part)
        links = {
            each.get("Id", ""): Link(posixpath.basename(each.get("Type", "")), resolve(each.get("Target", ""), part))
            for each in self.xml(posixpath.join(folder, "_rels", f"{name}.rels"))
        }
        return {id: link for id, link in links.items() if link.target in self.names}

    def linked(self, part: str, *kinds: str) -> list[str]:
        """The parts of these kinds to which a part links. The whole file is the part without a name."""
        return [link.target for link in self.links(part).values() if link.kind in kinds]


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
