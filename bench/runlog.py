"""What the run log costs a run, and how a page's cost grows with the log: python bench/runlog.py [DATABASE_URL]

Without a URL it uses SQLite in a temporary folder. Give it only an empty database. A million runs take over 1 GB.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from functools import partial
from typing import cast

from environments import spawn
from workloads import API_KEY, INSTRUCTIONS, MAX_STEPS, MODEL, TOOLS, WORKLOADS

from legato import Agent, get_model
from legato.models import set_price
from legato.observing.log.filters import Filters
from legato.observing.log.schema import RUN_LOG
from legato.observing.log.stored import KEY_PREFIX
from legato.runlog import RunLog
from legato.storage import Database, Transaction

ROUNDS, RUNS_PER_ROUND = 9, 100
SMALL_LOG, PAGE = 10_000, 20
FILTERS: list[Filters] = [
    {},
    {"agent": "agent-3"},
    {"resource": "user-7"},
    {"finish_reason": "error"},
    {"agent": "agent-3", "finish_reason": "error", "since": "2001-01-01"},
    {"agent": "agent-3", "resource": "user-7"},
    {"thread": "thread-100"},
    {"agent": "agent-3", "resource": "user-7", "finish_reason": "tripwire"},
]


async def cpu_per_run(agent: Agent) -> float:
    """Seconds of this process's CPU, which includes the log's threads and its writes to SQLite."""
    workload = cast(dict[str, object], WORKLOADS["tools"])
    start = time.process_time()
    for _ in range(RUNS_PER_ROUND):
        result = await agent.generate(str(workload["prompt"]), max_steps=MAX_STEPS)
        assert result.text == workload["expect"]
    if agent.run_log:
        await agent.run_log.flush()
    return (time.process_time() - start) / RUNS_PER_ROUND


async def overhead(log: RunLog) -> None:
    set_price(f"openai-chat/{MODEL}", input=1, output=4)
    with tempfile.NamedTemporaryFile() as authority, spawn([sys.executable, "server.py", authority.name]) as server:
        assert server.stdout
        origin = json.loads(server.stdout.readline())["http"]
        model = get_model(f"openai-chat/{MODEL}", base_url=f"{origin}/v1", api_key=API_KEY)
        plain = Agent(model=model, instructions=INSTRUCTIONS, tools=TOOLS)
        logged = Agent(model=model, instructions=INSTRUCTIONS, tools=TOOLS, run_log=log)
        rounds = [(await cpu_per_run(plain), await cpu_per_run(logged)) for _ in range(1 + ROUNDS)][1:]
    [total] = await log.totals("agent")
    assert total.runs == (1 + ROUNDS) * RUNS_PER_ROUND
    assert total.cost
    rounds.sort(key=lambda pair: pair[1] / pair[0])
    off, on = rounds[ROUNDS // 2]
    print(f"tools: {off * 1000:.2f} ms of CPU without the log, {on * 1000:.2f} ms with it: {on / off:.2f} times\n")


def copy_runs(db: Transaction, key: str, first: int, last: int) -> None:
    """Add copies of one real run's row, a second apart, for 7 agents and 50 resources. One in 20 has failed."""
    db.execute(
        f"""WITH RECURSIVE numbers(n) AS (SELECT CAST({first} AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})
        INSERT INTO legato_runs (key, run_id, agent, thread, resource, finish_reason, started_at, ended_at, input_tokens,
            output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, requests, cost, summary)
        SELECT 'key-' || n, 'run-' || n, 'agent-' || (n % 7), 'thread-' || (n / 20),
            'user-' || (n % 50), CASE WHEN n % 20 = 0 THEN 'error' ELSE 'stop' END,
            started_at + n * 1000000, ended_at + n * 1000000, input_tokens, output_tokens, cache_read_tokens,
            cache_write_tokens, reasoning_tokens, requests, cost, summary
        FROM numbers, legato_runs WHERE key = $1""",
        key,
    )
    if db.dialect.name == "postgres":  # as autovacuum would
        db.execute("ANALYZE legato_runs")


async def page_seconds(log: RunLog, filters: Filters) -> float:
    """On Postgres the server does the work, so this is the best time by the clock."""
    times = []
    for _ in range(100):
        start = time.perf_counter()
        page = await log.runs(limit=PAGE, spans=False, **filters)
        times.append(time.perf_counter() - start)
    assert len(page) == (0 if filters.get("finish_reason") == "tripwire" else PAGE), filters
    return min(times)


async def growth(log: RunLog, url: str, large_log: int) -> None:
    database = Database(url, RUN_LOG)
    [sample] = await log.runs(limit=1)
    key = sample.key.removeprefix(KEY_PREFIX)
    count = (1 + ROUNDS) * RUNS_PER_ROUND
    columns = []
    for size in (SMALL_LOG, large_log):
        while count < size:
            last = min(size, count + 50_000)
            await database.write(partial(copy_runs, key=key, first=count + 1, last=last), long=True)
            count = last
        columns.append([await page_seconds(log, filters) for filters in FILTERS])
    await database.aclose()
    print(f"| Filters | {SMALL_LOG:,} runs | {large_log:,} runs | Ratio |\n| --- | --- | --- | --- |")
    for filters, small, large in zip(FILTERS, *columns, strict=True):
        print(
            f"| {', '.join(filters) or 'none'} | {small * 1000:.2f} ms | {large * 1000:.2f} ms | {large / small:.2f} |"
        )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?")
    parser.add_argument("--runs", type=int, default=1_000_000, help="the size of the large log, or 0 to skip it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = arguments.url or f"sqlite:///{folder}/runs.db"
        log = RunLog(url)
        await overhead(log)
        if arguments.runs:
            await growth(log, url, arguments.runs)
        await log.aclose()


if __name__ == "__main__":
    asyncio.run(main())
