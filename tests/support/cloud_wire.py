"""Bedrock's Converse and Claude on Vertex, from the server's side. The replies are those of `wire`."""

import base64
import functools
import json
import re
import struct
from zlib import crc32

from tests.support.wire import (
    SIGNATURE,
    Anthropic,
    calls,
    check_cache_marks,
    check_closed,
    check_name,
    check_pairs,
    check_tool_root,
    chunks,
    halves,
    require,
    text,
)

CLOUD_MODELS = [
    "bedrock/us.anthropic.claude-sonnet-4-6",
    "vertex/claude-sonnet-4-6",
    "vertex/gemini-3-flash",
    "azure/gpt-4o-mini",
    "azure-responses/gpt-5-mini",
]


def frame(headers, payload):
    """One frame of Amazon's event stream, with string headers."""
    head = b"".join(
        bytes([len(name)]) + name.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
        for name, value in headers.items()
    )
    prelude = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    body = prelude + struct.pack(">I", crc32(prelude)) + head + payload
    return body + struct.pack(">I", crc32(body))


@functools.cache
def converse_shape():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    return service.operation_model("ConverseStream").input_shape


def check_constraints(value, shape):
    """The service model's enums, patterns and maxima, which botocore's own validation leaves to the server."""
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, member in value.items():
            check_constraints(member, shape.members[name])
    elif shape.type_name == "list":
        for item in value:
            check_constraints(item, shape.member)
    elif shape.type_name == "blob":
        require(base64.b64decode(value), "an empty file")
    elif shape.type_name == "string":
        require(not shape.enum or value in shape.enum, f"{value!r} is no {shape.name}")
        require(re.fullmatch(shape.metadata.get("pattern", "(?s).*"), value), f"{value!r} is no {shape.name}")
        require(len(value) <= shape.metadata.get("max", len(value)), f"{shape.name} is too long")
    elif "max" in shape.metadata and shape.type_name in ("float", "integer"):
        require(value <= shape.metadata["max"], f"{shape.name} is too large")


def of_kind(kind, blocks):
    return [block[kind] for block in blocks if kind in block]


class Bedrock:
    usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}

    def check(self, body):
        from botocore.validate import ParamValidator

        report = ParamValidator().validate({"modelId": "amazon.nova-pro-v1:0", **body}, converse_shape())
        require(not report.has_errors(), report.generate_report())
        check_constraints(body, converse_shape())
        self.check_turns(body["messages"])
        blocks = [*body.get("system", ()), *(block for turn in body["messages"] for block in turn["content"])]
        self.check_blocks(blocks + [inner for result in of_kind("toolResult", blocks) for inner in result["content"]])
        require("toolConfig" in body or not of_kind("toolUse", blocks), "toolUse blocks need a toolConfig")
        self.check_tools(body.get("toolConfig", {}), body.get("additionalModelRequestFields", {}))
        if "outputConfig" in body:
            schema = json.loads(body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])
            check_closed(schema, all_required=False, banned={"minimum", "maximum", "multipleOf", "maxItems"})
        if budget := body.get("additionalModelRequestFields", {}).get("thinking", {}).get("budget_tokens"):
            require(body.get("inferenceConfig", {}).get("maxTokens", 4096) > budget, "maxTokens is within the budget")

    def check_turns(self, turns):
        require(turns, "there is no message")
        pairs = []
        for index, turn in enumerate(turns):
            require(turn["role"] == ("user", "assistant")[index % 2], "roles must alternate, from the user's")
            kinds = [next(iter(block)) for block in turn["content"]]
            require(kinds and kinds[0] != "cachePoint", "an empty message")
            require("document" not in kinds or "text" in kinds, "a document needs a text beside it")
            require(turn["role"] == "user" or not {"image", "document", "video"} & {*kinds}, "an assistant's file")
            require(not re.search("(document|video|cachePoint) cachePoint", " ".join(kinds)), "a misplaced cachePoint")
            if turn["role"] == "user":
                is_result = [kind == "toolResult" for kind in kinds if kind != "cachePoint"]
                require(is_result == sorted(is_result, reverse=True), "results must come first in their turn")
                made = [
                    use["toolUseId"] for use in of_kind("toolUse", turns[index - 1]["content"]) if "type" not in use
                ]
                answers = [result["toolUseId"] for result in of_kind("toolResult", turn["content"])]
                require(index == 0 or sorted(made) == sorted(answers), "every call needs its result in the next turn")
                pairs += [(made if index else [], []), ([], answers)]
        check_pairs(pairs)

    def check_blocks(self, blocks):
        require(all(piece.strip() for piece in of_kind("text", blocks)), "a text is blank")
        require(all(result["content"] for result in of_kind("toolResult", blocks)), "an empty result")
        require(all(isinstance(use["input"], dict) for use in of_kind("toolUse", blocks)), "input must be an object")
        for reasoning in of_kind("reasoningText", of_kind("reasoningContent", blocks)):
            require(reasoning.get("signature") == SIGNATURE, "a missing or changed signature")
        names = [document["name"] for document in of_kind("document", blocks)]
        require(len(names) == len(set(names)), "duplicate document names")
        require(len(names) <= 5 and len(names) + len(of_kind("image", blocks)) <= 20, "too many files")
        for name in names:
            check_name(name, r"[A-Za-z0-9()\[\]-]+( [A-Za-z0-9()\[\]-]+)*")
        check_cache_marks([{"cache_control": point} for point in of_kind("cachePoint", blocks)])

    def check_tools(self, config, model_fields):
        specs = of_kind("toolSpec", config.get("tools", ()))
        for spec in specs:
            check_tool_root(spec["inputSchema"]["json"])
            for name in spec["inputSchema"]["json"].get("properties", ()):
                check_name(name, r"[A-Za-z0-9_.-]{1,64}")
        if choice := config.get("toolChoice"):
            require("tool_choice" not in model_fields, "two tool choices")
            require(model_fields.get("thinking", {}).get("type") != "enabled", "thinking cannot be forced to call")
            require("tool" not in choice or choice["tool"]["name"] in [s["name"] for s in specs], "an unknown tool")

    def whole(self, reply):
        blocks = []
        if "reasoning" in reply:
            blocks.append({"reasoningContent": {"reasoningText": {"text": reply["reasoning"], "signature": SIGNATURE}}})
        if text(reply):
            blocks.append({"text": text(reply)})
        blocks += [{"toolUse": {"toolUseId": i, "name": n, "input": json.loads(a)}} for i, n, a in calls(reply)]
        usual = "tool_use" if reply.get("calls") else "end_turn"
        stop = {"length": "max_tokens", "refusal": "guardrail_intervened"}.get(reply.get("finish"), usual)
        message = {"role": "assistant", "content": blocks}
        return {"output": {"message": message}, "stopReason": stop, "usage": self.usage, "metrics": {"latencyMs": 1}}

    def events(self, reply):
        whole = self.whole(reply)
        yield {"messageStart": {"role": "assistant"}}
        for index, block in enumerate(whole["output"]["message"]["content"]):
            if "reasoningContent" in block:
                fields = block["reasoningContent"]["reasoningText"]
                deltas = [{"reasoningContent": {key: value}} for key, value in fields.items()]
            elif "text" in block:
                deltas = [{"text": chunk} for chunk in chunks(reply)]
            else:
                deltas = [{"toolUse": {"input": half}} for half in halves(json.dumps(block["toolUse"].pop("input")))]
                yield {"contentBlockStart": {"contentBlockIndex": index, "start": block}}
            yield from ({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}} for delta in deltas)
            yield {"contentBlockStop": {"contentBlockIndex": index}}
        yield {"messageStop": {"stopReason": whole["stopReason"]}}
        yield {"metadata": {"usage": self.usage, "metrics": {"latencyMs": 1}}}

    def frame(self, event):
        """The bytes of one event. A name that ends in Exception makes an exception frame."""
        [(name, payload)] = event.items()
        kind = "exception" if name.endswith("Exception") else "event"
        headers = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
        return frame(headers, json.dumps(payload).encode())


class VertexClaude(Anthropic):
    def check(self, body):
        require("model" not in body, "the model belongs in the path")
        require(body.get("anthropic_version") in ("vertex-2023-10-16", "2026-10-21"), "anthropic_version is required")
        require('"type": "url"' not in json.dumps(body["messages"]), "URL sources are not supported")
        super().check({**body, "model": "claude-sonnet-4-6"})
