"""DBOS allows one database to a process, so each call of these tests is a process of its own."""

import json
import os
import subprocess
import textwrap
from collections import Counter
from contextlib import contextmanager

from tests.support import ROOT, legato, python, start_legato

PROGRAM = """
import asyncio, json, os, sys
from datetime import timedelta
from durable_app import *
from legato import *
from legato.errors import *
from legato.durable import DurableAgent
from legato.durable.steps import Durable

# Dies just before the nth step, or just after it is stored.
step, count = Durable._step, 0
async def counted(*arguments):
    global count
    count = number = count + 1
    die_at(f"before {{number}}")
    value = await step(*arguments)
    die_at(f"after {{number}}")
    return value
Durable._step = counted

async def failure(work):
    try:
        await work
    except (LegatoError, TimeoutError) as error:
        return f"{{type(error).__name__}}: {{error}}"

durable, HERE = DurableAgent(agent, sys.argv[1]), {{"thread": "t", "resource": "u"}}
durable._engine._silence = 1.5
async def main():
{body}
print(json.dumps(asyncio.run(main())))
"""


class Shop:
    def __init__(self, provider, folder, url):
        self.folder, self.url = folder, url
        self.env = os.environ | {
            "FOLDER": str(folder),
            "PROVIDER": provider.url,
            "PYTHONPATH": os.pathsep.join([str(ROOT / "tests" / "durable"), str(ROOT / "src")]),
        }

    def run(self, body, **env):
        """What the body of a coroutine returns."""
        source = PROGRAM.format(body=textwrap.indent(textwrap.dedent(body), "    "))
        done = python(source, self.url, env=self.env | env, strict=False)
        assert done.returncode == (-9 if "DIE_AT" in env else 0), done.stderr[-1200:]
        return done.stdout and json.loads(done.stdout)

    def effects(self):
        lines = (path.read_text() if (path := self.folder / "effects").exists() else "").splitlines()
        return Counter(line.rpartition(" ")[0] for line in lines)

    def batch(self, *arguments, **env):
        return legato("batch", "durable_app:agent", *arguments, cwd=self.folder, env=self.env | env)

    @contextmanager
    def workers(self, count, *flags, name="agent"):
        command = ("worker", f"durable_app:{name}", "--database", self.url, "--takeover-after", 3, *flags)
        started = [start_legato(*command, env=self.env, stderr=subprocess.PIPE) for _ in range(count)]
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
        roles = [message["role"] for message in body["messages"]]
        return replies[roles[::-1][: roles[::-1].index("user")].count("assistant")]

    return reply
