"""Tools that stay out of the prompt until a search finds them."""

import zlib

import pytest

from legato import Agent, Approve, Memory, ProviderTool, Tool, ToolSearch, tool
from legato.errors import ConfigError
from legato.testing import ScriptedModel, call
from legato.tools.searchable import MAX_FOUND

THREAD = {"thread": "t", "resource": "r"}


def embed(texts):
    vectors = [[0.0] * 64 for _ in texts]
    for vector, text in zip(vectors, texts, strict=True):
        for word in text.lower().replace(".", "").split():
            vector[zlib.crc32(word.encode()) % 64] += 1
    return vectors


def get_weather(city: str) -> str:
    """Tell the weather in a city."""
    return "sunny"


@tool(requires_approval=True)
def send_mail(to: str) -> str:
    """Send a letter."""
    return "sent"


def search_of(*tools, limit=1):
    others = [Tool(name=f"other{number}", description=f"Do thing{number}.", execute=lambda: "") for number in range(20)]
    return ToolSearch([get_weather, send_mail, *others, *tools], limit=limit, embedder=embed)


def offered(request):
    return [each.name for each in request.tools]


def find(query):
    return call("search_tools", query=query)


async def test_a_tool_can_be_called_only_after_it_is_found():
    weather = call("get_weather", city="Oslo")
    model = ScriptedModel([weather, [find("weather"), weather], weather, "Sunny."])
    result = await Agent(model=model, tool_search=search_of()).generate("Weather?")
    assert [offered(request) for request in model.requests[1:3]] == [["search_tools"], ["search_tools", "get_weather"]]
    assert [each.is_error for each in result.tool_results] == [True, False, True, False]


async def test_find_gives_the_tools_and_prefers_one_that_is_named():
    search = search_of()
    assert await search.find("send a letter") == [send_mail]
    assert (await search.find("the weather in a city with send_mail", limit=3))[0] is send_mail
    assert await search.find("  ") == []


@pytest.mark.parametrize("has_thread", [False, True])
async def test_a_found_tool_is_approved_by_another_agent_object(has_thread, tmp_path):
    def build(*replies):
        memory = Memory(f"sqlite:///{tmp_path}/m.db") if has_thread else None
        hooks = {"before_tool_call": lambda event: hooked.append(event.tool_name)}
        return Agent(model=ScriptedModel(replies), tool_search=search_of(), memory=memory, hooks=hooks)

    hooked = []
    options = {"memory": THREAD} if has_thread else {}
    paused = await build(find("letter"), call("send_mail", to="ada")).generate("Write.", **options)
    decisions = {paused.pending_tool_calls[0].tool_call_id: Approve()}
    done = await build("Sent.").resume(decisions, **(options or {"state": paused.state}))
    assert (done.messages[0].tool_results[0].output, hooked) == ("sent", ["search_tools", "send_mail"])


async def test_a_found_tool_outlasts_the_history(new_memory):
    model = ScriptedModel([find("weather"), *["Yes."] * 4])
    agent = Agent(model=model, tool_search=search_of(), memory=new_memory(last_messages=2))
    for _ in range(3):
        await agent.generate("Hi", memory=THREAD)
    assert offered(model.requests[-1]) == ["search_tools", "get_weather"]
    await agent.generate("Hi", memory={"thread": "other", "resource": "r"})
    assert offered(model.requests[-1]) == ["search_tools"]


async def test_active_tools_narrows_what_is_found_and_offered():
    model = ScriptedModel([find("weather"), "No.", "No."])
    agent = Agent(model=model, tool_search=search_of(limit=5))
    result = await agent.generate("Hi", active_tools=["search_tools", "send_mail"])
    assert result.tool_results[0].output == {"tools": ["send_mail"]}
    await agent.generate(["Hi", *result.messages, "Again"], active_tools=["search_tools"])
    assert offered(model.requests[-1]) == ["search_tools"]


async def test_each_user_searches_the_tools_of_their_own_context():
    search = ToolSearch(lambda context: [send_mail] if context == "admin" else [get_weather], embedder=embed)
    model = ScriptedModel([find("letter"), "Yes.", "No."])
    agent = Agent(model=model, tool_search=search)
    result = await agent.generate("Hi", request_context="admin")
    await agent.generate(["Hi", *result.messages, "Again"], request_context="guest")
    assert [offered(request) for request in model.requests[1:]] == [["search_tools", "send_mail"], ["search_tools"]]


async def test_the_tools_found_first_give_way():
    many = [Tool(name=f"tool_{number}", execute=lambda: "") for number in range(MAX_FOUND + 1)]
    model = ScriptedModel([[find(each.name) for each in many[:-1]], find(many[-1].name), "Done."])
    await Agent(model=model, tool_search=search_of(*many)).generate("Hi")
    assert offered(model.requests[-1])[1:] == [each.name for each in many[1:]]


async def test_words_are_searched_while_the_embedder_is_down():
    def broken(texts):
        raise ConnectionError

    search = ToolSearch([get_weather, send_mail], embedder=broken)
    result = await Agent(model=ScriptedModel([find("weather"), "Ok."]), tool_search=search).generate("Hi")
    assert (result.tool_results[0].output, "embedder" in result.warnings[0]) == ({"tools": ["get_weather"]}, True)


async def test_bad_tools_are_refused():
    with pytest.raises(ConfigError, match="provider's own"):
        search_of(ProviderTool("openai", {"type": "web_search"}))
    with pytest.raises(ConfigError, match="Two tools are named 'send_mail'"):
        await Agent(model=ScriptedModel([]), tools={"send_mail": get_weather}, tool_search=search_of()).generate("Hi")
