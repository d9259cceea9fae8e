"""The API page."""

import asyncio
import json
import os
import shutil
import subprocess

from playwright.async_api import expect

from tests.server.studio.shop import IN_THE_BROWSER
from tests.support import missing
from tests.support.serving import serving

pytestmark = IN_THE_BROWSER


async def test_the_request_that_it_offers_works_as_copied(user, shop, provider):
    if not shutil.which("curl"):
        missing("curl")
    provider.script("Hello.")
    with serving(shop.app(token="open-sesame")) as served:
        await user.page.goto(served.url)
        await user.page.get_by_label("Token").fill("open-sesame")
        await user.page.keyboard.press("Enter")
        await user.page.get_by_role("link", name="API").click()
        await user.page.get_by_text("/api/agents/{agent_id}/generate", exact=True).click()
        await expect(user.page.locator(".reply")).to_contain_text("finishReason")
        await user.button("Copy").click()
        await expect(user.button("Copied")).to_be_visible()
        command = await user.page.evaluate("navigator.clipboard.readText()")
        await user.button("Sign out").click()
        await expect(user.page.get_by_label("Token")).to_be_visible()
        environment = {"PATH": os.environ["PATH"], "LEGATO_TOKEN": "open-sesame"}
        printed = await asyncio.to_thread(subprocess.check_output, ["sh", "-c", command], env=environment)
    assert "open-sesame" not in command
    assert json.loads(printed)["text"] == "Hello."


async def test_it_has_the_tabs_of_the_studio(user):
    tabs = user.page.get_by_role("navigation", name="Views").get_by_role("link")
    await user.open()
    labels = await tabs.all_inner_texts()
    await user.page.get_by_role("link", name="API").click()
    await expect(user.page.get_by_role("heading", name="API", exact=True)).to_be_visible()
    await expect(tabs).to_have_text(labels)
    await user.page.get_by_role("link", name="Evaluations").click()
    await expect(user.page.get_by_role("heading", name="Evaluations")).to_be_visible()
