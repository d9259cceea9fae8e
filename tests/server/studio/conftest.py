"""One browser and one server for all of the studio's tests. With LEGATO_SCREENSHOTS=folder, they leave pictures."""

import os
import shutil
from uuid import uuid4

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.server.studio.shop import Shop, User
from tests.support import missing
from tests.support.serving import serving


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def browser():
    chromium = shutil.which("chromium") or missing("Chromium")
    expect.set_options(timeout=int(os.environ.get("LEGATO_PAGE_TIMEOUT", 20_000)))
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=chromium)
        yield launched
        await launched.close()


@pytest.fixture(scope="package")
def served_shop(running_provider, tmp_path_factory):
    shop = Shop(running_provider, tmp_path_factory.mktemp("studio"))
    with serving(shop.app()) as served:
        shop.url = served.url
        yield shop


@pytest.fixture
def shop(served_shop, provider):
    served_shop.effects.clear()
    yield served_shop
    served_shop.may_go_on = True


@pytest_asyncio.fixture(loop_scope="session")
async def user(browser, shop):
    """The page may throw no error, break no rule of its content security policy, and ask no other host for anything."""
    context = await browser.new_context(
        viewport={"width": 1280, "height": 800},
        permissions=["clipboard-read", "clipboard-write"],
        timezone_id="Asia/Kathmandu",
    )
    context.set_default_timeout(int(os.environ.get("LEGATO_PAGE_TIMEOUT", 30_000)))
    faults = []
    context.on("weberror", lambda thrown: faults.append(thrown.error))
    context.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    context.on("request", lambda request: request.url.startswith(shop.provider.url) and faults.append(request.url))
    yield User(await context.new_page(), shop.url, f"user-{uuid4().hex[:6]}")
    await context.close()
    assert not faults
