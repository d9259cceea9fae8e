"""Embedders: a provider's, or the embedder in this process."""

from __future__ import annotations

import asyncio
import random
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from legato._checks import check_type
from legato._json import dumps_for_wire
from legato._tasks import for_each
from legato.errors import ConfigError, ModelError, OptionError
from legato.models.clouds.options import CloudOptions
from legato.models.connect import ConnectionOptions, connect, find_provider, split_name
from legato.models.embedding_apis import Purpose, Vector, embedding_api_of
from legato.models.transport.connection import Connection
from legato.models.transport.credentials import ApiKeyOption, HeadersOption
from legato.models.transport.failures import MALFORMED_REPLY_ERRORS, malformed_reply
from legato.models.transport.limits import Limits

if TYPE_CHECKING:
    import ssl

Vectors = Sequence[Vector]

_CONCURRENT_REQUESTS = 4
_RETRIES = 2
_FIRST_BACKOFF_SECONDS = 0.5
# No retry starts later than this. Someone is waiting for a query, and a search can do without its vector.
_PATIENCE_SECONDS = {"document": 75.0, "query": 1.0}
_LOCAL_OPTIONS_WARNING = (
    "The local embedder runs in this process, so it ignores an address, a key, headers and a cloud's options. "
    "For a server, use get_embedder('openai-chat/<model>', base_url=...)."
)


class Embedder(Protocol):
    """Turns texts into vectors. `name` is stored with the vectors, so that a change of embedder is noticed.

    An embedder may also have `embed_query(text)`, which gives one vector. Searches then use it for their queries.
    """

    name: str

    def embed(self, texts: list[str]) -> Any:
        """A vector for each text. The method may block, or be async."""


def embedding_function(embedder: object) -> Callable[[list[str]], Any]:
    """The function that embeds a list of texts.

    LangChain's and sentence-transformers' methods come first, because calling those objects does something else.
    """
    if not isinstance(embedder, type):
        for name in ("embed", "embed_documents", "encode"):
            method: object = getattr(embedder, name, None)
            if callable(method):
                return method
        if callable(embedder):
            return embedder
    raise OptionError("embedder must be a name, an object with embed(texts), or a function of a list of texts.")


def query_function(embedder: object) -> Callable[[str], Any] | None:
    """The function that embeds one query, if the embedder tells queries from documents.

    It counts only beside `embed` or LangChain's `embed_documents`. Chroma's method of this name takes a list.
    """
    if hasattr(embedder, "embed") or hasattr(embedder, "embed_documents"):
        return getattr(embedder, "embed_query", None)
    return None


def get_embedder(
    name: str,
    *,
    base_url: str | None = None,
    api_key: ApiKeyOption | None = None,
    headers: HeadersOption | None = None,
    timeout: float = 30,
    region: str | None = None,
    project: str | None = None,
    credentials: object = None,
    ssl_context: ssl.SSLContext | None = None,
) -> Embedder:
    """The embedder for `"provider/model"`, or for `"local"`: all-MiniLM-L6-v2, in this process.

    The options mean what they mean for `get_model`. The local embedder has no use for them, and warns.
    """
    check_type("An embedder's name", name, str, "a string such as 'openai/text-embedding-3-small'")
    provider_name, model = split_name(name)
    options = ConnectionOptions(
        base_url=base_url,
        api_key=api_key,
        headers=headers,
        timeout=timeout,
        limits=Limits(),
        cloud=CloudOptions(region=region, project=project, credentials=credentials),
        ssl_context=ssl_context,
    )
    if provider_name == "local":
        if model:
            raise ConfigError(f"There is only one local embedder. Write 'local' alone, not {name!r}.")
        if any([base_url, api_key, headers, region, project, credentials, ssl_context]):
            warnings.warn(_LOCAL_OPTIONS_WARNING, stacklevel=2)
        from legato.models.local.embedder import LocalEmbedder

        return LocalEmbedder()
    provider = find_provider(provider_name, model)
    return _HttpEmbedder(model, connect(provider, model, options))


class _HttpEmbedder:
    def __init__(self, model: str, connection: Connection) -> None:
        provider = connection.provider
        self.name = f"{provider.family or provider.name}/{model}"
        self._connection = connection
        self._api = embedding_api_of(provider, model)

    async def embed(self, texts: list[str]) -> Vectors:
        """A vector for each text, in as many requests as the provider needs."""
        batches = list(self._api.batches(texts))
        vectors: list[list[Vector]] = [[] for _ in batches]

        async def embed_batch(index: int) -> None:
            vectors[index] = await self._ask_with_retries(batches[index], "document")

        await for_each(range(len(batches)), embed_batch, min(len(batches), _CONCURRENT_REQUESTS))
        return [vector for batch in vectors for vector in batch]

    async def embed_query(self, text: str) -> Vector:
        """The vector of a text that is searched for."""
        [vector] = await self._ask_with_retries([text], "query")
        return vector

    async def _ask_with_retries(self, texts: list[str], purpose: Purpose) -> list[Vector]:
        deadline = time.monotonic() + _PATIENCE_SECONDS[purpose]
        for retry in range(_RETRIES):
            try:
                return await self._ask(texts, purpose)
            except ModelError as error:
                wait = _FIRST_BACKOFF_SECONDS * 2**retry if error.retry_after is None else error.retry_after
                wait *= random.uniform(1, 1.25)  # so that requests that were refused together do not return together
                if not error.retryable or time.monotonic() + wait > deadline:
                    raise
            await asyncio.sleep(wait)
        return await self._ask(texts, purpose)

    async def _ask(self, texts: list[str], purpose: Purpose) -> list[Vector]:
        request = await self._connection.prepare(self._api.path, dumps_for_wire(self._api.body(texts, purpose)), {})
        try:
            async with aclosing(request.send()) as chunks:
                reply = b"".join([chunk async for chunk in chunks])
            return self._parse_reply(reply, len(texts))
        except ModelError as error:
            request.report_failure(error, self.name)
            raise

    def _parse_reply(self, reply: bytes, expected_count: int) -> list[Vector]:
        try:
            vectors = self._api.parse_vectors(msgspec.json.decode(reply))  # `loads` would look at each number in Python
        except (*MALFORMED_REPLY_ERRORS, RecursionError) as error:
            raise malformed_reply("embeddings", error) from None
        if len(vectors) != expected_count:
            raise ModelError(f"the reply has {len(vectors)} vectors for {expected_count} texts.")
        return vectors
