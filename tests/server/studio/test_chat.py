"""What the chat shows of a reply, and what it does with a message that gets none."""

import base64

import pytest
from playwright.async_api import expect
from pydantic import BaseModel

from legato import Agent, Tool, get_model, tool
from legato.errors import ModelError
from legato.models.local.weights import gguf_path
from legato.server import create_app
from tests.server.studio.shop import IN_THE_BROWSER
from tests.support import missing
from tests.support.provider import calling, eventually, failing
from tests.support.serving import serving

pytestmark = IN_THE_BROWSER
with_and_without_memory = pytest.mark.parametrize("agent", ["shop", "plain"])
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
STALLING = {"chunks": ["Step one is", " never"], "cut": 1, "stall": True}
MARKDOWN = r"""1. Run this:

   ```python
   one = 1

   two = 2
   ```

2. Then ***both*** of these:

   - loose

   - nested

| Pipe | Link |
|:--|--:|
| a \| b | [Java](https://example.com/Java_(island)) |
"""


class Query(BaseModel):
    sql: str
    id: int


async def attach(user, name, media_type, content):
    await user.page.locator("input[type=file]").set_input_files(
        {"name": name, "mimeType": media_type, "buffer": content}
    )
    await expect(user.button(f"Remove {name}")).to_be_visible()


@with_and_without_memory
async def test_commonmark_with_tables_and_code_to_copy(agent, user, provider):
    provider.script({"chunks": MARKDOWN.splitlines(keepends=True)})
    await user.open(agent)
    await user.say("How?")
    await expect(user.log.locator("td")).to_have_text(["a | b", "Java"])
    await expect(user.log.locator("td a")).to_have_attribute("href", "https://example.com/Java_(island)")
    await expect(user.log.locator("td").last).to_have_css("text-align", "-webkit-right")
    await expect(user.log.locator("ol > li")).to_have_count(2)
    await expect(user.log.locator("ol ul > li")).to_have_text(["loose", "nested"])
    await expect(user.log.locator("em strong")).to_have_text("both")
    await user.button("Copy").click()
    await expect(user.button("Copied")).to_be_visible()
    assert await user.page.evaluate("navigator.clipboard.readText()") == "one = 1\n\ntwo = 2"


@pytest.mark.parametrize("has_memory", [True, False])
async def test_a_structured_answer_is_shown_once_with_every_character(has_memory, user, shop, provider):
    answer = r'{ "sql": "SELECT 2*3*4 AS \"<n>\"", "id": 9007199254740993 }'
    provider.script(answer)
    options = {"structured_output": {"schema": Query}}
    agent = shop.agent("analyst", default_options=options, memory=shop.memory if has_memory else None)
    with serving(create_app(agent)) as served:
        user.url = served.url
        await user.open("analyst")
        await user.say("How many?")
        await expect(user.log.locator(".markdown pre")).to_have_text(answer)
        await expect(user.log.locator("pre")).to_have_count(1)


async def test_markup_stays_text_in_the_chat_and_in_the_log(user, provider):
    markup = f"<script>ran=1</script><img src=x onerror='ran=1'> ![a]({provider.url}/a.png) [b](javascript:ran=1)"
    provider.script(calling(("weather", {"city": markup}), ("updateWorkingMemory", {"memory": markup})), markup)
    await user.open()
    await user.say(markup)
    await user.log.locator("summary").first.click()
    await expect(user.log.get_by_role("link", name="[a: not loaded]")).to_be_visible()
    await expect(user.page.locator("#working-memory pre")).to_have_text(markup)
    made_from_markup = user.page.locator("body img, body script, a[href^=javascript]")
    await expect(made_from_markup).to_have_count(0)
    await user.page.get_by_role("link", name="View run").click()
    await user.page.get_by_role("button", name="model").last.click()
    await expect(user.page.locator("[data-role=reply]")).to_contain_text(markup)
    await expect(made_from_markup).to_have_count(0)
    assert await user.page.evaluate("window.ran") is None


async def test_working_memory_is_shown_as_stored(user, provider):
    provider.script(calling(("updateWorkingMemory", {"memory": "- Size: 2*3*4"})), "Noted.")
    await user.open()
    await user.say("Remember the size.")
    await expect(user.page.locator("#working-memory pre")).to_have_text("- Size: 2*3*4")


@pytest.mark.parametrize(
    ("agent", "reply", "notice"),
    [
        ("hasty", STALLING | {"stall": False}, "The run failed"),
        ("hasty", failing(503), "The run failed"),
        ("shop", {"text": "It was", "finish": "length"}, "cut off at a token limit"),
        ("shop", {"text": "No.", "finish": "refusal"}, "The model refused"),
        ("hasty", calling(("weather", {"city": "Oslo"})), "limit of steps"),
        ("guarded", "This is forbidden.", "blocked this turn"),
        ("shop", STALLING, "Stopped before"),
    ],
)
async def test_the_chat_says_how_a_turn_ended_also_later(agent, reply, notice, user, provider):
    await user.open(agent)
    if agent == "guarded":  # A blocked first turn leaves no thread to keep its ending.
        provider.script("Hello.")
        await user.type("Hi.")
        await user.wait()
    provider.script(reply)
    await user.type("Go.")
    if reply is STALLING:
        await expect(user.log).to_contain_text("Step one is")
        await expect(user.page.get_by_text("Nothing has arrived for")).to_be_visible()
        await user.button("Stop").click()
        await eventually(lambda: not provider.answering)
    await user.wait()
    await expect(user.log.locator(".notice:visible")).to_contain_text([notice])
    await user.page.evaluate("sessionStorage.clear()")  # As on another machine: only the server knows.
    await user.page.reload()
    await expect(user.log.locator(".notice:visible")).to_contain_text([notice])
    await expect(user.log.get_by_role("link", name="View run").last).to_be_visible()


@with_and_without_memory
async def test_escape_and_then_enter_at_once_keeps_the_order(agent, user, provider):
    provider.script(STALLING, "Second reply.")
    await user.open(agent)
    await user.type("First.")
    await expect(user.log).to_contain_text("Step one is")
    await user.box.fill("Second.")
    await user.page.keyboard.press("Escape")
    await user.page.keyboard.press("Enter")
    await expect(user.log.locator(".parts")).to_have_text(["First.", "Step one is", "Second.", "Second reply."])
    sent = [message["content"] for message in provider.requests[-1]["messages"] if message["role"] != "system"]
    assert sent == ["First.", "Step one is", "Second."]


async def test_a_double_click_on_send_does_not_stop_the_reply(user, provider):
    provider.script({"chunks": ["One", " two", " three."], "gap": 0.15})
    await user.open()
    await user.box.fill("Count.")
    await user.button("Send").dblclick(delay=80)
    await expect(user.log).to_contain_text("One two three.")
    assert len(provider.requests) == 1


@with_and_without_memory
async def test_a_message_sent_while_offline_is_kept_and_retried(agent, user, provider):
    provider.script("Hello.")
    await user.open(agent)
    await user.page.context.set_offline(True)
    await user.say("Anyone there?")
    await expect(user.log.get_by_role("alert")).to_have_text("Not sent. The server cannot be reached.")
    await user.box.fill("A draft.")
    await user.page.context.set_offline(False)
    await user.page.reload()
    await user.button("Retry").click()
    await expect(user.log.locator(".parts")).to_have_text(["Anyone there?", "Hello."])
    await expect(user.box).to_have_value("A draft.")


@with_and_without_memory
async def test_a_refused_message_is_not_sent_again(agent, user, provider):
    provider.script(failing(400), "Hello.")
    await user.open(agent)
    await attach(user, "scan.tiff", "image/tiff", b"II*\0")
    await user.say("Look.")
    await expect(user.log.get_by_role("alert")).to_contain_text("Not sent.")
    provider.replies[:] = ["Hello."]  # The adapter may have refused the file before the provider could.
    await user.say("Hi.")
    await expect(user.log.locator(".parts")).to_contain_text(["Look.", "Hi.", "Hello."])
    assert "Look." not in provider.sent()
    await user.button("Edit").click()
    await expect(user.box).to_have_value("Look.")
    await expect(user.button("Remove scan.tiff")).to_be_visible()


async def test_without_memory_a_blocked_message_is_not_sent_again(user, provider):
    provider.script("Hello.")
    await user.open("plain")
    await user.say("Something forbidden.")
    await expect(user.log.get_by_role("alert")).to_contain_text("blocked this turn")
    await user.say("Hi.")
    await expect(user.log).to_contain_text("Hello.")
    await user.button("Discard").click()
    await expect(user.log.locator(".parts")).to_have_text(["Hi.", "Hello."])


async def test_an_image_and_a_pdf_reach_the_model(user, provider):
    provider.script("Seen.")
    await user.open()
    await attach(user, "a.png", "image/png", PIXEL)
    await attach(user, "terms.pdf", "application/pdf", b"%PDF-1.4")
    await user.say("Read these.")
    await expect(user.log.locator("img")).to_have_count(1)
    await expect(user.log.get_by_role("link", name="terms.pdf")).to_be_visible()
    assert "data:image/png" in provider.sent()
    assert "data:application/pdf" in provider.sent()


async def test_reasoning_progress_sources_and_the_request_context(user, shop, provider):
    provider.script(calling(("search", {"query": "returns"}), reasoning="The handbook knows."), "Thirty days.")
    shop.may_go_on = False
    await user.open()
    await user.page.get_by_label("Request context").fill("{plan: pro}")
    await user.say("How long?")
    await expect(user.log.get_by_role("alert")).to_contain_text("Request context: this is not JSON")
    await user.page.get_by_label("Request context").fill('{"plan": "pro"}')
    await user.button("Retry").click()
    await expect(user.log).to_contain_text("read 3 of 9 pages")
    shop.may_go_on = True
    await user.wait()
    await user.page.reload()
    await user.log.get_by_text("Reasoning").click()
    await expect(user.log).to_contain_text("The handbook knows.")
    await expect(user.log.get_by_role("link", name="Returns")).to_have_attribute(
        "href", "https://example.com/returns#1"
    )
    assert r"\"plan\":\"pro\"" in provider.sent()


async def test_who_answers_after_a_handoff(user, provider):
    provider.script("At the desk.", calling(("transfer_to_billing", {})), "At billing.")
    await user.open("desk")
    await user.say("Hello.")
    await user.say("My bill.")
    await user.page.reload()
    await expect(user.log.locator("article > .caption:visible, .speaker")).to_have_text(["desk", "desk", "billing"])


async def test_without_a_log_or_memory_steps_short_results_and_client_tools(user, provider):
    @tool(to_model_output=lambda _: "short")
    def report() -> str:
        """A long report."""
        return "lengthy " * 50

    pick = Tool(name="pick", description="The user picks.", parameters={"type": "object", "properties": {}})
    provider.script(calling(("report", {})), "Read.", calling(("p", "pick", {})), "Red it is.")
    with serving(create_app(Agent(name="bare", model=provider.model(), tools=[report, pick]))) as served:
        user.url = served.url
        await user.open("bare")
        await user.say("Report.")
        await user.log.get_by_text("2 steps").click()
        await user.log.get_by_text("Step 1: ").click()
        await expect(user.log.locator(".steps pre")).to_contain_text('"model": "gpt-4o-mini"')
        await user.say("Choose.")
        await user.page.get_by_label("Result", exact=True).fill('"red"')
        await user.button("Send result").click()
        await expect(user.log).to_contain_text("Red it is.")
        assert '"red"' in provider.sent()
        assert "lengthy" not in provider.sent()
        for view, heading in [("Runs", "This server has no run log"), ("Workflows", "This server has no workflows")]:
            await user.page.get_by_role("link", name=view).click()
            await expect(user.page.get_by_role("heading", name=heading)).to_be_visible()


async def test_llama_cpp_streams_through_an_adapter_into_the_page(user, shop):
    import xllamacpp

    try:
        weights = gguf_path("smollm2-135m")
    except ModelError:
        missing("SmolLM2-135M from huggingface.co")
    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel = str(weights), 1024, 1
    params.verbosity, params.ui, params.offline, params.hostnames = 0, False, True, ["127.0.0.1"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    llama = xllamacpp.Server(params)
    model = get_model("openai-chat/smol", base_url=f"{llama.listening_address}/v1", api_key="")
    settings = {"model_settings": {"temperature": 0, "max_output_tokens": 24}}
    with serving(create_app(Agent(name="smol", model=model, run_log=shop.log, default_options=settings))) as served:
        user.url = served.url
        await user.open("smol")
        await user.type("What is the capital of France?")
        await expect(user.log.locator(".markdown")).to_contain_text("Paris", timeout=120_000)
        await user.wait()
        await user.page.get_by_role("link", name="View run").click()
        await user.page.get_by_role("button", name="openai-chat/smol").click()
        await expect(user.page.locator("[data-role=reply]")).to_contain_text("Paris")


async def test_a_long_argument_shows_while_the_model_writes_it(user, provider):
    function = {"name": "search", "arguments": '{"query": "the start of a long'}
    delta = {"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": function}]}
    provider.script({"events": [{"choices": [{"index": 0, "delta": delta}]}], "stall": True})
    await user.open()
    await user.type("Search.")
    await expect(user.log.locator(".tool")).to_contain_text("the start of a long")
    await user.page.keyboard.press("Escape")
    await expect(user.log).to_contain_text("Stopped before")
    await expect(user.log.locator(".tool")).to_have_count(0)
