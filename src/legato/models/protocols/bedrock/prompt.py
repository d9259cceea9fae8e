"""Messages as Converse's turns and content blocks. A block is a dict with one key, which is the block's kind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from legato.messages import File, Message, Part, Reasoning, Text, ToolCall, ToolResult
from legato.models.fitting import cache_mark
from legato.models.protocols.bedrock.families import Family
from legato.models.protocols.bedrock.files import encode_file
from legato.models.wire import Json, to_wire_names

_ACKNOWLEDGEMENT = {"role": "assistant", "content": [{"text": "(I have the results.)"}]}


@dataclass(kw_only=True)
class TurnEncoder:
    """Writes fitted messages for one model."""

    provider: str
    family: Family
    author: str | None
    """What marks this model's own reasoning and provider parts, which no other model on Bedrock takes."""
    renamed_arguments: Mapping[str, Mapping[str, str]]
    """By tool, the wire names of the arguments whose own names are refused."""
    send_reasoning: bool
    send_provider_parts: bool
    dropped_cache_point: bool = False

    def encode(self, messages: Sequence[Message]) -> list[Json]:
        """One turn for each message. A system message keeps its role, for the caller to take out."""
        turns = []
        for message in messages:
            blocks: list[Json] = []
            for part in message.parts:
                blocks += self._encode_part(part, message)
            if blocks:
                turns.append({"role": "user" if message.role == "tool" else message.role, "content": blocks})
        return turns

    def with_cache_point(self, blocks: list[Json], mark: object) -> list[Json]:
        """`blocks` and then a cache point, if the model takes a cache point there."""
        if not blocks or kind_of(blocks[-1]) not in self.family.cache_point_after:
            self.dropped_cache_point = True
            return blocks
        point = {"type": "default"}
        if isinstance(mark, Mapping) and mark.get("ttl"):
            point["ttl"] = mark["ttl"]
        return [*blocks, {"cachePoint": point}]

    def _encode_part(self, part: Part, message: Message) -> list[Json]:
        mark = cache_mark(part, (self.provider,))
        blocks: list[Json]
        if type(part) is Text:
            blocks = [{"text": part.text}]
        elif type(part) is ToolCall:
            blocks = [self._encode_call(part)]
        elif type(part) is ToolResult:
            blocks = self._encode_result(part)
        elif type(part) is File:
            blocks = _with_caption(encode_file(part)) if mark or not message.text else [encode_file(part)]
        else:
            blocks = self._encode_own_part(part)
        return self.with_cache_point(blocks, mark) if mark else blocks

    def _encode_call(self, call: ToolCall) -> Json:
        args = call.args
        if renamed := self.renamed_arguments.get(call.tool_name):
            args = to_wire_names(args, renamed)
        return {"toolUse": {"toolUseId": call.tool_call_id, "name": call.tool_name, "input": args}}

    def _encode_result(self, result: ToolResult) -> list[Json]:
        text = result.text
        if not text.strip():
            text = "(see the files)" if result.files else "(empty)"
        wire: Json = {"toolUseId": result.tool_call_id}
        if result.is_error and self.family.result_status:
            wire["status"] = "error"
        elif result.is_error:
            text = f"The call failed: {text}"
        wire["content"] = [{"text": text}]

        following: list[Json] = []
        for file in result.files:
            block = encode_file(file)
            if "text" in block or kind_of(block) in self.family.inside_result:
                wire["content"].append(block)
            else:
                following += _with_caption(block)
        return [{"toolResult": wire}, *following]

    def _encode_own_part(self, part: Part) -> list[Json]:
        data = part.data_for(self.provider)
        if data.get("author") != self.author:
            return []
        if type(part) is not Reasoning:
            return [data["block"]] if self.send_provider_parts and "block" in data else []
        if self.send_reasoning and "redacted_data" in data:
            return [{"reasoningContent": {"redactedContent": data["redacted_data"]}}]
        if self.send_reasoning and "signature" in data:
            return [{"reasoningContent": {"reasoningText": {"text": part.text, "signature": data["signature"]}}}]
        return []


def kind_of(block: Json) -> str:
    """The block's one key."""
    return next(iter(block))


def _with_caption(block: Json) -> list[Json]:
    """A document is refused in a turn without text, and a cache point is refused right after a document or a video."""
    kind = kind_of(block)
    if kind in ("document", "video"):
        return [block, {"text": f"(The {kind} is attached.)"}]
    return [block]


def separate_results(turns: list[Json], family: Family) -> list[Json]:
    """The turns with tool results first in their turn, or alone in a turn where the model demands that."""
    separated = []
    for turn in turns:
        if turn["role"] != "user" or len(turn["content"]) == 1:
            separated.append(turn)
            continue
        results, others = _split_off_results(turn["content"])
        other_kinds = {kind_of(block) for block in others} - {"cachePoint"}
        if not results or other_kinds <= family.beside_result:
            separated.append({"role": "user", "content": results + others})
        else:
            # Bedrock joins neighbouring turns of one role, so a turn of the assistant has to stand between the two.
            separated += [{"role": "user", "content": results}, _ACKNOWLEDGEMENT, {"role": "user", "content": others}]
    return separated


def _split_off_results(blocks: list[Json]) -> tuple[list[Json], list[Json]]:
    results: list[Json] = []
    others: list[Json] = []
    target = others
    for block in blocks:
        if "cachePoint" not in block:  # a cache point stays with the block before it
            target = results if "toolResult" in block else others
        target.append(block)
    return results, others
