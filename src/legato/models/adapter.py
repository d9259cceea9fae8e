"""The adapter for any provider that is reached over HTTP."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
from collections.abc import AsyncGenerator

from legato._json import dumps_for_wire, loads
from legato.errors import ModelError
from legato.models.contract import ModelEvent, ModelRequest
from legato.models.exchange import Exchange
from legato.models.providers import Provider
from legato.models.transport.connection import Connection
from legato.models.transport.eventstream import FrameSplitter
from legato.models.transport.failures import MALFORMED_REPLY_ERRORS, malformed_reply
from legato.models.transport.sse import EventSplitter

_TAIL_SECONDS = 0.05


class HttpModel:
    """A model behind one of the built-in wire protocols. `get_model` makes these adapters."""

    def __init__(self, model: str, connection: Connection) -> None:
        provider = connection.provider
        self.name = f"{provider.name}/{model}"
        self._model = model
        self._connection = connection
        self._exchange_class = load_exchange_class(provider)
        self._splitter_class = FrameSplitter if provider.protocol == "bedrock" else EventSplitter

    def __repr__(self) -> str:
        return f"get_model({self.name!r})"

    async def respond(self, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
        """Send the request, and yield its reply.

        If the provider refuses something that can be left out, such as the output schema, the request is sent again.
        If the provider sends only the beginning of the reply, it is asked for the rest.
        """
        connection = self._connection
        exchange = self._exchange_class(connection.provider, self._model, request, connection.limits)
        has_yielded = False
        body = exchange.body()
        while True:
            http_request = await connection.prepare(exchange.path, dumps_for_wire(body), request.headers)
            if exchange.headers:
                http_request.headers = exchange.with_headers(http_request.headers)
            request.report.server_address = http_request.host
            request.report.server_port = http_request.port
            chunks = http_request.send()
            try:
                chunk = await anext(chunks, b"")
                request.report.was_accepted = True
                # A request for a stream may get a whole reply, or at a wrong address a web page.
                if not exchange.streams or chunk.lstrip().startswith((b"{", b"<")):
                    await _read_whole(exchange, chunk, chunks)
                else:
                    # This loop is not a generator of its own, because each level of generators slows every delta.
                    splitter = self._splitter_class()
                    while chunk:
                        for data in splitter.feed(chunk):
                            for delta in exchange.read_data(data):
                                if request.stream:  # a long reply may be streamed although the caller wants it whole
                                    has_yielded = True
                                    yield delta
                        if exchange.ended:
                            await _wait_for_end(chunks)
                            break
                        chunk = await anext(chunks, b"")
                    _finish_stream(exchange, splitter.finish())
                next_body = exchange.continuation(body)
                if next_body is None:
                    response = exchange.response(body)
                    break
                body = next_body
            except ModelError as error:
                http_request.report_failure(error, self.name)
                repaired = None if has_yielded else exchange.repaired(error)
                if repaired is None:
                    raise
                exchange = repaired
                body = exchange.body()
            except MALFORMED_REPLY_ERRORS as error:
                failure = malformed_reply(connection.provider.protocol, error)
                http_request.report_failure(failure, self.name)
                raise failure from None
            finally:
                await chunks.aclose()
        yield response


class ResponsesForTools:
    """A model that may refuse tools on Chat Completions. Only the requests that it would refuse go to Responses."""

    def __init__(self, *, chat: HttpModel, responses: HttpModel, provider: Provider, only_with_effort: bool) -> None:
        self.name = chat.name
        self._chat = chat
        self._responses = responses
        self._provider_names = (provider.name, provider.family)
        self._only_with_effort = only_with_effort

    def __repr__(self) -> str:
        return repr(self._chat)

    def respond(self, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
        """Send the request, and yield its reply."""
        has_tools = request.tools or request.provider_tools
        if has_tools and (not self._only_with_effort or self._asks_for_reasoning(request)):
            return self._responses.respond(request)
        return self._chat.respond(request)

    def _asks_for_reasoning(self, request: ModelRequest) -> bool:
        for name, options in request.provider_options.items():
            effort = options.get("reasoningEffort") or options.get("reasoning_effort")
            if name.strip().lower() in self._provider_names and effort not in (None, "none"):
                return True
        return False


def load_exchange_class(provider: Provider) -> type[Exchange]:
    """The class that speaks a provider's protocol. It is imported at first use, since a program needs few."""
    if provider.cloud == "google":
        from legato.models.clouds.vertex_protocols import EXCHANGES

        if provider.protocol in EXCHANGES:
            return EXCHANGES[provider.protocol]
    module = importlib.import_module(f"legato.models.protocols.{provider.protocol}")
    exchange_class: type[Exchange] = module.EXCHANGE
    return exchange_class


async def _read_whole(exchange: Exchange, first_chunk: bytes, chunks: AsyncGenerator[bytes]) -> None:
    pieces = [first_chunk]
    async for chunk in chunks:
        pieces.append(chunk)
    exchange.read(loads(b"".join(pieces), exchange.limits.json_depth))


async def _wait_for_end(chunks: AsyncGenerator[bytes]) -> None:
    """Give the body a moment to end after its closing event, so that the connection can be used again."""
    with contextlib.suppress(TimeoutError, ModelError):
        async with asyncio.timeout(_TAIL_SECONDS):
            await anext(chunks, b"")


def _finish_stream(exchange: Exchange, unclosed_event: bytes) -> None:
    """Take a last event that no blank line closed, and raise `ModelError` if the stream stopped too early."""
    try:
        if unclosed_event:
            exchange.read_data(unclosed_event)
        is_complete = exchange.is_complete()
    except ValueError:  # the event's JSON is cut short
        is_complete = False
    if not is_complete:
        raise ModelError("the stream was cut off, so the reply is incomplete.", retryable=True)
