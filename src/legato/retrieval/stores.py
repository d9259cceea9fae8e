"""The protocol for a vector store of the user's own. This module needs no extra."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, kw_only=True)
class VectorEntry:
    """A passage's vector. `id` and `document` are positive integers of up to 63 bits, and `vector` has length 1."""

    id: int
    document: int
    vector: list[float]


class VectorStore(Protocol):
    """Finds the nearest vectors for `Knowledge`. Each method may block, or be async, and may be called twice over.

    A `namespace` is 32 hexadecimal digits. It stands for one owner and one embedder, so its vectors have one size.
    `legato.testing.VectorStoreContract` tests a store.
    """

    @property
    def name(self) -> str:
        """The database remembers what it has sent under this name. A store with a new name is sent everything."""

    def add(self, namespace: str, entries: list[VectorEntry]) -> Awaitable[None] | None:
        """Store entries, in place of any that have the same ids. The namespace may be new."""

    def remove(self, namespace: str, documents: list[int] | None) -> Awaitable[None] | None:
        """Remove these documents' entries, or with None the whole namespace. What is not there is no error."""

    def nearest(
        self, namespace: str, vector: list[float], limit: int, documents: list[int] | None
    ) -> Awaitable[Sequence[int]] | Sequence[int]:
        """The ids of up to `limit` entries with the greatest cosines, among those of `documents` if that is a list."""
