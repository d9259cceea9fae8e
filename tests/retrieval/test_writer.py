"""Rate limits and refusals, as memory and knowledge meet them."""

import pytest

from legato import Memory
from legato.errors import ModelError
from legato.knowledge import Knowledge


class Moody:
    name = "moody"

    def __init__(self, errors=()):
        self.errors = list(errors)
        self.requests = []

    def embed(self, texts):
        self.requests.append(texts)
        if self.errors and (error := self.errors.pop(0)):
            raise error
        if any("unspeakable" in text for text in texts):
            raise ModelError("refused", status=400)
        return [[1, 0] if "dog" in text or "pet" in text else [0, 1] for text in texts]


class SdkRateLimitError(Exception):
    status_code = 429


@pytest.fixture(params=["memory", "knowledge"])
def store_texts(request):
    """Stores texts, and gives a function that finds the best of them."""

    async def in_memory(texts, embedder):
        memory = Memory("sqlite://", embedder=embedder, semantic_recall=True)
        await memory.append("t", texts, resource="u")
        return lambda query: memory.recall(query, resource="u", limit=1)

    async def in_knowledge(texts, embedder):
        docs = Knowledge("sqlite://", embedder=embedder)
        await docs.add("".join(f"# Note\n{text}\n" for text in texts))
        return lambda query: docs.search(query, limit=1)

    return in_memory if request.param == "memory" else in_knowledge


NOTES = ["My dog.", *(f"Item {number}." for number in range(70))]


@pytest.mark.parametrize("error", [ModelError("slow down", status=429, retry_after=0.01), SdkRateLimitError()])
async def test_a_rate_limit_is_waited_out(store_texts, error, caplog):
    embedder = Moody([None, error, None, error])
    search = await store_texts(NOTES, embedder)
    assert (len(embedder.requests), caplog.text) == (5, "")
    assert "dog" in (await search("pet"))[0].text
    assert len(embedder.requests) == 6


async def test_a_wait_that_is_too_long_leaves_the_vectors_for_later(store_texts, caplog):
    search = await store_texts(NOTES, Moody([ModelError("slow down", status=429, retry_after=3600)]))
    assert "no vectors yet" in caplog.text
    assert "dog" in (await search("pet"))[0].text


async def test_a_refused_text_is_not_sent_again(store_texts, caplog):
    embedder = Moody()
    search = await store_texts([*NOTES, *(f"The unspeakable {number}." for number in range(40))], embedder)
    assert "refused" in caplog.text
    embedder.requests.clear()
    caplog.clear()
    assert "dog" in (await search("pet"))[0].text
    assert (embedder.requests, caplog.text) == ([["pet"]], "")


@pytest.mark.parametrize(
    ("errors", "attempts"), [([ValueError()], 2), ([ValueError(), None, ValueError(), ValueError()], 3)]
)
async def test_an_embedder_that_fails_for_a_while_has_refused_nothing(store_texts, errors, attempts):
    embedder = Moody(errors)
    search = await store_texts(["My dog."], embedder)
    await search("pet")
    assert sum("dog" in texts[0] for texts in embedder.requests) == attempts
