"""The four wire protocols, from the server's side: what each refuses, and how each spells a reply.

A reply is a dict with any of text, chunks, calls [(id, name, arguments)], reasoning, and finish (length, refusal).
"""

import json
import re

SIGNATURE = "c2lnbmVk"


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
        turns = []
        for message in body["messages"]:
            for call in message.get("tool_calls", ()):
                require(isinstance(json.loads(call["function"]["arguments"]), dict), "arguments must be an object")
            answers = [message["tool_call_id"]] if message["role"] == "tool" else []
            turns.append(([call["id"] for call in message.get("tool_calls", ())], answers))
        check_pairs(turns)
        require("tool_choice" not in body or body.get("tools"), "tool_choice needs tools")
        if "json_schema" in body.get("response_format", {}) and body["model"].startswith("gpt"):
            check_openai_schema(body["response_format"]["json_schema"]["schema"])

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
    def check(self, body):
        turns = [([], [])]
        for item in body["input"]:
            kind = item.get("type")
            require(kind != "reasoning" or item.get("encrypted_content") == SIGNATURE, "changed reasoning")
            if kind == "function_call" and turns[-1][0]:
                turns[-1][0].append(item["call_id"])
            else:
                turns.append(
                    (
                        [item["call_id"]] if kind == "function_call" else [],
                        [item["call_id"]] if kind == "function_call_output" else [],
                    )
                )
        check_pairs(turns)
        if "format" in body.get("text", {}):
            check_openai_schema(body["text"]["format"]["schema"])
        for tool in body.get("tools", ()):
            if tool.get("strict"):
                check_openai_schema(tool["parameters"])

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
        require(body["max_tokens"] > 0, "max_tokens is required")
        turns = []
        for message in body["messages"]:
            blocks = message["content"]
            require(blocks and message["role"] in ("user", "assistant"), "an empty message, or an unknown role")
            for block in blocks:
                require(block["type"] != "thinking" or block["signature"] == SIGNATURE, "changed signature")
                require(block["type"] != "text" or block["text"].strip(), "empty text")
                require(block["type"] != "tool_use" or re.fullmatch(r"[\w-]+", block["id"]), "a bad id")
            ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
            turns.append((ids, [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]))
        check_pairs(turns)
        if "format" in body.get("output_config", {}):
            schema = body["output_config"]["format"]["schema"]
            check_closed(schema, all_required=False, banned={"minimum", "maximum", "maxLength", "oneOf"})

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
        turns = []
        for content in body["contents"]:
            parts = content["parts"]
            require(parts, "an empty turn")
            made = [part for part in parts if "functionCall" in part]
            allowed = (SIGNATURE, "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=")
            require(not made or made[0].get("thoughtSignature") in allowed, "a missing or changed signature")
            answers = [part["functionResponse"]["id"] for part in parts if "functionResponse" in part]
            turns.append(([part["functionCall"]["id"] for part in made], answers))
        check_pairs(turns)
        tools, config = body.get("tools", ()), body.get("toolConfig", {})
        if len(tools) > 1 and "functionDeclarations" in tools[0]:
            require(config.get("includeServerSideToolInvocations"), "built-in tools beside functions need the flag")
            require(config["functionCallingConfig"]["mode"] != "AUTO", "the flag rules out AUTO")
        for node in keywords(body.get("generationConfig", {}).get("responseJsonSchema", {})):
            require(not {"const", "pattern", "allOf"} & node.keys(), f"unsupported keyword in {node}")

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
    endings = {"/completions": Chat, "/responses": Responses, "/messages": Anthropic}
    return next((kind for ending, kind in endings.items() if path.endswith(ending)), Gemini)()
