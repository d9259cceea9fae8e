import zlib

import pytest

from legato.errors import ModelError
from legato.knowledge import Knowledge

SYNONYMS = {"footwear": "shoes", "automobile": "car"}


class WordEmbedder:
    """Counts words, and knows a few synonyms. It records what it was asked, and can be taken down."""

    def __init__(self, name="words", size=256):
        self.name, self.size = name, size
        self.texts = []
        self.is_down = False

    def embed(self, texts):
        if self.is_down:
            raise ModelError("the embedder is down", status=503)
        if any("unspeakable" in text for text in texts):
            raise ModelError("refused", status=400)
        self.texts += texts
        return [self.vector(text) for text in texts]

    def vector(self, text):
        vector = [0.0] * self.size
        for word in text.lower().replace(".", " ").split():
            vector[zlib.crc32(SYNONYMS.get(word, word).encode()) % self.size] += 1
        return vector


@pytest.fixture
def embedder():
    return WordEmbedder()


@pytest.fixture
async def open_docs(embedder):
    """Opens a `Knowledge`, as a separate process would."""
    opened = []

    def open_one(url, **options):
        opened.append(Knowledge(url, **{"embedder": embedder} | options))
        return opened[-1]

    yield open_one
    for docs in opened:
        await docs.aclose()


@pytest.fixture
def docs(open_docs, database_url):
    return open_docs(database_url)


@pytest.fixture
def local_docs(open_docs):
    return open_docs("sqlite:///:memory:")


@pytest.fixture(params=["whole", "indexed"])
def either_way(request, monkeypatch):
    """A scope of any size is searched as a small one is, or as a large one."""
    if request.param == "indexed":
        monkeypatch.setattr("legato.knowledge.postgres.SMALL_SCOPE", -1)
        monkeypatch.setattr("legato.knowledge.sqlite._FEW_DOCUMENTS", 1)


async def found(docs, query, **options):
    return [hit.document for hit in await docs.search(query, **options)]
