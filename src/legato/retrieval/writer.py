"""Making the vectors that stored texts lack. If the embedder fails, a text's vector comes later."""

from __future__ import annotations

import asyncio
import itertools
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Protocol

from legato.errors import ModelError
from legato.retrieval.embedding import BATCH_SIZE, Embedding, Floats, split_for_embedding

_AFTER_EVERY_ID = 2**63 - 1
_FIRST_WAIT_SECONDS = 0.1
_LONGEST_OWN_WAIT_SECONDS = 16
_JITTER_SHARE = 0.25


@dataclass(frozen=True)
class Effort:
    """How long a caller can wait for vectors."""

    batches: float
    """The most batches of a backlog to embed."""
    patience: float
    """For how many seconds a request that meets a rate limit is repeated."""
    timeout: float | None = None
    """The most seconds for one request, within which an embedder may have waits of its own."""


THOROUGH = Effort(batches=math.inf, patience=90)
HURRIED = Effort(batches=8, patience=1, timeout=10)  # for the backlog that a search meets, whose user is waiting
_FOR_A_QUERY = Effort(batches=0, patience=HURRIED.patience)


class Backlog(Protocol):
    """One owner's rows that the embedder has not seen."""

    async def read(self, *, before: int, limit: int) -> Mapping[int, Sequence[str]]:
        """The texts of the newest such rows, by id."""

    async def store(self, vectors: Mapping[int, Sequence[Floats]]) -> None:
        """Take rows off the backlog, with a vector for each of their texts that the embedder did not refuse."""


@dataclass
class Embedded:
    """What became of some texts. A text that is not in `vectors` should be tried again later."""

    vectors: dict[str, Floats | None] = field(default_factory=dict)
    """None stands for a text that a working embedder refuses."""
    refusal: ModelError | None = None
    failure: ModelError | None = None
    """Why the embedder was given up on."""


class VectorWriter:
    """Embeds queries and stored texts. It waits out rate limits, and finds the texts that the embedder refuses.

    `identify` is given the label and the probe of an embedder that has no name, and returns a name for that embedder.
    """

    def __init__(self, embedder: object, identify: Callable[[str, Floats], Awaitable[str]]) -> None:
        self._embedding = Embedding(embedder)
        self._identify = identify
        self._is_identified = self._embedding.is_named
        self._has_waited_in_vain = False
        self.english_only = self._embedding.english_only
        self.embedder_name = self._embedding.label
        """The name to store with each vector. It is final once a vector has been made."""
        self.dimensions: int | None = None
        """The size of the last vector that was made."""

    async def embed_query(self, query: str) -> Floats:
        """The vector of a query's start. Raises `ModelError` if the embedder fails."""
        return await self._request(partial(self._embedding.embed_query, split_for_embedding(query)[0]), _FOR_A_QUERY)

    async def check(self, effort: Effort = THOROUGH) -> None:
        """Raise `ModelError` unless the embedder works."""
        await self._request(partial(self._embedding.embed, ["test"]), effort)

    async def embed_texts(self, texts: Iterable[str], effort: Effort = THOROUGH) -> Embedded:
        """The vectors of as many texts as the embedder takes."""
        distinct = list(dict.fromkeys(texts))
        embedded = Embedded()
        try:
            for start in range(0, len(distinct), BATCH_SIZE):
                await self._embed_batch(distinct[start : start + BATCH_SIZE], embedded, effort)
        except ModelError as error:
            embedded.failure = error
        return embedded

    async def catch_up(self, backlog: Backlog, effort: Effort = THOROUGH) -> None:
        """Embed a backlog, newest first. Raises `ModelError` if the embedder fails, or at the end if it refused a text.

        A refused text leaves the backlog too, so the embedder is not asked for it again.
        """
        before = _AFTER_EVERY_ID
        refusal = None
        batches = 0
        while batches < effort.batches and (rows := await backlog.read(before=before, limit=BATCH_SIZE)):
            embedded = await self.embed_texts(itertools.chain.from_iterable(rows.values()), effort)
            finished = {
                id: [vector for text in texts if (vector := embedded.vectors[text]) is not None]
                for id, texts in rows.items()
                if all(text in embedded.vectors for text in texts)
            }
            if finished:
                await backlog.store(finished)
            if embedded.failure is not None:
                raise embedded.failure
            refusal = embedded.refusal or refusal
            before = min(rows)
            batches += 1
        if refusal is not None:
            raise refusal

    async def _embed_batch(self, batch: list[str], embedded: Embedded, effort: Effort) -> None:
        """Halving a refused batch finds the texts that are the cause. Raises `ModelError` if the embedder is down."""
        if await self._try_part(batch, embedded, effort) is None:
            return
        await self.check(effort)
        refusals = {}
        parts = _halves(batch)
        while parts:
            part = parts.pop()
            refusal = await self._try_part(part, embedded, effort)
            if refusal is not None and len(part) == 1:
                refusals[part[0]] = refusal
            elif refusal is not None:
                parts += _halves(part)
        if refusals:
            await self.check(effort)  # an embedder that went down meanwhile has refused nothing
        for text, refusal in refusals.items():
            embedded.vectors[text] = None
            embedded.refusal = refusal

    async def _try_part(self, texts: list[str], embedded: Embedded, effort: Effort) -> ModelError | None:
        """Returns the error if the texts are refused. An error that may pass is raised."""
        try:
            vectors = await self._request(partial(self._embedding.embed, texts), effort)
        except ModelError as error:
            if error.retryable:
                raise
            return error
        embedded.vectors.update(zip(texts, vectors, strict=True))
        return None

    async def _request(self, request: Callable[[], Awaitable[Floats]], effort: Effort) -> Floats:
        vectors = await self._patiently(request, effort)
        if not self._is_identified:
            try:
                probe = await self._patiently(self._embedding.probe, effort)
                self.embedder_name = await self._identify(self._embedding.label, probe)
            except ModelError as error:  # If the embedder takes only some texts, its label has to do.
                if error.retryable:
                    raise
            self._is_identified = True
        self.dimensions = vectors.shape[-1]
        return vectors

    async def _patiently(self, request: Callable[[], Awaitable[Floats]], effort: Effort) -> Floats:
        """Repeat a request while it meets a rate limit. After a long wait in vain, none waits until one passes."""
        deadline = time.monotonic() + (0 if self._has_waited_in_vain else effort.patience)
        own_wait = _FIRST_WAIT_SECONDS
        while True:
            try:
                async with asyncio.timeout(effort.timeout):
                    vectors = await request()
            except TimeoutError:
                raise ModelError(f"{self._embedding.label} took too long.", retryable=True) from None
            except ModelError as error:
                if not error.retryable or error.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                wait = max(error.retry_after or 0, own_wait) * random.uniform(1, 1 + _JITTER_SHARE)
                if time.monotonic() + wait > deadline:
                    self._has_waited_in_vain |= effort is THOROUGH
                    raise
                await asyncio.sleep(wait)
                own_wait = min(2 * own_wait, _LONGEST_OWN_WAIT_SECONDS)
            else:
                self._has_waited_in_vain = False
                return vectors


def _halves(texts: list[str]) -> list[list[str]]:
    middle = len(texts) // 2
    return [half for half in (texts[:middle], texts[middle:]) if half]
