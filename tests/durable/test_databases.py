"""Databases that are locked, full, pooled or restricted, and processes that fork."""

import asyncio
import multiprocessing
import resource
import signal
import sqlite3
from contextlib import ExitStack, closing

import psycopg
import pytest
from dbos import DBOS

from legato.durable.engine import engine
from legato.durable.tables.client import Client
from tests.durable.app import failure, outputs
from tests.durable.shop import Shop, by_step
from tests.durable.test_agents import charging
from tests.support import legato
from tests.support.provider import calling, eventually


async def status(app):
    return await app.durable.status("r")


async def greet(app, run_id="r"):
    return (await app.durable.generate("hi", run_id=run_id)).text


async def fail_to_greet(app):
    return await failure(greet(app))


def connect(shop):
    path = shop.url.removeprefix("sqlite:///")
    return closing(sqlite3.connect(path, check_same_thread=False, isolation_level=None))


async def test_a_locked_file_pauses_the_work_and_a_damaged_one_is_an_error(local_shop, provider):
    local_shop.run(status)
    with connect(local_shop) as other:
        provider.script(lambda _: other.execute("BEGIN EXCLUSIVE") and "late")
        running = asyncio.create_task(asyncio.to_thread(local_shop.run, greet))
        await eventually(lambda: other.in_transaction, 60)
        await asyncio.sleep(0.5)
        other.rollback()
        assert (await running, len(provider.requests)) == ("late", 1)
    with open(local_shop.url.removeprefix("sqlite:///"), "r+b") as file:
        file.write(b"damaged" * 100)
    assert "StoreError" in local_shop.run(fail_to_greet)


async def enqueue_while_locked(app):
    await status(app)
    engine.current_engine().store.database._timeout = 0.1
    with connect(app) as other:
        other.execute("BEGIN EXCLUSIVE")
        return await failure(app.durable.enqueue("hi"))


@pytest.mark.slow
def test_a_wait_for_a_locked_file_has_a_deadline(local_shop):
    assert "timeout of 0.1 s" in local_shop.run(enqueue_while_locked)


async def lock_during_a_tool(app):
    await status(app)
    Client.timeout = 3
    with connect(app) as other:

        def lock():
            other.execute("BEGIN EXCLUSIVE")
            return "locked"

        durable = app.durably(app.plain_agent("shop", tools=[lock]))
        error = await failure(durable.generate("hi", run_id="r"))
    Client.timeout = 60
    return error, outputs(await durable.generate("hi", run_id="r"))


@pytest.mark.slow
def test_a_caller_hears_of_a_stalled_checkpoint_and_the_result_is_kept(local_shop, provider):
    provider.otherwise = by_step(calling(("lock", {})), "done")
    error, results = local_shop.run(lock_during_a_tool)
    assert ("within 3 s" in error, results) == (True, ["locked"])


KEPT_OPEN = ExitStack()  # until the scenario's process has ended


async def end_while_locked(app):
    await status(app)

    def lock():
        KEPT_OPEN.enter_context(connect(app)).execute("BEGIN EXCLUSIVE")
        Client.timeout = 1

    return await failure(app.durably(app.plain_agent("shop", tools=[lock])).generate("hi"))


@pytest.mark.slow
def test_a_process_ends_though_its_checkpoint_cannot_be_stored(local_shop, provider):
    provider.script(calling(("lock", {})))
    assert "StoreError" in local_shop.run(end_while_locked)


async def lock_postgres_during_a_tool(app):
    await greet(app, "first")
    with psycopg.connect(app.url) as other:

        def lock():
            other.execute("LOCK TABLE dbos.workflow_status")
            Client.timeout, engine._LAST_ATTEMPT_SECONDS = 1, 1
            return "locked"

        durable = app.durably(app.plain_agent("shop", tools=[lock]))
        async with asyncio.timeout(60):
            errors = [await failure(durable.generate("hi", run_id="r"))]
        Client.timeout = 60
    return errors, outputs(await durable.generate("hi", run_id="r"))


@pytest.mark.slow
def test_a_caller_hears_of_a_postgres_that_gives_no_answer(provider, postgres, tmp_path):
    provider.script("first", calling(("lock", {})), "done")
    errors, results = Shop(provider, tmp_path, postgres.new_database()).run(lock_postgres_during_a_tool)
    assert all(error.startswith("StoreError") for error in errors)
    assert (results, len(provider.requests)) == (["locked"], 3)


async def fill_the_disk(app, stays_full):
    def limit_files(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def fill():
        if not (app.folder / "filled").exists():
            (app.folder / "filled").touch()
            limit_files(1 if stays_full else 1_500_000)
        return "x" * 2_000_000

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    durable = app.durably(app.plain_agent("shop", tools=[*app.tools(), fill]))
    error = await failure(durable.generate("hi", run_id="r"))
    limit_files(resource.RLIM_INFINITY)
    return error, outputs(await durable.generate("hi", run_id="r"))


@pytest.mark.parametrize("stays_full", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_checkpoint_that_cannot_be_stored_is_an_error_and_calling_again_goes_on(stays_full, local_shop, provider):
    provider.otherwise = by_step(charging("a"), calling(("c2", "fill", {})), "done")
    error, (charged, filled) = local_shop.run(fill_the_disk, stays_full)
    assert (error[:10], charged, "unknown" in filled) == ("StoreError", "a ok", True)
    assert (local_shop.effects(), len(provider.requests)) == ({"charge a": 1}, 3)


async def fork_twice(app):
    durable = app.durable

    def work(run_id):
        assert asyncio.run(durable.generate("hi", run_id=run_id)).text == "done"
        assert asyncio.run(durable.generate("hi", run_id="before")).text == "done"

    await durable.generate("hi", run_id="before")
    during = asyncio.create_task(durable.generate("hi", run_id="during"))
    children = [multiprocessing.get_context("fork").Process(target=work, args=[name]) for name in ("one", "two")]
    await asyncio.sleep(0.01)
    for child in children:
        child.start()
    for child in children:
        await asyncio.to_thread(child.join, 60)
        child.kill()
    await during
    await durable.generate("hi", run_id="after")
    return [child.exitcode for child in children], [run.status for run in await durable.runs()]


def test_a_process_that_has_made_runs_can_fork(shop, provider):
    provider.otherwise = by_step(charging("a"), "done")
    assert shop.run(fork_twice) == ([0, 0], ["finished"] * 5)
    assert shop.effects() == {"charge a": 5}


async def greet_beside_another_dbos(app):
    DBOS(config={"name": "mine", "system_database_url": app.url})

    @DBOS.workflow()
    def own_work():
        return "mine"

    await asyncio.to_thread(DBOS.launch)
    try:
        return await asyncio.to_thread(own_work), await greet(app), await asyncio.to_thread(own_work)
    finally:
        await asyncio.to_thread(DBOS.destroy)


def test_runs_work_in_an_application_that_has_launched_dbos(local_shop, provider):
    provider.otherwise = by_step(charging("a"), "done")
    assert local_shop.run(greet_beside_another_dbos) == ("mine", "done", "mine")


async def greet_many(app):
    return set(await asyncio.gather(*(greet(app, f"r{number}") for number in range(12))))


@pytest.mark.slow
def test_a_pooler_cannot_make_the_tables_but_carries_runs_and_recoveries(provider, postgres, tmp_path):
    provider.otherwise = by_step(calling(("look", {"item": "a"})), "done")
    direct = Shop(provider, tmp_path, postgres.new_database())
    with postgres.pgbouncer(direct.url) as pooled_url:
        pooled = Shop(provider, tmp_path, pooled_url)
        assert "legato migrate" in pooled.run(fail_to_greet)
        assert legato("migrate", direct.url, "--only", "durable").returncode == 0
        pooled.run(greet, die_at="in look a")
        assert (pooled.run(greet), pooled.run(greet_many), direct.run(greet, "s")) == ("done", {"done"}, "done")


@pytest.mark.slow
def test_a_role_that_cannot_create_tables_works_after_a_migration(provider, postgres, tmp_path):
    provider.otherwise = by_step(calling(("look", {"item": "a"})), "done")
    url = postgres.new_database()
    assert "legato migrate" in Shop(provider, tmp_path, postgres.restricted_url(url)).run(fail_to_greet)
    assert "durable: up to date" in legato("migrate", url).stderr
    restricted = Shop(provider, tmp_path, postgres.restricted_url(url))
    restricted.run(greet, die_at="in look a")
    assert restricted.run(greet) == "done"
