"""A reload, a deletion or a lost connection in the middle of a chat's run."""

import asyncio

from playwright.async_api import expect

from tests.server.studio.shop import IN_THE_BROWSER
from tests.support.provider import calling, eventually

pytestmark = IN_THE_BROWSER
STALLING = {"chunks": ["Step one is", " never"], "cut": 1, "stall": True}


async def reload_before_the_run_is_stored(user, shop):
    with shop.memory_locked():
        async with user.page.expect_response("**/studio/messages*"):
            await user.page.reload()


async def test_a_message_that_is_on_its_way_survives_a_reload(user, provider):
    provider.script("Hello.")
    await user.open()
    await user.page.route("**/chat", lambda route: None, times=1)  # The request hangs.
    await user.type("A long message.")
    await user.page.reload()
    await expect(user.log.get_by_role("alert")).to_contain_text("Not sent.")
    await user.button("Retry").click()
    await expect(user.log.locator(".parts")).to_have_text(["A long message.", "Hello."])


async def test_after_a_reload_the_page_waits_for_the_reply_that_it_stopped(user, shop, provider):
    provider.script(STALLING)
    await user.open()
    await user.type("Go.")
    await expect(user.log).to_contain_text("Step one is")
    await reload_before_the_run_is_stored(user, shop)
    await expect(user.log.locator(".parts")).to_have_text(["Go.", "Step one is"])
    await expect(user.log.locator(".notice")).to_have_text(["Stopped before the reply was finished."])
    await expect(user.threads).to_have_text(["Go."])


async def test_after_a_reload_the_page_waits_for_the_call_that_it_approved(user, shop, provider):
    provider.script(calling(("refund", {"order": "A17", "amount": 40})))
    shop.may_go_on = False
    await user.open()
    await user.say("Refund it.")
    await user.button("Approve").click()
    await eventually(lambda: shop.effects)
    await reload_before_the_run_is_stored(user, shop)
    await expect(user.status_of("refund")).to_have_text("unknown")


async def test_a_message_that_arrived_after_all_is_not_offered_again(user, shop, provider):
    async def lose_the_reply(route):
        await route.fetch()
        await user.page.route("**/studio/messages*", lambda reading: reading.abort(), times=1)
        await route.abort()

    provider.script("Hello.")
    await user.open()
    await user.page.route("**/chat", lose_the_reply, times=1)
    await user.say("Pay the bill.")
    await expect(user.log.get_by_role("alert")).to_contain_text("Not sent.")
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
