"""A mock provider on 127.0.0.1, over HTTP and TLS: POST [/delay/<ms>][/pause/<ms>]/v1/...

`delay` comes before a reply, and `pause` between the events of a stream. The last user message names the scenario, and
may give its size, as in `stream 10000`. Final replies are computed from the request, so a client that drops history,
tools or tool results gets a wrong answer. The mock prints its two origins, writes its certificate authority to the
path in its argument, and exits when its stdin closes.
"""

import asyncio
import functools
import itertools
import json
import re
import ssl
import sys
from typing import Any

import protocols
import trustme
from workloads import DELTAS, LOOP_STEPS, PERSON, SHIPPED_WORDS

Json = dict[str, Any]
USAGE = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
ENVELOPE = {"id": "chatcmpl-mock", "created": 1700000000, "model": "gpt-4o-mini"}
CALL_NUMBERS = itertools.count()  # A provider never repeats a call's id.


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def say(text: str) -> Json:
    return {"role": "assistant", "content": text}


def call(name: str, arguments: Json) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    tool_call = {"id": f"call_{next(CALL_NUMBERS)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [tool_call]}


def check_thread(earlier: list[Json], turns: int) -> None:
    """Refuse a prompt that lacks any of a thread's earlier `tools` turns."""
    roles = [message["role"] for message in earlier]
    if roles.count("user") != turns or roles.count("tool") != 2 * turns:
        raise ValueError(f"expected {turns} whole earlier turns, and got {roles}")


def decide(request: Json) -> Json:
    messages = request["messages"]
    turn = max(index for index, message in enumerate(messages) if message["role"] == "user")
    scenario, _, size = text_of(messages[turn]).partition(" ")
    results = [text_of(m).strip('"') for m in messages[turn:] if m["role"] == "tool"]
    tools = [t["function"]["name"] for t in request.get("tools") or ()]
    step = len(results)
    if scenario == "tools" and size:
        check_thread(messages[:turn], int(size))
    match scenario:
        case "text" | "history":
            turns = sum(m["role"] in ("user", "assistant") for m in messages)
            return say(f"Hello after {turns - 1} messages.")
        case "tools" if step == 0:
            return call("get_weather", {"city": "Paris", "unit": "C"})
        case "tools" if step == 1:
            return call("add", {"a": 2, "b": 3})
        case "tools":
            return say(f"{len(tools)} tools: {'; '.join(results)}")
        case "loop50" if step < int(size or LOOP_STEPS) - 1:
            return call("add", {"a": step, "b": 1})
        case "loop50":
            return say(f"sum {sum(map(int, results))}")
        case "structured" if "response_format" in request:
            return say(json.dumps(PERSON))
        case "structured" if tools:  # the client asks for its output through a tool
            return call(tools[-1], PERSON)
        case "shipped" if step == 0:
            return call("get_weather", {"city": "Paris", "unit": "C"})
        case "shipped":
            return say("".join(DELTAS[:SHIPPED_WORDS]) + results[0])
        case "stream":
            return say("".join(f"w{number} " for number in range(int(size or len(DELTAS)))))
        case "object":
            return say(json.dumps({"value": [f"w{number}" for number in range(int(size))]}))
    raise ValueError(f"no reply for scenario {scenario!r}")


def finish_reason(message: Json) -> str:
    return "tool_calls" if "tool_calls" in message else "stop"


def http_chunk(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


@functools.lru_cache(maxsize=256)
def sse_events(message_json: str) -> list[bytes]:
    message = json.loads(message_json)
    if "tool_calls" in message:
        deltas = [{"tool_calls": [{"index": 0, **message["tool_calls"][0]}]}]
    else:
        deltas = [{"content": word} for word in re.findall(r"\S+\s*", message["content"])]
    choices = [{"index": 0, "delta": d, "finish_reason": None} for d in [say(""), *deltas]]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish_reason(message)})
    bodies = [{"choices": [c]} for c in choices] + [{"choices": [], "usage": USAGE}]
    events = [json.dumps({**ENVELOPE, "object": "chat.completion.chunk", **b}) for b in bodies]
    return [*map(http_chunk, events), http_chunk("[DONE]") + b"0\r\n\r\n"]


def json_response(status: bytes, body: Json) -> bytes:
    data = json.dumps(body).encode()
    head = b"HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % (status, len(data)) + data


def respond(head: bytes, body: bytes) -> list[bytes]:
    """Return the response as a list of wire pieces."""
    try:
        request = json.loads(body)
        for path, spell in ((b"/messages ", protocols.as_anthropic), (b"/responses ", protocols.as_responses)):
            if path in head:
                return [json_response(b"200 OK", spell(decide(protocols.as_chat(request))))]
        message = decide(request)
    except (ValueError, KeyError) as error:
        return [json_response(b"400 Bad Request", {"error": {"message": repr(error)}})]
    if request.get("stream"):
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        return [head, *sse_events(json.dumps(message))]
    choice = {"index": 0, "message": message, "finish_reason": finish_reason(message)}
    completion = {**ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": USAGE}
    return [json_response(b"200 OK", completion)]


async def write_slowly(writer: asyncio.StreamWriter, pieces: list[bytes], pause_seconds: float) -> None:
    for piece in pieces:
        await asyncio.sleep(pause_seconds)
        writer.write(piece)


async def serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            pieces = respond(head, await reader.readexactly(int(length[1]) if length else 0))
            if delay := re.search(rb"/delay/(\d+)", head):
                await asyncio.sleep(int(delay[1]) / 1000)
            if pause := re.search(rb"/pause/(\d+)", head):
                await write_slowly(writer, pieces, int(pause[1]) / 1000)
            else:
                writer.write(b"".join(pieces))
    except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        pass
    finally:
        writer.close()


async def main() -> None:
    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(sys.argv[1])
    origins = {}
    for scheme, tls in (("http", None), ("https", context)):
        server = await asyncio.start_server(serve_connection, "127.0.0.1", 0, backlog=8192, ssl=tls)
        origins[scheme] = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    print(json.dumps(origins), flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
