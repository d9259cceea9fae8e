"""Embedders: a provider's, or the embedded one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Protocol
from urllib.parse import quote

from legato._checks import check_number, check_type
from legato._json import dumps_for_wire, loads
from legato.errors import ConfigError, ModelError, OptionError
from legato.models.connection import Connection, name_and_scrub
from legato.models.http import Limits
from legato.models.resolve import connect

Vectors = Sequence[Sequence[float]]


class Embedder(Protocol):
    """Turns texts into vectors. `name` is stored with them, so that a change of embedder is noticed."""

    name: str

    def embed(self, texts: list[str]) -> Any:
        """A vector for each text. It may block, or be async."""


def embedding_function(embedder: object) -> Callable[[list[str]], Any]:
    """What to call. LangChain's and sentence-transformers' methods come before `__call__`, which is not for texts."""
    for method in ("embed", "embed_documents", "encode", "__call__"):
        if callable(function := getattr(embedder, method, None)) and not isinstance(embedder, type):
            return embedder if method == "__call__" else function  # type: ignore[return-value]
    raise OptionError("embedder must be a name, an object with embed(texts), or a function of a list of texts.")


def get_embedder(
    name: str,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str | None] | None = None,
    timeout: float = 30,
) -> Embedder:
    """The embedder for `"provider/model"`, or for `"local"`: all-MiniLM-L6-v2, in this process."""
    check_type("An embedder's name", name, str, "a string such as 'openai/text-embedding-3-small'")
    check_number("timeout", timeout, 0.001)
    provider, _, model = (word.strip() for word in name.partition("/"))
    if provider.lower() == "local" and not model:
        from legato.models.local.embedder import LocalEmbedder

        return LocalEmbedder()
    connection = connect(provider, model, base_url, api_key, headers, timeout, Limits())
    if connection.provider.protocol == "anthropic":
        raise ConfigError(f"{provider} has no embeddings. Use another provider's, or 'local'.")
    return _HttpEmbedder(model, connection)


class _HttpEmbedder:
    def __init__(self, model: str, connection: Connection) -> None:
        self.name = f"{connection.provider.family or connection.provider.name}/{model}"
        self._model, self._connection = model, connection

    async def embed(self, texts: list[str]) -> Vectors:
        connection, model = self._connection, self._model.removeprefix("models/")
        path, body = "/embeddings", dict[str, Any](model=self._model, input=texts)
        if gemini := connection.provider.protocol == "gemini":
            version = "" if "/v1" in connection.base_url else "/v1beta"
            path = f"{version}/models/{quote(model, safe='')}:batchEmbedContents"
            body = {"requests": [{"model": f"models/{model}", "content": {"parts": [{"text": t}]}} for t in texts]}
        headers = connection.headers({})
        try:
            async with aclosing(connection.endpoint(path).post(headers, dumps_for_wire(body))) as chunks:
                reply = loads(b"".join([chunk async for chunk in chunks]))
        except ModelError as error:
            name_and_scrub(error, self.name, headers)
            raise
        if gemini:
            return [each["values"] for each in reply["embeddings"]]
        return [each["embedding"] for each in sorted(reply["data"], key=lambda each: each.get("index", 0))]
