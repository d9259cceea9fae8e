"""Vectors held in this process, and searched exactly."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from legato.retrieval.embedding import Floats
from legato.retrieval.ranking import cosines_of

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

BLOCK_ROWS = 1024


class _Block(NamedTuple):
    ids: Integers
    vectors: Floats


class VectorIndex:
    """Unit vectors of one size, each under an id. Several vectors may have the same id.

    The vectors lie in blocks, so that adding or removing a few of them copies little.
    """

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._ids: Integers | None = None
        self.nbytes = 0

    @property
    def dimensions(self) -> int | None:
        """The size of the vectors, if there are any."""
        return self._blocks[0].vectors.shape[1] if self._blocks else None

    @property
    def ids(self) -> Integers:
        """The id of each vector, in the order in which they were added."""
        if self._ids is None:
            self._ids = np.concatenate([np.empty(0, np.int64), *(block.ids for block in self._blocks)])
        return self._ids

    def add(self, ids: Integers, vectors: Floats) -> None:
        """Add a vector for each id."""
        self._append(_Block(ids, vectors))
        self._ids = None

    def remove(self, is_removed: Flags) -> None:
        """Remove the vectors that are flagged, in the order of `ids`."""
        flagged_blocks = self._with_flags(~is_removed)
        self._blocks, self._ids, self.nbytes = [], None, 0
        for block, is_kept in flagged_blocks:
            self._append(block if is_kept.all() else _Block(block.ids[is_kept], block.vectors[is_kept]))

    def cosines(self, query: Floats, is_wanted: Flags | None = None) -> Floats:
        """The query's cosine with each vector, or with each one that is flagged, in the order of `ids`."""
        if is_wanted is None:
            matrices = (block.vectors for block in self._blocks)
        else:
            matrices = (block.vectors[flags] for block, flags in self._with_flags(is_wanted))
        return np.concatenate([np.empty(0, np.float32), *(cosines_of(matrix, query) for matrix in matrices)])

    def _append(self, block: _Block) -> None:
        if len(block.ids) == 0:
            return
        self.nbytes += 2 * block.ids.nbytes + block.vectors.nbytes  # `ids` is a copy
        if self._blocks and len(self._blocks[-1].ids) + len(block.ids) <= BLOCK_ROWS:
            last = self._blocks.pop()
            block = _Block(np.concatenate([last.ids, block.ids]), np.concatenate([last.vectors, block.vectors]))
        self._blocks.append(block)

    def _with_flags(self, flags: Flags) -> list[tuple[_Block, Flags]]:
        ends = np.cumsum([len(block.ids) for block in self._blocks]).tolist()
        return [(block, flags[end - len(block.ids) : end]) for block, end in zip(self._blocks, ends, strict=True)]
