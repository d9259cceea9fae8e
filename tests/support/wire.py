"""The four wire protocols, from the server's side: what each refuses, and how each spells a reply.

A reply is a dict with any of text, chunks, calls [(id, name, arguments)], reasoning, and finish (length, refusal).
"""

import json
import re

from legato._json import dumps_for_wire
from legato.models import Limits
from legato.models.adapter import load_exchange_class
from legato.models.connect import find_provider

SIGNATURE = "c2lnbmVk"
IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
OPENAI_DOCUMENT = r"application/(pdf|msword|rtf|vnd\.(ms-|openxmlformats|oasis).*)"
GEMINI_FILE = r"image/(jpeg|png|gif|webp|heic|heif|avif|bmp)|(audio|video|text)/.+|" + OPENAI_DOCUMENT
NAME = r"[A-Za-z0-9_-]{1,64}"


class Refused(Exception):
    pass


def require(condition, why):
    if not condition:
        raise Refused(why)


def keywords(schema):
    """Every schema inside a schema."""
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for child in (*inner, schema.get("items"), schema.get("additionalProperties")):
        if isinstance(child, dict):
            yield from keywords(child)


def check_closed(schema, *, all_required, banned):
    require(schema.get("type") == "object", "the root must be an object")
    for node in keywords(schema):
        require("$ref" not in node or len(node) == 1, f"a reference with siblings {node}")
        require(not banned & node.keys(), f"unsupported keyword in {node}")
        require({"type", "anyOf", "$ref"} & node.keys(), f"untyped schema {node}")
        if node.get("type") == "object":
            require(node.get("additionalProperties") is False, "additionalProperties must be false")
            require(not all_required or set(node["required"]) == set(node["properties"]), "all must be required")


def check_openai_schema(schema):
    check_closed(schema, all_required=True, banned={"default", "oneOf", "allOf", "prefixItems"})


def check_openai_parameters(schema):
    """What OpenAI refuses even in a tool that is not strict."""
    check_tool_root(schema)
    for node in keywords(schema):
        require(node.get("type") != "array" or isinstance(node.get("items"), dict), f"an array without items {node}")
        require(node.get("type") != "object" or "properties" in node, f"an object without properties {node}")
        require("propertyNames" not in node, "propertyNames is not permitted")
        require(not re.search(r"\(\?<?[=!]", node.get("pattern", "")), "regex lookaround is not supported")


def check_tool_root(schema):
    require(schema.get("type") == "object", "a tool's parameters must be an object")
    require(not {"anyOf", "oneOf", "allOf"} & schema.keys(), "a tool's parameters combine others at the top level")


def check_name(name, pattern=NAME):
    require(re.fullmatch(pattern, name), f"the name {name!r} does not match {pattern}")


def check_openai_function(function):
    check_name(function["name"])
    check_openai_parameters(function["parameters"])
    if function.get("strict"):
        check_openai_schema(function["parameters"])


def check_url(url, media_pattern):
    """A web address, or a data URL of a type that matches."""
    inline = re.match(r"data:([^;]+);base64,.", url)
    require(inline or url.startswith(("http://", "https://")), f"cannot fetch {url[:40]}")
    require(not inline or re.fullmatch(media_pattern, inline[1]), f"unsupported file {url[:40]}")


def check_cache_marks(holders):
    marks = [holder["cache_control"] for holder in holders if "cache_control" in holder]
    require(len(marks) <= 4, f"at most 4 blocks may have cache_control, not {len(marks)}")
    long_lived = [mark.get("ttl") == "1h" for mark in marks]
    require(long_lived == sorted(long_lived, reverse=True), "a 1h cache mark follows a 5m mark")


def check_pairs(turns):
    """`turns` has, for each message, the ids that it calls and the ids that it answers."""
    seen, waiting = set(), set()
    for calls, answers in turns:
        for call_id in answers:
            require(call_id in waiting, f"the result {call_id} follows no call")
            waiting.remove(call_id)
        require(answers or not waiting, f"the calls {waiting} have no result")
        for call_id in calls:
            require(call_id and call_id not in seen, f"the id {call_id!r} is missing or repeated")
            seen.add(call_id)
            waiting.add(call_id)
    require(not waiting, f"the calls {waiting} have no result")


def chunks(reply):
    return reply.get("chunks") or re.findall(r"\S+\s*|\s+", reply.get("text", ""))


def text(reply):
    return "".join(chunks(reply))


def calls(reply):
    return [(i, name, args if isinstance(args, str) else json.dumps(args)) for i, name, args in reply.get("calls", ())]


def halves(arguments):
    return arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]


class Chat:
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}

    def check(self, body):
        turns, pieces = [], []
        require(any(message["role"] != "system" for message in body["messages"]), "there is no message")
        for message in body["messages"]:
            made = message.get("tool_calls", ())
            require(message["content"] or made or message["role"] == "tool", "an empty message")
            for call in made:
                check_name(call["function"]["name"])
                require(len(call["id"]) <= 40, "a call id is too long")
                require(isinstance(json.loads(call["function"]["arguments"]), dict), "arguments must be an object")
            if isinstance(message["content"], list):
                pieces += message["content"]
                for piece in message["content"]:
                    self.check_piece(piece, message["role"], body["model"])
            answers = [message["tool_call_id"]] if message["role"] == "tool" else []
            turns.append(([call["id"] for call in made], answers))
        check_pairs(turns)
        check_cache_marks(pieces)
        require("tool_choice" not in body or body.get("tools"), "tool_choice needs tools")
        for tool in body.get("tools", ()):
            if tool.get("type") == "function":
                check_openai_function(tool["function"])
        if "json_schema" in body.get("response_format", {}) and body["model"].startswith("gpt"):
            check_openai_schema(body["response_format"]["json_schema"]["schema"])

    def check_piece(self, piece, role, model):
        require(piece["type"] in ("text", "thinking") or role == "user", "only the user may send a file")
        if piece["type"] == "image_url":
            check_url(piece["image_url"]["url"], "|".join(IMAGES))
        elif piece["type"] == "file":
            require(piece["file"]["file_data"].startswith("data:"), "a file needs its data")
            check_url(piece["file"]["file_data"], OPENAI_DOCUMENT)
        elif piece["type"] == "input_audio":
            require("audio" in model or not model.startswith("gpt"), "this model takes no audio")

    def finish(self, reply):
        usual = "tool_calls" if reply.get("calls") else "stop"
        return {"length": "length", "refusal": "content_filter"}.get(reply.get("finish"), usual)

    def whole(self, reply):
        message = {"role": "assistant", "content": text(reply) or None}
        if "reasoning" in reply:
            message["reasoning_content"] = reply["reasoning"]
        if "calls" in reply:
            message["tool_calls"] = [
                {"id": i, "type": "function", "function": {"name": n, "arguments": a}} for i, n, a in calls(reply)
            ]
        return {"choices": [{"index": 0, "message": message, "finish_reason": self.finish(reply)}], "usage": self.usage}

    def events(self, reply):
        deltas = [{"reasoning_content": reply["reasoning"]}] if "reasoning" in reply else []
        deltas += [{"content": chunk} for chunk in chunks(reply)]
        for index, (call_id, name, arguments) in enumerate(calls(reply)):
            first, second = halves(arguments)
            deltas += [
                {"tool_calls": [{"index": index, "id": call_id, "function": {"name": name, "arguments": first}}]},
                {"tool_calls": [{"index": index, "function": {"arguments": second}}]},
            ]
        yield from ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": self.finish(reply)}], "usage": self.usage}
        yield "[DONE]"


class Responses:
    CALLS = ("function_call", "shell_call", "local_shell_call", "apply_patch_call", "computer_call", "custom_tool_call")

    def check(self, body):
        require(body["input"], "there is no input")
        turns = [([], [])]
        kinds, approvals = {}, set()
        for item in body["input"]:
            kind = item.get("type")
            self.check_item(item)
            if kind in self.CALLS:
                kinds[item["call_id"]] = f"{kind}_output"
                if not turns[-1][0]:
                    turns.append(([], []))
                turns[-1][0].append(item["call_id"])
            elif kind.removesuffix("_output") in self.CALLS:
                require(kinds.get(item["call_id"], kind) == kind, f"a {kind} answers another kind of call")
                turns.append(([], [item["call_id"]]))
            elif kind == "mcp_approval_request":
                approvals.add(item["id"])
            elif kind == "mcp_approval_response":
                require(item["approval_request_id"] in approvals, "an approval answers no request")
                approvals.remove(item["approval_request_id"])
            elif kind == "message" and item["role"] != "assistant":
                turns.append(([], []))
        check_pairs(turns)
        require(not approvals, f"the approval requests {approvals} have no answer")
        if "format" in body.get("text", {}):
            check_openai_schema(body["text"]["format"]["schema"])
        for tool in body.get("tools", ()):
            if tool.get("type") == "function":
                check_openai_function(tool)

    def check_item(self, item):
        kind = item.get("type")
        require(kind != "reasoning" or item.get("encrypted_content") == SIGNATURE, "changed reasoning")
        require(len(item.get("call_id") or "") <= 64, "a call id is too long")
        if kind == "function_call":
            check_name(item["name"])
        pieces = item.get({"message": "content", "function_call_output": "output"}.get(kind))
        for piece in pieces if isinstance(pieces, list) else ():
            require((piece["type"] == "output_text") == (item.get("role") == "assistant"), "a part in the wrong role")
            if piece["type"] == "input_image":
                check_url(piece["image_url"], "|".join(IMAGES))
            elif piece["type"] == "input_file":
                check_url(piece.get("file_url") or piece["file_data"], OPENAI_DOCUMENT)

    def whole(self, reply):
        items = []
        if "reasoning" in reply:
            summary = [{"type": "summary_text", "text": reply["reasoning"]}]
            items.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE})
        if text(reply):
            refusal = reply.get("finish") == "refusal"
            piece = (
                {"type": "refusal", "refusal": text(reply)} if refusal else {"type": "output_text", "text": text(reply)}
            )
            items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": [piece]})
        items += [
            {"type": "function_call", "id": f"fc_{i}", "call_id": i, "name": n, "arguments": a}
            for i, n, a in calls(reply)
        ]
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        status = cut if reply.get("finish") == "length" else {"status": "completed"}
        return {**status, "output": items, "usage": {"input_tokens": 10, "output_tokens": 5}}

    def events(self, reply):
        whole = self.whole(reply)
        for index, item in enumerate(whole["output"]):
            yield {"type": "response.output_item.added", "output_index": index, "item": item}
            kind, pieces = {
                "reasoning": ("reasoning_summary_text", [reply.get("reasoning")]),
                "message": ("output_text", chunks(reply)),
                "function_call": ("function_call_arguments", halves(item.get("arguments", ""))),
            }[item["type"]]
            yield from ({"type": f"response.{kind}.delta", "output_index": index, "delta": p} for p in pieces)
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{whole['status']}", "response": whole}


class Anthropic:
    def check(self, body):
        require(body["max_tokens"] > body.get("thinking", {}).get("budget_tokens", 0), "max_tokens is too low")
        messages = body["messages"]
        require(messages and messages[0]["role"] == "user", "the first message must be the user's")
        turns, every_block = [], list(body.get("system", ()))
        for message in messages:
            blocks = message["content"]
            require(blocks and message["role"] in ("user", "assistant"), "an empty message, or an unknown role")
            for block in blocks:
                require(block["type"] not in ("image", "document") or message["role"] == "user", "an assistant's file")
                if block["type"] == "tool_result" and isinstance(block["content"], list):
                    every_block += block["content"]
                every_block.append(block)
            ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
            answers = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            require(all(block["type"] == "tool_result" for block in blocks[: len(answers)]), "results must come first")
            turns.append((ids, answers))
        check_pairs(turns)
        for block in every_block:
            self.check_block(block)
        check_cache_marks([*body.get("tools", ()), *every_block, body])
        if messages[-1]["role"] == "assistant":
            self.check_prefill(messages[-1]["content"], body.get("model", ""))
        for tool in body.get("tools", ()):
            if "input_schema" in tool:
                check_name(tool["name"])
                check_tool_root(tool["input_schema"])
                for name in tool["input_schema"].get("properties", ()):
                    check_name(name, r"[A-Za-z0-9_.-]{1,64}")
        if "format" in body.get("output_config", {}):
            schema = body["output_config"]["format"]["schema"]
            check_closed(schema, all_required=False, banned={"minimum", "maximum", "maxLength", "oneOf"})

    def check_block(self, block):
        kind, source = block["type"], block.get("source", {})
        require(kind != "thinking" or block["signature"] == SIGNATURE, "changed signature")
        require(kind != "thinking" or "cache_control" not in block, "thinking cannot have cache_control")
        require(kind != "text" or block["text"].strip(), "empty text")
        if kind == "tool_use":
            check_name(block["id"])
            check_name(block["name"])
        if source.get("type") == "base64":
            allowed = IMAGES if kind == "image" else ("application/pdf",)
            require(source["data"] and source["media_type"] in allowed, f"unsupported file {source['media_type']}")
        elif source.get("type") == "url":
            check_url(source["url"], "")

    def check_prefill(self, blocks, model):
        if any(block["type"] in ("server_tool_use", "compaction") for block in blocks):
            return  # a paused turn
        require(not re.search(r"claude-[a-z]+-(4-[6-9]|[5-9])", model), "this model does not support prefill")
        ending = blocks[-1].get("text", "")
        require(ending == ending.rstrip(), "the final assistant content ends with white space")

    def whole(self, reply):
        blocks = []
        if "reasoning" in reply:
            blocks.append({"type": "thinking", "thinking": reply["reasoning"], "signature": SIGNATURE})
        if text(reply):
            blocks.append({"type": "text", "text": text(reply)})
        blocks += [{"type": "tool_use", "id": i, "name": n, "input": json.loads(a)} for i, n, a in calls(reply)]
        usual = "tool_use" if reply.get("calls") else "end_turn"
        stop = {"length": "max_tokens", "refusal": "refusal"}.get(reply.get("finish"), usual)
        return {
            "type": "message",
            "content": blocks,
            "stop_reason": stop,
            "usage": {"input_tokens": 10, "output_tokens": 5},
        }

    def events(self, reply):
        whole = self.whole(reply)
        yield {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 10, "output_tokens": 1}}}
        for index, block in enumerate(whole["content"]):
            if block["type"] == "thinking":
                start = {"type": "thinking", "thinking": ""}
                deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
            elif block["type"] == "text":
                start, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": c} for c in chunks(reply)]
            else:
                start = block | {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in halves(json.dumps(block["input"]))]
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 5}}
        yield {"type": "message_stop"}


class Gemini:
    def check(self, body):
        require(body["contents"] and body["contents"][0]["role"] == "user", "the first turn must be the user's")
        turns = []
        for content in body["contents"]:
            parts = content["parts"]
            require(parts and content["role"] in ("user", "model"), "an empty turn, or an unknown role")
            for part in parts:
                self.check_part(part)
            made = [part for part in parts if "functionCall" in part]
            allowed = (SIGNATURE, "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=")
            require(not made or made[0].get("thoughtSignature") in allowed, "a missing or changed signature")
            answers = [part["functionResponse"]["id"] for part in parts if "functionResponse" in part]
            turns.append(([part["functionCall"]["id"] for part in made], answers))
        check_pairs(turns)
        tools, config = body.get("tools", ()), body.get("toolConfig", {})
        beside_cache = {"systemInstruction", "tools", "toolConfig"} & body.keys()
        require("cachedContent" not in body or not beside_cache, f"{beside_cache} cannot go with cached content")
        if len(tools) > 1 and "functionDeclarations" in tools[0]:
            require(config.get("includeServerSideToolInvocations"), "built-in tools beside functions need the flag")
            require(config["functionCallingConfig"]["mode"] != "AUTO", "the flag rules out AUTO")
        for node in keywords(body.get("generationConfig", {}).get("responseJsonSchema", {})):
            require(not {"const", "pattern", "allOf"} & node.keys(), f"unsupported keyword in {node}")

    def check_part(self, part):
        require(part.get("text") != "" or "thoughtSignature" in part, "empty text")
        if function := part.get("functionCall") or part.get("functionResponse"):
            check_name(function["name"], r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}")
            require('"$ref":' not in json.dumps(function.get("response")), "a $ref in a response names no part")
        if file := part.get("inlineData") or part.get("fileData"):
            require(re.fullmatch(GEMINI_FILE, file["mimeType"]), f"unsupported file {file['mimeType']}")

    def parts(self, reply, pieces):
        parts = [{"text": reply["reasoning"], "thought": True}] if "reasoning" in reply else []
        made = [{"functionCall": {"id": i, "name": n, "args": json.loads(a)}} for i, n, a in calls(reply)]
        if made:
            made[0]["thoughtSignature"] = SIGNATURE
        return parts + [{"text": piece} for piece in pieces if piece] + made

    def ending(self, reply, parts):
        finish = {"length": "MAX_TOKENS", "refusal": "SAFETY"}.get(reply.get("finish"), "STOP")
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
            "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5},
        }

    def whole(self, reply):
        return self.ending(reply, self.parts(reply, [text(reply)]))

    def events(self, reply):
        yield from ({"candidates": [{"content": {"parts": [part]}}]} for part in self.parts(reply, chunks(reply)))
        yield self.ending(reply, [])


def protocol_of(path):
    from tests.support.cloud_wire import Bedrock, VertexClaude  # that module builds on this one

    if "/converse" in path:
        return Bedrock()
    if path.endswith("awPredict"):
        return VertexClaude()
    endings = {"/completions": Chat, "/responses": Responses, "/messages": Anthropic}
    return next((kind for ending, kind in endings.items() if path.endswith(ending)), Gemini)()


def check_request(model_name, request):
    """Encode a `ModelRequest` for a model such as "openai/gpt-5-mini", and check it as the provider would.

    Nothing is sent. Returns the body and the warnings, or raises `Refused`.
    """
    provider_name, _, model = model_name.partition("/")
    provider = find_provider(provider_name, model)
    exchange = load_exchange_class(provider)(provider, model, request, Limits())
    body = json.loads(dumps_for_wire(exchange.body()))
    protocol_of(exchange.path("http://127.0.0.1")).check(body)
    return body, exchange.warnings
