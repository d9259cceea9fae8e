"""A bad day: python bench/soak.py [--seconds 600] [--deploys] [--pgbouncer]

Two servers and two durable workers share one Postgres under steady load. Meanwhile Postgres crashes and restarts, the
four processes get SIGTERM and SIGKILL at random, a worker freezes, and one run kills each process that takes it. Each
turn makes one payment, which is a line in a file. At the end, payments are reconciled against stored turns. The exit
status is 1 if a payment was made twice, if an acknowledged turn is not stored, or if a thread cannot be continued.

With --deploys, the only events are rolling deploys to another version of the code, and rollbacks. Then the outcome of
no payment may be unknown.

It starts a Postgres of its own, from the programs in $LEGATO_POSTGRES_BIN or on the PATH.
"""

import argparse
import asyncio
import itertools
import json
import logging
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp

from legato import Agent, Memory, tool
from legato.errors import LegatoError
from legato.messages import Text, ToolCall
from legato.models import ModelResponse, Usage

KINDS = ("generate", "stream", "approval", "durable")
MODEL_SECONDS = 0.3
TOOL_SECONDS = 0.1
OUTAGE_SECONDS = 3
FREEZE_SECONDS = 15
SETTLE_SECONDS = 180
POISON = "poison"


class Cashier:
    """A model that pays the order in the user's message, and then says so."""

    name = "cashier"

    async def respond(self, request):
        await asyncio.sleep(MODEL_SECONDS)
        last = request.messages[-1]
        if last.text == POISON:
            os.kill(os.getpid(), signal.SIGKILL)
        if last.role == "user":
            tool_name = "pay_with_approval" if last.text.startswith("approval") else "pay"
            part = ToolCall(f"call-{last.text}", tool_name, {"order": last.text})
        else:
            part = Text(f"Settled {last.tool_results[0].tool_call_id.removeprefix('call-')}.")
        yield ModelResponse((part,), usage=Usage(20, 10))


def make_agent(database_url, ledger):
    async def pay(order: str) -> str:
        """Pay an order."""
        with open(ledger, "a") as file:
            file.write(f"{order}\n")
        await asyncio.sleep(TOOL_SECONDS)
        return "paid"

    tools = [pay, tool(name="pay_with_approval", requires_approval=True)(pay)]
    version = os.environ.get("SOAK_VERSION", "1")
    if version == "2":
        tools.insert(0, tool(name="pay_later")(pay))
    instructions = f"This is version {version}."
    return Agent(name="cashier", model=Cashier(), instructions=instructions, tools=tools, memory=Memory(database_url))


if "SOAK_DATABASE" in os.environ:  # This is what the servers and the workers load.
    agent = make_agent(os.environ["SOAK_DATABASE"], os.environ["SOAK_LEDGER"])


class Process:
    """A server or a worker, which is started again after each signal."""

    def __init__(self, arguments, environment, log):
        self.command = [sys.executable, "-m", "legato", *map(str, arguments)]
        self.kind = arguments[0]
        self.environment = environment
        self.log = log
        self.start()

    def start(self):
        self.popen = subprocess.Popen(self.command, env=self.environment, stdout=self.log, stderr=self.log)

    async def end(self, number):
        self.popen.send_signal(number)
        await asyncio.to_thread(self.popen.wait)


class Soak:
    def __init__(self, options, postgres, url, folder):
        from legato.durable import DurableAgent
        from tests.support.postgres import free_port

        self.options = options
        self.postgres = postgres
        self.random = random.Random(options.seed)
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.url = url
        self.agent = make_agent(self.url, self.ledger)
        self.durable = DurableAgent(self.agent, self.url)
        self.ports = [free_port(), free_port()]
        self.faults = Counter()
        self.replies = Counter()
        self.threads = {}  # By order.
        self.acknowledged = set()
        self.enqueued = []
        self.processes = []

    def start_processes(self, log):
        environment = {**os.environ, "SOAK_DATABASE": self.url, "SOAK_LEDGER": str(self.ledger)}
        target = f"{__file__}:agent"
        grace = 30 if self.options.deploys else 1
        commands = [["serve", target, "--port", port, "--grace", grace] for port in self.ports]
        commands += [["worker", target, "--database", self.url, "--takeover-after", 10, "--grace", grace]] * 2
        for command in commands:
            self.processes.append(Process(command, environment, log))

    async def run(self):
        timeout = aiohttp.ClientTimeout(total=120)
        connector = aiohttp.TCPConnector(force_close=True)
        async with aiohttp.ClientSession(timeout=timeout, connector=connector) as self.session:
            await self.wait_until_ready()
            self.deadline = time.monotonic() + self.options.seconds
            events = self.deploy_back_and_forth() if self.options.deploys else self.make_trouble()
            await asyncio.gather(events, *(self.client(n) for n in range(self.options.clients)))
            await self.wait_until_ready()
            unfinished = await self.settle_durable_runs()
            stuck = await self.threads_that_cannot_go_on()
        return await self.reconcile(unfinished, stuck)

    async def wait_until_ready(self):
        async with asyncio.timeout(SETTLE_SECONDS):
            for port in self.ports:
                while not await self.is_ready(port):
                    self.restart_the_dead()
                    await asyncio.sleep(0.3)

    async def is_ready(self, port):
        with suppress(aiohttp.ClientError):
            async with self.session.get(f"http://127.0.0.1:{port}/ready") as reply:
                return reply.status == 200
        return False

    async def deploy_back_and_forth(self):
        """One process at a time gets the other version, so that both versions work side by side."""
        for version in itertools.cycle("21"):
            self.faults["deploy" if version == "2" else "rollback"] += 1
            for process in self.random.sample(self.processes, len(self.processes)):
                await asyncio.sleep(self.options.fault_every / len(self.processes))
                if time.monotonic() > self.deadline:
                    return
                await process.end(signal.SIGTERM)
                process.environment = {**process.environment, "SOAK_VERSION": version}
                process.start()
                await self.wait_until_ready()

    async def make_trouble(self):
        """Each kind of fault comes once in a round, in a random order."""
        kinds = [("postgres", None), *itertools.product(("serve", "worker"), (signal.SIGTERM, signal.SIGKILL))]
        kinds.append(("worker", signal.SIGSTOP))
        await self.durable.enqueue(POISON, run_id=POISON)
        while True:
            for kind, number in self.random.sample(kinds, len(kinds)):
                await asyncio.sleep(self.random.uniform(0.5, 1.5) * self.options.fault_every)
                if time.monotonic() > self.deadline:
                    return
                await self.strike(kind, number)

    async def strike(self, kind, number):
        if kind == "postgres":
            self.faults["postgres restart"] += 1
            await asyncio.to_thread(self.postgres.stop)
            await asyncio.sleep(OUTAGE_SECONDS)
            await asyncio.to_thread(self.postgres.start)
        else:
            self.faults[f"{kind} {number.name}"] += 1
            process = self.random.choice([each for each in self.processes if each.kind == kind])
            if number == signal.SIGSTOP:
                process.popen.send_signal(number)
                asyncio.get_running_loop().call_later(FREEZE_SECONDS, process.popen.send_signal, signal.SIGCONT)
            else:
                await process.end(number)
                process.start()
        self.restart_the_dead()

    def restart_the_dead(self):
        for process in self.processes:
            if process.popen.poll() is not None:  # As a service manager would.
                self.faults[f"{process.kind} exited by itself"] += 1
                process.start()

    async def client(self, number):
        for count in itertools.count():
            if time.monotonic() > self.deadline:
                return
            kind = KINDS[(number + count) % len(KINDS)]
            order = f"{kind}-{number}-{count}"
            # A durable run is not waited for, so it gets a thread in which no later message can overtake it.
            self.threads[order] = order if kind == "durable" else f"thread-{number}"
            await self.turn(kind, order, {"thread": self.threads[order], "resource": "shop"})
            await asyncio.sleep(self.random.uniform(0.5, 1.5) * self.options.pause)

    async def turn(self, kind, order, memory):
        if kind == "durable":
            try:
                self.enqueued.append(await self.durable.enqueue(order, run_id=order, memory=memory))
                self.acknowledged.add(order)
            except LegatoError as error:
                self.replies[f"enqueue: {type(error).__name__}"] += 1
            return
        text = await self.post("stream" if kind == "stream" else "generate", {"messages": order, "memory": memory})
        if kind == "approval" and "suspendPayload" in text:
            answer = {"toolCallId": f"call-{order}", "memory": memory}
            # Two people press the button at once, perhaps on different servers.
            text = "".join(await asyncio.gather(*(self.post("approve-tool-call-generate", answer) for _ in range(2))))
        has_stopped = '"finishReason":"stop"' in text or text.count('"reason":"stop"') == 2  # The step, and the run.
        if has_stopped:
            self.acknowledged.add(order)

    async def post(self, route, body):
        """The text of a 200, or else nothing. Like Mastra's client, this sends a request again after a 5xx."""
        for _ in range(20):
            url = f"http://127.0.0.1:{self.random.choice(self.ports)}/api/agents/cashier/{route}"
            try:
                async with self.session.post(url, json=body) as reply:
                    text = await reply.text()
            except aiohttp.ClientConnectorError:
                self.replies["connection refused"] += 1
            except (aiohttp.ClientError, TimeoutError):
                self.replies["connection lost"] += 1
                return ""
            else:
                self.replies[str(reply.status)] += 1
                if reply.status < 500:
                    return text if reply.status == 200 else ""
            await asyncio.sleep(0.3)
        return ""

    async def settle_durable_runs(self):
        """Wait for the queue to empty. Gives the runs that did not finish, with the reason."""
        unfinished = {}
        deadline = time.monotonic() + SETTLE_SECONDS
        for run_id in self.enqueued:
            while await self.durable.status(run_id) in ("queued", "running") and time.monotonic() < deadline:
                self.restart_the_dead()
                await asyncio.sleep(0.3)
            try:
                await self.durable.wait(run_id, timeout=1)
            except (LegatoError, TimeoutError) as error:
                unfinished[run_id] = str(error)
        return unfinished

    async def threads_that_cannot_go_on(self):
        stuck = []
        for number in range(self.options.clients):
            order = f"generate-{number}-last"
            self.threads[order] = f"thread-{number}"
            await self.turn("generate", order, {"thread": self.threads[order], "resource": "shop"})
            if order not in self.acknowledged:
                stuck.append(self.threads[order])
        return stuck

    async def reconcile(self, unfinished, stuck):
        payments = Counter(self.ledger.read_text().split())
        texts = Counter()
        results = {}
        for thread in set(self.threads.values()):
            for message in await self.agent.memory.messages(thread, resource="shop"):
                texts[message.text] += 1
                for result in message.tool_results:
                    results[result.tool_call_id.removeprefix("call-")] = result
        paid = {order for order, result in results.items() if not result.is_error}
        whole = {order for order in results if texts[order] == 1 and texts[f"Settled {order}."] == 1}
        unknown = sorted(order for order, result in results.items() if result.outcome == "unknown")
        return {
            "seconds": self.options.seconds,
            "faults": dict(self.faults),
            "replies": dict(self.replies),
            "turns": len(self.threads),
            "acknowledged": len(self.acknowledged),
            "durable runs": len(self.enqueued),
            "payments": payments.total(),
            "payments stored as paid": len(payments.keys() & paid),
            "payments stored as interrupted": len(payments.keys() & results.keys() - paid),
            "payments of turns that were never acknowledged or stored": len(payments.keys() - results.keys()),
            "violations": {
                "paid twice": sorted(order for order, count in payments.items() if count > 1),
                "acknowledged but not stored once": sorted(self.acknowledged - whole),
                "stored as paid but not paid": sorted(paid - payments.keys()),
                "durable runs that did not finish": unfinished,
                "threads that cannot go on": stuck,
                "paid, and stored as not run": sorted(
                    order for order in payments if order in results and results[order].outcome in ("not-run", "denied")
                ),
                "unknown after a graceful deploy": unknown if self.options.deploys else [],
            },
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--pause", type=float, default=1, help="a client's mean seconds between turns")
    parser.add_argument("--fault-every", type=float, default=10, help="mean seconds between faults")
    parser.add_argument("--deploys", action="store_true", help="only deploy and roll back, gracefully")
    parser.add_argument("--pgbouncer", action="store_true", help="connect through PgBouncer, in transaction mode")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--log", default=os.devnull, help="the file for the processes' logs")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # This process also waits for the database, and would say so at each outage.

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.support.postgres import Postgres

    postgres = Postgres()
    try:
        with tempfile.TemporaryDirectory() as folder, open(options.log, "a") as log, ExitStack() as stack:
            url = postgres.new_database()
            if options.pgbouncer:
                subprocess.run([sys.executable, "-m", "legato", "migrate", url], check=True, stdout=log, stderr=log)
                url = stack.enter_context(postgres.pgbouncer(url, server_connections=20))
            soak = Soak(options, postgres, url, Path(folder))
            try:
                soak.start_processes(log)
                report = asyncio.run(soak.run())
            finally:
                for process in soak.processes:
                    process.popen.kill()
                    process.popen.wait()
    finally:
        postgres.remove()
    print(json.dumps(report, indent=2))
    sys.exit(1 if any(report["violations"].values()) else 0)


if __name__ == "__main__":
    main()
