import psycopg
import pytest

from legato.errors import StoreError
from tests.knowledge.conftest import WordEmbedder, found
from tests.support import legato


async def assert_it_works(docs):
    await docs.add("A car.", id="car", metadata={"year": 2026})
    for _ in range(2):
        await docs.add("Red shoes.", id="shoes", metadata={"year": 2026})
    for _ in range(7):  # psycopg would prepare a statement on its sixth use
        assert await found(docs, "red footwear", where={"year": 2026}) == ["shoes", "car"]


async def test_pgvector_in_another_schema(postgres, open_docs, either_way):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute('CREATE SCHEMA "My Extensions"; CREATE EXTENSION vector SCHEMA "My Extensions"')
    await assert_it_works(open_docs(url))


@pytest.mark.slow
async def test_behind_pgbouncer(postgres, open_docs, either_way):
    with postgres.pgbouncer(postgres.new_database()) as url:
        docs = open_docs(url)
        await assert_it_works(docs)
        await docs.aclose()


async def test_a_role_that_cannot_create_needs_only_legato_migrate(postgres, open_docs):
    url = postgres.new_database()
    with pytest.raises(StoreError, match="legato migrate"):
        await open_docs(postgres.restricted_url(url)).documents()
    assert "knowledge: created at version 2" in legato("migrate", url, "--only", "knowledge").stderr
    await assert_it_works(open_docs(postgres.restricted_url(url), embedder=WordEmbedder(size=1536)))


def url_with_extensions(postgres, rows):
    """A database that lists these rows as its available extensions."""
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            f"CREATE VIEW public.pg_available_extensions (name, installed_version, default_version) AS {rows}"
        )
    return f"{url}?options=-csearch_path%3Dpublic,pg_catalog"


async def test_a_server_without_pgvector_says_so(postgres, open_docs):
    url = url_with_extensions(postgres, "VALUES ('other', '1', '1')")
    with pytest.raises(StoreError, match="needs the pgvector extension, which this Postgres server does not have"):
        await open_docs(url).add("Shoes.")
    everything = legato("migrate", url)
    assert (everything.returncode, "knowledge: skipped. Knowledge needs the pgvector" in everything.stderr) == (0, True)
    assert legato("migrate", url, "--only", "knowledge").returncode == 1


async def test_an_old_pgvector_says_so(postgres, open_docs):
    with pytest.raises(StoreError, match=r"0\.8 or later, and this database has 0\.5\.1"):
        await open_docs(url_with_extensions(postgres, "VALUES ('vector', '0.5.1', '0.8.0')")).documents()


async def test_a_role_that_may_not_create_pgvector_is_told_what_to_ask_for(postgres, open_docs):
    url = postgres.new_database()
    restricted_url = postgres.restricted_url(url)
    with psycopg.connect(url) as connection:
        connection.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
    with pytest.raises(StoreError, match="Have an administrator run CREATE EXTENSION vector"):
        await open_docs(restricted_url).documents()


async def test_a_large_scope_is_searched_through_both_indexes(postgres, open_docs, monkeypatch):
    def explained(db, sql, *values):
        plans.append(str(db.execute(f"EXPLAIN {sql}", *values).fetchall()))
        return db.execute(sql, *values).fetchall()

    docs = open_docs(postgres.new_database())
    await docs.add("\n".join(f"# Part {number}\nShoes of size s{number}." for number in range(300)))
    plans = []
    monkeypatch.setattr("legato.knowledge.postgres.SMALL_SCOPE", 100)
    monkeypatch.setattr("legato.storage.postgres.PostgresTransaction.rows", explained)
    assert (await docs.search("shoes s77"))[0].heading == "Part 77"
    assert "legato_knowledge_vectors_by_sketch" in str(plans)
    assert "legato_knowledge_passages_by_terms" in str(plans)
