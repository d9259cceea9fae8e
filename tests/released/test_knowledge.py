"""The samples of Knowledge's tables. Never edit a sample."""

import pytest

from legato.knowledge import Document, Knowledge, postgres
from tests.released.test_released import by_letters, restore


@pytest.mark.parametrize("small_scope", [postgres.SMALL_SCOPE, -1], ids=["whole", "indexed"])
async def test_knowledge_version_1(database_url, small_scope, monkeypatch, caplog):
    monkeypatch.setattr(postgres, "SMALL_SCOPE", small_scope)
    restore(f"knowledge-v1.{database_url.partition(':')[0]}.sql", database_url)
    docs = Knowledge(database_url, embedder=by_letters)
    metadata = {"year": 2026, "tags": ["shop"]}
    assert await docs.documents() == [Document(id="policies/returns.md", metadata=metadata, resource=None, passages=2)]
    [hit] = await docs.search("parcel", limit=1, where={"year": {"$gte": 2025}, "tags": "shop"})
    assert (hit.text, hit.start, hit.heading) == ("# Delivery\n\nParcels arrive on Tuesdays.", 41, "Delivery")
    assert len(await docs.search("parcel", where={"document": "policies/returns.md"})) == 2
    assert (await docs.search("green tea", resource="ada"))[0].document == "order"

    await docs.add("Nothing is returned.", id="policies/returns.md")
    assert [hit.text for hit in await docs.search("parcel")] == ["Nothing is returned."]
    assert caplog.text == ""
    await docs.aclose()
