"""A strict provider on loopback, in a thread of its own, so that sync code and other processes can use it."""

import asyncio
import inspect
import json
import threading
import time

from aiohttp import web

from legato import get_model
from tests.support.wire import Refused, protocol_of

MODELS = ["openai-chat/gpt-4o-mini", "openai/gpt-5-mini", "anthropic/claude-sonnet-4-6", "google/gemini-3-flash"]


def calling(*calls, **more):
    """A reply that makes calls, each (name, arguments) or (id, name, arguments)."""
    return {"calls": [call if len(call) == 3 else (f"c{n}", *call) for n, call in enumerate(calls, 1)], **more}


def failing(status, headers=None, **more):
    return {"status": status, "headers": {"retry-after": "0"} if headers is None else headers, **more}


def sse(event):
    return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class Provider:
    """Replies in turn, and with `otherwise` after that.

    Beside the keys of `wire`, a reply may have: status, headers and body; events, sent as they are; pieces of raw
    bytes; cut, the number of events to send; and stall, to hang after them. It may be a function of the request.
    """

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.reset()
        self.url = asyncio.run_coroutine_threadsafe(self._start(), self.loop).result()

    def reset(self):
        self.replies, self.otherwise, self.requests, self.headers, self.paths = [], None, [], [], []
        self.refusals, self.answering, self.ports = [], set(), set()

    def script(self, *replies):
        self.replies += replies
        return self

    def model(self, name=MODELS[0], **options):
        return get_model(name, **{"base_url": f"{self.url}/v1", "api_key": "sk-test-secret-key", **options})

    def sent(self, index=-1):
        return json.dumps(self.requests[index], ensure_ascii=False)

    async def _start(self):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None, request_factory=self._request)
        listener = await self.loop.create_server(server, "127.0.0.1", 0, backlog=2048)
        return f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"

    def _request(self, *parts):
        return web.BaseRequest(*parts, self.loop, client_max_size=2**30)

    async def _handle(self, request):
        answering = self.answering
        answering.add(task := asyncio.current_task())
        try:
            return await self._answer(request, await request.json())
        except ConnectionError:
            return web.Response()
        finally:
            answering.discard(task)

    async def _answer(self, request, body):
        self.requests.append(body)
        self.headers.append(request.headers)
        self.paths.append(request.raw_path)
        self.ports.add(request.transport.get_extra_info("peername")[1])
        protocol = protocol_of(request.path)
        try:
            if "embed" not in request.path.lower():
                protocol.check(body)
            if not self.replies and self.otherwise is None:
                raise Refused("the script has ended")
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return web.json_response({"error": {"message": str(refusal)}}, status=400)
        reply = self.replies.pop(0) if self.replies else self.otherwise
        reply = reply(body) if callable(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        reply = {"text": reply} if isinstance(reply, str) else reply
        if "status" in reply or "body" in reply:
            said = reply.get("body", {"error": {"message": f"mock error {reply.get('status')}"}})
            said = said if isinstance(said, str) else json.dumps(said)
            return web.Response(status=reply.get("status", 200), headers=reply.get("headers"), text=said)
        if not (body.get("stream") or "stream" in request.path or "pieces" in reply):
            await asyncio.sleep(3600 if reply.get("stall") else 0)
            return web.json_response(protocol.whole(reply))
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        events = reply.get("events") or list(protocol.events(reply))
        for piece in reply.get("pieces") or map(getattr(protocol, "frame", sse), events[: reply.get("cut")]):
            await response.write(piece)
            await asyncio.sleep(reply.get("gap", 0))
        await asyncio.sleep(3600 if reply.get("stall") else 0)
        return response


async def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.005)
