"""The studio in headless Chromium. With LEGATO_SCREENSHOTS=folder, it leaves pictures there."""

import base64
import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support import missing
from tests.support.provider import calling, eventually
from tests.support.serving import serving, shop

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
REFUND = calling(("refund", {"order": "A17", "amount": 40}), text="A refund needs your approval.")
FORECAST = """It is **21 °C** in Oslo, so the parcel is in no danger of frost.

| Order | Status |
|---|---|
| A17 | shipped on Monday |

- Track it with `A17-NO`
- Or read [the returns policy](https://example.com/returns)"""


@pytest.fixture
async def page():
    chromium = shutil.which("chromium") or missing("Chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page, errors = await browser.new_page(viewport={"width": 1280, "height": 760}), []
        page.on("pageerror", lambda error: errors.append(error))
        expect.set_options(timeout=20_000)
        yield page
        await browser.close()
        assert not errors


async def send(page, text):
    await expect(page.get_by_role("button", name="Send")).to_be_visible()
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def picture(page, name):
    if folder := os.environ.get("LEGATO_SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png")


async def test_send_approve_reload_and_continue(page, provider, tmp_path):
    noted = ("updateWorkingMemory", {"memory": "- Name: Ada\n- Location: Oslo"})
    provider.script(
        calling(("weather", {"city": "Oslo"}), noted), FORECAST, REFUND, "Refunded.", REFUND, "Left as it is."
    )
    app, refunds = shop(provider, tmp_path)
    with serving(app) as served:
        await page.goto(served.url)
        await expect(page.locator("#working")).to_be_visible()
        await send(page, "I'm Ada. Will my parcel freeze in Oslo?")
        await expect(page.locator("article td").first).to_have_text("A17")
        await expect(page.locator("#working")).to_contain_text("Name: Ada")
        await send(page, "Refund it anyway, please.")
        await expect(page.get_by_role("button", name="Approve")).to_be_focused()
        await picture(page, "studio")
        await page.get_by_text("Request to").first.click()
        await expect(page.locator(".run pre").first).to_contain_text('"model": "gpt-4o-mini"')
        await page.reload()
        await page.get_by_role("button", name="Approve").press("Enter")
        await expect(page.get_by_role("log")).to_contain_text("Refunded.")
        await send(page, "Again.")
        await page.get_by_role("button", name="Deny").click()
        await expect(page.get_by_role("log")).to_contain_text("Left as it is.")
        assert (refunds, "freeze" in provider.sent(3)) == ([40], True)
        await page.set_viewport_size({"width": 375, "height": 700})
        await page.get_by_label("Switch between").click()
        await picture(page, "phone")
        assert await page.evaluate("document.documentElement.scrollWidth") == 375
        await page.get_by_role("button", name="Threads").click()
        await page.get_by_role("button", name="New thread").click()
        await expect(page.locator("article")).to_have_count(0)
        await page.goto(f"{served.url}/docs")
        await expect(page.get_by_text("POST /api/agents/{agent_id}/generate-legacy")).to_be_visible()


async def test_signed_in_it_shows_steps_and_a_refused_approval_can_be_given_again(page, provider, tmp_path):
    provider.script(REFUND, "Refunded.")
    with serving(shop(provider, tmp_path, authenticate=lambda _: "ada")[0]) as served:
        await page.goto(served.url)
        await expect(page.locator("#working")).to_be_visible()
        await send(page, "Refund it.")
        await expect(page.locator(".run")).to_contain_text("Step 1")
        await expect(page.get_by_role("button", name="Approve")).to_be_focused()
        await page.route("**/chat", lambda route: route.fulfill(status=429, json={"error": "Busy."}), times=1)
        await page.get_by_role("button", name="Approve").click()
        await expect(page.get_by_role("alert")).to_have_text("Busy.")
        await page.get_by_role("button", name="Approve").click()
        await expect(page.get_by_role("log")).to_contain_text("Refunded.")
        await expect(page.get_by_text("Request to")).to_have_count(0)


async def test_a_token_an_image_stopping_and_markup_that_stays_text(page, provider, tmp_path):
    attack = f"<script>window.ran=1</script><img src=x onerror='window.ran=1'> ![a]({provider.url}/a.png) [b](javascript:ran=1)"
    provider.script(
        {"chunks": ["Step one is", " never"], "cut": 1, "stall": True}, calling(("weather", {"city": attack})), attack
    )
    with serving(shop(provider, tmp_path, token="open-sesame")[0]) as served:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        await page.goto(f"{served.url}/#agent=plain")
        await page.get_by_label("Token").fill("open-sesame")
        await page.keyboard.press("Enter")
        await expect(page.locator("#no-memory")).to_be_visible()
        await page.locator("#files").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": PIXEL})
        await expect(page.locator("#attached img")).to_have_count(1)
        await send(page, "Look.")
        await expect(page.get_by_role("log")).to_contain_text("Step one is")
        await page.get_by_role("button", name="Stop").click()
        await eventually(lambda: not provider.answering)
        await send(page, attack)
        await expect(page.locator("article.assistant").last).to_contain_text("[a: not loaded]")
        assert ("image_url" in provider.sent(), "Step one is" in provider.sent()) == (True, True)
        assert await page.evaluate("[window.ran, document.querySelectorAll('article img, article script').length]") == [
            None,
            1,
        ]
        assert await page.locator("article a[href^=javascript]").count() == 0
        assert all(url.startswith((served.url, "data:")) for url in requested)
