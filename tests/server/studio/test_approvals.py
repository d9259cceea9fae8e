"""Nothing runs that the user did not mean to approve, and each call is labelled with what became of it."""

import pytest
from playwright.async_api import expect

from tests.server.studio.shop import IN_THE_BROWSER, User
from tests.support.provider import calling, eventually
from tests.support.serving import serving

pytestmark = IN_THE_BROWSER
REFUND = calling(("refund", {"order": "A17", "amount": 40}), text="A refund needs your approval.")
TWO_REFUNDS = calling(("refund", {"order": "A", "amount": 1}), ("refund", {"order": "B", "amount": 2}))
with_and_without_memory = pytest.mark.parametrize("agent", ["shop", "plain"])


async def test_typing_while_an_approval_arrives_approves_nothing(user, shop, provider):
    async def when_the_user_types(_):
        await shop.held_up()
        return REFUND

    shop.may_go_on = False
    provider.script(when_the_user_types, "Left as it is.")
    await user.open()
    await user.type("Refund it.")
    await user.page.keyboard.type("no,")
    shop.may_go_on = True
    await expect(user.button("Approve")).to_be_enabled()
    await user.page.keyboard.type(" do not refund")
    await expect(user.box).to_have_value("no, do not refund")
    await user.page.keyboard.press("Enter")
    await expect(user.log).to_contain_text("Left as it is.")
    await expect(user.status_of("refund")).to_have_text("denied")
    assert shop.effects == []


@with_and_without_memory
@pytest.mark.parametrize("twice", ["Enter", "click"])
async def test_approving_twice_over_approves_one_call(twice, agent, user, shop, provider):
    provider.script(TWO_REFUNDS, "One refunded.")
    await user.open(agent)
    await user.say("Refund both.")
    await user.box.fill("A draft.")
    if twice == "Enter":
        await user.button("Approve").first.press("Enter")
        await user.page.keyboard.press("Enter")
    else:
        await user.button("Approve").first.dblclick(delay=120)
    await expect(user.status_of("refund")).to_have_text(["done", "needs approval"])
    await user.wait()
    await user.page.keyboard.press("Enter")
    await user.button("Deny").click()
    await expect(user.log).to_contain_text("One refunded.")
    await expect(user.status_of("refund")).to_have_text(["done", "denied"])
    await expect(user.box).to_have_value("A draft.")
    assert shop.effects == [("A", 1)]


async def test_one_answer_of_two_survives_a_reload_and_a_denial_reads_denied(user, shop, provider):
    provider.script(TWO_REFUNDS, "Done.")
    await user.open()
    await user.say("Refund both.")
    await user.page.get_by_label("Reason for denying").first.fill("Too late.")
    await user.button("Deny").first.click()
    await expect(user.status_of("refund")).to_have_text(["denied", "needs approval"])
    await user.wait()
    await user.page.reload()
    await expect(user.status_of("refund")).to_have_text(["denied", "needs approval"])
    await user.button("Approve").click()
    await expect(user.log).to_contain_text("Done.")
    assert shop.effects == [("B", 2)]
    assert "Too late." in provider.sent()


async def test_a_call_approved_in_another_tab_reads_done(user, shop, provider):
    provider.script(REFUND, "Refunded.", "You are welcome.")
    await user.open()
    await user.say("Refund it.")
    other_tab = User(await user.page.context.new_page(), user.url, user.resource)
    await other_tab.page.goto(user.page.url)
    await other_tab.button("Approve").click()
    await expect(other_tab.log).to_contain_text("Refunded.")
    await other_tab.wait()
    await user.say("Thanks.")
    await expect(user.status_of("refund")).to_have_text("done")
    await expect(user.log).to_contain_text("Refunded.")
    assert shop.effects == [("A17", 40)]


@with_and_without_memory
@pytest.mark.parametrize(("tool_finishes", "status"), [(True, "done"), (False, "unknown")])
async def test_approve_stop_and_write(tool_finishes, status, agent, user, shop, provider):
    provider.script(REFUND, *[{"chunks": ["Well", "?"], "cut": 1, "stall": True}] * tool_finishes, "Hello.")
    shop.may_go_on = tool_finishes
    await user.open(agent)
    await user.say("Refund it.")
    await user.button("Approve").click()
    await eventually(lambda: shop.effects)
    await expect(user.log).to_contain_text("Well" if tool_finishes else "running")
    await user.button("Stop").click()
    await user.say("Hi.")
    await expect(user.log).to_contain_text("Hello.")
    await expect(user.status_of("refund")).to_have_text(status)
    assert "denied" not in provider.sent()


async def test_a_tool_that_fails_reads_failed(user, provider):
    provider.script(calling(("weather", {"town": "Oslo"})), "Sorry.")
    await user.open()
    await user.say("Weather?")
    await user.page.reload()
    await expect(user.status_of("weather")).to_have_text("failed")


@with_and_without_memory
async def test_an_approval_that_is_not_sent_can_be_given_again_with_its_edits(agent, user, shop, provider):
    provider.script(REFUND, "Refunded.")
    await user.open(agent)
    await user.say("Refund it.")
    await user.button("Edit arguments").click()
    editor = user.page.get_by_label("Edited arguments")
    for arguments, complaint in [("{order", "not JSON"), ('{"order": "A17", "amount": "lots"}', "were refused")]:
        await editor.fill(arguments)
        await user.button("Approve").click()
        await expect(user.page.get_by_role("alert")).to_contain_text(complaint)

    await editor.fill('{"order": "A17", "amount": 25}')
    await user.page.context.set_offline(True)
    await user.button("Approve").click()
    refusal = user.page.get_by_role("alert").filter(has_text="Not sent.")  # The thread list may show an alert too.
    await expect(refusal).to_have_text("Not sent. The server cannot be reached.")
    await user.page.context.set_offline(False)
    await user.button("Approve").click()
    await expect(user.log).to_contain_text("Refunded.")
    await expect(user.page.get_by_role("group", name="Call of refund")).to_contain_text('"amount":25')
    assert shop.effects == [("A17", 25)]


@with_and_without_memory
async def test_a_64_bit_id_is_shown_and_approved_with_every_digit(agent, user, shop, provider):
    order = 2**63 - 25
    provider.script(calling(("refund", {"order": order, "amount": 1})), "Refunded.")
    await user.open(agent)
    await user.say("Refund it.")
    await expect(user.log.locator("pre")).to_contain_text(str(order))
    await user.button("Approve").click()
    await expect(user.log).to_contain_text("Refunded.")
    assert shop.effects == [(order, 1)]


async def test_another_agent_neither_lists_a_thread_nor_offers_its_approval(user, provider):
    provider.script(REFUND)
    await user.open()
    await user.say("Refund it.")
    await expect(user.threads).to_have_text(["Refund it."])
    await user.visit(**user.address | {"agent": "other"})
    await expect(user.page.get_by_text("This thread belongs to the agent shop.")).to_be_visible()
    await expect(user.page.get_by_text("No threads yet.")).to_be_visible()
    await expect(user.button("Approve")).to_have_count(0)
    await expect(user.box).to_be_hidden()
    await user.page.get_by_role("link", name="Continue with shop").click()
    await expect(user.button("Approve")).to_be_enabled()


@pytest.mark.parametrize("agent", ["manager", "plain-manager"])
async def test_a_sub_agents_call_and_a_workflows_question_are_answered_in_the_chat(agent, user, shop, provider):
    provider.script(calling(("agent-clerk", {"prompt": "Refund it."})), REFUND, "Refunded.")
    provider.script(calling(("w", "workflow-returns", {"id": "A17", "amounts": [5]})), "All done.", "Bye.")
    await user.open(agent)
    await user.say("Handle it.")
    await expect(user.status_of("agent-clerk")).to_have_text("paused")
    await user.button("Approve").click()
    await user.page.get_by_role("combobox", name="Answer").select_option(label="Yes")
    await expect(user.log.locator(".sub-agent .ending")).to_have_text("30 tokens")
    await user.picture(f"question-{agent}")
    await user.button("Answer").click()
    await expect(user.log).to_contain_text("All done.")
    await user.wait()
    await expect(user.log.locator(".badge:visible:not(.good)")).to_have_count(0)
    await user.say("Thanks.")
    await expect(user.log).to_contain_text("Bye.")
    assert "a voucher for 5" in provider.sent()
    assert shop.effects == [("A17", 40)]


async def test_a_denial_without_a_thread_stays_proven_for_an_end_user(user, shop, provider):
    provider.script(calling(("refund", {"order": "A", "amount": 5})), "Not refunded.", "You denied it.")
    with serving(shop.app(authenticate=lambda _: "ada")) as served:
        user.url = served.url
        await user.open("plain")
        await user.say("Refund it.")
        await user.button("Deny").click()
        await expect(user.log).to_contain_text("Not refunded.")
        await user.wait()
        await user.say("Why not?")
        await expect(user.log).to_contain_text("You denied it.")
    assert "tool" in [message["role"] for message in provider.requests[-1]["messages"]]
