"""For the mock: Anthropic's and the Responses API's requests as Chat Completions, and its reply as theirs."""

import json
from typing import Any

Json = dict[str, Any]
USAGE = {"input_tokens": 20, "output_tokens": 10}


def as_chat(request: Json) -> Json:
    messages = []
    for item in request.get("input") or request["messages"]:
        content = item.get("content")
        results = []
        if "output" in item:
            results = [item["output"]]
        elif isinstance(content, list):
            results = [block["content"] for block in content if "tool_use_id" in block]
        if results:
            messages += [{"role": "tool", "content": result} for result in results]
        else:
            messages.append({"role": item.get("role", "assistant"), "content": content})
    return {"messages": messages, "tools": [{"function": tool} for tool in request.get("tools", ())]}


def as_anthropic(message: Json) -> Json:
    blocks = [
        {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": json.loads(call["function"]["arguments"]),
        }
        for call in message.get("tool_calls", ())
    ]
    content = blocks or [{"type": "text", "text": message["content"]}]
    return {"type": "message", "content": content, "stop_reason": "tool_use" if blocks else "end_turn", "usage": USAGE}


def as_responses(message: Json) -> Json:
    calls = [
        {"type": "function_call", "id": "fc_1", "call_id": c["id"], **c["function"]}
        for c in message.get("tool_calls", ())
    ]
    said = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "content": [{"type": "output_text", "text": message["content"]}],
    }
    return {"status": "completed", "output": calls or [said], "usage": USAGE}
