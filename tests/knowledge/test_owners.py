from pathlib import Path

import pytest

from legato import Agent, forget
from legato.errors import ConfigError, ThreadAccessError
from legato.storage import caches
from legato.testing import ScriptedModel, call
from tests.knowledge.conftest import found
from tests.support import legato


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


async def test_a_resource_stays_with_its_tenant(docs):
    await docs.add("Shoes.", id="acme", tenant="acme")
    await docs.add("Shoes.", id="ada", resource="ada", tenant="acme")
    assert sorted(await found(docs, "shoes", resource="ada")) == ["acme", "ada"]
    for call_as_other in (docs.add, docs.search, docs.delete):
        with pytest.raises(ThreadAccessError):
            await call_as_other("ada", resource="ada", tenant="globex")
    with pytest.raises(ThreadAccessError):
        await docs.documents(resource="ada", tenant="globex")
    with pytest.raises(ConfigError, match="tenant cannot be empty"):
        await docs.search("shoes", tenant="")


async def test_the_tool_searches_as_the_runs_tenant(local_docs):
    await local_docs.add("Shoes.", id="acme", tenant="acme")
    await local_docs.add("Shoes.", id="globex", tenant="globex")
    model = ScriptedModel([call("search_documents", query="shoes"), "Yes."])
    result = await Agent(model=model, tools=[local_docs.as_tool()]).generate("?", resource="ada", tenant="acme")
    assert [source.title for source in result.sources] == ["acme"]


async def test_forgetting_a_tenant_takes_its_resources_documents_too(docs, database_url):
    await docs.add("Shoes.", id="shared")
    await docs.add("Zanzibar shoes.", id="acme", tenant="acme", metadata={"port": "zanzibar"})
    await docs.add("Zanzibar shoes.", id="ada", resource="ada", tenant="acme")
    await docs.add("Shoes.", id="bob", resource="bob", tenant="globex")
    assert len(await found(docs, "shoes", resource="ada")) == 3

    assert (await forget(database_url, tenant="acme"))["documents"] == 2
    if database_url.startswith("sqlite"):
        file = Path(database_url.removeprefix("sqlite:///"))
        stored = b"".join(each.read_bytes() for each in file.parent.glob(f"{file.name}*")).lower()
        assert (b"shoes" in stored, b"zanzibar" in stored, b"acme" in stored) == (True, False, False)
    assert await found(docs, "zanzibar shoes", resource="ada", tenant="acme") == ["shared"]
    assert sorted(await found(docs, "shoes", resource="bob")) == ["bob", "shared"]
    await docs.add("Hats.", id="later", tenant="acme")
    assert await found(docs, "hats", tenant="acme", limit=1) == ["later"]


async def test_any_search_frees_what_another_process_has_forgotten(open_docs, tmp_path, monkeypatch):
    monkeypatch.setattr("legato.retrieval.cache._SECONDS_BETWEEN_LOOKS", 0)
    docs = open_docs(url := f"sqlite:///{tmp_path}/docs.db")
    await docs.add("Shoes.", resource="ada")
    await docs.search("shoes", resource="ada")
    caches.discard(cache := docs._searcher._cache)
    await forget(url, resource="ada")
    assert cache.nbytes > 0
    await docs.search("shoes")
    assert cache.nbytes == 0


async def test_a_run_cannot_add_for_an_owner_who_was_forgotten_meanwhile(docs, database_url):
    async def remember():
        await forget(database_url, resource="ada")
        await docs.add("Shoes.", resource="ada")

    await docs.documents()
    result = await Agent(model=ScriptedModel([call("remember"), "Done."]), tools=[remember]).generate(
        "?", resource="ada"
    )
    assert result.tool_results[0].is_error
    assert await docs.documents(resource="ada") == []


@pytest.mark.slow
def test_the_command_line_takes_a_tenant(tmp_path):
    (tmp_path / "app.py").write_text(
        "from legato.knowledge import Knowledge\n"
        "docs = Knowledge('sqlite:///docs.db', embedder=lambda texts: [[1.0]] * len(texts))\n"
    )
    (tmp_path / "a.txt").write_text("Red shoes.")
    assert legato("knowledge", "add", "app:docs", "a.txt", "--tenant", "acme", cwd=tmp_path).returncode == 0
    for tenant in ("acme", "globex"):
        search = legato("knowledge", "search", "app:docs", "shoes", "--tenant", tenant, cwd=tmp_path)
        assert ("Red shoes." in search.stdout, search.returncode) == (tenant == "acme", 0)
