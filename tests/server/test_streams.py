"""Every stream format carries what `stream()` does."""

import json
import random

import pytest

from legato import Agent, Memory
from legato.errors import MessageError
from legato.runlog import RunLog
from legato.server import create_app, reply_models
from legato.server.protocols.agui_input import AguiMessage, parse_agui_messages
from legato.server.protocols.ui_transcript import parse_transcript
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow, step
from tests.support import weather
from tests.support.provider import calling, failing
from tests.support.serving import BIG_ID, events_of, run, team, ui_message

HERE = {"thread": "t", "resource": "ada"}
BODIES = {
    "stream": {},
    "stream-legacy": {},
    "chat": {"messages": [ui_message("hi")]},
    "ag-ui": {"threadId": "t", "runId": "r", "messages": [{"id": "u1", "role": "user", "content": "hi"}]},
}


@pytest.mark.parametrize("route", BODIES)
def test_sub_agents_progress_sources_reasoning_and_handoffs_all_show(route, serve, provider):
    provider.script(
        calling(("c1", "search", {}), ("c2", "agent-clerk", {"prompt": "Go."}), reasoning="Pondering"),
        {"text": "Inner", "reasoning": "Musing"},
        calling(("c3", "transfer_to_billing", {})),
        "Outer",
    )
    text = run(serve(create_app(team(provider.model())[0])), route, **BODIES[route]).text
    shown = ["Pondering", '{"found":1}', "Musing", '"previousName":"shop"', "Outer", '"otherUsage":{"inputTokens":10']
    positions = [text.rindex(each) if "Usage" in each else text.index(each) for each in shown]
    assert positions == sorted(positions)
    assert '"url":"https://example.com/terms"' in text


def test_a_sub_agents_wrong_argument_shows_and_the_sums_add_up(serve, provider):
    provider.script(calling(("agent-clerk", {"prompt": "Go."})), calling(("refund", {"order": "x"})), "No.", "Sorry.")
    client = serve(create_app(team(provider.model())[0]))
    chunks = events_of(run(client, "chat", keepRequests=True, **BODIES["chat"]))
    child = [chunk["data"] for chunk in chunks if chunk["type"] == "data-agent"][-1]
    assert (child["steps"][0]["toolCalls"][0]["args"], child["steps"][0]["toolResults"][0]["isError"]) == (
        {"order": "x"},
        True,
    )
    own = sum(chunk["data"]["usage"]["input_tokens"] for chunk in chunks if chunk["type"] == "data-step")
    ending = chunks[-1]["messageMetadata"]
    assert ending["otherUsage"] == child["usage"]
    assert own + child["usage"]["inputTokens"] == ending["usage"]["inputTokens"]


def test_arguments_stream_unless_the_call_will_be_renamed(serve, provider):
    provider.script(*[calling(("weather", {"city": "Oslo"})), "Mild."] * 2)
    client = serve()
    first, second = (events_of(run(client, "chat", messages=[ui_message("hi", id)], memory=HERE)) for id in "ab")
    pieces = [chunk["inputTextDelta"] for chunk in first if chunk["type"] == "tool-input-delta"]
    assert (len(pieces) > 1, json.loads("".join(pieces))) == (True, {"city": "Oslo"})
    kinds = [chunk["type"] for chunk in second if chunk["type"].startswith("tool-")]
    assert kinds == ["tool-input-available", "tool-output-available"]


def test_two_calls_under_one_id_keep_their_own_arguments(serve, provider):
    provider.script(calling(("c", "weather", {"city": "a"}), ("c", "weather", {"city": "b"})), "Mild.")
    arguments = {}
    for event in events_of(run(serve(), "ag-ui", agent="plain", **BODIES["ag-ui"])):
        if event["type"] == "TOOL_CALL_ARGS":
            arguments[event["toolCallId"]] = arguments.get(event["toolCallId"], "") + event["delta"]
    assert [json.loads(text)["city"] for text in arguments.values()] == ["a", "b"]


@pytest.mark.parametrize("route", ["chat", "ag-ui", "stream-legacy"])
def test_text_that_a_repair_takes_back_is_never_sent(route, serve):
    output = {"schema": {"type": "object", "required": ["n"]}, "repair_attempts": 1}
    agent = Agent(name="shop", model=ScriptedModel(["wrong", '{"n":7}']), default_options={"structured_output": output})
    text = run(serve(create_app(agent)), route, **BODIES[route]).text
    assert ["wrong" in text, "reset" in text, '{"n":7}' in text] == [False, False, True]


@pytest.mark.parametrize("route", BODIES)
@pytest.mark.slow
def test_a_failure_in_a_stream_names_the_run(route, serve, provider):
    provider.script(failing(401))
    reply = run(serve(), route, agent="plain", **BODIES[route])
    assert ["HTTP 401" in reply.text, f'"runId":"{reply.headers["x-run-id"]}"' in reply.text] == [True, True]


def respond(chunks, **approval):
    """The assistant's message, as `useChat` posts it once the call is answered."""
    asked = next(chunk for chunk in chunks if chunk["type"] == "tool-approval-request")
    shown = [chunk for chunk in chunks if chunk["type"] == "tool-input-available"][-1]
    part = {"type": f"tool-{shown['toolName']}", "toolCallId": shown["toolCallId"], "input": shown["input"]}
    part |= {"state": "approval-responded", "approval": {"id": asked["approvalId"], "approved": True, **approval}}
    return {"id": "a1", "role": "assistant", "parts": [part]}


@pytest.mark.parametrize(("order", "status"), [(BIG_ID - 1, 200), (float(BIG_ID), 200), (BIG_ID + 3, 400)])
def test_an_approval_may_round_a_large_number_but_not_change_it(order, status, serve):
    script = [call("agent-clerk", prompt="Go."), call("refund", order=BIG_ID, amount=5), "a", "b"]
    desk, refunds = team(ScriptedModel(script))
    client = serve(create_app(desk))
    answer = respond(events_of(run(client, "chat", **BODIES["chat"])))
    answer["parts"][0]["input"]["order"] = order
    assert run(client, "chat", messages=[ui_message("hi"), answer]).status_code == status
    assert refunds == ([(BIG_ID, 5)] if status == 200 else [])


@pytest.mark.parametrize("memory", [None, HERE])
@pytest.mark.parametrize("route", ["resume-generate", "chat", "ag-ui"])
@pytest.mark.slow
def test_a_question_takes_an_answer_that_fits_its_schema(route, memory, serve):
    @step(resume_schema=int)
    def ask(order: str, context: StepContext) -> int:
        if not context.is_resumed:
            context.suspend({"question": "How many?"})
        return context.resume_data * 111

    flow = Workflow("count").then(ask)
    model = ScriptedModel(
        [call(flow.as_tool().name, **dict.fromkeys(flow.as_tool().parameters["properties"], "A1")), "ok"]
    )
    client = serve(create_app(Agent(name="shop", model=model, workflows=[flow], memory=memory and Memory("sqlite://"))))
    chunks = events_of(run(client, "chat", runId="r", memory=memory, **BODIES["chat"]))
    asked = next(chunk for chunk in chunks if chunk["type"] == "tool-approval-request")
    assert asked["approvalDescriptor"]["answerSchema"]["type"] == "integer"

    def answer(value):
        resume = [{"interruptId": asked["approvalId"], "status": "resolved", "payload": value}]
        body = {
            "resume-generate": {"runId": "r", "resumeData": value},
            "chat": {"messages": [ui_message("hi"), respond(chunks, answer=value)], "memory": memory},
            "ag-ui": {
                "threadId": "t",
                "runId": "r2",
                "messages": [],
                "resume": resume,
                "forwardedProps": {"resourceId": "ada"},
            },
        }[route]
        return client.post(f"/api/agents/shop/{route}", json=body)

    replies = [answer("three"), answer(3), answer(3)]
    assert [reply.status_code for reply in replies] == [400, 200, 404]
    assert "333" in replies[1].text


def test_edited_arguments_are_checked_and_stored_as_what_ran(serve, provider):
    provider.script(calling(("refund", {"order": "A1", "amount": 5})), "Done.")
    client = serve()
    answer = {"runId": run(client, memory=HERE).json()["runId"], "toolCallId": "c1"}
    edits = [answer | {"args": {"order": "A1", "amount": amount}} for amount in ("much", 2)]
    statuses = [client.post("/api/agents/shop/approve-tool-call-generate", json=edit).status_code for edit in edits]
    stored = client.get("/api/memory/threads/t/messages").json()["uiMessages"][1]["parts"][1]
    assert (statuses, client.refunds, stored["input"]["amount"]) == ([400, 200], [2], 2)


def test_replies_have_the_shapes_and_the_examples_that_openapi_gives(serve, provider):
    provider.script(*[calling(("c1", "search", {}), ("c2", "transfer_to_billing", {})), "Hi."] * 2)
    desk, _ = team(provider.model(), memory=Memory("sqlite://"))
    client = serve(create_app(desk))
    document = client.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    reply = document["paths"]["/api/agents/{agent_id}/generate"]["post"]["responses"]["200"]
    assert reply["content"]["application/json"]["schema"] == {"$ref": "#/components/schemas/RunResult"}
    example = schemas["RunBody"]["examples"][0]
    legacy = reply_models.LegacyRunResult.model_validate(run(client, "generate-legacy", **example).json())
    result = reply_models.RunResult.model_validate(run(client, memory=HERE, **example).json())
    assert (result.agent_name, legacy.sources[0].title) == ("billing", "Terms")
    reply_models.MessagePage.model_validate(client.get("/api/memory/threads/t/messages").json())
    reply_models.AgentInfo.model_validate(client.get("/api/agents/shop").json())
    provider.otherwise = "ok"
    for route, body in (("chat", "ChatBody"), ("ag-ui", "AguiBody")):
        assert run(client, route, **schemas[body]["examples"][0]).status_code == 200


def test_threads_can_be_searched_and_kept_to_one_agent(serve):
    memory = Memory("sqlite://")
    client = serve(create_app([Agent(name=name, model=ScriptedModel(["ok"] * 2), memory=memory) for name in "ab"]))
    for agent, title in (("a", "Red shoes"), ("a", "Blue hat"), ("b", "Red hat")):
        run(client, agent=agent, memory={"thread": {"id": title, "title": title}, "resource": "ada"})
    found = client.get("/api/memory/threads?resourceId=ada&agentId=a&onlyAgent=true&search=red").json()["threads"]
    assert [(thread["title"], thread["agent"]) for thread in found] == [("Red shoes", "a")]


async def test_the_servers_run_log_records_runs_but_is_not_for_end_users(serve, tmp_path):
    log = RunLog(f"sqlite:///{tmp_path}/runs.db")
    agent = Agent(name="shop", model=ScriptedModel(["ok"]), tools=[weather])
    client = serve(create_app(agent, run_log=log, authenticate=lambda _: "ada"))
    run_id = run(client).json()["runId"]
    await log.flush()
    assert ((await log.run(run_id)).resource, client.get("/api/runs").status_code) == ("ada", 404)
    await log.aclose()


def test_mangled_transcripts_are_read_or_refused():
    rng = random.Random(1)
    junk = [None, 1, "x", "c:1", [], [1], {}, {"parts": 1}, {"parts": [{}]}, {"legato": 1}, {"legato": {"files": 1}}]
    junk += ["step-start", "data-reply", "tool-a", "output-available", "output-denied", {"reason": "no"}]
    keys = ["type", "toolCallId", "state", "approval", "data", "resultProviderMetadata", "input"]
    outcomes = set()
    for _ in range(3000):
        part = {"type": "tool-a", "toolCallId": "c"} | {key: rng.choice(junk) for key in rng.sample(keys, 2)}
        kept = json.dumps({rng.choice(["parts", "files", "providerOptions"]): rng.choice(junk)})
        calls = [{"id": "c", "function": {"name": "a", "arguments": kept}, "encryptedValue": kept}]
        agui = AguiMessage(role=rng.choice(["assistant", "tool"]), toolCalls=calls, toolCallId="c", encryptedValue=kept)
        for parse, message in ((parse_transcript, {"role": "assistant", "parts": [part]}), (parse_agui_messages, agui)):
            try:
                outcomes.add(type(parse([message])))
            except MessageError:
                outcomes.add(MessageError)
    assert outcomes == {list, MessageError}


def test_a_search_finds_only_the_callers_messages(serve):
    memory = Memory("sqlite://", semantic_recall=True, embedder=lambda texts: [[1.0, len(text)] for text in texts])
    agent = Agent(model=ScriptedModel([]), memory=memory)
    client = serve(create_app(agent, authenticate=lambda request: request.headers["x-user"]))
    for user in ("ada", "bob"):
        message = {"role": "user", "content": f"The shoes of {user}", "threadId": user}
        client.post("/api/memory/save-messages", json={"messages": [message]}, headers={"x-user": user})
    found = client.get("/api/memory/search?searchQuery=shoes", headers={"x-user": "ada"}).json()
    assert [hit["content"] for hit in found["results"]] == ["The shoes of ada"]
    assert client.post("/api/memory/threads/bob/clone", json={}, headers={"x-user": "ada"}).status_code == 403
