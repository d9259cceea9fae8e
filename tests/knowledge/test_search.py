import asyncio
import itertools
import runpy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from legato import Agent, Memory
from legato._tasks import run_sync
from legato.errors import ConfigError
from legato.knowledge import Knowledge
from legato.testing import ScriptedModel, call
from tests.knowledge.conftest import WordEmbedder, found
from tests.support import ROOT, SHARED

HANDBOOK = """---
title: Not a heading
---
# Handbook

## Returns

You may return shoes within 30 days.

```sh
# not a heading either
```

## Delivery *times*

Parcels arrive on Tuesdays.
"""


async def test_a_hit_says_where_its_text_is(docs, either_way):
    await docs.add(HANDBOOK, id="handbook", metadata={"year": 2026})
    first, second = await docs.search("When do parcels arrive?", limit=2)
    assert (first.document, first.heading, first.page) == ("handbook", "Delivery times", None)
    assert first.text == HANDBOOK[first.start : first.end] == "## Delivery *times*\n\nParcels arrive on Tuesdays."
    assert first.metadata == {"year": 2026}
    assert first.score > second.score
    [hit] = await docs.search("shoes", limit=1)
    assert (hit.heading, hit.text[:10], hit.text[-3:]) == ("Returns", "# Handbook", "```")


async def test_words_and_meaning_both_count_in_any_script(docs, either_way):
    texts = {
        "shoes": "Red shoes.",
        "car": "A car.",
        "zh": "退货期限是三十天",
        "ru": "Возврат товаров",
        "hi": "नई किताब",
    }
    for id, text in texts.items():
        await docs.add(text, id=id)
    await docs.add("Cafés were running.", id="cafe")
    for query, id in {"footwear": "shoes", "退货": "zh", "ТОВАРЫ": "ru", "किताब": "hi", "cafe runs": "cafe"}.items():
        assert await found(docs, query, limit=1) == [id]


async def test_a_query_is_only_text(docs, either_way):
    await docs.add("Red shoes. " + "x" * 5000, id="a")
    for syntax in ["'; DROP TABLE legato_knowledge_passages; --", '" OR NEAR(a*', "a & !b:* | %_\\", "\0\ud800 $1 {}"]:
        assert await found(docs, f"shoes {syntax}", limit=1) == ["a"]
    assert await found(docs, " ".join(f"w{number}" for number in range(100_000)), limit=1) == ["a"]
    assert await docs.search("  ") == await docs.search("shoes", limit=0) == []


async def test_any_string_can_be_stored(docs):
    odd = "a\0b\ud800\\ é" * 60
    await docs.add(f"{odd} shoes", id=odd, metadata={odd: odd}, resource=odd[:50])
    hits = await docs.search("shoes", resource=odd[:50], where={odd: odd})
    assert {hit.document for hit in hits} == {odd}
    assert all(hit.text == f"{odd} shoes"[hit.start : hit.end] and hit.metadata == {odd: odd} for hit in hits)


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(["# ", "\n", "\r", "\r\n", "---", "```", "word ", "😀", "\ud800", "é" * 70, "\x0c", "a."]))
)
def test_passages_cover_the_text_and_do_not_overlap(pieces):
    text = "".join(pieces)
    docs = Knowledge("sqlite:///:memory:", embedder=WordEmbedder(), passage_size=50)
    run_sync(docs.add(text))
    hits = sorted(run_sync(docs.search("word", limit=1000)), key=lambda hit: hit.start)
    run_sync(docs.aclose())
    assert all(hit.text == text[hit.start : hit.end] and len(hit.text) <= 50 for hit in hits)
    assert all(first.end <= second.start for first, second in itertools.pairwise(hits))
    assert "".join("".join(hit.text for hit in hits).split()) == "".join(text.split())


async def test_a_resources_documents_are_its_own(docs, either_way):
    await docs.add("Shoes for all.", id="note")
    await docs.add("Shoes of Ada.", id="note", resource="ada")
    before = await docs.search("shoes of Bob", resource="ada")
    await docs.add("Shoes of Bob.", id="note", resource="bob")
    assert await docs.search("shoes of Bob", resource="ada") == before  # not even a score tells of Bob's documents
    assert {hit.text for hit in before} == {"Shoes for all.", "Shoes of Ada."}
    assert [hit.text for hit in await docs.search("shoes")] == ["Shoes for all."]
    assert [await docs.delete("note", resource="ada") for _ in range(2)] == [True, False]
    assert [(each.id, each.resource) for each in await docs.documents(resource="bob")] == [("note", "bob")]
    assert len(await docs.documents()) == 1
    with pytest.raises(ConfigError, match="resource cannot be empty"):
        await docs.add("Private.", resource="")


async def test_filters_and_owners_apply_before_the_limit(docs, embedder, either_way, monkeypatch):
    monkeypatch.setattr("legato.knowledge.postgres._WORD_MATCHES", 50)
    monkeypatch.setattr("legato.knowledge.sqlite._WORD_MATCHES", 50)
    await docs.add("\n".join(f"# Shoes {number}\nShoes, shoes." for number in range(300)), metadata={"year": 2020})
    await docs.add("\n".join(f"# Shoes {number}\nShoes." for number in range(300)), resource="bob")
    await docs.add("\n".join(f"# {n}\nHats and some shoes." for n in range(12)), id="new", metadata={"year": 2026})
    for embedder.is_down in (False, True):
        assert await found(docs, "shoes", where={"year": {"$ne": 2020}}) == ["new"] * 10


async def test_a_search_sees_the_old_document_or_the_new(docs):
    async def replace_often():
        for version in range(8):
            await docs.add("\n".join(f"# Part {part}\nShoes v{version}" for part in range(20)), id="a")

    await docs.add("\n".join(f"# Part {part}\nShoes v9" for part in range(20)), id="a")
    writers = asyncio.gather(replace_often(), replace_often())
    while not writers.done():
        hits = await docs.search("shoes", limit=100)
        assert (len(hits), len({hit.text[-2:] for hit in hits})) == (20, 1)
    await writers


async def test_replacing_embeds_only_new_passages_and_leaves_nothing_of_the_old(docs, open_docs, embedder, either_way):
    await docs.add("# A\nShoes.\n# B\nHats and shoes.", id="a")
    embedder.texts.clear()
    await docs.add("# B\nCoats.\n# A\nShoes.", id="a")
    assert embedder.texts == ["# B\nCoats."]
    fresh = open_docs("sqlite:///:memory:")
    await fresh.add("# B\nCoats.\n# A\nShoes.", id="a")
    assert await docs.search("hats shoes") == await fresh.search("hats shoes")


async def test_an_embedder_that_is_down_leaves_the_words(docs, embedder, caplog):
    embedder.is_down = True
    await docs.add("Red shoes.", id="shoes")
    await docs.add("A car.", id="car")
    assert "passages of shoes have no vectors yet" in caplog.text
    assert (await found(docs, "shoes"), await found(docs, "footwear")) == (["shoes"], [])
    assert "The embedder failed" in caplog.text
    embedder.is_down = False
    caplog.clear()
    assert await found(docs, "footwear") == ["shoes", "car"]
    assert caplog.text == ""


async def test_a_passage_that_the_embedder_refuses_does_not_hold_up_the_others(local_docs, caplog):
    await local_docs.add("# A\nThe unspeakable.\n# B\nA hat.\n# C\nRed shoes.")
    assert "refused" in caplog.text
    assert [(await local_docs.search(query))[0].heading for query in ("footwear", "unspeakable")] == ["C", "A"]


@pytest.mark.parametrize("size", [256, 3072])
async def test_a_changed_embedder_is_noticed_until_reindex(docs, open_docs, database_url, size, caplog, either_way):
    await docs.add("A car.", id="car")
    await docs.add("Red shoes.", id="shoes")
    changed = open_docs(database_url, embedder=WordEmbedder("other", size))
    assert (await found(changed, "shoes"), await found(changed, "footwear")) == (["shoes"], [])
    assert "The embedder changed to other" in caplog.text
    await changed.reindex()
    caplog.clear()
    assert await found(changed, "footwear") == ["shoes", "car"]
    assert caplog.text == ""


async def test_functions_of_one_name_are_told_apart(open_docs, database_url, embedder, caplog):
    await open_docs(database_url, embedder=lambda texts: embedder.embed(texts)).add("Red shoes.")
    await open_docs(database_url, embedder=lambda texts: embedder.embed(texts)).search("shoes")
    assert caplog.text == ""
    await open_docs(database_url, embedder=lambda texts: [row[::-1] for row in embedder.embed(texts)]).search("shoes")
    assert "The embedder changed" in caplog.text


async def test_a_reranker_orders_the_hits(open_docs):
    docs = open_docs("sqlite:///:memory:", reranker=lambda query, texts: [len(text) for text in texts])
    await docs.add("Shoes.", id="short")
    await docs.add("A much longer text about hats.", id="long")
    first, second = await docs.search("shoes")
    assert (first.document, first.score > second.score) == ("long", True)
    assert await found(docs, "shoes", limit=1) == ["long"]


async def test_the_tool_cites_its_passages_and_acts_as_the_runs_resource(local_docs, embedder):
    await local_docs.add("Return shoes in 30 days.", id="policy")
    await local_docs.add("Ada's shoes.", resource="ada", metadata={"url": "https://example.com/a", "title": "Order"})
    await local_docs.add("Bob's shoes.", id="order", resource="bob")
    model = ScriptedModel([call("search_documents", query="shoes"), "In 30 days."])
    tool = local_docs.as_tool(description="Company policies.")
    memory = Memory("sqlite:///:memory:")
    embedder.is_down = True
    result = await Agent(model=model, tools=[tool], memory=memory).generate(
        "?", memory={"thread": "t", "resource": "ada"}
    )
    await memory.aclose()
    cited = {(source.url, source.title) for source in result.sources}
    assert cited == {("knowledge:policy#0-24", "policy"), ("https://example.com/a", "Order")}
    shown = str(model.requests[-1].messages[-1].tool_results[0].output)
    assert ("Return shoes in 30 days." in shown, "knowledge:policy#0-24" in shown, "Bob" in shown) == (
        True,
        True,
        False,
    )
    assert list(model.requests[0].tools[0].parameters["properties"]) == ["query"]
    assert any("The embedder failed" in warning for warning in result.warnings)


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the documents in ../shared/data")
async def test_evidence_recall_with_the_defaults(open_docs):
    pytest.importorskip("onnxruntime")
    bench = runpy.run_path(ROOT / "bench" / "knowledge.py")
    corpus = bench["chunking_corpus"]()
    docs = open_docs("sqlite:///:memory:", embedder=None)
    for id, text in corpus.documents.items():
        await docs.add(text, id=id)
    assert await bench["mean_recall"](docs, corpus.questions) >= 0.92
