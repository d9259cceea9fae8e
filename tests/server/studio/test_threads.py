"""Threads, resources, the address, and signing in."""

import asyncio

from fastapi import FastAPI
from playwright.async_api import expect

from tests.server.studio.shop import IN_THE_BROWSER
from tests.support.provider import calling
from tests.support.serving import serving

pytestmark = IN_THE_BROWSER


async def switch_resource(user, resource):
    await user.page.get_by_label("Resource").fill(resource)
    await user.page.keyboard.press("Enter")
    await expect(user.box).to_be_focused()


async def test_a_title_holds_nothing_that_a_guard_removed(user, shop, provider):
    provider.script("Noted.")
    await user.open("guarded")
    await user.say("Something forbidden.")
    assert await shop.memory.threads(resource=user.resource) == []
    await user.say("Charge 4111 1111 1111 1111 please.")
    await expect(user.threads).to_contain_text(["Charge"])
    [thread] = await shop.memory.threads(resource=user.resource)
    assert thread.title.startswith("Charge")
    assert "4111" not in thread.title
    await expect(user.log).not_to_contain_text("4111")


async def test_the_address_holds_the_resource_and_a_draft_stays_with_its_thread(user, provider):
    provider.script(calling(("updateWorkingMemory", {"memory": "Name: Ada"})), "Hello, Ada.")
    await user.open()
    await user.say("I am Ada.")
    await user.box.fill("For Ada only.")
    await switch_resource(user, f" {user.resource}-bob ")
    await expect(user.box).to_have_value("")
    await expect(user.page.locator("#working-memory")).to_contain_text("Nothing yet.")
    assert user.address["resource"] == f"{user.resource}-bob"
    await user.page.go_back()
    await user.page.reload()
    await expect(user.log).to_contain_text("Hello, Ada.")
    await expect(user.page.locator("#working-memory")).to_contain_text("Name: Ada")
    await expect(user.page.get_by_label("Resource")).to_have_value(user.resource)
    await expect(user.box).to_have_value("For Ada only.")


async def test_an_address_that_names_nothing_says_so(user, shop):
    await shop.memory.create_thread(user.resource, resource="someone-else")
    await user.open(thread=user.resource)
    await expect(user.page.get_by_role("main").get_by_role("alert").first).to_contain_text("resource")
    for address, text in [
        ({"agent": "nobody"}, "There is no agent named nobody"),
        ({"view": "runs", "run": "none"}, "no run"),
        ({"view": "workflows", "workflow": "none"}, "There is no workflow named none"),
    ]:
        await user.visit(**address)
        await expect(user.page.get_by_role("main")).to_contain_text(text)


async def test_every_thread_can_be_reached_searched_and_deleted(user, shop):
    for number in range(105):
        await shop.memory.create_thread(f"{user.resource}/{number}", resource=user.resource, title=f"Topic {number}.")
    await user.open()
    for count in (100, 105):
        await user.button("Show more threads").click()
        await expect(user.threads).to_have_count(count)
    await expect(user.threads.last).to_have_text("Topic 0.")
    await user.page.get_by_label("Search threads").fill(" 104. TOPIC")
    await expect(user.threads).to_have_text(["Topic 104."])
    user.page.on("dialog", lambda dialog: asyncio.ensure_future(dialog.accept()))
    await user.button("Delete Topic 104.").click()
    await expect(user.page.get_by_text("No thread has these words")).to_be_visible()


async def test_a_thread_of_5000_messages_is_read_a_page_at_a_time(user, shop, provider):
    messages = [{"role": ("user", "assistant")[number % 2], "content": f"Line {number}."} for number in range(5000)]
    await shop.memory.append(user.resource, messages, resource=user.resource)
    provider.script("Still here.")
    await user.open(thread=user.resource)
    await expect(user.log.get_by_text("Line 4999.")).to_be_in_viewport()
    await expect(user.log.locator("article")).to_have_count(50)
    await user.say("More.")
    await expect(user.log.get_by_text("Still here.")).to_be_in_viewport()
    await user.button("Show earlier (4,950 messages)").click()
    lines = [f"Line {number}." for number in range(4902, 5000)]
    await expect(user.log.locator(".parts")).to_have_text([*lines, "More.", "Still here."])
    await expect(user.log.get_by_text("Line 4950.")).to_be_in_viewport()


async def test_a_run_goes_on_while_another_view_is_open(user, shop, provider):
    provider.script(calling(("search", {"query": "x"})), "Found.")
    shop.may_go_on = False
    await user.open()
    await user.type("Search.")
    await expect(user.status_of("search")).to_have_text("running")
    await user.page.get_by_role("link", name="Runs").click()
    await expect(user.page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    shop.may_go_on = True
    await user.page.get_by_role("link", name="Chat").click()
    await expect(user.log).to_contain_text("Found.")


async def test_a_wrong_token_is_refused_clearly_and_signing_out_forgets_the_right_one(user, shop):
    with serving(shop.app(token="open-sesame")) as served:
        await user.page.goto(served.url)
        dialog = user.page.get_by_role("dialog")
        for token, refusal in [("wrong", "refused this token"), ("open-sesame\u201d", "the character \u201d")]:
            await dialog.get_by_label("Token").fill(token)
            await user.page.keyboard.press("Enter")
            await expect(dialog.get_by_role("alert")).to_contain_text(refusal)
        await user.picture("sign-in")
        await user.page.reload()
        await dialog.get_by_label("Token").fill(" Bearer open-sesame ")
        await user.page.keyboard.press("Enter")
        await expect(user.box).to_be_visible()
        await user.page.reload()
        await user.page.evaluate("sessionStorage.cart = 'of the app around the studio'")
        await user.button("Sign out").click()
        await expect(dialog).to_be_visible()
        assert await user.page.evaluate("Object.keys(sessionStorage)") == ["cart"]


async def test_an_expired_token_loses_nothing_and_an_end_user_sees_no_prompt(user, shop, provider):
    users = {"Bearer first": user.resource}
    provider.script("Hello.")
    with serving(shop.app(authenticate=lambda request: users.get(request.headers.get("authorization")))) as served:
        await user.page.goto(served.url)
        await user.page.get_by_label("Token").fill("first")
        await user.page.keyboard.press("Enter")
        await expect(user.page.get_by_text("No threads yet.")).to_be_visible()
        await expect(user.page.get_by_label("Resource")).to_be_hidden()
        users["Bearer second"] = users.pop("Bearer first")
        await user.box.fill("Still mine.")
        await user.box.press("Enter")
        await user.page.get_by_label("Token").fill("second")
        await user.page.keyboard.press("Enter")
        await user.button("Retry").click()
        await expect(user.log.locator(".parts")).to_have_text(["Still mine.", "Hello."])
        await expect(user.log.locator(".steps")).to_have_count(0)
        await expect(user.page.get_by_role("link", name="Runs")).to_be_hidden()
        await user.page.evaluate("location.hash = 'view=runs'")
        await expect(user.page.get_by_text("Runs are not shown to end users")).to_be_visible()
        await shop.log.flush()
        [record] = await shop.log.runs(resource=user.resource)
        for route in ("run", "span"):
            url = f"{served.url}/api/studio/{route}?run={record.key}&number=1"
            reply = await user.page.request.get(url, headers={"authorization": "Bearer second"})
            assert reply.status == 404
        url = f"{served.url}/api/studio/messages?agent=shop&thread=t&resource=someone-else"
        assert (await user.page.request.get(url, headers={"authorization": "Bearer second"})).status == 403


async def test_a_late_refusal_of_the_old_token_does_not_ask_for_the_new_one_again(user, shop):
    users = {"Bearer first": user.resource}
    with serving(shop.app(authenticate=lambda request: users.get(request.headers.get("authorization")))) as served:
        await user.page.goto(served.url)
        await user.page.get_by_label("Token").fill("first")
        await user.page.keyboard.press("Enter")
        await expect(user.page.get_by_text("No threads yet.")).to_be_visible()
        held = asyncio.Queue()
        await user.page.route(lambda url: "/api/agents/" in url, held.put, times=1)
        await user.box.fill("Still mine.")
        await user.box.press("Enter")
        slow_request = await held.get()
        users["Bearer second"] = users.pop("Bearer first")
        await user.page.evaluate("dispatchEvent(new Event('focus'))")
        await user.page.get_by_label("Token").fill("second")
        await user.page.keyboard.press("Enter")
        await expect(user.page.get_by_label("Token")).to_be_hidden()
        await slow_request.continue_()
        await expect(user.button("Retry")).to_be_visible()
        await expect(user.page.get_by_label("Token")).to_be_hidden()


async def test_another_user_who_signs_in_sees_none_of_the_conversation(user, shop, provider):
    users = {"Bearer first": user.resource, "Bearer second": "someone-else"}
    provider.script("Hello.")
    with serving(shop.app(authenticate=lambda request: users.get(request.headers.get("authorization")))) as served:
        await user.page.goto(f"{served.url}/#agent=plain")
        await user.page.get_by_label("Token").fill("first")
        await user.page.keyboard.press("Enter")
        await user.say("Private.")
        del users["Bearer first"]
        await user.page.evaluate("dispatchEvent(new Event('focus'))")
        await user.page.get_by_label("Token").fill("second")
        await user.page.keyboard.press("Enter")
        await expect(user.page.locator(".account")).to_contain_text("someone-else")
        await expect(user.log).not_to_contain_text("Private.")


async def test_it_works_mounted_and_outlasts_a_server_that_goes_away(user, shop, provider):
    outer = FastAPI()
    outer.mount("/ai", shop.app())
    provider.script({"chunks": ["Half a", " reply"], "cut": 1, "stall": True})
    with serving(outer) as served:
        user.url = f"{served.url}/ai"
        await user.open()
        await user.type("Hello.")
        await expect(user.log).to_contain_text("Half a")
        await user.box.fill("A draft.")
    await user.wait()
    await expect(user.log.locator(".parts")).to_have_text(["Hello.", "Half a"])
    await expect(user.log.locator(".notice.bad")).to_be_visible()
    await expect(user.box).to_have_value("A draft.")
