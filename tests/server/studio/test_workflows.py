"""Starting, watching and answering workflows."""

import asyncio

from playwright.async_api import expect

from tests.server.studio.shop import IN_THE_BROWSER
from tests.support.provider import calling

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
    await start_return(user, "[70, 80, 90]")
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
    for amounts, complaint in [("[1,", "amounts: this is not JSON"), ('["many"]', "amounts")]:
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
