"""The vectors of a SQLite database that a process holds."""

import random

import pytest

from tests.knowledge.conftest import found


@pytest.mark.parametrize("cache_bytes", [0, 20_000, 2**20])
async def test_a_cache_of_any_size_finds_what_a_new_process_finds(open_docs, tmp_path, monkeypatch, cache_bytes):
    monkeypatch.setattr("legato.knowledge.sqlite.BLOCK_ROWS", 4)
    monkeypatch.setattr("legato.retrieval.vectors.BLOCK_ROWS", 4)
    monkeypatch.setattr("legato.knowledge.search._CANDIDATES", 1)
    url, rng = f"sqlite:///{tmp_path}/docs.db", random.Random(0)

    def embed(texts):
        return [[each.gauss() for _ in range(256)] for each in map(random.Random, texts)]

    writer, reader = open_docs(url, embedder=embed), open_docs(url, embedder=embed, cache_bytes=cache_bytes)
    for step in range(50):
        id, resource = rng.choice("abcdef"), rng.choice([None, None, "ada"])
        if rng.random() < 0.3:
            await writer.delete(id, resource=resource)
        else:
            text = "".join(f"# Part\n{step} {part}\n" for part in range(rng.randint(0, 9)))
            await writer.add(text, id=id, resource=resource, metadata={"group": rng.randrange(2)})
        options = {"resource": rng.choice([None, "ada"]), "where": rng.choice([None, {"group": 1}]), "limit": 5}
        fresh = open_docs(url, embedder=embed)
        assert await reader.search(f"q{step}", **options) == await fresh.search(f"q{step}", **options)
        assert reader._searcher._cache.nbytes <= cache_bytes
        await fresh.aclose()


async def test_vectors_that_another_process_fills_in_are_seen(open_docs, tmp_path, embedder):
    writer, reader = (open_docs(f"sqlite:///{tmp_path}/docs.db") for _ in range(2))
    await writer.add("A car.", id="car")
    assert await found(reader, "footwear") == ["car"]
    embedder.is_down = True
    await writer.add("Red shoes.", id="shoes")
    embedder.is_down = False
    await writer.search("anything")
    assert await found(reader, "footwear") == ["shoes", "car"]


async def test_a_deleted_documents_words_leave_the_file(open_docs, tmp_path):
    docs = open_docs(f"sqlite:///{tmp_path}/docs.db")
    await docs.add("A car.")
    await docs.add("Zanzibar.", id="a")
    await docs.delete("a")
    await docs.aclose()
    assert b"anzibar" not in (tmp_path / "docs.db").read_bytes()
