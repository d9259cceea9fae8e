import datetime
import math
import re
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from legato import Agent
from legato._tasks import run_sync
from legato.errors import ConfigError
from legato.knowledge import Knowledge
from legato.knowledge.passages import Passage
from legato.testing import ScriptedModel, call
from tests.knowledge.conftest import WordEmbedder, found

METADATA = {
    "a": {"year": 2024, "tags": ["x", "y"], "draft": True, "by": {"name": "Ada"}, "sizes": [1, 9]},
    "b": {"year": 2025.0, "tags": ["y"], "draft": False, "on": datetime.date(2025, 3, 1), "sizes": [5]},
    "c": {"year": "2026", "tags": [], "draft": 1, "by": None, "parts": [{"n": 1, "k": "p"}, {"n": 2, "k": "q"}]},
    "d": {},
}
CASES = [
    ({}, "abcd"),
    ({"year": 2025}, "b"),
    ({"year": "2026"}, "c"),
    ({"year": {"$gte": 2025}}, "b"),
    ({"year": {"$gt": 2023, "$lt": 2025}}, "a"),
    ({"year": {" $LTE ": 2025}}, "ab"),
    ({"year": {"$ne": 2024}}, "bcd"),
    ({"year": {"$in": [2024, "2026"]}}, "ac"),
    ({"year": [2024, 2025]}, "ab"),
    ({"year": {"$in": []}}, ""),
    ({"year": {"$nin": [2024, 2025]}}, "cd"),
    ({"year": {"$not": {"$gt": 2024}}}, "acd"),
    ({"draft": True}, "a"),
    ({"draft": 1}, "c"),
    ({"tags": "y"}, "ab"),
    ({"tags": {"$eq": ["y"]}}, "b"),
    ({"tags": {"$all": ["x", "y"]}}, "a"),
    ({"tags": {"$exists": True}}, "abc"),
    ({"tags": {"$exists": False}}, "d"),
    ({"by": None}, "bcd"),
    ({"by.name": "Ada"}, "a"),
    ({"by": {"name": {"$lt": "a"}}}, "a"),
    ({"on": {"$gte": datetime.date(2025, 1, 1)}}, "b"),
    ({"sizes": {"$elemMatch": {"$gt": 2, "$lt": 8}}}, "b"),
    ({"parts": {"$elemMatch": {"n": 1, "k": "p"}}}, "c"),
    ({"parts": {"$elemMatch": {"n": 1, "k": "q"}}}, ""),
    ({"$or": [{"year": 2024}, {"draft": False}]}, "ab"),
    ({"$and": [{"tags": "y"}, {"draft": False}]}, "b"),
    ({"$nor": [{"year": 2024}, {"draft": False}]}, "cd"),
    ({"$not": {"tags": "y", "draft": True}}, "bcd"),
    ({"tags": {"$all": []}}, ""),
    ({"tags": {"$nin": []}}, "abcd"),
    ({"tags": []}, ""),
    ({"tags": {"$eq": []}}, "c"),
    ({"$and": []}, "abcd"),
    ({"$or": []}, ""),
    ({"$nor": []}, "abcd"),
    ({"year": {"$in": range(2020, 2025)}}, "a"),
    ({"tags": {"$nin": {"x": 1}.keys()}}, "bcd"),
    ({"year": {"$gt": -math.inf, "$lt": 10**400}}, "ab"),
    ({"year": {"$gt": "\0\ud800"}}, "c"),
    ({"year'; --": "' OR 1=1"}, ""),
]


def nested(depth):
    where = {"parts": {"$elemMatch": {"n": None}}}
    for _ in range(depth):
        where = {"draft": {"$ne": None}, "$nor": [{"year": 1}, where]}
    return where


async def test_filters_mean_the_same_on_both_databases(docs, either_way):
    for id, metadata in METADATA.items():
        await docs.add("Shoes.", id=id, metadata=metadata)
    for where, ids in CASES:
        assert "".join(sorted(await found(docs, "shoes", where=where))) == ids, where


@pytest.mark.slow
async def test_the_largest_filters_work(docs, either_way):
    await docs.add("Shoes.", id="a", metadata=METADATA["a"])
    assert await found(docs, "shoes", where={"year": {"$in": list(range(10_000))}}) == ["a"]
    assert await found(docs, "shoes", where={"$or": [{"year": year} for year in range(1900, 2100)]}) == ["a"]
    assert await found(docs, "shoes", where=nested(3)) == ["a"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"year": {"$after": 1}}, r"unknown operator '\$after'"),
        ({"$or": [{"name": {"$regex": "a"}}]}, r"unknown operator '\$regex'"),
        ({"$gt": 1}, "must stand under a field"),
        ({"year": {"$gt": None}}, "takes a number"),
        ({"year": {"$exists": "no"}}, "true or false"),
        ({"$and": [1]}, "take filters"),
        ({"team": {"$in": None}}, "takes a list, not None"),
        ({"team": {"$or": None}}, "takes a list, not None"),
        ({"$not": []}, "cannot be empty"),
        ({"parts": {"$elemMatch": {}}}, "cannot be empty"),
        ({"": {}}, "cannot be empty"),
        ({"year": math.nan}, "compared with nan"),
        ({"name": re.compile("A.*")}, "compared with re.compile"),
        ({"price": {"$gt": Decimal(5)}}, "stored as text"),
        ({"team": {"$ne": object()}}, "type object"),
        ("year > 1", "must be a dict"),
        ({"year": list(range(10_001))}, "at most 10,000 values"),
        (nested(50), "nested at most"),
    ],
)
async def test_a_bad_filter_is_an_error(local_docs, where, message):
    with pytest.raises(ConfigError, match=message):
        await local_docs.search("", where=where)
    with pytest.raises(ConfigError, match=message):
        local_docs.as_tool(where=where)


KEYS = st.sampled_from(["a", "b.c", "", "$eq", "$gt", "$in", "$all", "$not", "$or", "$and", "$exists", "$elemMatch"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@settings(max_examples=30)
@given(metadata=st.dictionaries(KEYS, VALUES, max_size=3), where=st.dictionaries(KEYS, VALUES, min_size=1, max_size=2))
@pytest.mark.slow
def test_any_filter_is_refused_or_is_the_opposite_of_its_negation(metadata, where):
    docs = Knowledge("sqlite:///:memory:", embedder=WordEmbedder())
    run_sync(docs.add("Shoes.", id="a", metadata=metadata))
    try:
        assert run_sync(found(docs, "shoes", where=where)) + run_sync(found(docs, "shoes", where={"$not": where})) == [
            "a"
        ]
    except ConfigError:
        pass
    finally:
        run_sync(docs.aclose())


async def test_a_comparison_without_its_sign_is_refused(local_docs):
    await local_docs.add("Shoes.", id="a", metadata={"year": {"gte": 2025}})
    with pytest.raises(ConfigError, match=r"Write '\$gte'.*'year.gte'"):
        await local_docs.search("shoes", where={"year": {"gte": 2025}})
    assert await found(local_docs, "shoes", where={"year.gte": 2025}) == ["a"]


async def test_metadata_is_never_stored_as_a_repr(local_docs):
    with pytest.raises(ConfigError, match="type object"):
        await local_docs.add("Shoes.", metadata={"links": [{"client": object()}]})
    assert await local_docs.documents() == []


async def test_times_compare_as_times_however_they_are_written(docs, either_way):
    same = ["2031-04-01", "2031/4/1", "2031-04-01 00:00", "2031-04-01T00:00:00Z", "2031-04-01T02:00:00.000+02:00"]
    same += ["Mon, 31 Mar 2031 19:00:00 -0500", "2031-04-01 0:00:00 UTC", datetime.datetime(2031, 4, 1)]
    for number, time in enumerate(same):
        await docs.add("Shoes.", id=str(number), metadata={"on": time})
    await docs.add("Shoes.", id="before", metadata={"on": "2031-04-01T01:00:00+02:00"})
    await docs.add("Shoes.", id="no time", metadata={"on": "2031-02-30"})
    for time in same:
        for test in ({"$gte": time, "$lte": time}, time):
            assert "".join(sorted(await found(docs, "shoes", where={"on": test}))) == "01234567"
    assert await found(docs, "shoes", where={"on": {"$gt": "2031-03", "$lt": "2031-04-01"}}) == ["before"]


@pytest.fixture
def paged(monkeypatch):
    """Each line of a text is a page."""

    def by_lines(content, size):
        lines = enumerate(content.text.splitlines(), 1)
        return [Passage(text=line, start=number * 100, page=number) for number, line in lines]

    monkeypatch.setattr("legato.knowledge.indexing.split", by_lines)


async def test_a_filter_can_name_a_page_and_a_document(docs, either_way, paged):
    await docs.add("Shoes.\nHats.\nShoes.", id="a", metadata={"year": 2026})
    await docs.add("Shoes.\nShoes.", id="b")
    await docs.add("Shoes.", id="own", metadata={"page": 9, "document": "x"})
    for where, places in [
        ({"page": 2}, "a2 b2"),
        ({"page": {"$gt": 1}, "document": "a"}, "a2 a3"),
        ({"page": {"$ne": 1}, "year": {"$exists": False}}, "b2 own1"),
        ({"$or": [{"page": 3}, {"document": ["b", "own"]}]}, "a3 b1 b2"),
        ({"page": 9, "document": "x"}, "own1"),
        ({"slide": 1}, ""),
    ]:
        hits = await docs.search("shoes", where=where)
        assert sorted(f"{hit.document}{hit.page}" for hit in hits) == places.split(), where


async def test_each_page_of_a_document_with_a_url_is_a_source(local_docs, paged):
    await local_docs.add("Shoes.\nRed shoes.", id="a.pdf", metadata={"url": "https://example.com/a.pdf"})
    model = ScriptedModel([call("search_documents", query="shoes"), "Yes."])
    result = await Agent(model=model, tools=[local_docs.as_tool()]).generate("?")
    assert [(source.url, source.title) for source in result.sources] == [
        ("https://example.com/a.pdf#page=1", "a.pdf, page 1"),
        ("https://example.com/a.pdf#page=2", "a.pdf, page 2"),
    ]
