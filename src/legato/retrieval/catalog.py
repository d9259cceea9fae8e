"""Ranking a fixed list of tools, by their names, descriptions and parameters."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping

import numpy as np

from legato.errors import ModelError
from legato.messages.tokens import truncate_to_tokens
from legato.retrieval.embedding import Embedding, Floats
from legato.retrieval.ranking import TermIndex, best_positions, cosines_of, hybrid_scores, meaning_weight
from legato.tools import Tool

_BETWEEN_WORDS = re.compile(r"[_-]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_MAX_TOKENS = 240
_MAX_KEPT_VECTORS = 20_000
_MEANING_OVER_WORDS = 2.0  # A description is short, so a request seldom has its words.


class ToolVectors:
    """The vectors of tools' texts. Each text is embedded once, whichever catalogs hold it."""

    def __init__(self, embedder: object) -> None:
        self.embedding = Embedding(embedder)
        self._by_text: dict[str, Floats] = {}

    async def matrix(self, texts: list[str]) -> Floats:
        """A row for each text."""
        known = self._by_text
        if missing := [text for text in dict.fromkeys(texts) if text not in known]:
            kept = known if len(known) < _MAX_KEPT_VECTORS else {text: known[text] for text in texts if text in known}
            known = self._by_text = kept | dict(zip(missing, await self.embedding.embed(missing), strict=True))
        return np.stack([known[text] for text in texts])


class ToolIndex:
    """An index of some tools. It is built at the first search."""

    def __init__(self, tools: Mapping[str, Tool], vectors: ToolVectors) -> None:
        self._tools = list(tools.values())
        self._positions = {name: position for position, name in enumerate(tools)}
        self._vectors = vectors
        self._words: TermIndex | None = None
        self._matrix: Floats | None = None

    async def best(self, query: str, among: Collection[str], warn: Callable[[str], None], *, limit: int) -> list[Tool]:
        """The best tools for the query, of those with these names. A tool that the query names comes first."""
        query = truncate_to_tokens(query.strip(), _MAX_TOKENS)
        if not query or not among:
            return []
        allowed = np.ones(len(self._tools), np.bool_)
        if len(among) < len(self._tools):
            allowed = np.array([tool.name in among for tool in self._tools])
        by_words = self._word_index().scores(_in_words(query), allowed)
        by_meaning = await self._by_meaning(query, warn)
        weight = _MEANING_OVER_WORDS * meaning_weight(query, english_only=self._vectors.embedding.english_only)
        scores = hybrid_scores(by_words, by_meaning, weight)
        if by_meaning is None:
            scores[by_words == 0] = -np.inf
        for name in self._named_in(query):
            scores[self._positions[name]] = np.inf
        scores[~allowed] = -np.inf
        return [self._tools[position] for position in best_positions(scores, limit)]

    def _named_in(self, query: str) -> list[str]:
        """A name that is also a plain word counts only if it is the whole query."""
        spelled_as_names = [word for word in re.findall(r"[\w-]+", query) if _BETWEEN_WORDS.search(word)]
        return [name for name in (query, *spelled_as_names) if name in self._positions]

    def _word_index(self) -> TermIndex:
        if self._words is None:
            words = TermIndex()
            for tool in self._tools:
                parameters = " ".join(tool.parameters.get("properties", ()))
                words.add(_in_words(f"{tool.name} {tool.description} {parameters}"))
            self._words = words
        return self._words

    async def _by_meaning(self, query: str, warn: Callable[[str], None]) -> Floats | None:
        try:
            if self._matrix is None:
                texts = [f"{_in_words(tool.name)}: {tool.description}" for tool in self._tools]
                self._matrix = await self._vectors.matrix([truncate_to_tokens(text, _MAX_TOKENS) for text in texts])
            return cosines_of(self._matrix, await self._vectors.embedding.embed_query(query))
        except ModelError as error:
            warn(f"The tools were searched by words alone, because the embedder failed: {error}")
            return None


def _in_words(text: str) -> str:
    """`text` with names such as `getUser` and `get_user` split into their words."""
    return _BETWEEN_WORDS.sub(" ", text)
