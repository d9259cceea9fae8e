"""Starting, watching and answering workflows."""

import asyncio
import re
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from typing import Annotated

from playwright.async_api import expect
from pydantic import BaseModel, Field

from legato.server import create_app
from legato.workflows import StepContext, Workflow
from legato.workflows import step as workflow_step
from tests.server.studio.shop import IN_THE_BROWSER
from tests.support.provider import calling
from tests.support.serving import serving

pytestmark = IN_THE_BROWSER


def step(user, path):
    return user.page.locator(f"[data-step='{path}']")


async def start_return(user, amounts):
    await user.visit(view="workflows", workflow="returns")
    await user.page.get_by_label("id", exact=True).fill("A17")
    await user.page.get_by_label("amounts").fill(amounts)
    await user.button("Start").click()


async def test_a_run_is_watched_live_and_each_suspension_is_answered(user, shop):
    shop.may_go_on = False
    await start_return(user, "70\n80\n90")
    await expect(step(user, "price")).to_contain_text("running")
    shop.may_go_on = True
    await expect(user.page.locator("#run-status")).to_have_text("suspended")
    await step(user, "price").click()
    selected = user.page.get_by_label("Selected step")
    await expect(selected.locator("pre")).to_contain_text(['"speed": "normal"', "pricing", "70"])

    await user.page.reload()
    await expect(selected).to_contain_text("price")
    for item, answer in [(2, "No"), (1, "Yes"), (3, "Yes")]:
        question = user.page.get_by_role("group", name=f"confirm, item {item}")
        await question.get_by_label("Answer").select_option(label=answer)
        await question.get_by_role("button", name="Answer").click()
        await expect(question).to_have_count(0)
    await expect(user.page.locator("#run-status")).to_have_text("success")
    await expect(user.page.get_by_label("Run", exact=True)).to_contain_text("transferred 160")
    await expect(step(user, "payout.transfer")).to_contain_text("success")
    await expect(step(user, "payout.voucher")).to_have_text("voucher")

    await user.page.get_by_role("link", name="New run").click()
    await user.page.locator(".earlier-runs a").first.click()
    await user.page.get_by_role("link", name="View timeline").click()
    await expect(user.page.get_by_role("heading", name="Run of returns")).to_be_visible()


async def test_input_that_does_not_fit_is_refused_and_kept(user):
    for amounts, complaint in [
        ("[1,", "amounts: this is not JSON"),
        ('["many"]', "amounts"),
        ("1\nmany", "write a number"),
    ]:
        await start_return(user, amounts)
        await expect(user.page.get_by_role("alert")).to_contain_text([complaint])
        await expect(user.page.get_by_label("amounts")).to_have_value(amounts)


async def test_a_failed_step_says_why(user):
    await start_return(user, "[]")
    await expect(step(user, "price")).to_contain_text("failed")
    await expect(user.page.get_by_label("Run", exact=True).locator(".notice.bad")).to_contain_text("order is empty")


async def test_a_run_is_cancelled(user, shop):
    shop.may_go_on = False
    await start_return(user, "[1]")
    await user.button("Cancel the run").click()
    await expect(user.page.locator("#run-status")).to_have_text("canceled")


async def test_an_agents_call_is_approved_with_other_arguments(user, shop, provider):
    provider.script(calling(("refund", {"order": "A17", "amount": 40})), "Refunded.")
    await user.visit(view="workflows", workflow="assisted")
    await user.page.get_by_role("textbox").first.fill("Refund it.")
    await user.button("Start").click()
    await user.button("Edit arguments").click()
    await user.page.get_by_label("Edited arguments").fill('{"order": "A17", "amount": 4}')
    await user.button("Approve").click()
    await expect(user.page.locator("#run-status")).to_have_text("success")
    assert shop.effects == [("A17", 4)]


async def test_many_long_runs_leave_the_page_its_connections_and_outlast_a_reload(user, shop):
    shop.may_go_on = False
    for _ in range(7):  # A browser opens at most six connections to a server.
        await start_return(user, "[1]")
        await expect(step(user, "price")).to_contain_text("running")
    await step(user, "price").click()
    await user.page.reload()
    await expect(user.page.get_by_label("Selected step")).to_contain_text("pricing")
    shop.may_go_on = True
    await expect(user.page.locator("#run-status")).to_have_text("suspended")


async def test_an_answer_from_another_client_shows(user):
    await start_return(user, "[1]")
    await expect(user.page.locator("#run-status")).to_have_text("suspended")
    await user.page.reload()  # No read is left over from the start.
    await expect(user.button("Answer")).to_be_enabled()
    url = f"{user.url}/api/workflows/returns/resume-async?runId={user.address['run']}"
    await user.page.request.post(url, data={"resumeData": True})
    await expect(user.page.locator("#run-status")).to_have_text("success")
    await expect(user.button("Answer")).to_have_count(0)


async def test_a_slow_start_does_not_take_the_user_from_another_view(user):
    held = asyncio.Queue()
    await user.page.route("**/workflows/returns/st*", held.put_nowait)
    await start_return(user, "[1]")
    starting = await held.get()
    await user.page.get_by_role("link", name="Chat").click()
    await expect(user.box).to_be_visible()
    async with user.page.expect_response("**/workflows/returns/runs?*"):
        await starting.continue_()
    assert "workflow" not in user.address


@contextmanager
def showing(user, flow):
    with serving(create_app(workflows=[flow])) as served:
        user.url = served.url
        yield


async def test_each_item_of_a_nested_workflow_has_its_status_input_and_output(user):
    def double(number: int) -> int:
        return number * 2

    def check(number: int) -> int:
        if number == 6:
            raise ValueError("six")
        return number

    def spread(count: int) -> list[int]:
        return list(range(1, count + 1))

    with showing(user, Workflow("all").then(spread).foreach(Workflow("each").then(double).then(check))):
        await user.visit(view="workflows")
        await user.page.get_by_label("Input").fill("3")
        await user.button("Start").click()
        await expect(step(user, "each.check")).to_have_text(re.compile("failed.*item 3"))
        await step(user, "each.double").click()
        selected = user.page.get_by_label("Selected step")
        await expect(selected.locator("summary")).to_have_text([f"item {number} success" for number in (1, 2, 3)])
        await selected.get_by_text("item 2").click()
        await expect(selected.locator("pre")).to_have_text(["2", "4"])
        await user.picture("items")


async def test_a_condition_that_raises_is_marked(user):
    def same(number: int) -> int:
        return number

    with showing(user, Workflow("forks").branch([(lambda number: 1 / number > 0, same)])):
        await user.visit(view="workflows")
        await user.page.get_by_label("Input").fill("0")
        await user.button("Start").click()
        await expect(step(user, "same")).to_contain_text("its condition failed")


async def test_passes_are_listed_by_item_and_a_condition_that_raises_names_its_item_and_pass(user):
    second_has_begun = asyncio.Event()

    async def count(number: int) -> int:
        if number == 10:
            second_has_begun.set()
        await second_has_begun.wait()
        return number + 1

    def goes_on(number: int) -> bool:
        if number == 22:
            raise ValueError("too far")
        return number % 10 < 2

    with showing(user, Workflow("all").foreach(Workflow("each").dowhile(count, goes_on), concurrency=2)):
        await user.page.request.post(
            f"{user.url}/api/workflows/all/start-async?runId=r", data={"inputData": [0, 10, 20]}
        )
        await user.visit(view="workflows", run="r", step="each.count")
        await expect(step(user, "each.count")).to_contain_text("its condition failed at item 3, pass 2")
        labels = [f"item {item}, pass {number} success" for item in (1, 2, 3) for number in (1, 2)]
        await expect(user.page.get_by_label("Selected step").locator("summary")).to_have_text(labels)


async def test_a_text_result_is_rendered_and_its_html_stays_text(user):
    text = "# Bikes\n\nThey **win** <img src=x onerror=alert(1)>"

    def report(topic: str) -> str:
        return text

    with showing(user, Workflow("reports").then(report)):
        await user.visit(view="workflows")
        await user.page.get_by_label("Input").fill("Bikes")
        await user.button("Start").click()
        result = user.page.locator(".report")
        await expect(result.get_by_role("heading")).to_have_text("Bikes")
        await expect(result).to_contain_text("They win <img src=x onerror=alert(1)>")
        await result.get_by_text("Plain text").click()
        await expect(result.locator("pre")).to_have_text(text)


class Address(BaseModel):
    town: str


class Invoice(BaseModel):
    total: Decimal
    due: date
    note: str = "Thank you."
    tags: list[str] = []
    address: Address | None = None


async def test_a_form_sends_what_was_typed_once_though_the_reply_is_lost(user):
    invoices = []

    def book(invoice: Invoice) -> None:
        invoices.append(invoice)

    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    with showing(user, Workflow("books").then(book)):
        await user.visit(view="workflows")
        for label, text in {
            "total": "1.000000000000000001",
            "due": "2031-04-01",
            "note": "",
            "tags": "a, b\nc",
        }.items():
            await user.page.get_by_label(label).fill(text)
        await user.page.get_by_label("Give address").check()
        await user.page.get_by_label("town").fill("Oslo")
        await user.page.route("**/start?*", lose_the_reply, times=1)
        await user.button("Start").click()
        await expect(user.page.get_by_role("alert")).to_be_visible()
        await user.button("Start").click()
        await expect(user.page.locator("#run-status")).to_have_text("success")
    typed = {"total": "1.000000000000000001", "due": "2031-04-01", "note": "", "tags": ["a, b", "c"]}
    assert invoices == [Invoice(**typed, address={"town": "Oslo"})]


async def test_a_double_click_answers_one_question_and_a_refusal_stands_beside_its_form(user):
    def asking(name, answer_type):
        def ask(so_far: str, context: StepContext) -> str:
            if not context.is_resumed:
                context.suspend(name)
            return f"{so_far} {context.resume_data}"

        return workflow_step(ask, id=name, resume_schema=answer_type)

    flow = Workflow("asks").then(asking("first", str)).then(asking("second", Annotated[str, Field(min_length=3)]))
    with showing(user, flow):
        await user.visit(view="workflows")
        await user.page.get_by_label("Input").fill("Go")
        await user.button("Start").click()
        await user.page.get_by_role("textbox", name="Answer").fill("yes")
        await user.button("Answer").dblclick(delay=200)
        second = user.page.get_by_role("group", name="second")
        await second.get_by_role("textbox").fill("no")
        await user.button("Answer").click()
        await expect(second.get_by_role("alert")).to_contain_text("at least 3")
