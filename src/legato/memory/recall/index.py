"""One resource's messages, held in this process as arrays, and brought up to date before each search."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from legato._json import decode_as
from legato.memory.recall.vectors import decode_vectors, searchable_text
from legato.memory.tables import resources
from legato.memory.tables.store import Session
from legato.messages import Message
from legato.retrieval.cache import IndexCache
from legato.retrieval.ranking import TermIndex
from legato.retrieval.vectors import Integers, VectorIndex
from legato.storage import Row, as_key, from_key, owners

_ROWS_AT_ONCE = 1000
_BYTES_PER_FLOAT = 4
_BYTES_PER_ROW = 48
_BYTES_PER_THREAD = 150
# A row's sort key packs its thread's number, its turn and its position into one integer.
_POSITION_BITS = 20
_TURN_BITS = 22


class Index:
    """The resource's messages after `after_seq`. It must be used by one thread at a time.

    Each message with text has a row. Rows are numbered in the order of their `seq`, and a deleted message keeps its
    row, marked as not live. Every change follows a completed query, so a failed transaction leaves the index usable.
    """

    def __init__(self, embedder_name: str, revision: resources.Revision, *, after_seq: int = 0) -> None:
        self.embedder_name = embedder_name
        self.after_seq = after_seq
        self._revision = revision
        self._last_message_seq = after_seq
        self._last_vector_seq = 0
        self._sort_keys = array("q")
        self.seqs = array("q")
        self.threads = array("q")
        """The number of each row's thread."""
        self.thread_numbers: dict[str, int] = {}
        self.terms = TermIndex()
        self.is_live: NDArray[np.bool_] = np.empty(0, np.bool_)
        self.order: Integers = np.empty(0, np.int64)
        """The live rows, by thread, turn and position."""
        self.vectors = VectorIndex()
        """The vectors that this index's embedder made, each under its message's row. A long message has several."""
        self.foreign_seqs: set[int] = set()
        """The messages whose vectors another embedder made."""

    @property
    def nbytes(self) -> int:
        """An estimate of the memory that the index takes."""
        rows = len(self.seqs) + len(self.foreign_seqs)
        bookkeeping = rows * _BYTES_PER_ROW + len(self.thread_numbers) * _BYTES_PER_THREAD
        return self.vectors.nbytes + self.terms.nbytes + bookkeeping

    def rows_of(self, seqs: Sequence[int]) -> Integers:
        """The row of each of these messages, or -1 for a message that has no row."""
        known = np.array(self.seqs, np.int64)
        wanted = np.array(seqs, np.int64)
        if len(known) == 0:
            return np.full(len(wanted), -1, np.int64)
        rows = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        return np.where(known[rows] == wanted, rows, -1)

    def apply_deletions(self, db: Session, revision: resources.Revision) -> bool:
        """Drop the messages that were deleted since last time. Returns False if the index should be built again."""
        if revision == self._revision:
            return True
        deleted_seqs = resources.deleted_between(db, self._revision, revision)
        if deleted_seqs is None:
            return False
        self._sort_new_rows()
        rows = self.rows_of(deleted_seqs)
        self.is_live[rows[rows >= 0]] = False
        self.order = self.order[self.is_live[self.order]]
        self.vectors.remove(~self.is_live[self.vectors.ids])
        self.foreign_seqs.difference_update(deleted_seqs)
        self._revision = revision
        return len(self.order) >= len(self.seqs) / 2  # otherwise most of the index is waste

    def read_additions(self, db: Session, max_bytes: int) -> bool:
        """Add what was stored since last time. Returns False, and stops, if the index outgrows `max_bytes`."""
        source = "seq, thread, turn, position, body FROM legato_messages"
        for rows in _batches(db, source, self._last_message_seq):
            self._add_messages(rows)
            if self.nbytes > max_bytes:
                return False
        for rows in _batches(db, "seq, message, embedder, embedding FROM legato_vectors", self._last_vector_seq):
            self._add_vectors(db, rows)
            if self.nbytes > max_bytes:
                return False
        self._sort_new_rows()
        return True

    def _add_messages(self, rows: list[Row]) -> None:
        for seq, thread, turn, position, body in rows:
            text = searchable_text(decode_as(Message, body))
            if text:
                thread_number = self.thread_numbers.setdefault(thread, len(self.thread_numbers))
                self.terms.add(text)
                self.seqs.append(seq)
                self.threads.append(thread_number)
                self._sort_keys.append(_sort_key(thread_number, turn, position))
            self._last_message_seq = seq

    def _add_vectors(self, db: Session, rows: list[Row]) -> None:
        embedder_key = as_key(self.embedder_name)
        vector_size = (self.vectors.dimensions or 0) * _BYTES_PER_FLOAT
        own_seqs = []
        own_data = []
        for _, message_seq, embedder, data in rows:
            if message_seq <= self.after_seq:
                continue
            if embedder == embedder_key and vector_size in (0, len(data)):
                vector_size = len(data)
                own_seqs.append(message_seq)
                own_data.append(data)
            else:
                self.foreign_seqs.add(message_seq)
        if own_data:
            self.vectors.add(self.rows_of(own_seqs), decode_vectors(db, b"".join(own_data)).reshape(len(own_data), -1))
        self._last_vector_seq = rows[-1][0]

    def _sort_new_rows(self) -> None:
        new_rows = np.arange(len(self.is_live), len(self.seqs))
        if len(new_rows) == 0:
            return
        self.is_live = np.concatenate([self.is_live, np.ones(len(new_rows), np.bool_)])
        rows = np.concatenate([self.order, new_rows])
        # The rows are nearly sorted already, and a stable sort takes linear time for that.
        self.order = rows[np.argsort(np.array(self._sort_keys)[rows], kind="stable")]


def current_index(db: Session, cache: IndexCache[Index], embedder_name: str) -> Index:
    """The session's resource as it is now, or its newest messages if not all fit. Its calls must take turns."""
    revision = resources.revision(db)
    owner = owners.digest_of("resource", from_key(db.resource))
    cache.drop_forgotten(db)
    index = cache.get(owner)
    if index is None or index.embedder_name != embedder_name or not index.apply_deletions(db, revision):
        index = Index(embedder_name, revision)
    while not index.read_additions(db, cache.max_bytes):
        index = Index(embedder_name, revision, after_seq=_middle_seq(db, index.after_seq))
    cache.keep(owner, index, index.nbytes)
    return index


def _middle_seq(db: Session, after_seq: int) -> int:
    """The `seq` that has half of the resource's messages after `after_seq` before it."""
    messages = "FROM legato_messages WHERE resource = $1 AND seq > $2"
    count = db.value(f"SELECT count(*) {messages}", db.resource, after_seq)
    middle = db.value(f"SELECT seq {messages} ORDER BY seq LIMIT 1 OFFSET $3", db.resource, after_seq, count // 2)
    return after_seq if middle is None else int(middle)


def _sort_key(thread_number: int, turn: int, position: int) -> int:
    turn = min(turn, 2**_TURN_BITS - 1)
    position = min(position, 2**_POSITION_BITS - 1)
    return (thread_number << _TURN_BITS | turn) << _POSITION_BITS | position


def _batches(db: Session, source: str, after_seq: int) -> Iterator[list[Row]]:
    """The resource's rows after `after_seq`. `source` names the columns, of which `seq` is the first, and the table."""
    # Given `resource = $1`, Postgres may walk the primary key instead, through every other resource's rows.
    sql = f"SELECT {source} WHERE resource IN ($1, $1) AND seq > $2 ORDER BY resource, seq LIMIT $3"
    while rows := db.rows(sql, db.resource, after_seq, _ROWS_AT_ONCE):
        yield rows
        if len(rows) < _ROWS_AT_ONCE:
            return
        after_seq = rows[-1][0]
