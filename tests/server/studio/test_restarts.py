"""The page outlasts a `legato serve` that is killed and started again."""

import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from tests.server.studio.shop import IN_THE_BROWSER
from tests.support import start_legato
from tests.support.provider import eventually

pytestmark = IN_THE_BROWSER

APP = '''
import asyncio
from pathlib import Path

from legato.durable import DurableWorkflow
from legato.workflows import StepContext, Workflow, step

@step(resume_schema=bool)
def confirm(amount: int, context: StepContext) -> int:
    if not context.is_resumed:
        context.suspend({"amount": amount})
    return amount

@step(idempotent=False)
async def pay(amount: int, context: StepContext) -> str:
    """Pay at the bank."""
    await context.emit("calling the bank")
    Path("asked").touch()
    while not Path("bank-is-open").exists():
        await asyncio.sleep(0.01)
    return f"paid {amount}"

flows = [
    DurableWorkflow(Workflow("durable").then(confirm).then(pay), "sqlite:///runs.db"),
    Workflow("plain").then(pay),
]
'''


class Server:
    """`legato serve` on the same port each time."""

    def __init__(self, folder, stack):
        self.folder = folder
        self.stack = stack
        self.url = "http://127.0.0.1:0"

    def start(self, source=APP):
        (self.folder / "app.py").write_text(source)
        arguments = ["serve", "app:flows", "--port", urlsplit(self.url).port]
        self.process = self.stack.enter_context(start_legato(*arguments, cwd=self.folder, stderr=subprocess.PIPE))
        self.stack.callback(self.process.kill)
        self.url = self.process.stderr.readline().split()[-1].rstrip("/")

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server(tmp_path, user):
    with ExitStack() as stack:
        server = Server(tmp_path, stack)
        server.start()
        user.url = server.url
        yield server


async def start_run(user, workflow):
    await user.visit(view="workflows", workflow=workflow)
    await user.page.get_by_label("Input").fill("40")
    await user.button("Start").click()


async def test_a_durable_run_is_answered_cancelled_and_continued_after_a_crash(user, server):
    status = user.page.locator("#run-status")
    pay = user.page.locator("[data-step=pay]")
    await start_run(user, "durable")
    await expect(status).to_have_text("suspended")
    await user.button("Cancel the run").click()
    await expect(status).to_have_text("canceled")

    await start_run(user, "durable")
    await user.page.get_by_role("combobox", name="Answer").select_option(label="Yes")
    await user.button("Answer").click()
    await expect(pay).to_contain_text("running")
    await pay.click()
    await expect(user.page.get_by_label("Selected step")).to_contain_text("calling the bank")
    await eventually((server.folder / "asked").exists)

    server.kill()
    await expect(user.page.get_by_label("Run", exact=True).get_by_role("alert")).to_be_visible()
    (server.folder / "bank-is-open").touch()
    server.start()
    await expect(user.page.get_by_role("alert")).to_have_count(0)
    await expect(user.page.get_by_text("A crash interrupted this step")).to_be_visible()
    await user.button("Approve").click()
    await expect(user.page.get_by_label("Run", exact=True)).to_contain_text("paid 40")
    await expect(user.page.locator(".earlier-runs .badge")).to_have_text(["success", "canceled"])


async def test_a_plain_run_is_interrupted_and_changed_code_is_announced(user, server):
    pay = user.page.locator("[data-step=pay]")
    await start_run(user, "plain")
    await expect(pay).to_contain_text("running")
    server.kill()
    server.start(APP.replace("Pay at the bank.", "Pay by cheque."))
    await expect(user.page.locator("#run-status")).to_have_text("interrupted", timeout=35_000)
    await expect(user.page.get_by_role("main")).not_to_contain_text("running")

    await user.page.evaluate("dispatchEvent(new Event('focus'))")
    await user.button("Reload").click()
    await expect(pay).to_contain_text("Pay by cheque.")


CHAT = """
import asyncio
from legato import Agent, Memory
from legato.models import TextDelta

class Stalling:
    name = "test/stalling"

    async def respond(self, request):
        yield TextDelta("Let me")
        await asyncio.Event().wait()

flows = [Agent(name="shop", model=Stalling(), memory=Memory("sqlite:///chat.db"))]
"""


async def test_the_chat_says_that_a_crash_interrupted_its_reply(user, server):
    server.kill()
    server.start(CHAT)
    await user.open()
    await user.type("Hello")
    await expect(user.log).to_contain_text("Let me")
    server.kill()
    server.start(CHAT)
    await expect(user.log).to_contain_text("The server ended before the reply was finished.", timeout=40_000)
    await user.page.reload()
    await expect(user.log.get_by_text("The server ended before")).to_have_count(1)
    await expect(user.button("Retry")).to_be_visible()
