"""A reload, a deletion or a lost connection in the middle of a chat's run."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.server.studio.shop import IN_THE_BROWSER, User
from tests.server.studio.test_chat import PIXEL, attach
from tests.support.provider import calling, eventually, failing

pytestmark = IN_THE_BROWSER
STALLING = {"chunks": ["Step one is", " never"], "cut": 1, "stall": True}


async def test_a_message_that_is_on_its_way_survives_a_reload(user, provider):
    provider.script("Hello.")
    await user.open()
    await user.page.route("**/chat", lambda route: None, times=1)  # The request hangs.
    await user.type("A long message.")
    await user.page.reload()
    await expect(user.log.get_by_role("alert")).to_contain_text("Not sent.")
    await user.button("Retry").click()
    await expect(user.log.locator(".parts")).to_have_text(["A long message.", "Hello."])


async def test_a_reload_and_a_second_tab_show_the_same_run_and_either_can_stop_it(user, provider):
    provider.script(calling(("weather", {"city": "Oslo"})), STALLING)
    await user.open()
    other_tab = User(await user.page.context.new_page(), user.url, user.resource)
    await other_tab.page.goto(user.page.url)
    await user.type("Go.")
    await expect(user.log).to_contain_text("Step one is")
    await user.page.reload()
    for tab in (user, other_tab):
        await expect(tab.log.locator(".markdown")).to_have_text(["Step one is"])
        await expect(tab.status_of("weather")).to_have_text(["done"])
    await other_tab.button("Stop").click()
    await expect(user.log.locator(".notice")).to_have_text(["Stopped before the reply was finished."])
    await expect(user.threads).to_have_text(["Go."])
    await eventually(lambda: not provider.answering)


async def test_an_approved_call_finishes_through_a_reload(user, shop, provider):
    provider.script(calling(("refund", {"order": "A17", "amount": 40})), "Refunded.")
    shop.may_go_on = False
    await user.open()
    await user.say("Refund it.")
    await user.button("Approve").click()
    await eventually(lambda: shop.effects)
    await user.page.reload()
    await expect(user.button("Stop")).to_be_visible()
    shop.may_go_on = True
    await expect(user.log).to_contain_text("Refunded.")
    await expect(user.status_of("refund")).to_have_text(["done"])
    assert shop.effects == [("A17", 40)]


@pytest.mark.parametrize("agent", ["shop", "plain"])
async def test_a_correction_joins_the_run(agent, user, shop, provider):
    provider.script(calling(("search", {"query": "x"})), "In blue, then.", "Bye.")
    shop.may_go_on = False
    await user.open(agent)
    await user.type("Search.")
    await expect(user.status_of("search")).to_have_text("running")
    async with user.page.expect_response("**/send-message"):
        await user.box.fill("Make it blue.")
        await user.box.press("Enter")
    await expect(user.page.get_by_text("Your message follows this step: Make it blue.")).to_be_visible()
    shop.may_go_on = True
    await expect(user.log).to_contain_text(re.compile("Make it blue.*In blue, then."))
    await user.wait()
    await user.say("Thanks.")
    said = [message["content"] for message in provider.requests[-1]["messages"] if message["role"] == "user"]
    assert said == ["Search.", "Make it blue.", "Thanks."]


async def test_a_stop_keeps_the_reasoning_and_escape_in_the_search_stops_nothing(user, provider):
    provider.script({"events": [{"choices": [{"index": 0, "delta": {"reasoning_content": "Hm."}}]}], "stall": True})
    await user.open()
    await user.type("Think.")
    await expect(user.log.get_by_text("Reasoning")).to_be_visible()
    await user.page.get_by_label("Search threads").press("Escape")
    await user.button("Stop").click()
    await user.wait()
    await user.log.get_by_text("Reasoning").click()
    await expect(user.log).to_contain_text("Hm.")


async def test_a_failed_turn_names_its_cause_and_can_be_retried(user, provider):
    provider.script(failing(429), "Hello.")
    await user.open("hasty")
    await user.say("Hi.")
    await expect(user.log.locator(".notice")).to_contain_text("limit on requests")
    await user.button("Retry").click()
    await expect(user.log).to_contain_text("Hello.")
    await user.wait()
    await expect(user.log.locator("article:visible .parts")).to_have_text(["Hi.", "Hello."])


async def test_a_reload_says_that_it_dropped_the_files_of_an_unsent_message(user):
    await user.open()
    await attach(user, "a.png", "image/png", PIXEL)
    await user.page.route("**/chat", lambda route: route.abort(), times=1)
    await user.say("Look.")
    await user.page.reload()
    await expect(user.log).to_contain_text("Its files were not kept.")
    await expect(user.button("Retry")).to_have_count(0)


async def test_a_message_that_arrived_after_all_is_not_offered_again(user, shop, provider):
    async def lose_the_reply(route):
        await route.fetch()
        await user.page.route("**/studio/messages*", lambda reading: reading.abort(), times=1)
        await route.abort()

    provider.script("Hello.")
    await user.open()
    await user.page.route("**/chat", lose_the_reply, times=1)
    await user.say("Pay the bill.")
    await user.page.reload()
    await expect(user.log.locator(".parts")).to_have_text(["Pay the bill.", "Hello."])

    later = [{"role": ("user", "assistant")[number % 2], "content": f"Line {number}."} for number in range(60)]
    await shop.memory.append(user.address["thread"], later, resource=user.resource)
    await user.page.reload()
    await expect(user.log).to_contain_text("Line 59.")
    await expect(user.button("Retry")).to_have_count(0)


async def test_deleting_a_thread_stops_its_run_and_leaves_nothing(user, shop, provider):
    provider.script("Hello.", STALLING)
    user.page.on("dialog", lambda dialog: asyncio.ensure_future(dialog.accept()))
    await user.open()
    await user.say("Hi.")
    await user.type("Go.")
    await expect(user.log).to_contain_text("Step one is")
    await user.box.fill("A draft.")
    await user.button("Delete Hi.").click()
    await expect(user.page.get_by_text("No threads yet.")).to_be_visible()
    await eventually(lambda: not provider.answering)
    await user.page.go_back()
    await expect(user.log).to_contain_text("Answers questions about orders")
    await expect(user.box).to_have_value("")
    assert await shop.memory.threads(resource=user.resource) == []


async def test_the_escape_that_closes_an_input_method_stops_nothing(user, shop, provider):
    provider.script(calling(("search", {"query": "x"})), "Found.")
    shop.may_go_on = False
    await user.open()
    await user.type("Search.")
    await expect(user.status_of("search")).to_have_text("running")
    await user.box.dispatch_event("keydown", {"key": "Escape", "isComposing": True})
    await user.next_frame()
    await expect(user.button("Stop")).to_be_visible()
    shop.may_go_on = True
    await expect(user.log).to_contain_text("Found.")
