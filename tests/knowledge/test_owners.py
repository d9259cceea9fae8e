from tests.knowledge.conftest import found


async def test_a_search_ranks_shared_tenant_and_own_documents_together(docs):
    await docs.add("Shoes.", id="shared")
    await docs.add("Shoes.", id="acme", tenant="acme")
    await docs.add("Shoes.", id="globex", tenant="globex")
    await docs.add("Shoes.", id="ada", resource="ada", tenant="acme")
    await docs.add("Shoes.", id="bob", resource="bob", tenant="acme")
    await docs.add("Shoes.", id="namesake", resource="acme")

    assert sorted(await found(docs, "shoes", resource="ada", tenant="acme")) == ["acme", "ada", "shared"]
    assert sorted(await found(docs, "shoes", tenant="acme")) == ["acme", "shared"]
    assert sorted(await found(docs, "shoes", resource="acme")) == ["namesake", "shared"]
    assert await found(docs, "shoes") == ["shared"]
    assert [(each.id, each.resource, each.tenant) for each in await docs.documents(tenant="acme")] == [
        ("acme", None, "acme")
    ]
    assert not await docs.delete("acme", tenant="globex")
    assert await docs.delete("acme", tenant="acme")
