"""Embedders: a provider's, or the embedder in this process."""

from __future__ import annotations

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
from legato.models.embedding_apis import Vector, embedding_api_of
from legato.models.transport.connection import Connection
from legato.models.transport.credentials import ApiKeyOption, HeadersOption
from legato.models.transport.failures import MALFORMED_REPLY_ERRORS, malformed_reply
from legato.models.transport.limits import Limits

if TYPE_CHECKING:
    import ssl

Vectors = Sequence[Vector]

_CONCURRENT_REQUESTS = 4
_LOCAL_OPTIONS_WARNING = (
    "The local embedder runs in this process, so it ignores an address, a key, headers and a cloud's options. "
    "For a server, use get_embedder('openai-chat/<model>', base_url=...)."
)


class Embedder(Protocol):
    """Turns texts into vectors. `name` is stored with the vectors, so that a change of embedder is noticed."""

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
        batch_size = self._api.batch_size
        starts = range(0, len(texts), batch_size)
        batches: dict[int, list[Vector]] = {}

        async def embed_from(start: int) -> None:
            batches[start] = await self._embed_batch(texts[start : start + batch_size])

        await for_each(starts, embed_from, min(len(starts), _CONCURRENT_REQUESTS))
        return [vector for start in starts for vector in batches[start]]

    async def _embed_batch(self, texts: list[str]) -> list[Vector]:
        request = await self._connection.prepare(self._api.path, dumps_for_wire(self._api.body(texts)), {})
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
