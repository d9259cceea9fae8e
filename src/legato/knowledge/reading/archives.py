"""The ZIP archives of XML files that office documents and books are."""

from __future__ import annotations

import io
import posixpath
import zipfile
from urllib.parse import unquote

from lxml import etree

from legato.knowledge.reading.job import Job, UnreadableError

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # the container of old Office files, and of new ones that have a password
_MAX_EXPANSION = 4  # how many times `max_bytes` an archive may hold once it is unpacked
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)


class Archive:
    """An archive that is small enough to unpack."""

    def __init__(self, data: bytes, job: Job) -> None:
        if data.startswith(_OLE_SIGNATURE):
            raise UnreadableError("is encrypted, or is in an old Office format. Save it again, without a password.")
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self.names = dict.fromkeys(self._zip.namelist()).keys()
        size = sum(member.file_size for member in self._zip.infolist())
        max_bytes = job.settings.max_bytes
        if size > _MAX_EXPANSION * max_bytes:
            raise UnreadableError(f"is too large: it unpacks to {size:,} bytes, and max_bytes is {max_bytes:,}.")

    def read(self, name: str) -> bytes:
        """A member's bytes."""
        return self._zip.read(name)

    def xml(self, name: str) -> etree._Element:
        """A member's root element. For a member that is not there, it is an empty element."""
        return etree.fromstring(self.read(name) if name in self.names else b"<missing/>", _PARSER)


def resolve(link: str, source: str) -> str:
    """The name of the member to which a link in the member `source` leads."""
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(source), unquote(link))).lstrip("/")
