"""The adapter for any provider that is reached over HTTP."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
from collections.abc import AsyncGenerator

from legato._json import dumps_for_wire, loads
from legato.errors import ModelError
from legato.models.connection import Connection, name_and_scrub
from legato.models.contract import ModelEvent, ModelRequest
from legato.models.exchange import Exchange
from legato.models.sse import EventSplitter

_MALFORMED = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError)
_TAIL_SECONDS = 0.05


class HttpModel:
    """A model behind one of the built-in wire protocols. `get_model` makes these."""

    def __init__(self, model: str, connection: Connection) -> None:
        self.name = f"{connection.provider.name}/{model}"
        self._model, self._connection = model, connection
        protocol = importlib.import_module(f"legato.models.protocols.{connection.provider.protocol}")
        self._exchange: type[Exchange] = protocol.EXCHANGE

    def __repr__(self) -> str:
        return f"get_model({self.name!r})"

    async def respond(self, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
        """Send one request, and yield its reply."""
        connection = self._connection
        exchange = self._exchange(connection.provider, self._model, request, connection.limits)
        body = exchange.body()
        headers = connection.headers(request.headers)
        if exchange.headers:
            headers = exchange.with_headers(headers)
        chunks = connection.endpoint(exchange.path(connection.base_url)).post(headers, dumps_for_wire(body))
        depth = connection.limits.json_depth
        try:
            chunk = await anext(chunks, b"")
            # A request for a stream may get a whole reply, or at a wrong address a web page.
            if not request.stream or chunk.lstrip().startswith((b"{", b"<")):
                exchange.read(loads(b"".join([chunk, *[rest async for rest in chunks]]), depth))
            else:
                splitter = EventSplitter()
                while chunk:
                    for data in splitter.feed(chunk):
                        if data == b"[DONE]":
                            exchange.read_done()
                        else:
                            for delta in exchange.read_event(loads(data, depth)):
                                yield delta
                    chunk = await _tail(chunks) if exchange.ended else await anext(chunks, b"")
                if not (_read_unclosed_event(exchange, splitter.finish()) and exchange.is_complete()):
                    raise ModelError("the stream was cut off, so the reply is incomplete.", retryable=True)
            response = exchange.response(body)
        except ModelError as error:
            name_and_scrub(error, self.name, headers)
            raise
        except _MALFORMED as error:
            failure = ModelError(
                f"the reply is not in the {connection.provider.protocol} protocol; check the base URL "
                f"({type(error).__name__}: {str(error)[:200]})."
            )
            name_and_scrub(failure, self.name, headers)
            raise failure from None
        finally:
            await chunks.aclose()
        yield response


async def _tail(chunks: AsyncGenerator[bytes]) -> bytes:
    """Give the body a moment to end after its closing event, so that the connection can be used again."""
    with contextlib.suppress(TimeoutError, ModelError):
        async with asyncio.timeout(_TAIL_SECONDS):
            await anext(chunks, b"")
    return b""


def _read_unclosed_event(exchange: Exchange, data: bytes) -> bool:
    """Take a last event that no blank line closed. False if it is cut short."""
    if data == b"[DONE]":
        exchange.read_done()
    elif data:
        try:
            event = loads(data, exchange.limits.json_depth)
        except ValueError:
            return False
        exchange.read_event(event)
    return True
