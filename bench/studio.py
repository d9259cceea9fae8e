"""How the time to load a view of the studio grows with its data: python bench/studio.py [RUNS]

It needs Chromium and playwright. A figure is the median time from opening the address in a new tab to seeing the data.
"""

import asyncio
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from statistics import median
from unittest import mock

from playwright.sync_api import sync_playwright
from wide_app import Model, add_one, agent_with, ask, prose

from legato import Memory
from legato.runlog import RunLog
from legato.runs import Runs
from legato.workflows import Workflow

ROUNDS = 7
DAYS = 30
VIEWS = {
    "Runs, of the last day": ("view=runs", ".plots"),
    "Runs, of 30 days": ("view=runs&since=30d", ".plots"),
    "Runs, with a word": (f"view=runs&since=30d&text={prose(1)}", ".plots, .empty"),
    "A thread": ("agent=desk&resource=ada&thread=t", "[role=log] >> text=Farewell"),
    "A foreach that has ended": (
        "view=workflows&workflow=each&run=r&step=add_one",
        "[aria-label='Selected step'] details",
    ),
    "A foreach whose items all wait": ("view=workflows&workflow=asking&run=r", ".question"),
    "The inbox, with those items": ("view=inbox", "main >> text=asking"),
    "The timeline of a foreach": ("view=runs&run=timed", "main >> text=add_one"),
}


def parts(size):
    """The agent and the workflows, on the database for one size."""
    url = f"sqlite:///{size}.db"
    log = RunLog(url, max_waiting=10**6)
    agent = agent_with(Model(), memory=Memory(url), run_log=log)
    each = Workflow("each", run_log=log).foreach(add_one, concurrency=10)
    return [agent, each, Workflow("asking").foreach(ask, concurrency=10**6)]


async def fill(size, runs, messages, items):
    agent, *flows = parts(size)
    clock = time.time_ns
    for number in range(runs):
        age = DAYS * 86_400 * 10**9 * (runs - number) // runs
        with mock.patch("time.time_ns", lambda age=age: clock() - age):
            await agent.generate(prose(10), resource=f"user{number % 500}", tenant=f"tenant{number % 20}")
        if number % 500 == 0:
            await agent.run_log.flush()
    for number in reversed(range(messages // 2)):
        reply = {"role": "assistant", "content": prose(40) if number else "Farewell"}
        await agent.memory.append("t", [prose(10), reply], resource="ada")
    hosted = Runs(f"sqlite:///{size}.db", flows)
    for name, run_id in (("each", "r"), ("each", "timed"), ("asking", "r")):
        await hosted.start(name, list(range(items)), run_id=run_id)
        await hosted.wait(run_id, name=name)
    await hosted.aclose()
    await agent.run_log.flush()


@contextmanager
def server(size):
    Path(f"{size}.py").write_text(
        f"import sys\nsys.path.append({str(Path(__file__).parent)!r})\nfrom studio import parts\nserved = parts({size!r})"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "legato", "serve", f"{size}:served", "--port", str(port), "--grace", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()  # It names its address once it listens.
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def seconds_to_load(browser, address, selector):
    with browser.new_context(timezone_id="Asia/Kolkata") as context:  # Its hours are not those of the log's sums.
        page = context.new_page()
        began = time.perf_counter()
        page.goto(address, wait_until="commit")
        while not page.locator(selector).count():
            assert time.perf_counter() - began < 30, page.content()
        return time.perf_counter() - began


def main(runs=100_000):
    asyncio.run(fill("small", runs=100, messages=50, items=10))
    asyncio.run(fill("large", runs=runs, messages=5000, items=1000))
    print("| View | Small | Large | Ratio |\n|---|---|---|---|")
    with server("small") as small, server("large") as large, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (fragment, selector) in VIEWS.items():
            rounds = [
                [seconds_to_load(browser, f"{url}/#{fragment}", selector) for url in (small, large)]
                for _ in range(ROUNDS)
            ]
            few, many = (median(column) * 1000 for column in zip(*rounds, strict=True))
            print(f"| {name} | {few:.0f} ms | {many:.0f} ms | {many / few:.2f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(*map(int, sys.argv[1:]))
