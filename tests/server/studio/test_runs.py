"""The runs view shows the server's record."""

import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.async_api import expect

from legato import Agent
from legato.runlog import RunLog
from legato.server import create_app
from legato.testing import ScriptedModel, call
from tests.server.studio.shop import IN_THE_BROWSER
from tests.server.studio.test_workflows import start_return
from tests.support import weather
from tests.support.provider import calling, failing
from tests.support.serving import serving

pytestmark = IN_THE_BROWSER


async def test_a_sub_agents_steps_show_and_the_tokens_add_up(user, provider):
    provider.script(calling(("agent-researcher", {"prompt": "Oslo?"})), calling(("weather", {"town": "Oslo"})))
    provider.script("No idea.", "We could not tell.")
    await user.open("desk")
    await user.say("Ask around.")
    await expect(user.log.locator(".sub-agent")).to_contain_text("No idea.")
    await expect(user.status_of("weather")).to_have_text("failed")
    await expect(user.log.locator("article > .ending").last).to_contain_text("60 tokens")
    await user.picture("sub-agent")

    await user.page.get_by_role("link", name="View run").click()
    await expect(user.page.locator(".facts")).to_contain_text("60 (40 in, 20 out)")
    outermost = await user.page.locator("[data-depth='0'] .span-tokens").all_text_contents()
    assert [text for text in outermost if text] == ["15 tokens", "30 tokens", "15 tokens"]
    await user.page.get_by_role("button", name=re.compile("tool weather failed")).click()
    await expect(user.page.locator(".span-details")).to_contain_text('"town": "Oslo"')


async def test_failed_requests_guards_and_fallbacks_are_in_the_timeline(user, shop, provider):
    provider.script(failing(503), failing(500))
    await user.open("fallible")
    await user.say("Hello there.")
    await user.page.get_by_role("link", name="View run").click()
    rows = user.page.locator("button.span")
    await expect(rows).to_contain_text(["regex", "gpt-4o-minierror", "spareerrorfallback"], ignore_case=True)

    [record] = await shop.log.runs(resource=user.resource)
    attempt = next(span for span in record.spans if span.kind == "model")
    shown = await rows.filter(has_text="gpt-4o-mini").locator(".span-figure").last.inner_text()
    number, unit = shown.split()
    assert abs(float(number) / (1000 if unit == "ms" else 1) - attempt.seconds) < 0.011

    await rows.filter(has_text="gpt-4o-mini").click()
    await user.page.reload()  # The address holds what is open.
    details = user.page.locator(".span-details")
    await expect(details).to_contain_text("status 503")
    await expect(details.locator("[data-role=user]")).to_contain_text("Hello there.")
    assert (await details.bounding_box())["width"] > 1000
    await user.button("Raw JSON").click()
    await expect(details.locator("pre")).to_contain_text('"tool_choice"')
    await user.page.get_by_role("link", name=record.thread).click()
    await expect(user.log).to_contain_text("Hello there.")


async def test_the_list_filters_plots_and_pages(user, shop):
    for number in range(55):
        model = ScriptedModel([{"text": "Cut", "finish_reason": "length"} if number == 0 else "Fine."])
        await Agent(name=user.resource, model=model, run_log=shop.log).generate("Hi.")
    await user.visit(view="runs")
    await user.page.get_by_label("Agent or workflow").fill(f"{user.resource} ")
    await user.page.keyboard.press("Enter")
    await expect(user.page.locator(".plot strong")).to_contain_text(["55", "0"])
    await user.button("Show more runs").click()
    await expect(user.page.locator("tbody tr")).to_have_count(55)
    await user.page.get_by_label("Ending").select_option("length")
    await user.page.get_by_label("Period").select_option("7d")
    await user.page.reload()
    await expect(user.page.locator("tbody .badge")).to_have_text(["length"])
    await expect(user.page.locator(".bars").first.locator("> *")).to_have_count(7)


async def test_a_run_is_found_by_its_rating_and_a_bar_and_saved_as_a_case(user, provider):
    provider.script("Fine.", "Wrong.")
    await user.open()
    await user.say("A good question.")
    await user.say("Where is my <b>parcel</b>?")
    await user.button("Bad reply").last.click()
    await user.page.get_by_label("What was wrong?").last.fill("<i>Not mine.</i>")
    await user.page.keyboard.press("Enter")
    await expect(user.log).to_contain_text("Saved.")
    await user.page.reload()
    await expect(user.button("Bad reply").last).to_have_attribute("aria-pressed", "true")

    await user.visit(view="runs", resource=user.resource, since="7d")
    await user.page.get_by_text("Cost and budgets").click()
    await user.page.get_by_label("Cost by").select_option("resource")
    await expect(user.page.locator("details td").first).to_have_text(user.resource)
    await user.page.locator(".bars a").first.click()
    today = datetime.now(ZoneInfo("Asia/Kathmandu"))
    await expect(user.page.get_by_label("From")).to_have_value(f"{today:%Y-%m-%d}T00:00")
    await user.page.get_by_label("Feedback").select_option(label="Bad")
    await expect(user.page.locator(".two-lines")).to_have_text(["Where is my <b>parcel</b>?"])
    await user.page.locator("tr:has(.two-lines) a").click()
    await expect(user.page.get_by_role("cell", name="<i>Not mine.</i>")).to_be_visible()
    async with user.page.expect_download() as download:
        await user.button("Save as a case").click()
    case = json.loads((await (await download.value).path()).read_text())
    assert (case["resource"], case["metadata"]["comment"]) == (user.resource, "<i>Not mine.</i>")
    await user.page.get_by_role("link", name="All runs").click()
    await expect(user.page.get_by_label("Feedback")).to_have_value("thumbs=0")


async def test_a_run_under_way_is_shown_and_stopped(user, shop, provider):
    provider.script({"text": "Never.", "cut": 1, "stall": True})
    await user.visit(view="runs")
    await expect(user.page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    body = {"message": "Go.", "threadId": user.resource, "resourceId": user.resource}
    sent = await user.page.request.post(f"{user.url}/api/agents/other/queue-message", data=body)
    assert sent.ok, await sent.text()
    await user.button("Stop the run of other").click()
    await expect(user.button("Stop the run of other")).to_have_count(0)
    await expect(user.page.locator("tr", has_text=user.resource).locator(".badge")).to_have_text("aborted")


async def test_a_run_of_500_steps_can_be_read(user, shop):
    model = ScriptedModel([*(call("weather", city=f"City {number}") for number in range(499)), "Done at last."])
    agent = Agent(name="shop", model=model, tools=[weather], memory=shop.memory, run_log=shop.log)
    await agent.generate("Tour.", max_steps=500, memory={"thread": user.resource, "resource": user.resource})
    await user.open(thread=user.resource)
    await expect(user.log.get_by_text("Done at last.")).to_be_in_viewport()
    await expect(user.log.locator(".tool")).to_have_count(499)
    await user.page.get_by_role("link", name="View run").click()
    requests = user.page.locator("button.span:has(.kind-model)")
    await expect(requests).to_have_count(500)
    await requests.last.click()
    await expect(user.page.locator("[data-role=reply]")).to_contain_text("Done at last.")
    await user.page.get_by_role("button", name="more messages").click()
    await expect(user.page.locator("[data-role=tool]")).to_have_count(499)


async def test_only_runs_that_the_view_has_are_linked(user, shop, tmp_path):
    def agent(name, log):
        return Agent(name=name, model=ScriptedModel(["Hello."]), run_log=log)

    other_log = RunLog(f"sqlite:///{tmp_path}/other.db")
    app = create_app([agent("first", shop.log), agent("second", other_log)], workflows=shop.workflows())
    with serving(app) as served:
        user.url = served.url
        for name, links in [("first", 1), ("second", 0)]:
            await user.open(name)
            await user.say("Hi.")
            await expect(user.page.get_by_role("link", name="View run")).to_have_count(links)
        await start_return(user, "1")
        await expect(user.page.locator("#run-status")).to_have_text("suspended")
        await expect(user.page.get_by_role("link", name="View timeline")).to_have_count(0)
    await other_log.aclose()
