"""Unit vectors from any embedder that a user may give, and telling embedders apart."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from legato._json import well_formed
from legato._tasks import call_off_loop, in_thread
from legato.errors import ConfigError, ModelError
from legato.messages.tokens import truncate_to_tokens
from legato.models.embeddings import embedding_function, query_function

Floats = NDArray[np.float32]

BATCH_SIZE = 32
_BATCH_SECONDS = 120
_PIECE_TOKENS = 240
_MAX_PIECES = 64  # full-text search covers what lies beyond
_PROBE_TEXT = "The quick brown fox jumps over the lazy dog."
_SAME_MODEL_DISTANCE = 0.25  # other hardware or quantisation moves a unit vector less; another model, by about 1.4


def split_for_embedding(text: str) -> list[str]:
    """The start of `text`, up to about 15,000 tokens, in pieces that any embedder takes."""
    pieces: list[str] = []
    while text and len(pieces) < _MAX_PIECES:
        piece = truncate_to_tokens(text, _PIECE_TOKENS)
        pieces.append(piece)
        text = text[len(piece) :]
    return [piece for piece in pieces if piece.strip()]


async def call_for_list(function: Callable[..., Any], *args: object) -> list[Any]:
    """Call a user's function off the event loop, and read its items there too: a generator works as it is read."""
    items = await call_off_loop(function, *args)
    if type(items) is list:
        return items
    return await in_thread(list, items)


class Embedding:
    """A user's embedder, with its output checked."""

    def __init__(self, embedder: object) -> None:
        self._function = embedding_function(embedder)
        self._query_function = query_function(embedder)
        self.english_only: bool = getattr(embedder, "english_only", False)
        name = getattr(embedder, "name", None)
        self.is_named = isinstance(name, str) and name != ""
        """Whether `label` is the embedder's own name. If not, it is only that of a function or class: see `probe`."""
        self.label = str(name if self.is_named else getattr(embedder, "__name__", type(embedder).__name__))

    async def embed(self, texts: list[str]) -> Floats:
        """A row for each text, of length 1. Raises `ModelError` if the embedder fails."""
        return await self._unit_vectors(self._raw_vectors([well_formed(text) for text in texts]), len(texts))

    async def embed_query(self, text: str) -> Floats:
        """The vector, of length 1, of a text that is searched for. It is for comparing with the rows of `embed`."""
        text = well_formed(text)
        function = self._query_function
        raw = self._raw_vectors([text]) if function is None else _raw_query_vector(function, text)
        vector: Floats = (await self._unit_vectors(raw, 1))[0]
        return vector

    async def _unit_vectors(self, raw: Awaitable[Floats], count: int) -> Floats:
        try:
            vectors = await raw
        except (ConfigError, ModelError):
            raise
        except Exception as error:
            raise _as_model_error(error, self.label) from error
        has_right_shape = vectors.ndim == 2 and len(vectors) == count and vectors.size > 0
        if not has_right_shape or not np.isfinite(vectors).all():
            raise ModelError(f"{self.label} did not give one finite vector for each text.")
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors /= np.maximum(lengths, 1e-12)
        return vectors

    async def probe(self) -> Floats:
        """The vector of a fixed text. Any model may stand behind a function called `embed`, but it shows in this."""
        vector: Floats = (await self.embed([_PROBE_TEXT]))[0]
        return vector

    async def _raw_vectors(self, texts: list[str]) -> Floats:
        rows: list[Any] = []
        for start in range(0, len(texts), BATCH_SIZE):
            async with asyncio.timeout(_BATCH_SECONDS):
                rows += await call_for_list(self._function, texts[start : start + BATCH_SIZE])
        if len(rows) == 1:  # too little work to be worth a thread
            return np.array(rows, np.float32)
        return await in_thread(np.array, rows, np.float32)


async def _raw_query_vector(function: Callable[[str], Any], text: str) -> Floats:
    async with asyncio.timeout(_BATCH_SECONDS):
        return np.array([await call_off_loop(function, text)], np.float32)


def _as_model_error(error: Exception, label: str) -> ModelError:
    """What a user's own embedder raised. Its text may hold secrets. The vendors' SDKs give theirs a `status_code`."""
    status = getattr(error, "status_code", None)
    return ModelError(
        f"{label} raised {type(error).__name__}.",
        status=status if isinstance(status, int) else None,
        retryable=True if isinstance(error, ConnectionError | TimeoutError) else None,
    )


def name_for_probe(label: str, probe: Floats, known_probes: Mapping[str, Floats]) -> str:
    """The name of the known embedder that gave this probe, or else a new name.

    `known_probes` has the embedders of the same label, by name. The caller stores a new name with its probe.
    """
    for name, known in known_probes.items():
        if len(known) == len(probe) and np.linalg.norm(known - probe) < _SAME_MODEL_DISTANCE:
            return name
    return f"{label} #{len(known_probes) + 1}" if known_probes else label
