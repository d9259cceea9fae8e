"""One resource's messages, held in this process as arrays, and brought up to date before each search."""

from __future__ import annotations

import threading
from array import array
from collections import Counter
from typing import Any

import numpy as np

from legato._json import decode_as
from legato.memory.recall.terms import terms
from legato.memory.stores import Session, as_key
from legato.messages import Message

_ROWS_AT_ONCE = 10_000


def searchable_text(message: Message) -> str:
    """What a message is indexed by: what the user or the assistant said."""
    return message.text.strip() if message.role in ("user", "assistant") else ""


def _rows_after(db: Session, source: str, seq: int) -> list[Any]:
    """Given `resource = ?`, Postgres may walk the primary key instead, through every other resource's rows."""
    sql = f"SELECT {source} WHERE resource IN (?, ?) AND seq > ? ORDER BY resource, seq LIMIT ?"
    return db.rows(sql, db.resource, db.resource, seq, _ROWS_AT_ONCE)


class Index:
    """Rows are numbered as they were stored. Hold `lock` to use it."""

    def __init__(self, embedder: str) -> None:
        self.lock, self.name, self._embedder = threading.Lock(), embedder, as_key(embedder)
        self._reset(None)

    def _reset(self, epoch: str | None) -> None:
        self._epoch, self._last_message, self._last_vector = epoch, 0, 0
        self.seqs, self.lengths, self.threads, self._places = array("q"), array("q"), array("q"), array("q")
        self.thread_numbers: dict[str, int] = {}
        self.postings: dict[str, array[int]] = {}  # by term: row, count, row, count...
        self.vectors = np.empty((0, 0), np.float32)  # with spare rows at the end
        self.vector_rows = array("q")
        self.foreign: set[str] = set()  # other embedders whose vectors the store has
        self.order = np.empty(0, np.int64)  # the rows by thread, turn and position

    def refresh(self, db: Session) -> None:
        """Read what was stored since last time, or everything if something was deleted."""
        if (epoch := db.value("SELECT epoch FROM legato_resources WHERE id = ?", db.resource)) != self._epoch:
            self._reset(epoch)
        try:
            while self._read_messages(db) == _ROWS_AT_ONCE:
                pass
            while self._read_vectors(db) == _ROWS_AT_ONCE:
                pass
        except BaseException:
            self._reset(None)
            raise
        if len(self.order) < len(self.seqs):
            # Nearly sorted already, which a stable sort does in linear time.
            rows = np.concatenate([self.order, np.arange(len(self.order), len(self.seqs))])
            self.order = rows[np.argsort(np.array(self._places)[rows], kind="stable")]

    def _read_messages(self, db: Session) -> int:
        rows = _rows_after(db, "seq, thread, turn, position, body FROM legato_messages", self._last_message)
        for self._last_message, thread, turn, position, body in rows:
            if text := searchable_text(decode_as(Message, body)):
                counts, number = Counter(terms(text)), self.thread_numbers.setdefault(thread, len(self.thread_numbers))
                for term, count in counts.items():
                    if term not in self.postings:
                        self.postings[term] = array("i")
                    self.postings[term].extend((len(self.seqs), count))
                self.seqs.append(self._last_message)
                self.lengths.append(counts.total())
                self.threads.append(number)
                self._places.append(number << 42 | min(turn, 2**22 - 1) << 20 | min(position, 2**20 - 1))
        return len(rows)

    def _read_vectors(self, db: Session) -> int:
        source = f"seq, message, embedder, {db.store.VECTOR_BYTES} FROM legato_vectors"
        rows = _rows_after(db, source, self._last_vector)
        size = self.vectors.shape[1] * 4 or next((len(row[3]) for row in rows if row[2] == self._embedder), 0)
        ours = [row for row in rows if row[2] == self._embedder and len(row[3]) == size]
        self.foreign.update(row[2] for row in rows if row[2] != self._embedder or len(row[3]) != size)
        if ours:
            self._add_vectors(
                np.frombuffer(b"".join(row[3] for row in ours), db.store.VECTOR_DTYPE).reshape(len(ours), -1)
            )
            self.vector_rows.extend(self.rows_of([row[1] for row in ours]).tolist())
        self._last_vector = rows[-1][0] if rows else self._last_vector
        return len(rows)

    def _add_vectors(self, new: Any) -> None:
        used = len(self.vector_rows)
        if used + len(new) > len(self.vectors):
            grown = np.empty((int((used + len(new)) * 1.25), new.shape[1]), np.float32)
            grown[:used] = self.vectors[:used] if used else 0
            self.vectors = grown
        self.vectors[used : used + len(new)] = new

    def rows_of(self, seqs: list[int]) -> Any:
        """The rows of those of these stored messages that are indexed."""
        known, wanted = np.array(self.seqs), np.array(seqs, np.int64)
        return np.searchsorted(known, wanted[np.isin(wanted, known)])
