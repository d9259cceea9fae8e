"""Messages as Anthropic's turns and content blocks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from legato.messages import File, Message, Part, Reasoning, Text, ToolCall, ToolResult
from legato.messages.parts import file_text
from legato.models.fitting import cache_mark
from legato.models.wire import Json, merge_turns, to_wire_names

THINKING_BLOCKS = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


class TurnEncoder:
    """Writes fitted messages for one provider.

    `renamed_arguments` has, by tool, the wire names of the arguments whose own names the provider refuses.
    """

    def __init__(
        self,
        provider_names: Sequence[str],
        renamed_arguments: Mapping[str, Mapping[str, str]],
        *,
        send_reasoning: bool,
    ) -> None:
        self._provider_names = provider_names
        self._renamed_arguments = renamed_arguments
        self._send_reasoning = send_reasoning
        self.wrote_server_call = False

    def encode(self, messages: Sequence[Message]) -> list[Json]:
        """One turn for each message. A system message keeps its role, for the caller to take out."""
        turns = []
        for message in messages:
            role = "user" if message.role == "tool" else message.role
            if blocks := self._encode_parts(message.parts):
                turns.append({"role": role, "content": blocks})
        return turns

    def _encode_parts(self, parts: Sequence[Part]) -> list[Json]:
        blocks = []
        for part in parts:
            if type(part) is Text and not part.provider_data:
                blocks.append({"type": "text", "text": part.text})
            elif block := self._encode_part(part):
                mark = cache_mark(part, self._provider_names)
                blocks.append(block | {"cache_control": mark} if mark else block)
        return blocks

    def _encode_part(self, part: Part) -> Json | None:
        if type(part) is ToolCall:
            return self._encode_call(part)
        if type(part) is ToolResult:
            return self._encode_result(part)
        if type(part) is File:
            return _encode_file(part)
        data = part.data_for(self._provider_names[0])
        if type(part) is Text:
            block = {"type": "text", "text": part.text}
            return block | {"citations": data["citations"]} if "citations" in data else block
        if type(part) is Reasoning:
            return _encode_reasoning(part, data) if self._send_reasoning else None
        own_block: Json | None = data.get("block")
        if own_block and own_block.get("type") in _SERVER_CALLS:
            self.wrote_server_call = True
        return own_block

    def _encode_call(self, call: ToolCall) -> Json:
        args = call.args
        if renamed := self._renamed_arguments.get(call.tool_name):
            args = to_wire_names(args, renamed)
        return {"type": "tool_use", "id": call.tool_call_id, "name": call.tool_name, "input": args}

    def _encode_result(self, result: ToolResult) -> Json:
        text = result.text
        block: Json = {"type": "tool_result", "tool_use_id": result.tool_call_id}
        if not result.files:
            block["content"] = text if text.strip() else "(empty)"
        elif text.strip():
            block["content"] = self._encode_parts([Text(text), *result.files])
        else:
            block["content"] = self._encode_parts(result.files)
        if result.is_error:
            block["is_error"] = True
        return block


def with_tool_references(turns: list[Json], loads: Mapping[str, Sequence[str]]) -> list[Json]:
    """The turns, with references to deferred tools as the results of these calls. No text may stand beside those."""

    def with_references(block: Json) -> Json:
        names = loads.get(block.get("tool_use_id", "")) if block["type"] == "tool_result" else None
        if not names:
            return block
        return block | {"content": [{"type": "tool_reference", "tool_name": name} for name in names]}

    return [turn | {"content": [with_references(block) for block in turn["content"]]} for turn in turns]


def without_abandoned_calls(turns: list[Json]) -> list[Json]:
    """The turns without the provider's own calls that never got a result, as when a user cut in on a paused turn.

    A call may still be under way as long as only results have followed it.
    """
    answered = {block.get("tool_use_id") for turn in turns for block in turn["content"]}
    last_user_turn = 0
    for index, turn in enumerate(turns):
        if turn["role"] == "user" and any(block["type"] != "tool_result" for block in turn["content"]):
            last_user_turn = index
    kept_turns = []
    for turn in turns[:last_user_turn]:
        kept: list[Json] = []
        after_gap = False
        for block in turn["content"]:
            if block["type"] in _SERVER_CALLS and block.get("id") not in answered:
                after_gap = True
            elif after_gap and kept and block["type"] in THINKING_BLOCKS and kept[-1]["type"] in THINKING_BLOCKS:
                continue  # Signed blocks that were apart are refused when they touch.
            else:
                kept.append(block)
                after_gap = False
        if kept:
            kept_turns.append({"role": turn["role"], "content": kept})
    return merge_turns([*kept_turns, *turns[last_user_turn:]], "content")


def _encode_reasoning(part: Reasoning, data: Json) -> Json | None:
    """Only reasoning that this provider signed can go back."""
    if "redacted_data" in data:
        return {"type": "redacted_thinking", "data": data["redacted_data"]}
    if "signature" in data:
        return {"type": "thinking", "thinking": part.text, "signature": data["signature"]}
    return None


def _encode_file(file: File) -> Json:
    text = file_text(file)
    if text is not None:
        source = {"type": "text", "media_type": "text/plain", "data": text if text.strip() else "(empty)"}
        return {"type": "document", "source": source}
    kind = "image" if file.media_type.startswith("image/") else "document"
    if file.url:
        return {"type": kind, "source": {"type": "url", "url": file.url}}
    return {"type": kind, "source": {"type": "base64", "media_type": file.media_type, "data": file.data}}
