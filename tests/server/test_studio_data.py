"""What the server gives the studio: safe HTML, and how calls and runs ended."""

import asyncio
from html.parser import HTMLParser

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from legato import Agent, parse_messages, tool
from legato.errors import ModelError
from legato.loop.contracts.pause import Deny
from legato.processors import RegexFilterProcessor
from legato.server.protocols.markdown import LONGEST_MARKDOWN, render_markdown
from legato.testing import ScriptedModel, call
from tests.support import weather

HERE = {"thread": "t", "resource": "ada"}
PIECES = [
    *("[", "]", "(", ")", "![", "<", ">", '"', "`", "```", "\n", " ", "|", "\n|:-|\n", "*", "\\", "&#106;", "[x]: "),
    *("[a](", "![a](", "javascript:x", "/api/agents", "//example.com", "https://example.com/", "data:image/png;x"),
    *("data:text/html,x", "<script>", "<img src=x>", " onerror=x"),
]


class Inspector(HTMLParser):
    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        assert tag not in ("script", "style", "iframe")
        assert attributes.keys() <= {"href", "title", "target", "rel", "src", "alt", "align", "class", "start"}
        assert attributes.get("src", "data:image/").startswith("data:image/")
        assert attributes.get("href", "https://").startswith(("https://", "mailto:"))


@example("[a](data:image/png;x)")
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_markdown_runs_nothing_and_loads_nothing(text):
    Inspector().feed(render_markdown(text))


def test_a_remote_image_in_a_link_leaves_the_link_whole():
    html = render_markdown("[![Build](https://example.com/badge.svg)](https://example.com/ci)")
    assert html.count("<a ") == 1
    assert 'href="https://example.com/ci"' in html
    assert ">[Build: not loaded]</a>" in html


def test_a_very_long_reply_is_shown_whole_as_plain_text():
    assert render_markdown("<*" * LONGEST_MARKDOWN) == f'<p class="verbatim">{"&lt;*" * LONGEST_MARKDOWN}</p>'


@pytest.mark.parametrize("text", ["[1] is a note", '{"cut": "of', '["\ud800"]', "[" * 500 + "]" * 500])
def test_what_cannot_be_indented_as_json_is_read_as_markdown(text):
    assert render_markdown(text).startswith("<p>")


async def endings_of(memory):
    ids = ["", *(message.id for message in await memory.messages("t", resource="ada"))]
    placed = await memory.served.endings_following("t", ids, resource="ada")
    return [(ids.index(after), ending.finish_reason, ending.cause) for after, ending in placed]


@pytest.mark.parametrize("save_per_step", [False, True])
async def test_each_ending_is_stored_in_its_place_and_goes_with_its_message(save_per_step, new_memory):
    memory = new_memory()
    guard = RegexFilterProcessor(rules=["secret"], strategy="block")
    model = ScriptedModel([call("weather", city="Oslo"), ModelError("a secret", retryable=True)])
    options = {"memory": HERE, "max_steps": 1, "max_retries": 0, "save_per_step": save_per_step}
    agent = Agent(model=model, tools=[weather], memory=memory, input_processors=[guard])
    await memory.create_thread("t", resource="ada")
    blocked = await agent.generate("A secret.", **options)
    await agent.generate("Weather?", **options)
    with pytest.raises(ModelError):
        await agent.generate("And now?", **options)

    expected = [(0, "tripwire", blocked.tripwire.processor_id), (3, "max-steps", None), (4, "error", "ModelError")]
    assert await endings_of(memory) == expected
    last = (await memory.messages("t", resource="ada"))[-1]
    assert last.metadata is None
    await memory.delete_messages("t", [last.id], resource="ada")
    await memory.append("t", [last], resource="ada")
    assert await endings_of(memory) == expected[:2]


async def test_a_result_keeps_its_outcome_in_the_store_and_through_json(new_memory):
    @tool(requires_approval=True)
    def pay() -> None:
        """Pay."""

    @tool(timeout=0.01)
    async def slow() -> None:
        """Take long."""
        await asyncio.sleep(60)

    model = ScriptedModel([[call("weather", town="Oslo"), call("slow"), call("pay")], "Sorry."])
    agent = Agent(model=model, tools=[weather, slow, pay], memory=(memory := new_memory()))
    [waiting] = (await agent.generate("Go.", memory=HERE)).pending_tool_calls
    resumed = await agent.resume({waiting.tool_call_id: Deny()}, memory=HERE)
    stored = await memory.messages("t", resource="ada")
    assert [result.outcome for message in stored for result in message.tool_results] == [None, "unknown", "denied"]
    assert parse_messages(resumed.to_dict()["messages"])[0].tool_results[0].outcome == "denied"
