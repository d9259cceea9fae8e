"""Whatever a client sends gets an answer or a refusal. --hypothesis-profile=long gives the long form."""

import itertools
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from legato import Agent, Memory, ToolContext, tool
from legato.server import create_app
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow, step
from tests.support import weather
from tests.support.serving import BIG_ID, events_of, ui_message
from tests.test_fuzz import json_of, mutated, words_of

ODD_TEXTS = {"", "\ud83d", "\x00", "::", "[", '{"parts": [1]}', '{"providerOptions": 1}', "1e999"}
NAMES = {"toolCallId": "c", "toolName": "weather"}
IMAGE = "data:image/png;base64,AAAA"
PIECES = {"anthropic": {"signature": "s", "blocks": [{"type": "web_search_tool_result"}]}}
MODEL_VIEW = {"modelOutput": "mild", "files": [{"type": "file", "media_type": "image/png", "data": "AAAA"}]}
CORE = [
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "content": [
            {"type": "reasoning", "text": "Hm.", "providerOptions": PIECES},
            {"type": "tool-call", **NAMES, "args": {"city": "Oslo"}},
        ],
    },
    {"role": "tool", "content": [{"type": "tool-result", **NAMES, "result": "{}", "isError": False, **MODEL_VIEW}]},
    {"role": "user", "content": "So?"},
]
UI_CALL = {"type": "tool-weather", "toolCallId": "c", "input": {"city": "Oslo"}}
UI_PARTS = [
    {"type": "step-start"},
    {"type": "data-reply", "data": {"parts": [{"type": "text", "text": "Hm.", "provider_data": PIECES}]}},
    {**UI_CALL, "state": "output-available", "output": 1, "resultProviderMetadata": {"legato": MODEL_VIEW}},
    {**UI_CALL, "toolCallId": "d", "state": "output-denied", "approval": {"id": "::d", "reason": "No."}},
    {**UI_CALL, "toolCallId": "c:e", "state": "output-error", "errorText": "Down.", "approval": {}},
    {"type": "file", "mediaType": "image/png", "url": IMAGE},
]
UI = [ui_message("Weather?"), {"id": "a", "role": "assistant", "parts": UI_PARTS}, ui_message("So?", "u2")]
AGUI_CALL = {"id": "c", "function": {"name": "weather", "arguments": "{}"}, "encryptedValue": "{}"}
AGUI = [
    {"id": "u", "role": "user", "content": [{"type": "image", "source": {"type": "url", "value": IMAGE}}]},
    {"id": "a", "role": "assistant", "content": "Hm.", "toolCalls": [AGUI_CALL], "encryptedValue": "{}"},
    {"id": "t", "role": "tool", "toolCallId": "c", "content": "{}", "error": "", "encryptedValue": "{}"},
    {"id": "u2", "role": "user", "content": "So?"},
]
AGUI_REST = {
    "runId": "r",
    "tools": [{"name": "confirm", "description": "Ask.", "parameters": {"type": "object"}}],
    "context": [{"description": "Page", "value": "Cart"}],
    "state": {"cart": [1]},
}
BODIES = {
    "generate": {"messages": CORE, "context": CORE[1:3]},
    "chat": {"messages": UI, "trigger": "regenerate-message", "messageId": "u2"},
    "ag-ui": {"messages": AGUI, **AGUI_REST},
}
WORDS = words_of(BODIES) | ODD_TEXTS | {"system", "approval-responded", "approved", "args", "answer", "receipt"}
JUNK = json_of(WORDS)
AGENTS = st.sampled_from(["shop", "plain"])
_numbers = itertools.count()


def damaged(valid):
    return mutated(valid, JUNK).flatmap(lambda once: st.just(once) | mutated(once, JUNK))


@tool(requires_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return "refunded"


def confirm(notes: list, context: StepContext) -> int:
    if not context.is_resumed:
        context.suspend("How many?")
    return context.resume_data


def reply(request):
    """The user's words may name a call to make, as JSON."""
    last = request.messages[-1]
    if last.role == "user" and last.text.startswith("Call "):
        name, args = json.loads(last.text.removeprefix("Call "))
        return call(name, **args)
    return "Done."


def asking(name, **args):
    return f"Call {json.dumps([name, args])}"


@pytest.fixture
def post(serve):
    """Posts as an end user, and fails on a fault of the server, which in a stream has no status of its own."""

    def echo(value: object) -> object:
        """Give the value back."""
        return value

    async def share(change: object, context: ToolContext) -> str:
        """Change the shared state."""
        await context.emit(change)
        return "shared"

    flow = Workflow("count").then(step(confirm, resume_schema=int))
    model = ScriptedModel([reply] * 100_000)
    shared = {"model": model, "tools": [weather, refund, echo, share, flow.as_tool(name="count")]}
    agents = [
        Agent(name="shop", memory=Memory("sqlite://", working_memory=True), **shared),
        Agent(name="plain", **shared),
    ]
    client = serve(create_app(agents, workflows=[flow], authenticate=lambda _: "ada", allow_edited_arguments=True))

    def post(path, body):
        model.requests.clear()
        answer = client.post(f"/api/{path}", content=json.dumps(body))
        assert answer.status_code < 500, answer.text
        assert "log has the cause" not in answer.text
        return answer

    post.client, post.model = client, model
    return post


def new_id():
    return f"n{next(_numbers)}"


@pytest.mark.parametrize("route", BODIES)
@given(agent=AGENTS, data=st.data())
def test_any_transcript_is_answered_or_refused_and_proves_no_result(post, route, agent, data):
    body = data.draw(damaged(BODIES[route]))
    if isinstance(body, dict) and (agent == "shop" or route == "ag-ui"):
        body = {"threadId": new_id(), **body}
    post(f"agents/{agent}/{route}", body)
    results = [result for request in post.model.requests for each in request.messages for result in each.tool_results]
    assert "weather" not in [result.tool_name for result in results]


@given(value=JUNK, data=st.data())
def test_a_receipt_proves_any_result_and_no_other(post, value, data):
    first = post("agents/plain/generate", {"messages": asking("echo", value=value)}).json()["messages"]
    transcript = [*first, {"role": "user", "content": "So?"}]

    def believed(messages):
        post("agents/plain/generate", {"messages": messages})
        prompts = [request.messages for request in post.model.requests[:1]]
        return [result.output for prompt in prompts for message in prompt for result in message.tool_results]

    assert re.search(r"receipt1_\w+", json.dumps(first))
    [proven] = believed(transcript)
    assert believed(data.draw(damaged(transcript))) in ([], [proven])


APPROVAL = {"approved": True, "reason": "Fine.", "args": {"order": float(BIG_ID)}}


@pytest.mark.parametrize("route", ["resume-generate", "chat", "ag-ui", "approvals"])
@given(agent=AGENTS, is_question=st.booleans(), data=st.data())
def test_any_answer_to_a_call_is_taken_or_refused(post, route, agent, is_question, data):
    where = {"runId": new_id(), **({"threadId": new_id()} if agent == "shop" else {})}
    question = asking("count", input=[]) if is_question else asking("refund", order=BIG_ID)
    waiting = post(f"agents/{agent}/generate", {"messages": question, **where}).json()["suspendPayload"]
    call_id, wait_id = waiting["toolCallId"], f"{where['runId']}::{waiting['toolCallId']}"
    approval = {"approved": True, "answer": 3} if is_question else APPROVAL
    part = {"type": "tool-refund", "toolCallId": call_id, "input": waiting["args"], "state": "approval-responded"}
    valid = {
        "resume-generate": {"toolCallId": call_id, "resumeData": 3 if is_question else APPROVAL},
        "chat": {"messages": [{"role": "assistant", "parts": [{**part, "approval": {"id": wait_id, **approval}}]}]},
        "ag-ui": {
            "resume": [{"interruptId": wait_id, "status": "resolved", "payload": 3 if is_question else APPROVAL}]
        },
        "approvals": approval,
    }[route]
    body = data.draw(damaged(valid))
    if route == "approvals":
        waits = post.client.get("/api/approvals").json()["approvals"]
        [wait] = [wait for wait in waits if wait["runId"] == where["runId"]]
        post(f"approvals/{wait['id']}", body)
    elif isinstance(body, dict):
        rest = {"threadId": "t", "messages": []} if route == "ag-ui" else {}
        post(f"agents/{agent}/{route}", {**rest, **where, **body})
    post(f"agents/{agent}/runs/{where['runId']}/abort", {})


@given(input_data=damaged(CORE[:1]), body=damaged({"resumeData": 3, "step": ["confirm"], "at": None}))
def test_any_input_and_answer_for_a_workflow_is_taken_or_refused(post, input_data, body):
    run_id = new_id()
    post(f"workflows/count/start-async?runId={run_id}", {"inputData": input_data})
    post(f"workflows/count/resume-async?runId={run_id}", body)
    post(f"workflows/count/runs/{run_id}/cancel", {})


CHANGES = [{"type": "STATE_SNAPSHOT", "snapshot": {}}, {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/a"}]}]


@given(agent=AGENTS, state=JUNK, change=st.sampled_from(CHANGES).flatmap(lambda valid: st.just(valid) | damaged(valid)))
def test_any_shared_state_has_a_snapshot_before_a_delta(post, agent, state, change):
    message = {"id": "u", "role": "user", "content": asking("share", change=change)}
    body = {"threadId": new_id(), "runId": "r", "messages": [message], "state": state}
    kinds = [event["type"] for event in events_of(post(f"agents/{agent}/ag-ui", body))]
    assert kinds[-1] == "RUN_FINISHED"
    assert [kind for kind in kinds if kind.startswith("STATE_")][:1] != ["STATE_DELTA"]
