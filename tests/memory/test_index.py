"""The recall index that a process holds: deletions in place, and its limit in bytes."""

import random

import pytest

from legato import Memory
from legato.retrieval.ranking import TermIndex


def by_letters(texts):
    return [[text.count(letter) + 0.1 for letter in "0123456789"] for text in texts]


def words(rng, count, vocabulary=50):
    return " ".join(f"w{rng.randrange(vocabulary)}" for _ in range(count))


@pytest.fixture
def indexed_texts(monkeypatch):
    texts, add = [], TermIndex.add
    monkeypatch.setattr(TermIndex, "add", lambda index, text: (texts.append(text), add(index, text)))
    return texts


async def test_deletions_are_applied_in_place_and_rank_as_a_fresh_index_does(new_memory, indexed_texts):
    rng, writer, reader = random.Random(0), new_memory(embedder=by_letters), new_memory(embedder=by_letters)
    for thread in "abcde":
        messages = [{"role": "user", "content": words(rng, 9), "id": str(n)} for n in range(10)]
        await writer.append(thread, messages, resource="u")
    await writer.create_thread("empty", resource="u")
    await reader.recall("w1", resource="u")
    indexed_texts.clear()
    await writer.delete_thread("empty", resource="u")
    await writer.delete_thread("a", resource="u")
    await writer.delete_messages("c", ["0", "4", "9"], resource="u")
    await writer.edit_message("d", "3", "w1 edited", resource="u")
    found = await reader.recall("w1 w2 w3", resource="u", limit=100)
    assert (indexed_texts, len(found)) == (["w1 edited"], 37)
    assert found == await writer.recall("w1 w2 w3", resource="u", limit=100)


async def test_an_index_that_missed_too_many_deletions_is_built_again(new_memory, monkeypatch):
    monkeypatch.setattr("legato.memory.tables.resources._KEPT_DELETIONS", 2)
    memory = new_memory(embedder=by_letters)
    await memory.append("t", [{"role": "user", "content": name, "id": name} for name in "abcdefgh"], resource="u")
    await memory.recall("a", resource="u")
    for name in "abc":
        await memory.delete_messages("t", name, resource="u")
    assert sorted(message.id for message in await memory.recall("a", resource="u")) == [*"defgh"]


async def test_the_cache_is_limited_in_bytes(caplog):
    def wide(texts):
        return [[1.0] * 2000] * len(texts)

    memory = Memory("sqlite://", embedder=wide, recall_cache_bytes=2**20)
    for resource, count in [("a", 60), ("b", 60), ("c", 60), ("huge", 400)]:
        await memory.append(resource, [f"note {number}" for number in range(count)], resource=resource)
        [found] = await memory.recall(str(count - 1), resource=resource, limit=1)
        assert found.text == f"note {count - 1}"
        assert 0 < memory._backend.recaller._cache.nbytes <= 2**20
        assert ("recall_cache_bytes" in caplog.text) == (resource == "huge")
