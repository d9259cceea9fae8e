"""Calls of the provider's own tools that the provider leaves to the caller, and the answers to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from legato.messages import ToolCall, ToolResult
from legato.messages.parse_parts import parse_tool_call
from legato.messages.parts import sent_output
from legato.models.wire import Json, text_of

APPROVAL_REQUEST = "mcp_approval_request"


def needs_answer(item: Json, reply_items: Sequence[Json]) -> bool:
    """Whether an output item is a call for the caller, and not one that the provider ran, as in a hosted shell."""
    if item.get("type") == APPROVAL_REQUEST:
        return True
    if item.get("type") not in _KINDS or item.get("execution") == "server":
        return False
    if (item.get("environment") or {}).get("type") == "container_reference":
        return False
    outputs = [other for other in reply_items if str(other.get("type")).endswith("_output")]
    return all(output.get("call_id") != item.get("call_id") for output in outputs)


def parse_client_call(item: Json, max_depth: int) -> ToolCall:
    """The call in an output item that needs an answer."""
    if item["type"] == APPROVAL_REQUEST:
        call = parse_tool_call(text_of(item["id"]), text_of(item["name"]), item.get("arguments"), max_depth)
        return replace(call, waits_for="approval")
    kind = _KINDS[item["type"]]
    args = {key: item[key] for key in kind.argument_keys if item.get(key)}
    name = kind.tool_name or text_of(item["name"])
    return ToolCall(text_of(item.get("call_id")), name, args, waits_for="result")


def encode_answered_call(item: Json, call: ToolCall, result: ToolResult) -> tuple[Json, Json] | None:
    """The call and its answer in the provider's own form, or None if that form cannot hold the result."""
    if item["type"] == APPROVAL_REQUEST:
        return item, _encode_approval(item, result)
    fields = _KINDS[item["type"]].encode_result(result)
    if fields is None:
        return None
    call_id = call.tool_call_id
    if item["type"] == "tool_search_call":
        answer = {"type": "tool_search_output", "call_id": call_id}
    elif item["type"] == "local_shell_call":  # The SDK names the id `id`, and the guide names it `call_id`.
        answer = {"type": "local_shell_call_output", "id": call_id, "call_id": call_id}
    else:
        answer = {"type": f"{item['type']}_output", "call_id": call_id}
    return item | {"call_id": call_id}, answer | fields


def _encode_approval(item: Json, result: ToolResult) -> Json:
    approved = not result.is_error and _fields_of(result).get("approved") is True
    answer = {"type": "mcp_approval_response", "approval_request_id": item["id"], "approve": approved}
    if not approved:
        answer["reason"] = result.text
    return answer


def _fields_of(result: ToolResult) -> Mapping[str, object]:
    """What the model is to read of a result, if that is a dict."""
    sent = sent_output(result)
    return sent if isinstance(sent, Mapping) else {}


def _encode_text(result: ToolResult) -> Json:
    return {"output": result.text}


def _encode_patch_result(result: ToolResult) -> Json:
    fields = _fields_of(result)
    failed = result.is_error or fields.get("status") == "failed"
    output = fields.get("output")
    return {"status": "failed" if failed else "completed", "output": output if isinstance(output, str) else result.text}


def _encode_shell_result(result: ToolResult) -> Json:
    """The result may be text, a dict with `stdout`, `stderr` and `exit_code`, or a list of such dicts."""
    sent = sent_output(result)
    if isinstance(sent, Mapping):
        sent = sent.get("output", [sent])
    if isinstance(sent, list) and sent and all(map(_is_command_output, sent)):
        return {"output": [_encode_command_output(output) for output in sent]}
    if result.is_error:
        return {"output": [_encode_command_output({"stderr": result.text, "exit_code": 1})]}
    return {"output": [_encode_command_output({"stdout": result.text})]}


def _is_command_output(output: object) -> bool:
    return isinstance(output, Mapping) and ("stdout" in output or "stderr" in output)


def _encode_command_output(output: Json) -> Json:
    outcome = output.get("outcome")
    if not isinstance(outcome, Mapping):
        outcome = output
    if outcome.get("type") == "timeout":
        outcome = {"type": "timeout"}
    else:
        exit_code = outcome.get("exit_code", outcome.get("exitCode"))
        outcome = {"type": "exit", "exit_code": exit_code if isinstance(exit_code, int) else 0}
    return {"stdout": str(output.get("stdout") or ""), "stderr": str(output.get("stderr") or ""), "outcome": outcome}


def _encode_screenshot(result: ToolResult) -> Json | None:
    """The result must have an image: as a file, as a `data:` URL, or under `image_url` or `file_id`."""
    fields = _fields_of(result)
    images = [file for file in result.files if file.media_type.startswith("image/")]
    source: Json
    if images:
        source = {"image_url": images[-1].as_url}
    elif result.text.startswith("data:image/"):
        source = {"image_url": result.text}
    else:
        source = {key: fields[key] for key in ("image_url", "file_id") if fields.get(key)}
    if not source:
        return None
    answer: Json = {"output": {"type": "computer_screenshot", **source}}
    if "acknowledged_safety_checks" in fields:  # Only the client may acknowledge them.
        answer["acknowledged_safety_checks"] = fields["acknowledged_safety_checks"]
    return answer


def _encode_found_tools(result: ToolResult) -> Json | None:
    tools = _fields_of(result).get("tools")
    return {"execution": "client", "tools": tools} if isinstance(tools, list) else None


@dataclass(frozen=True)
class _Kind:
    """A kind of call. Without a `tool_name`, the item itself names the tool."""

    tool_name: str | None
    argument_keys: tuple[str, ...]
    encode_result: Callable[[ToolResult], Json | None]


_KINDS = {
    "shell_call": _Kind("shell", ("action",), _encode_shell_result),
    "local_shell_call": _Kind("local_shell", ("action",), _encode_text),
    "apply_patch_call": _Kind("apply_patch", ("operation",), _encode_patch_result),
    "computer_call": _Kind("computer", ("action", "actions", "pending_safety_checks"), _encode_screenshot),
    "custom_tool_call": _Kind(None, ("input",), _encode_text),
    "tool_search_call": _Kind("tool_search", ("arguments",), _encode_found_tools),
}
