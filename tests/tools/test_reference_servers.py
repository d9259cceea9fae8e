"""The reference MCP servers from npm, at the versions in js/package.json, through each protocol."""

import base64
import itertools
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from legato import Agent, Answer, Approve, Deny, Memory, Tool, ToolSearch
from legato.messages.tokens import text_tokens
from legato.testing import ScriptedModel, call
from legato.tools.mcp import MCPToolset
from tests.knowledge.conftest import WordEmbedder
from tests.support import ROOT, missing
from tests.support.provider import MODELS, calling

PACKAGES = Path(os.environ.get("LEGATO_NODE_MODULES", ROOT / "tests/js/node_modules")) / "@modelcontextprotocol"
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")
BEDROCK = "bedrock/us.anthropic.claude-sonnet-4-6"
# These pause the run, and have a test of their own.
ASKING = {"trigger-elicitation-request", "trigger-url-elicitation"}
# The first prints the server's environment, and the second fetches a URL.
LEFT_OUT = {"get-env", "gzip-file-as-resource"}
# This tool runs only as an MCP task, which Legato does not start. The server's refusal is the result.
REFUSED = {"simulate-research-query"}


def filesystem(folder):
    (folder / "picture.png").write_bytes(PNG)
    (folder / "sound.wav").write_bytes(b"RIFF\x24\0\0\0WAVEfmt " + bytes(40))
    with zipfile.ZipFile(folder / "bundle.zip", "w") as bundle:
        bundle.writestr("a.txt", "a")
    note, here = str(folder / "note.txt"), {"path": str(folder)}
    return [
        ("write_file", {"path": note, "content": "roses"}),
        ("edit_file", {"path": note, "edits": '[{"oldText": "roses", "newText": "tulips"}]'}),
        ("read_file", {"path": note}),
        ("read_text_file", {"path": note}),
        ("read_multiple_files", {"paths": [note]}),
        *[("read_media_file", {"path": str(folder / name)}) for name in ("picture.png", "sound.wav", "bundle.zip")],
        ("create_directory", {"path": str(folder / "shed")}),
        ("get_file_info", {"path": note}),
        ("move_file", {"source": note, "destination": str(folder / "shed/note.txt")}),
        ("list_directory", here),
        ("list_directory_with_sizes", here),
        ("directory_tree", here),
        ("search_files", here | {"pattern": "**/*.txt"}),
        ("list_allowed_directories", {}),
    ]


def everything(_):
    return [
        ("echo", {"message": "tulips"}),
        ("get-annotated-message", {"messageType": "success", "includeImage": True}),
        ("get-resource-links", {"count": 2}),
        ("get-resource-reference", {"resourceType": "Text"}),
        ("get-resource-reference", {"resourceType": "Blob"}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-sum", {"a": 1, "b": "2"}),
        ("get-tiny-image", {}),
        *[("toggle-simulated-logging", {}), ("toggle-subscriber-updates", {})] * 2,
        ("trigger-long-running-operation", {"duration": 0.01, "steps": 1}),
        ("simulate-research-query", {"topic": "tulips"}),
    ]


def memory(_):
    entities = [{"name": name, "entityType": "garden", "observations": []} for name in ("Kew", "Wisley")]
    relations = {"relations": [{"from": "Kew", "to": "Wisley", "relationType": "near"}]}
    return [
        ("create_entities", {"entities": entities}),
        ("create_relations", relations),
        ("add_observations", {"observations": [{"entityName": "Kew", "contents": ["tulips"]}]}),
        ("read_graph", {}),
        ("search_nodes", {"query": "tulips"}),
        ("open_nodes", {"names": ["Kew"]}),
        ("delete_observations", {"deletions": [{"entityName": "Kew", "observations": ["tulips"]}]}),
        ("delete_relations", relations),
        ("delete_entities", {"entityNames": ["Kew"]}),
    ]


def thinking(_):
    thought = {"thought": "Plant.", "nextThoughtNeeded": False, "thoughtNumber": 1, "totalThoughts": 1}
    return [("sequentialthinking", thought | {"branchId": "tulips", "branchFromThought": 1})]


SERVERS = {"filesystem": filesystem, "everything": everything, "memory": memory, "sequential-thinking": thinking}


def reference_server(server, folder):
    program = PACKAGES / f"server-{server}" / "dist" / "index.js"
    if not shutil.which("node") or not program.exists():
        missing("Node.js, and `npm install` in tests/js")
    env = {"MEMORY_FILE_PATH": str(folder.parent / "graph.jsonl"), "DISABLE_THOUGHT_LOGGING": "true"}
    return MCPToolset("node", [program, folder] if server == "filesystem" else [program], env=env)


@pytest.mark.slow
@pytest.mark.parametrize("model", [*MODELS, BEDROCK])
@pytest.mark.parametrize("server", SERVERS)
async def test_every_offline_tool_is_called_and_the_thread_goes_on(server, model, provider, tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    calls = SERVERS[server](folder)
    store, thread = Memory(f"sqlite:///{tmp_path}/chat.db"), {"thread": "t", "resource": "ada"}
    provider.script(calling(*calls), "Done.", "Still here.")

    async with reference_server(server, folder) as listed:
        tools = [tool for tool in listed if tool.name not in LEFT_OUT | ASKING]
        agent = Agent(model=provider.model(model), tools=tools, memory=store)
        first = await agent.generate("Try every tool.", memory=thread, tool_concurrency=1)
        second = await agent.generate("And now?", memory=thread)
    await store.aclose()

    assert {name for name, _ in calls} == {tool.name for tool in tools}
    assert [each.text for each in first.tool_results if each.is_error and each.tool_name not in REFUSED] == []
    assert (first.text, second.text) == ("Done.", "Still here.")
    assert any("tulips" in each.text for each in first.tool_results)
    assert not [file for each in first.tool_results for file in each.files if file.data in each.text]
    if server == "filesystem":
        assert provider.sent().count(base64.b64encode(PNG).decode()) == 1


@pytest.mark.slow
async def test_a_search_among_200_tools_sends_at_most_a_fifth_of_the_tokens(provider, tmp_path):
    described = []
    for server in SERVERS:
        async with reference_server(server, tmp_path) as listed:
            described += listed
    copies = ((f"team{number}_{tool.name}", tool) for number in itertools.count() for tool in described)
    tools = [
        Tool(name=name, description=tool.description, parameters=tool.parameters, execute=lambda **_: "done")
        for name, tool in itertools.islice(copies, 200)
    ]
    search = ToolSearch(tools, embedder=WordEmbedder())
    needs = {
        "read a text file": {"path": "note.txt"},
        "search for nodes in the knowledge graph": {"query": "tulips"},
        "the sum of two numbers": {"a": 1, "b": 2},
    }
    searches = [calling(("search_tools", {"query": query})) for query in needs]
    calls = [calling(((await search.find(query))[0].name, arguments)) for query, arguments in needs.items()]

    async def tokens_sent(replies, **options):
        provider.reset()
        agent = Agent(model=provider.script(*replies, "Done.").model(), **options)
        result = await agent.generate("Do all three.", max_steps=7)
        assert [each.output for each in result.tool_results if each.tool_name != "search_tools"] == ["done"] * 3
        return sum(text_tokens(provider.sent(index)) for index in range(len(provider.requests)))

    without_search = await tokens_sent(calls, tools=tools)
    with_search = await tokens_sent(itertools.chain(*zip(searches, calls, strict=True)), tool_search=search)
    assert with_search <= without_search / 5


@pytest.fixture
async def everything_server(tmp_path):
    toolset = reference_server("everything", tmp_path)
    async with toolset:
        yield toolset


@pytest.mark.slow
async def test_the_questions_of_everything(everything_server):
    link = call("trigger-url-elicitation", url="https://example.com/sign", errorPath=True)
    model = ScriptedModel([[call("trigger-elicitation-request"), call("echo", message="hi")], link, "Done."])
    agent = Agent(model=model, tools=everything_server)
    result = await agent.generate("Ask me.")
    shown = []
    for decision in (Answer({"name": "Ada", "number": 2.5, "titledMultipleSelectEnum": ["fish-2"]}), Approve(), Deny()):
        [question] = result.pending_tool_calls
        shown.append(question.args.get("url"))
        result = await agent.resume({question.tool_call_id: decision}, state=result.state)
    assert shown == [None, "https://modelcontextprotocol.io", "https://example.com/sign"]
    told = " ".join(each.text for message in model.requests[-1].messages for each in message.tool_results)
    assert all(text in told for text in ("Name: Ada", "Favorite Number: 2.5", "fish-2", "declined to open"))


@pytest.mark.slow
async def test_the_resources_and_prompts_of_everything(everything_server):
    documents = [await everything_server.read(resource.uri) for resource in await everything_server.resources()]
    assert len(documents) > 3
    assert all("#" in document for document in documents)
    blob = await everything_server.read("demo://resource/dynamic/blob/2")
    assert b"Resource 2" in base64.b64decode(blob.data)

    assert {"args-prompt", "resource-prompt"} <= {prompt.name for prompt in await everything_server.prompts()}
    [weather] = await everything_server.prompt("args-prompt", city="Oslo", state=None)
    assert weather.text == "What's weather in Oslo?"
    model = ScriptedModel(["Done."])
    await Agent(model=model).generate(
        await everything_server.prompt("resource-prompt", resourceType="Text", resourceId=1)
    )
    assert "Resource 1" in model.requests[0].messages[-1].text
