import asyncio
import math

import pytest

from legato import forget
from legato.errors import ConfigError
from legato.testing import VectorStoreContract
from tests.knowledge.conftest import WordEmbedder, found
from tests.support import ROOT
from tests.support.manual import examples_of


class DictStore:
    def __init__(self, name="dict"):
        self.name = name
        self.namespaces = {}
        self.is_down = False
        self.searches = 0

    def entries(self):
        return [entry for namespace in self.namespaces.values() for entry in namespace.values()]

    def add(self, namespace, entries):
        if self.is_down:
            raise ConnectionError("password=secret")
        self.namespaces.setdefault(namespace, {}).update({entry.id: entry for entry in entries})

    def remove(self, namespace, documents):
        if self.is_down:
            raise ConnectionError("password=secret")
        old = self.namespaces.pop(namespace, {})
        if documents is not None:
            self.namespaces[namespace] = {id: entry for id, entry in old.items() if entry.document not in documents}

    def nearest(self, namespace, vector, limit, documents):
        self.searches += 1
        entries = self.namespaces.get(namespace, {}).values()
        allowed = [entry for entry in entries if documents is None or entry.document in documents]
        return [entry.id for entry in sorted(allowed, key=lambda entry: math.dist(entry.vector, vector))[:limit]]


def qdrant_store():
    """The store that the manual shows."""
    pytest.importorskip("qdrant_client")
    names = {}
    exec(examples_of(ROOT / "docs" / "vector-stores.md")[0].code.partition("\ndocs = ")[0], names)
    return names["QdrantStore"](names["AsyncQdrantClient"](":memory:"))


class TestDictStore(VectorStoreContract):
    def make_store(self):
        return DictStore()


@pytest.mark.slow
class TestQdrant(VectorStoreContract):
    def make_store(self):
        return qdrant_store()


def test_the_contract_fails_a_store_that_filters_after_the_limit():
    class Careless(DictStore):
        def nearest(self, namespace, vector, limit, documents):
            return [id for id in super().nearest(namespace, vector, limit, None) if id >= 200]

    contract = TestDictStore()
    contract.make_store = Careless
    with pytest.raises(AssertionError, match=r"should have given \[200, 300\]"):
        contract.test_documents_apply_before_the_limit()


@pytest.mark.parametrize("make_store", [DictStore, pytest.param(qdrant_store, marks=pytest.mark.slow)])
async def test_a_store_follows_every_process(open_docs, database_url, make_store, caplog):
    without_store = open_docs(database_url)
    await without_store.add("Red shoes.", id="early", metadata={"year": 2020})
    docs = open_docs(database_url, vector_store=make_store())
    await docs.add("A car.", id="car", metadata={"year": 2026})
    await docs.add("Shoes.", id="own", resource="ada")
    assert await found(docs, "footwear") == ["early", "car"]
    assert await found(docs, "footwear", resource="ada") == ["own", "early", "car"]
    assert await found(docs, "footwear", where={"year": 2026}) == ["car"]
    await without_store.delete("early")
    await without_store.add("Blue shoes.", id="late")
    assert await found(docs, "footwear") == ["late", "car"]
    assert caplog.text == ""


async def test_what_is_removed_leaves_the_store(open_docs, database_url):
    docs = open_docs(database_url, vector_store=(store := DictStore()))
    for id, resource in [("a", None), ("b", None), ("b", None), ("c", "ada")]:
        await docs.add(f"Shoes {id}.", id=id, resource=resource)
    assert len(store.entries()) == 3
    await docs.delete("a")
    assert len(store.entries()) == 2
    await forget(database_url, resource="ada")
    await docs.search("shoes")
    assert (len(store.entries()), len(store.namespaces), store.searches) == (1, 1, 1)
    await open_docs(database_url, vector_store=store, embedder=WordEmbedder("other", 64)).reindex()
    assert [len(entry.vector) for entry in store.entries()] == [64]


async def test_a_document_that_is_removed_while_it_is_sent_does_not_stay(open_docs, database_url):
    class Slow(DictStore):
        async def add(self, namespace, entries):
            is_sending.set()
            await may_go_on.wait()
            super().add(namespace, entries)

    is_sending, may_go_on, store, slow = asyncio.Event(), asyncio.Event(), DictStore(), Slow()
    slow.namespaces = store.namespaces
    other = open_docs(database_url, vector_store=store)
    await other.add("A car.")
    adding = asyncio.create_task(open_docs(database_url, vector_store=slow).add("Shoes.", id="a"))
    await is_sending.wait()
    await other.delete("a")
    may_go_on.set()
    await adding
    assert len(store.entries()) == 1


async def test_a_store_that_fails_loses_nothing(open_docs, caplog):
    docs = open_docs("sqlite://", vector_store=(store := DictStore()))
    store.is_down = True
    await docs.add("Red shoes.", id="shoes")
    assert await found(docs, "footwear") == ["shoes"]
    assert ("dict raised ConnectionError" in caplog.text, "secret" in caplog.text) == (True, False)
    store.is_down = False
    assert (await found(docs, "footwear"), len(store.entries())) == (["shoes"], 1)
    store.namespaces.clear()
    assert (await found(docs, "footwear"), "give it a new name" in caplog.text) == (["shoes"], True)


async def test_a_faulty_store_shows_nothing_out_of_scope(open_docs, database_url):
    store = DictStore()
    store.nearest = lambda *_: [entry.id for entry in store.entries()] + [7, 10**30]
    docs = open_docs(database_url, vector_store=store)
    await docs.add("Shoes.", id="ada", resource="ada")
    await docs.add("Shoes.", id="old", metadata={"year": 2020})
    await docs.add("Shoes.", id="new", metadata={"year": 2026})
    assert await found(docs, "footwear", where={"year": {"$ne": 2020}}) == ["new"]


async def test_something_else_is_refused_as_a_store(open_docs):
    with pytest.raises(ConfigError, match="must have a name"):
        open_docs("sqlite://", vector_store="qdrant")
