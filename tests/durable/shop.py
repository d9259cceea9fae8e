"""DBOS allows one database to a process, and the tests kill processes, so each scenario runs in a process of its own."""

import asyncio
import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import traceback
from collections import Counter
from contextlib import contextmanager

from tests.support import ROOT, legato, start_legato

# A fork server imports everything once, which takes longer than most scenarios do.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.durable.preloaded"])


def _die_after_checkpoints(app):
    from legato.durable.checkpoints.log import CheckpointLog

    put, numbers = CheckpointLog.put, itertools.count(1)

    async def put_and_maybe_die(log, key, data):
        await put(log, key, data)
        app.die_at(f"after {next(numbers)}")

    CheckpointLog.put = put_and_maybe_die


def _perform(scenario, arguments, settings, answers):
    from legato.durable.engine.engine import engine_for
    from legato.storage import parse_database_url
    from tests.durable.app import App

    app = App(**settings)
    _die_after_checkpoints(app)
    engine_for(parse_database_url(app.url)).silence = 1
    try:
        answers.send((asyncio.run(scenario(app, *arguments)), None))
    except BaseException:
        answers.send((None, traceback.format_exc(-5, chain=False)))


class Shop:
    def __init__(self, provider, folder, url):
        self.folder = folder
        self.url = url
        self.settings = {"folder": str(folder), "provider_url": provider.url, "url": url}

    def run(self, scenario, *arguments, **settings):
        """What `scenario(app, *arguments)` gives. With `die_at`, its process has to be killed instead."""
        reader, writer = PROCESSES.Pipe(duplex=False)
        process = PROCESSES.Process(target=_perform, args=(scenario, arguments, self.settings | settings, writer))
        with reader:
            with writer:
                process.start()
            try:
                assert reader.poll(200), "the scenario hangs"
                try:
                    value, error = reader.recv()
                except EOFError:
                    value = error = None
                process.join(60)
                assert error is None, error
                assert process.exitcode == (-signal.SIGKILL if "die_at" in settings else 0), value
                return value
            finally:
                process.kill()

    def effect_lines(self):
        path = self.folder / "effects"
        return path.read_text().splitlines() if path.exists() else []

    def effects(self):
        return Counter(line.rpartition(" ")[0] for line in self.effect_lines())

    def environment(self, **settings):
        paths = os.pathsep.join([str(ROOT), str(ROOT / "src")])
        return os.environ | {"APP_SETTINGS": json.dumps(self.settings | settings), "PYTHONPATH": paths}

    def batch(self, *arguments, name="agent", **settings):
        target = f"tests.durable.deployed:{name}"
        return legato("batch", target, *arguments, cwd=self.folder, env=self.environment(**settings))

    @contextmanager
    def workers(self, count, *flags, name="agent"):
        command = ("worker", f"tests.durable.deployed:{name}", "--database", self.url, "--takeover-after", 3, *flags)
        started = [start_legato(*command, env=self.environment(), stderr=subprocess.PIPE) for _ in range(count)]
        try:
            for worker in started:
                assert "Working on" in (line := worker.stderr.readline()), line + worker.stderr.read()
            yield started
        finally:
            for worker in started:
                worker.kill()
                worker.communicate()


def by_step(*replies):
    """A stateless model: its reply depends on how many it has given in the request's turn."""

    def reply(body):
        roles = [message["role"] for message in reversed(body["messages"])]
        return replies[roles[: roles.index("user")].count("assistant")]

    return reply


def question_in(body):
    """The text of a request's first user message."""
    content = next(message["content"] for message in body["messages"] if message["role"] == "user")
    return content if isinstance(content, str) else content[0].get("text", "a file")
