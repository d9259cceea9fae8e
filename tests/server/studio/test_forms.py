"""A form sends what it shows, says why it was refused, and keeps what was typed, but no secret, through a reload."""

from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Literal

import pytest
from playwright.async_api import expect
from pydantic import BaseModel, SecretStr

from legato.processors import PIIDetector
from legato.server import create_app
from legato.workflows import StepContext, Workflow, step
from tests.server.studio.shop import IN_THE_BROWSER
from tests.server.studio.test_approvals import REFUND
from tests.server.studio.test_workflows import showing
from tests.support.provider import calling
from tests.support.serving import serving

pytestmark = IN_THE_BROWSER


class Address(BaseModel):
    town: str
    floor: int = 0


class Delivery(BaseModel):
    at: datetime = datetime(2030, 1, 2, 3, 4, 5, 6, tzinfo=UTC)
    naive: datetime = datetime(2030, 1, 2, 3, 4, 5)
    opens: time = time(3, 4, 5)
    urgent: bool | None = True
    notes: list[str] = []
    prices: list[Decimal] = []
    colours: list[Literal["red", "blue"]] = ["red"]
    stops: list[Address] = []
    home: Address = Address(town="Rome", floor=7)
    office: Address | None = Address(town="Oslo")


class Lock(BaseModel):
    combination: SecretStr


class Login(BaseModel):
    user: str
    remember: bool
    address: Address | None = None
    api_key: str = ""
    phrase: SecretStr | None = None
    locks: list[Lock] = []
    headers: dict[str, str] = {}


@step(resume_schema=Login)
def log_in(site: str, context: StepContext) -> str:
    return f"{context.resume_data.user} is in." if context.is_resumed else context.suspend(site)


async def stored(user):
    return await user.page.evaluate("JSON.stringify({ ...sessionStorage, ...localStorage })")


async def fill(user, texts):
    for label, text in texts.items():
        await user.page.get_by_label(label).fill(text)


async def test_defaults_are_shown_and_sent_as_they_are_unless_they_are_changed(user):
    deliveries = []

    def deliver(delivery: Delivery) -> None:
        deliveries.append(delivery)

    with showing(user, Workflow("deliveries").then(deliver)):
        await user.visit(view="workflows")
        await expect(user.page.get_by_label("at (optional)")).to_have_value("2030-01-02T08:49:05")
        await expect(user.page.get_by_role("group", name="home").get_by_label("floor")).to_have_value("7")
        await expect(user.page.get_by_label("stops")).to_have_accessible_description('JSON, such as [{"town":"text"}]')
        await expect(user.page.get_by_label("colours")).to_have_accessible_description("Any of: red, blue.")
        await user.button("Start").click()
        await expect(user.page.locator("#run-status")).to_have_text("success")

        await user.page.get_by_role("link", name="New run").click()
        await fill(user, {"opens": "09:30", "notes": "[urgent] Ring.", "prices": "1.000000000000000001"})
        await user.page.get_by_label("urgent").select_option("")
        await user.page.get_by_label("Give office").uncheck()
        await user.button("Start").click()
        await expect(user.page.locator("#run-status")).to_have_text("success")
    changed = Delivery(
        opens="09:30", notes=["[urgent] Ring."], prices=["1.000000000000000001"], urgent=None, office=None
    )
    assert deliveries == [Delivery(), changed]


async def test_a_start_whose_reply_is_lost_makes_one_run_across_a_reload(user):
    started = []

    def note(text: str) -> None:
        started.append(text)

    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    with showing(user, Workflow("notes").then(note)):
        await user.visit(view="workflows")
        await user.page.get_by_label("Input").fill("Once.")
        await user.page.route("**/start?*", lose_the_reply, times=1)
        await user.button("Start").click()
        await expect(user.page.get_by_role("alert")).to_be_visible()
        await user.page.reload()
        await user.button("Start").click()
        await expect(user.page.locator("#run-status")).to_have_text("success")
    assert started == ["Once."]


@pytest.mark.parametrize("view", ["workflows", "inbox"])
async def test_a_reload_keeps_a_half_typed_answer_without_its_secrets(view, user):
    with showing(user, Workflow("logins").then(log_in)):
        await user.page.request.post(f"{user.url}/api/workflows/logins/start-async?runId=r", data={"inputData": "a"})
        await user.visit(view=view, run="r")
        await user.page.get_by_label("remember").select_option(label="No")
        await user.page.get_by_label("Give address").check()
        await fill(user, {"user": "Ada", "town": "Oslo", "api_key": "hush", "phrase": "hush"})
        await fill(user, {"locks": '[{"combination": "hush', "headers": '{"Authorization": "hush"}'})
        await expect(user.page.get_by_label("phrase")).to_have_attribute("type", "password")
        assert "hush" not in await stored(user)

        await user.page.reload()
        for label, text in {"user": "Ada", "remember": "false", "town": "Oslo", "api_key": ""}.items():
            await expect(user.page.get_by_label(label)).to_have_value(text)
        await user.button("Answer").click()
        await expect(user.button("Answer")).to_have_count(0)
        await user.page.wait_for_function("() => !JSON.stringify(sessionStorage).includes('Ada')")


async def test_a_reload_shows_the_edited_arguments_that_approve_would_send(user, shop, provider):
    provider.script(REFUND, "Refunded.")
    await user.open()
    await user.say("Refund it.")
    await user.button("Edit arguments").click()
    await user.page.get_by_label("Edited arguments").fill('{"order": "A17", "amount": 4}')
    await user.page.reload()
    await expect(user.page.get_by_label("Edited arguments")).to_be_visible()
    await user.button("Approve").click()
    await expect(user.log).to_contain_text("Refunded.")
    assert shop.effects == [("A17", 4)]


async def test_the_next_user_of_a_tab_gets_no_draft(user, shop):
    with serving(shop.app(authenticate=lambda request: request.headers.get("x-user"))) as served:
        user.url = served.url
        await user.page.context.set_extra_http_headers({"x-user": "ada"})
        await user.open("plain")
        await user.box.fill("Private.")
        await user.visit(view="workflows", workflow="returns")
        await user.page.get_by_label("note").fill("Private.")
        await user.page.reload()
        await expect(user.page.get_by_label("note")).to_have_value("Private.")
        await user.page.context.set_extra_http_headers({"x-user": "bob"})
        await user.page.reload()
        await expect(user.page.get_by_label("note")).to_have_value("")
        assert "Private." not in await stored(user)


@pytest.mark.parametrize("has_memory", [True, False])
@pytest.mark.parametrize("refuser", ["agent", "sub-agent", "step"])
async def test_a_guards_refusal_of_edited_arguments_stands_in_the_form(refuser, has_memory, user, shop, provider):
    guards = [PIIDetector(strategy="redact")]
    options = {} if has_memory else {"memory": None}
    clerk = shop.agent("clerk", memory=None, output_processors=guards)
    if refuser == "sub-agent":
        options["agents"] = [clerk]
        provider.script(calling(("agent-clerk", {"prompt": "Refund it."})))
    elif refuser == "step":
        options["workflows"] = [Workflow("assisted").then(clerk)]
        provider.script(calling(("workflow-assisted", {"inputData": "Refund it."})))
    else:
        options["output_processors"] = guards
    provider.script(REFUND, "Refunded.", "Refunded.")
    with serving(create_app(shop.agent("shop", **options))) as served:
        user.url = served.url
        await user.open()
        await user.say("Refund it.")
        await user.button("Edit arguments").click()
        editor = user.page.get_by_label("Edited arguments")
        await editor.fill('{"order": "ada@example.com", "amount": 4}')
        await user.button("Approve").click()
        refusal = user.page.locator(".decision").get_by_role("alert")
        await expect(refusal).to_contain_text("guard")
        await expect(refusal).to_be_in_viewport()
        await user.picture(f"refused-{refuser}-{has_memory}")
        await expect(user.page.get_by_text("output guard")).to_have_count(1)
        await editor.fill('{"order": "B2", "amount": 4}')
        await user.button("Approve").click()
        await expect(user.log).to_contain_text("Refunded.")
    assert shop.effects == [("B2", 4)]
