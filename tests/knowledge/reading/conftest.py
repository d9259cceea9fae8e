import io
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest

SAMPLES = Path(__file__).parent / "samples"


class Stored(NamedTuple):
    hits: list
    warnings: str

    @property
    def text(self):
        return "\n".join(hit.text for hit in self.hits)

    @property
    def words(self):
        """The text on one line."""
        return " ".join(self.text.split())

    def hit_with(self, words):
        return next(hit for hit in self.hits if words in hit.text)


@pytest.fixture
def read(open_docs):
    """Adds a file to a store of its own, and gives all of its passages in their order."""

    async def read_file(file, data=None, **options):
        docs = open_docs("sqlite:///:memory:", **{"ocr_pages": 0} | options)
        data = data.encode() if isinstance(data, str) else data
        document = await (docs.add_file(file) if data is None else docs.add_file(data, name=file))
        hits = await docs.search("anything", limit=1000)
        assert len(hits) == min(document.passages, 1000)
        return Stored(sorted(hits, key=lambda hit: hit.start), " ".join(document.warnings))

    return read_file


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return data.getvalue()


def pdf(content, *, page="", catalog="", font="/Subtype/Type1/BaseFont/Helvetica", objects=(), stream=""):
    """A page with this content and a font named /F. Further objects are numbered from 6."""
    content = content.encode("latin-1") if isinstance(content, str) else content
    bodies = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>{page}>>",
        f"<</Length {len(content)}{stream}>>stream\n{content.decode('latin-1')}\nendstream",
        f"<</Type/Font{font}>>",
        *objects,
    ]
    text, places = "%PDF-1.7\n", ""
    for number, body in enumerate(bodies, 1):
        places += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(bodies) + 1
    text += f"xref\n0 {size}\n0000000000 65535 f \n{places}trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{len(text)}\n%%EOF"
    return text.encode("latin-1")


def at(x, y, text, size=12):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"
