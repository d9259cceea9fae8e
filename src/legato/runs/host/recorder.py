"""A leg's part of the journal, on its way to the store and to the readers in this process."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from legato._json import dumps
from legato.runs.adapters.events import store_event
from legato.runs.journal import MAX_JOURNAL_BYTES, Batch, Ending, Opening, Outcome, Page, Question
from legato.runs.store.lifecycle import Progress
from legato.runs.store.rows import RunRow

_STORED_EVENTS_TO_KEEP = 512
_MOST_UNSTORED_EVENTS = 1024
_LAST_EVENTS = ("finish", "workflow-finish")


class Recorder:
    """Collects what a leg has to store. Nothing is stored or shown before the leg is open.

    A leg's last event is shown only once the ending is stored, so that its reader finds the run as the event says.
    """

    def __init__(self, run: RunRow, on_news: Callable[[], object]) -> None:
        self.run = run
        """The row, with the size that the journal has once every batch is stored."""
        self.opening: Opening | None = None
        self.ending: Ending | None = None
        self.outcome: Outcome | None = None
        """Set when the leg is over. Without an `ending`, the leg was refused, and has changed nothing."""
        self.is_input_kept = False
        self.first = run.events + 1
        """The number of the oldest event that is still in memory."""
        self._on_news = on_news
        self._events: list[Any] = []
        self._times: list[float] = []
        self._last_event: Any = None
        self._has_news = False
        self._has_batches = False
        self._unconfirmed: list[Batch] = []
        self._records: list[str] = []
        self._questions: list[Question] = []
        self._verdicts: list[tuple[str, bool]] = []
        self._changed = asyncio.Event()

    def open(self, opening: Opening) -> None:
        """Let the store and the readers have what there is."""
        self.opening = opening
        self._note_news()

    def put(self, event: Any) -> bool:
        """See `Sink`. A run may have to wait for the store, but never for a reader."""
        if event.type in _LAST_EVENTS:
            self._last_event = event
            return False
        self._events.append(event)
        self._times.append(time.time())
        self._note_news()
        return self.is_behind

    @property
    def is_behind(self) -> bool:
        """Whether so many events are unstored that the run should wait."""
        return self.first + len(self._events) - self.run.events > _MOST_UNSTORED_EVENTS

    def record(self, text: str) -> None:
        """See `JobHost`."""
        self._records.append(text)
        self._note_news()

    def ask(self, questions: Sequence[Question]) -> None:
        """See `JobHost`."""
        self._questions += questions

    def settle_message(self, ticket: str, is_accepted: bool) -> None:
        """Tell the sender of a message what became of it."""
        self._verdicts.append((ticket, is_accepted))
        self._note_news()

    def _note_news(self) -> None:
        self._changed.set()
        if not self._has_news:
            self._has_news = True
            self._on_news()

    # The store

    @property
    def has_news(self) -> bool:
        """Whether `progress` has anything that is not stored."""
        return self._has_news or bool(self._unconfirmed)

    @property
    def is_full(self) -> bool:
        """Whether the journal is past its limit."""
        return self.run.journal_bytes > MAX_JOURNAL_BYTES

    def progress(self, ending: Ending | None = None) -> Progress:
        """All that the store has not confirmed."""
        self._has_news = False
        has_unbatched = self.first + len(self._events) > self.run.events + 1 or self._records
        if self.opening is not None and (has_unbatched or ending):
            self._add_batch(ending)
        return Progress(
            run=self.run,
            batches=list(self._unconfirmed),
            questions=list(self._questions),
            verdicts=list(self._verdicts),
            is_input_kept=self.is_input_kept,
        )

    def _add_batch(self, ending: Ending | None) -> None:
        run = self.run
        start = run.events + 1 - self.first
        events = [store_event(event) for event in self._events[start:]]
        batch = Batch(
            number=run.batches + 1,
            leg=run.leg,
            first=run.events + 1,
            last=run.events + len(events) + (ending is not None and ending.error is None),
            events=dumps([self._times[start:], events]),
            opening=None if self._has_batches else dumps(self.opening),
            records=f"[{','.join(self._records)}]" if self._records else None,
            ending=dumps(ending) if ending else None,
        )
        size = run.journal_bytes + len(batch.events) + len(batch.records or "")
        self.run = replace(run, events=batch.last, batches=batch.number, journal_bytes=size)
        self._has_batches = True
        self._records = []
        self._unconfirmed.append(batch)

    def confirm(self, stored: Progress) -> None:
        """The store has this. A reader who is far behind will get older events from there."""
        del self._unconfirmed[: len(stored.batches)]
        del self._questions[: len(stored.questions)]
        del self._verdicts[: len(stored.verdicts)]
        spare = stored.run.events + 1 - self.first - _STORED_EVENTS_TO_KEEP
        if spare > _STORED_EVENTS_TO_KEEP:
            del self._events[:spare], self._times[:spare]
            self.first += spare

    # Readers

    def close(self, ending: Ending | None, outcome: Outcome) -> None:
        """The leg is over, and the store knows it."""
        if ending and ending.error is None:
            self._events.append(self._last_event)
            self._times.append(time.time())
        self.ending = ending
        self.outcome = outcome
        self._changed.set()

    async def wait_until_over(self) -> None:
        """Wait until the leg has an outcome."""
        while self.outcome is None:
            await self._wait_for_change()

    async def page_after(self, number: int, *, needs_opening: bool) -> Page | None:
        """Wait for the events after the event with this number. Gives None if only the store has the next of them."""
        while self.outcome is None and (self.opening is None or number + 1 >= self.first + len(self._events)):
            await self._wait_for_change()
        if self.outcome and not self.ending:
            return Page(self.run.leg, number + 1, [], [], outcome=self.outcome)
        start = number + 1 - self.first
        if start < 0:
            return None
        opening = self.opening if needs_opening else None
        events, times = self._events[start:], self._times[start:]
        return Page(self.run.leg, number + 1, events, times, opening, self.ending, self.outcome)

    async def _wait_for_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
