"""Replies beyond text and function calls: their usage, their endings, and the calls that they leave to the client."""

import pytest
from pydantic import TypeAdapter

from legato import Agent, Approve, Deny, Memory
from legato.errors import ModelError
from legato.messages import File, Message, ProviderPart, Text, ToolResult, parse_messages
from legato.models import ModelRequest
from legato.models.contract import whole_reply
from tests.models.test_adapters import PNG, exhaust
from tests.support import streamed, text_of, weather
from tests.support.provider import MODELS, calling
from tests.support.wire import SIGNATURE, check_request

CHAT, RESPONSES, CLAUDE, GEMINI = MODELS
HI = parse_messages("hi")
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}
ANSWER = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}


def output(*items):
    return {"body": {"status": "completed", "output": items}}


def message(text, phase):
    return {"type": "message", "id": f"m_{phase}", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def stream_of(*items):
    events = []
    for item in items:
        events.append({"type": "response.output_item.added", "item": item})
        events.append({"type": "response.output_text.delta", "delta": item["content"][0]["text"]})
        events.append({"type": "response.output_item.done", "item": item})
    return {"events": [*events, {"type": "response.completed", "response": {}}]}


async def test_commentary_is_not_taken_for_the_answer(provider):
    items = message('{"a":"Let me check"}', "commentary"), message('{"a":"42"}', "final_answer")
    provider.script(output(*items), stream_of(*items), stream_of(items[0]))
    agent = Agent(model=provider.model(RESPONSES), default_options={"structured_output": {"schema": ANSWER}})
    assert (await agent.generate("hi")).object == {"a": "42"}
    for expected in ("42", "Let me check"):
        events, result = await streamed(agent)
        assert (result.object, text_of(events)) == ({"a": expected}, result.text)


async def test_two_messages_are_set_apart_and_go_back_as_they_came(provider):
    items = message("Checking.", "commentary"), message("It is 42.", "final_answer")
    provider.script(stream_of(*items))
    events, result = await streamed(Agent(model=provider.model(RESPONSES)))
    assert text_of(events) == result.text == "Checking.\n\nIt is 42."
    body, _ = check_request(RESPONSES, ModelRequest([*HI, *result.messages, *HI]))
    assert [item["content"] for item in body["input"][1:3]] == ["Checking.", "It is 42."]


def client_call(kind, **fields):
    return {"type": kind, "id": "item_1", "call_id": "call_1", "status": "completed", **fields}


APPROVAL = {"type": "mcp_approval_request", "id": "ap_1", "server_label": "s", "name": "pay", "arguments": '{"n":1}'}
SHELL = client_call("shell_call", action={"commands": ["ls"]})
PATCH = client_call("apply_patch_call", operation={"type": "delete_file", "path": "a"})
COMPUTER = client_call("computer_call", action={"type": "screenshot"}, pending_safety_checks=[])
SCREENSHOT = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{PNG}"}


def ran(stdout="", stderr="", exit_code=0):
    return {"output": [{"stdout": stdout, "stderr": stderr, "outcome": {"type": "exit", "exit_code": exit_code}}]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("item", "result", "answer"),
    [
        (APPROVAL, {"output": {"approved": True}}, {"approval_request_id": "ap_1", "approve": True}),
        (APPROVAL, {"output": "No.", "is_error": True}, {"approve": False, "reason": "No."}),
        (SHELL, {"output": "a.txt"}, ran("a.txt")),
        (SHELL, {"output": {"stderr": "no", "exitCode": 2}}, ran(stderr="no", exit_code=2)),
        (SHELL, {"output": "Denied.", "is_error": True}, ran(stderr="Denied.", exit_code=1)),
        (PATCH, {"output": "gone"}, {"status": "completed", "output": "gone"}),
        (PATCH, {"output": "Denied.", "is_error": True}, {"status": "failed"}),
        (COMPUTER, {"output": "", "files": (File("image/png", PNG),)}, {"output": SCREENSHOT}),
        (COMPUTER, {"output": "Denied.", "is_error": True}, {"type": "function_call_output", "output": "Denied."}),
    ],
)
async def test_a_call_that_is_left_to_the_client_is_answered_in_its_own_form(item, result, answer, provider):
    from openai.types.responses import ResponseInputParam

    provider.script(output(REASONING, item))
    reply = Message("assistant", (await whole_reply(provider.model(RESPONSES), ModelRequest(HI))).parts)
    [call] = reply.tool_calls
    assert call.waits_for == ("approval" if item is APPROVAL else "result")
    request = ModelRequest([*HI, reply, Message("tool", (ToolResult(call.tool_call_id, call.tool_name, **result),))])
    items = check_request(RESPONSES, request)[0]["input"]
    assert answer.items() <= items[-1].items()
    assert (items[1:3] == [REASONING, item]) == (items[-1]["type"] != "function_call_output")
    sdk_type = TypeAdapter(ResponseInputParam)
    assert exhaust(sdk_type.validate_python(items)) == items
    for other in (CHAT, CLAUDE, GEMINI):
        assert call.tool_name in str(check_request(other, request)[0])


@pytest.mark.parametrize(("decision", "approve"), [(Approve(), True), (Deny("Too dear."), False)])
async def test_a_remote_tool_waits_for_approval(decision, approve, provider):
    provider.script(output(REASONING, APPROVAL), "ok")
    agent = Agent(model=provider.model(RESPONSES))
    paused = await agent.generate("hi")
    [pending] = paused.pending_tool_calls
    assert (paused.finish_reason, pending.tool_name, pending.args) == ("tool-calls", "pay", {"n": 1})
    assert (await agent.resume({pending.tool_call_id: decision}, state=paused.state)).text == "ok"
    assert provider.requests[1]["input"][-1]["approve"] == approve


async def test_a_shell_call_is_answered_on_a_thread_that_then_changes_provider(provider, tmp_path):
    memory, here = Memory(f"sqlite:///{tmp_path}/chat.db"), {"thread": "t", "resource": "r"}
    provider.script(output(REASONING, SHELL), "One file.", "ok")
    agent = Agent(model=provider.model(RESPONSES), memory=memory)
    [pending] = (await agent.generate("List", memory=here)).pending_tool_calls
    await agent.generate({"role": "tool", "tool_call_id": pending.tool_call_id, "content": "a.txt"}, memory=here)
    assert provider.requests[1]["input"][-2:] == [
        SHELL,
        {"type": "shell_call_output", "call_id": "call_1", **ran("a.txt")},
    ]
    await Agent(model=provider.model(CLAUDE), memory=memory).generate("Thanks", memory=here)
    assert "a.txt" in provider.sent()
    await memory.aclose()


async def test_the_tokens_of_a_stream_that_was_cut_are_counted(provider, waits):
    provider.script({"text": "Lost", "cut": 1}, "ok")
    _, result = await streamed(Agent(model=provider.model(CLAUDE)))
    assert (result.usage.input_tokens, result.usage.requests) == (20, 2)


async def test_a_hosted_shell_leaves_nothing_to_the_client(provider):
    provider.script(output(SHELL, client_call("shell_call_output", **ran("a")), message("Done.", "final_answer")))
    result = await Agent(model=provider.model(RESPONSES)).generate("hi")
    assert (result.finish_reason, result.tool_calls) == ("stop", [])


async def test_a_generated_image_is_a_file(provider):
    item = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": PNG}
    provider.script(output(item))
    result = await Agent(model=provider.model(RESPONSES)).generate("Draw")
    [file] = result.messages[0].parts
    assert (file.media_type, file.data) == ("image/png", PNG)
    request = ModelRequest([*HI, *result.messages, *HI])
    assert check_request(RESPONSES, request)[0]["input"][1] == item
    assert len(check_request(CLAUDE, request)[1]) == 1


@pytest.mark.parametrize(
    ("name", "event"),
    [
        (CHAT, {"id": "r", "model": "m", "choices": [{"delta": {}}], "usage": {"prompt_tokens": 9000}}),
        (
            RESPONSES,
            {"type": "response.failed", "response": {"id": "r", "model": "m", "usage": {"input_tokens": 9000}}},
        ),
        (CLAUDE, {"type": "message_start", "message": {"id": "r", "model": "m", "usage": {"input_tokens": 9000}}}),
        (GEMINI, {"responseId": "r", "modelVersion": "m", "usageMetadata": {"promptTokenCount": 9000}}),
    ],
)
async def test_what_the_provider_reported_outlasts_a_failure(name, event, provider):
    provider.script({"events": [event]})
    request = ModelRequest(HI, stream=True)
    with pytest.raises(ModelError):
        await whole_reply(provider.model(name), request)
    report = request.report
    assert (report.usage.input_tokens, report.response_id, report.response_model) == (9000, "r", "m")


async def test_claudes_compaction_is_counted(provider):
    iterations = [
        {"type": "compaction", "input_tokens": 55_000, "output_tokens": 100},
        {"type": "message", "input_tokens": 220, "output_tokens": 5},
    ]
    usage = {"input_tokens": 220, "output_tokens": 5, "iterations": iterations}
    provider.script({"body": {"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn", "usage": usage}})
    result = await Agent(model=provider.model(CLAUDE)).generate("hi")
    assert (result.usage.input_tokens, result.usage.output_tokens) == (55_220, 105)


async def test_a_paused_turn_goes_on_in_its_container(provider):
    block = {"type": "server_tool_use", "id": "s1", "name": "code_execution", "input": {}}
    provider.script({"body": {"content": [block], "stop_reason": "pause_turn", "container": {"id": "box"}}}, "ok")
    await Agent(model=provider.model(CLAUDE)).generate("hi")
    assert [body.get("container") for body in provider.requests] == [None, "box"]


def chat_ending(reason):
    return {"body": {"choices": [{"message": {"content": "Half"}, "finish_reason": reason}]}}


def gemini_ending(reason, *parts, **more):
    candidate = {"content": {"parts": parts}, "finishReason": reason, **more}
    return {"body": {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 10}}}


@pytest.mark.parametrize(
    ("name", "reply", "finish"),
    [
        ("zai/glm-5", chat_ending("sensitive"), "content-filter"),
        ("zai/glm-5", chat_ending("model_context_window_exceeded"), "length"),
        (GEMINI, gemini_ending("ESCALATION"), "content-filter"),
        (GEMINI, gemini_ending("CONTINUATION"), "length"),
    ],
)
async def test_half_an_answer_is_no_stop(name, reply, finish, provider):
    provider.script(reply)
    assert (await Agent(model=provider.model(name)).generate("hi")).finish_reason == finish


async def test_a_network_error_inside_the_provider_is_retried(provider, waits):
    provider.script(chat_ending("network_error"), "whole")
    assert (await Agent(model=provider.model("zai/glm-5")).generate("hi")).text == "whole"


@pytest.mark.parametrize("stream", [False, True])
async def test_gemini_is_asked_for_the_rest_of_a_long_reply(stream, provider):
    provider.script(gemini_ending("CONTINUATION", {"text": "One, "}, continuationToken="t"), "two.")
    response = await whole_reply(provider.model(GEMINI), ModelRequest(HI, stream=stream))
    assert (response.parts, response.finish_reason) == ((Text("One, two."),), "stop")
    assert (response.usage.input_tokens, response.usage.requests) == (20, 1)
    assert provider.requests[1] == provider.requests[0] | {"continuationToken": "t"}


async def test_geminis_draft_image_is_skipped(provider):
    draft, final = ({"inlineData": {"mimeType": "image/png", "data": data}} for data in ("AAAA", PNG))
    provider.script(gemini_ending("STOP", draft | {"thought": True}, final))
    result = await Agent(model=provider.model(GEMINI)).generate("Draw")
    assert result.messages[0].parts == (File("image/png", PNG),)


async def test_a_paused_call_that_a_user_cut_in_on_is_left_out(provider):
    block = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    provider.script({"body": {"content": [block], "stop_reason": "pause_turn"}})
    paused = await Agent(model=provider.model(CLAUDE)).generate("hi", max_steps=1)
    body, warnings = check_request(CLAUDE, ModelRequest([*HI, *paused.messages, *HI]))
    assert ([turn["role"] for turn in body["messages"]], len(warnings)) == (["user"], 1)


@pytest.mark.parametrize("item", [APPROVAL, SHELL])
def test_a_thread_that_stored_an_unanswered_call_as_an_opaque_part_goes_on(item):
    stored = Message("assistant", (ProviderPart(provider_data={"openai": {"item": item, "items": 1}}),))
    assert item not in check_request(RESPONSES, ModelRequest([*HI, stored, *HI]))[0]["input"]


async def test_a_reply_from_responses_goes_to_chat_under_the_same_provider(provider):
    provider.script(calling(("weather", {"city": "Oslo"}), reasoning="Hm."), "ok")
    model = provider.model("azure/gpt-6-sol")
    result = await Agent(model=model, tools=[weather]).generate("hi")
    body, _ = check_request("azure/gpt-4o", ModelRequest([*HI, *result.messages]))
    assert body["messages"][1].keys() == {"role", "content", "tool_calls"}
