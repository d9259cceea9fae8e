"""Every view passes axe-core in light and dark, fits a phone, and works by keyboard alone."""

import pytest
from playwright.async_api import expect

from tests.server.studio.shop import IN_THE_BROWSER
from tests.support import ROOT, missing
from tests.support.provider import calling, failing

pytestmark = IN_THE_BROWSER
AXE = ROOT / "tests" / "js" / "node_modules" / "axe-core" / "axe.min.js"
NOTED = ("updateWorkingMemory", {"memory": "- Name: Ada\n- Location: Oslo"})
REFUND = calling(("refund", {"order": "A17", "amount": 40}), text="A refund needs your approval.")
FORECAST = """It is **21 °C** in Oslo, so the parcel is in no danger of frost.

| Order | Status |
|---|---|
| `A17` | shipped on Monday |"""
FIND_FAULTS = """async () => {
  const { violations } = await axe.run({ resultTypes: ['violations'] });
  return violations
    .map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
}"""
FIND_OVERFLOW = """() => [document.documentElement, ...document.querySelectorAll('.outlet, .log, .about, .threads, .composer')]
  .filter((element) => element.scrollWidth > element.clientWidth)
  .map((element) => element.className)"""


async def check(user, view):
    """The view as it stands: wide and light, wide and dark, and on a phone."""
    if not AXE.exists():
        missing("Node.js, and `npm install` in tests/js")
    await user.page.evaluate(AXE.read_text())
    for scheme, width in [("dark", 1280), ("light", 375), ("light", 1280)]:
        await user.page.emulate_media(color_scheme=scheme)
        await user.page.set_viewport_size({"width": width, "height": 800})
        assert await user.page.evaluate(FIND_FAULTS) == [], (view, scheme, width)
        assert await user.page.evaluate(FIND_OVERFLOW) == [], (view, scheme, width)
        await user.picture(f"{view}-{scheme}-{width}")


async def reach(user, target, key="Enter"):
    """Press Tab until the target has the focus, and then a key."""
    await expect(target).to_be_enabled()
    for _ in range(150):
        if await target.evaluate("(element) => element === document.activeElement"):
            return await user.page.keyboard.press(key)
        await user.page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}")


async def write(user, text):
    await reach(user, user.box, "End")
    await user.page.keyboard.type(f"{text}\n")
    await expect(user.log).to_contain_text(text)
    await user.wait()


async def test_the_chat_and_its_runs(user, shop, provider):
    provider.script(failing(503), calling(("weather", {"city": "Oslo"}), NOTED), FORECAST, REFUND, "Refunded.")
    provider.script(failing(400))
    await user.open()
    await write(user, "I'm Ada. Will my parcel freeze in Oslo?")
    await write(user, "Refund it anyway, please.")
    await check(user, "chat")
    await reach(user, user.button("Approve"))
    await expect(user.log).to_contain_text("Refunded.")
    await user.wait()
    await write(user, "This one is refused.")
    await check(user, "unsent")

    await reach(user, user.page.get_by_role("link", name="Runs"))
    await expect(user.page.locator(".plot")).to_have_count(4)
    await reach(user, user.page.get_by_label("Resource"), "End")
    await user.page.keyboard.type(f"{user.resource}\n")
    await expect(user.page.locator("tbody tr")).to_have_count(4)
    await check(user, "runs")
    await reach(user, user.page.locator("tbody a").last)
    await reach(user, user.page.locator("button.span:has(.kind-model)").last)
    await expect(user.page.locator("[data-role=reply]")).to_contain_text("21 °C")
    await check(user, "run")


async def test_the_panels_of_a_phone_and_the_theme(user, provider):
    provider.script("Hello.")
    await user.page.set_viewport_size({"width": 375, "height": 800})
    await user.open()
    await write(user, "Hi.")
    tabs = await user.page.get_by_role("navigation", name="Views").get_by_role("link").all()
    assert len({(await tab.bounding_box())["y"] for tab in tabs}) == 1
    await expect(tabs[-1]).to_be_in_viewport(ratio=0.9)
    await reach(user, user.button("Details"))
    await expect(user.page.get_by_label("Request context")).to_be_visible()
    await check(user, "details")
    await user.page.set_viewport_size({"width": 375, "height": 800})
    await reach(user, user.button("Threads"))
    await expect(user.threads).to_be_visible()
    await user.picture("threads-light-375")
    await reach(user, user.threads)
    await expect(user.log).to_be_visible()
    await reach(user, user.button("Switch between light and dark"))
    await user.page.reload()
    await expect(user.page.locator("html")).to_have_css("color-scheme", "dark")


async def test_workflows(user):
    await user.open()
    await reach(user, user.page.get_by_role("link", name="Workflows"))
    await reach(user, user.page.get_by_label("id", exact=True), "A")
    await reach(user, user.page.get_by_label("amounts"), "5")
    await check(user, "workflow-form")
    await reach(user, user.button("Start"))
    await reach(user, user.page.locator("[data-step=price]"))
    await expect(user.page.locator("#run-status")).to_have_text("suspended")
    await check(user, "workflow")
    await reach(user, user.page.get_by_role("combobox", name="Answer"), "Y")
    await reach(user, user.button("Answer"))
    await expect(user.page.locator("#run-status")).to_have_text("success")


async def test_the_api_page_and_signing_in(user):
    await user.open()
    await reach(user, user.page.get_by_role("link", name="API"))
    await reach(user, user.page.locator("summary", has_text="/generate").first)
    await expect(user.page.locator("pre")).to_contain_text("curl")
    await check(user, "api")
    await user.page.route("**/api/**", lambda route: route.fulfill(status=401, json={"error": "Sign in."}))
    await user.page.goto(user.url)
    await expect(user.page.get_by_label("Token")).to_be_focused()
    await check(user, "sign-in")
