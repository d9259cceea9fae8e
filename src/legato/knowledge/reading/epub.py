"""EPUB books."""

from __future__ import annotations

from legato.knowledge.content import Content
from legato.knowledge.markdown import parse_converted
from legato.knowledge.reading.archives import Archive, resolve
from legato.knowledge.reading.html import to_markdown
from legato.knowledge.reading.job import Job, UnreadableError, text_of_part
from legato.knowledge.reading.pictures import with_pictures


def read_epub(data: bytes, job: Job) -> Content:
    """The title and the authors, and then the chapters in their order."""
    archive = Archive(data, job)
    package_name = next(archive.xml("META-INF/container.xml").iter("{*}rootfile")).attrib["full-path"]
    package = archive.xml(package_name)
    items = list(package.iter("{*}item"))
    names = {item.get("id"): resolve(item.get("href", ""), package_name) for item in items}
    locks = archive.xml("META-INF/encryption.xml").iter("{*}CipherReference")
    encrypted = {resolve(lock.get("URI", ""), "") for lock in locks}

    def members(media_type: str) -> list[bytes]:
        found = (names[item.get("id")] for item in items if item.get("media-type", "").startswith(media_type))
        return [archive.read(name) for name in found if name in archive.names and name not in encrypted]

    css = b"".join(members("text/css")).decode("utf-8-sig", "replace")
    texts = [element.text or "" for element in package.iter("{*}title", "{*}creator")]
    for reference in package.iter("{*}itemref"):
        name = names.get(reference.get("idref"), "")
        if name in encrypted:
            raise UnreadableError("is encrypted. Use a copy without copy protection.")
        if name in archive.names:
            texts.append(to_markdown(text_of_part(f"a chapter, {name},", archive.read(name), job), job, css))
        else:
            job.warn(f"lacks its chapter {name or reference.get('idref')}.")
    return parse_converted(with_pictures("\n\n".join(filter(None, texts)), members("image/"), job))
