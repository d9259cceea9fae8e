"""Files in the chat reach the model, or the page says that they will not."""

from playwright.async_api import expect

from tests.server.studio.shop import IN_THE_BROWSER
from tests.server.studio.test_access import check
from tests.server.studio.test_chat import PIXEL, attach
from tests.support.provider import calling, failing

pytestmark = IN_THE_BROWSER
DROP = """(target) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File(['let a = 1;'], 'main.ts', { type: 'video/mp2t' }));
  target.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
}"""


async def test_text_that_is_dropped_on_the_messages_goes_as_text_and_names_its_thread(user, provider):
    provider.script("Read.")
    await user.open()
    await user.log.evaluate(DROP)
    await expect(user.button("Remove main.ts")).to_be_visible()
    await user.button("Send").click()
    await expect(user.threads).to_have_text(["main.ts"])
    assert "let a = 1;" in provider.sent()


async def test_a_long_name_fits_and_a_reload_names_the_files_that_it_dropped(user):
    name = f"{'long' * 40}.png"
    await user.open()
    await attach(user, name, "image/png", PIXEL)
    await check(user, "attachment")
    await user.page.reload()
    warning = user.page.get_by_text(f"Attach again: {name}")
    await expect(warning).to_be_visible()
    await attach(user, name, "image/png", PIXEL)
    await expect(warning).to_have_count(0)


async def test_a_retry_after_a_reload_has_the_image(user, provider):
    provider.script(failing(503), "Seen.")
    await user.open("hasty")
    await attach(user, "a.png", "image/png", PIXEL)
    await user.say("Look.")
    await user.page.reload()
    await user.button("Retry").click()
    await expect(user.log).to_contain_text("Seen.")
    assert provider.sent().count("data:image/png") == 1


async def test_an_image_that_joins_a_run_stays_in_a_conversation_without_memory(user, shop, provider):
    provider.script(calling(("search", {"query": "returns"})), "Seen.", "Still there.")
    shop.may_go_on = False
    await user.open("plain")
    await user.type("Search.")
    await expect(user.log).to_contain_text("read 3 of 9 pages")
    await attach(user, "a.png", "image/png", PIXEL)
    async with user.page.expect_response("**/send-message"):
        await user.button("Send").click()
    shop.may_go_on = True
    await expect(user.log).to_contain_text("Seen.")
    await expect(user.log.locator("img")).to_have_count(1)
    await user.wait()
    await user.say("Again.")
    assert provider.sent().count("data:image/png") == 1
