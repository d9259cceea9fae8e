import asyncio
import random
import re
from decimal import Decimal
from pathlib import Path
from pkgutil import resolve_name

import pytest
from click.testing import CliRunner

import legato
from legato import Agent, Memory, forget
from legato._components import COMPONENTS
from legato.cli import main
from legato.errors import ConfigError, StoreError, ThreadAccessError
from legato.knowledge import Knowledge
from legato.processors import Budget
from legato.runlog import RunLog
from legato.scorers import create_scorer
from legato.storage import Database, owners
from legato.testing import ScriptedModel, call
from legato.workflows import Workflow

PRICES = {"*": {"input": 10_000, "output": 0}}


async def dump(url):
    """All that can be read of a database: SQLite's files as they are, or every row on Postgres."""
    database = Database(url, owners.OWNERS)
    if database.url.is_sqlite:
        file = Path(database.url.address)
        files = filter(Path.is_file, file.parent.glob(f"{file.name}*"))
        return b"".join(path.read_bytes() for path in files).decode("latin-1")

    def all_rows(db):
        tables = db.rows("SELECT relid::regclass::text FROM pg_stat_user_tables")
        return repr([db.rows(f"SELECT * FROM {table}") for (table,) in tables])

    try:
        return await database.read(all_rows)
    finally:
        await database.aclose()


class Product:
    """Every part that has tables, in one database."""

    def __init__(self, url):
        self.memory = Memory(url, working_memory=True)
        self.log = RunLog(url)
        self.budgets = [Budget(url, max_cost=99, per=per, period="month") for per in ("tenant", "resource")]

    async def chat(self, resource, tenant, text, replies=None, tools=()):
        agent = Agent(
            model=ScriptedModel(replies or [f"You said {text}"]),
            tools=tools,
            memory=self.memory,
            run_log=self.log,
            input_processors=self.budgets,
            prices=PRICES,
        )
        return await agent.generate(text, resource=resource, tenant=tenant, memory={"thread": f"{resource}-chat"})

    async def aclose(self):
        for part in (self.memory, self.log, *self.budgets):
            await part.aclose()


@pytest.fixture
async def product(database_url):
    made = Product(database_url)
    yield made
    await made.aclose()


async def test_a_resource_is_forgotten_and_nobody_else(product, database_url):
    await product.chat("acme:zelda", "acme", "My word is quokka.")
    await product.memory.set_working_memory("Likes a quokka.", resource="acme:zelda")
    await product.chat("acme:bob", "acme", "My word is wombat.")
    bobs = await product.memory.messages("acme:bob-chat", resource="acme:bob")
    await product.log.flush()
    [bobs_run] = await product.log.runs(resource="acme:bob")
    await product.log.add_feedback(bobs_run.run_id, 0, comment="Not a quokka.", by="acme:zelda")
    assert "quokka" in await dump(database_url)

    counts = await forget(database_url, resource="acme:zelda")
    assert counts.items() >= {"threads": 1, "messages": 2, "logged_runs": 1, "feedback": 1, "budget_periods": 1}.items()
    assert not re.search("quokka|zelda", await dump(database_url))
    assert await product.memory.messages("acme:bob-chat", resource="acme:bob") == bobs
    assert await product.log.totals() == await product.log.totals(resource="acme:bob")
    assert await product.budgets[0].spent("acme") == Decimal("0.2")
    assert await product.budgets[1].spent("acme:zelda") == 0
    assert not any((await forget(database_url, resource="acme:zelda")).values())
    assert (await product.chat("acme:zelda", "globex", "I am back.")).text == "You said I am back."


@pytest.mark.parametrize("whom", [{"resource": "acme:zelda"}, {"tenant": "acme"}])
@pytest.mark.parametrize("is_under_way", [False, True])
async def test_the_log_forgets_a_customers_run_inside_the_run_of_another(product, database_url, whom, is_under_way):
    async def digest() -> str:
        answer = await product.chat("acme:zelda", "acme", "My word is quokka.")
        if is_under_way:
            await forget(database_url, **whom)
        return answer.text

    model = ScriptedModel([call("digest"), "Her word is quokka."])
    scorer = create_scorer("brief").generate_score(lambda run: 1).generate_reason(lambda run: run.output_text)
    nightly = Agent(model=model, tools=[digest], run_log=product.log, prices=PRICES, scorers={"brief": scorer})
    result = await nightly.generate("Sum up.", resource="operator")
    await product.chat("globex:bob", "globex", "My word is wombat.")
    await product.log.flush()
    if not is_under_way:
        assert len(await product.log.runs(text="quokka")) == 1
        await forget(database_url, **whom)

    assert not re.search("quokka|zelda", await dump(database_url))
    assert await product.log.runs(text="quokka") == []
    record = await product.log.run(result.run_id)
    assert (record.cost, record.output, [score.score for score in record.scores]) == (result.cost, None, [1])
    assert [span.is_withheld for span in record.spans] == [True, True, True]
    assert len(await product.log.runs(text="wombat")) == 1


async def test_deleting_a_resource_from_the_log_reaches_into_a_workflows_record(product):
    async def remind(resource: str) -> str:
        return (await product.chat(resource, "acme", "My word is quokka.")).text

    result = await Workflow("reminders", run_log=product.log).then(remind).start("acme:zelda")
    await product.log.flush()
    assert "quokka" in str(await product.log.run(result.run_id))
    assert await product.log.delete_resource("acme:zelda") == 0
    assert not re.search("quokka|zelda", str(await product.log.run(result.run_id)))


async def test_documents_are_forgotten_with_the_rest(product, database_url):
    knowledge = Knowledge(database_url, embedder=lambda texts: [[1.0, len(text)] for text in texts])
    await product.chat("zelda", "initech", "Hi")
    await knowledge.add("The handbook on the quokka.", tenant="initech")
    await knowledge.add("My own quokka.", resource="zelda")
    await knowledge.add("A wombat for everyone.")
    assert len(await knowledge.search("quokka", resource="zelda")) == 3

    assert (await forget(database_url, tenant="initech"))["documents"] == 2
    assert not re.search("quokka|zelda|initech", await dump(database_url))
    assert [hit.text for hit in await knowledge.search("quokka", resource="zelda")] == ["A wombat for everyone."]
    await knowledge.aclose()


async def test_a_tenant_is_forgotten_in_every_database(product, database_url, tmp_path):
    other_url = f"sqlite:///{tmp_path}/other.db"
    other = Memory(other_url)
    await product.memory.append("early", "A quokka, before there were tenants.", resource="zelda")
    for resource, tenant in [("zelda", "initech"), ("yves", "initech"), ("bob", "acme")]:
        await product.chat(resource, tenant, "quokka" if tenant == "initech" else "wombat")
    await other.append("t", "A quokka without a tenant.", resource="zelda")
    await other.append("u", "A wombat of another yves.", resource="yves", tenant="acme")
    await product.log.flush()

    assert (await forget(other_url, database_url, tenant="initech"))["threads"] == 4
    assert not re.search("quokka|zelda|yves|initech", await dump(database_url))
    assert not re.search("quokka|zelda", await dump(other_url))
    assert len(await other.messages("u", resource="yves")) == 1
    assert len(await product.memory.threads(resource="bob")) == 1
    assert await product.budgets[0].spent("initech") == Decimal("0.2")
    await other.aclose()


@pytest.mark.parametrize("whom", [{"resource": "zelda"}, {"tenant": "initech"}])
async def test_a_run_that_began_earlier_stores_nothing_more(product, database_url, whom, caplog):
    refusals = []

    async def note() -> str:
        await forget(database_url, **whom)
        try:
            await product.memory.append("notes", "A quokka.", resource="zelda")
        except StoreError as error:
            refusals.append(str(error))
        return "quokka"

    with pytest.raises(StoreError, match="forgotten"):
        await product.chat("zelda", "initech", "quokka", [call("note")], [note])
    await product.log.flush()
    assert (len(refusals), product.log.dropped, "Traceback" in caplog.text) == (1, 0, False)
    assert not re.search("quokka|zelda", await dump(database_url))


async def test_writes_that_race_with_forget_leave_nothing(product, database_url):
    began, is_forgotten = asyncio.Barrier(9), asyncio.Event()

    async def scribble(number: int) -> str:
        await began.wait()
        while not is_forgotten.is_set():
            await product.memory.append(f"notes-{number}", "quokka", resource=f"user-{number}", tenant="initech")
        return "quokka"

    chats = [product.chat(f"user-{n}", "initech", "Hi", [call("scribble", number=n)], [scribble]) for n in range(8)]
    running = asyncio.gather(*chats, return_exceptions=True)
    await began.wait()
    await forget(database_url, tenant="initech")
    is_forgotten.set()
    assert all(isinstance(outcome, StoreError) for outcome in await running)
    await product.log.flush()
    assert not re.search("quokka|user-", await dump(database_url))


@pytest.mark.slow
async def test_rows_that_sqlite_has_moved_between_pages_are_gone_too(tmp_path):
    url, rng = f"sqlite:///{tmp_path}/app.db", random.Random(1)
    memory = Memory(url)
    names = [f"user{letter}name" for letter in "abcdef"]
    for number in range(3000):
        name = rng.choice(names)
        thread = f"{rng.randrange(40)}{name}"
        await memory.append(thread, f"{name} " * rng.randint(1, 60), resource=name)
        if number % 7 == 0:
            await memory.update_thread(thread, resource=name, title=name * rng.randint(1, 20))
        if number % 50 == 0:
            await memory.delete_thread(thread, resource=name)
    for name in names:
        await forget(url, resource=name)
        assert (await dump(url)).count(name) == 0
    await memory.aclose()


@pytest.mark.slow
async def test_the_deletion_reads_no_rows_of_other_customers(tmp_path, monkeypatch):
    url, erase_steps, transact = f"sqlite:///{tmp_path}/app.db", [], Database.transact
    product = Product(url)

    def counting_steps(database, work, *arguments):
        def counted(db):
            db._connection.set_progress_handler(lambda: erase_steps.append(1), 10)
            try:
                return work(db)
            finally:
                db._connection.set_progress_handler(None, 0)

        return transact(database, counted, *arguments)

    costs = []
    for others in (range(20), range(20, 200)):
        for number in others:
            await product.chat(f"user-{number}", "acme", "Hi")
        await product.chat("zelda", "acme", "Hi")
        await product.log.flush()
        with monkeypatch.context() as patch:
            patch.setattr(Database, "transact", counting_steps)
            await forget(url, resource="zelda")
        costs.append(len(erase_steps))
        erase_steps.clear()
    assert 0 < costs[1] < 2 * costs[0]
    await product.aclose()


async def test_one_tenant_cannot_forget_the_resource_of_another(product, database_url):
    await product.chat("ada", "acme", "Hi")
    with pytest.raises(ThreadAccessError):
        await forget(database_url, resource="ada", tenant="globex")
    assert (await forget([database_url], resource="ada", tenant="acme"))["threads"] == 1


@pytest.mark.parametrize(
    ("urls", "whom", "said"),
    [
        ([], {"resource": "a"}, "URL"),
        (["sqlite://"], {}, "resource= or"),
        (["sqlite://"], {"tenant": "a"}, "in memory"),
    ],
)
async def test_a_call_that_could_forget_nothing_is_refused(urls, whom, said):
    with pytest.raises(ConfigError, match=said):
        await forget(*urls, **whom)


async def test_the_command(tmp_path):
    url = f"sqlite:///{tmp_path}/app.db"
    assert CliRunner().invoke(main, ["forget", url, "--resource", "ada"]).exit_code == 2
    memory = Memory(url)
    await memory.append("t", "Hello", resource="ada")
    await memory.aclose()
    assert CliRunner().invoke(main, ["forget", url, "--resource", "ada"]).output == "threads: 1\nmessages: 1\n"


def test_no_component_with_customers_data_is_left_out():
    root = Path(legato.__file__).parent
    declared = []
    for path in root.rglob("*.py"):
        module = ".".join(["legato", *path.relative_to(root).with_suffix("").parts])
        names = re.findall(r"^(\w+) = (?:storage\.)?Component\(", path.read_text(encoding="utf-8"), re.MULTILINE)
        declared += [f"{module}:{name}" for name in names]
    assert set(COMPONENTS.values()) <= set(declared)
    assert [path for path in declared if resolve_name(path).erase and path not in COMPONENTS.values()] == []
