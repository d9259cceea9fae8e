"""The transaction that reads a thread for a run's input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct

from legato.loop.contracts.memory import LoadedContext
from legato.loop.contracts.pause import Decisions, Pause
from legato.loop.contracts.summary import Summary
from legato.memory.prompt import observing, summaries, window
from legato.memory.prompt.window import Window, WindowStart
from legato.memory.settings import Settings
from legato.memory.tables import history, kept, writing
from legato.memory.tables.calls import WaitingCall
from legato.memory.tables.history import StoredMessage
from legato.memory.tables.store import Session
from legato.memory.turns import intake
from legato.messages import Message


class Loaded(NamedTuple):
    """What the run gets, and where its history starts if that has moved."""

    context: LoadedContext
    new_window_start: WindowStart | None


class Loader(Struct, frozen=True):
    """Reads one thread for one input. Most inputs change nothing yet, and need no write transaction.

    The caller has checked the thread's owner in the same transaction.
    """

    thread: str
    owner: str
    settings: Settings
    messages: Sequence[Message]
    decisions: Decisions
    superseded_ids: Sequence[str]
    takes_summary: bool

    def try_without_writing(self, db: Session) -> Loaded | None:
        """Load, unless that takes a write."""
        if self.superseded_ids:
            return None
        sorted_input = self._sort_input(db)
        if self.settings.read_only:
            return self._read(db, sorted_input._replace(new=[*sorted_input.answers, *sorted_input.new]), [])
        if sorted_input.waiting:
            return None
        return self._read(db, sorted_input, [])

    def load(self, db: Session) -> Loaded:
        """Load, and store what the input does to the waiting calls."""
        with self._without_superseded(db):
            sorted_input = self._sort_input(db)
        pauses = intake.apply_to_pauses(db, self.thread, sorted_input, self.decisions, self.owner)
        with self._without_superseded(db):
            return self._read(db, sorted_input, pauses)

    @contextmanager
    def _without_superseded(self, db: Session) -> Iterator[None]:
        """Show the thread as it will be once the superseded messages are deleted, and then undo that."""
        if not self.superseded_ids:
            yield
            return
        db.execute("SAVEPOINT superseded")
        writing.delete(db, self.thread, self.superseded_ids)
        yield
        db.execute("ROLLBACK TO SAVEPOINT superseded")

    def _sort_input(self, db: Session) -> intake.Intake:
        return intake.sort_input(db, self.thread, self.messages, self.decisions, self.owner)

    def _read(self, db: Session, sorted_input: intake.Intake, pauses: list[Pause]) -> Loaded:
        turn = sorted_input.turn
        is_repeat = not sorted_input.new and turn is None
        if is_repeat:
            turn = intake.turn_to_answer_again(db, self.thread, self.messages)
        with_staff = [waiting for waiting in sorted_input.waiting if waiting.pause.waits_for_staff]
        is_late = bool(pauses) and turn not in (None, history.last_turn(db, self.thread))
        summary, found_tools = kept.read(db, self.thread)
        shown, summary = self._history(db, None if is_late else turn, summary)
        earlier = history.messages_of([*self._turns_before(db, shown, with_staff), *shown.messages])
        if is_repeat:
            _drop_final_answers(earlier)
        context = LoadedContext(
            system=observing.notes_prompt(db, self.thread) if self.settings.observational_memory else [],
            history=earlier,
            new=sorted_input.new,
            pauses=pauses,
            turn=None if is_late else turn,
            warnings=[shown.warning] if shown.warning else [],
            continued=[pause for paused_turn, pause in sorted_input.waiting if paused_turn == turn],
            with_staff=[pause for _, pause in with_staff if pause not in pauses],
            is_late=is_late,
            summary=summary,
            found_tools=found_tools,
        )
        return Loaded(context, shown.new_start)

    def _turns_before(self, db: Session, shown: Window, waiting: Sequence[WaitingCall]) -> list[StoredMessage]:
        """What the window lacks of the turns of these calls. The model has to know of a call while it waits."""
        if not waiting:
            return []
        shown_ids = {stored.message.id for stored in shown.messages}
        turns = sorted({turn for turn, _ in waiting})
        found = [stored for turn in turns for stored in history.whole_turn(db, self.thread, turn)]
        return [stored for stored in found if stored.message.id not in shown_ids]

    def _history(self, db: Session, turn: int | None, summary: Summary | None) -> tuple[Window, Summary | None]:
        """The history, and the summary if the run goes on from it. Compaction then bounds what the window would."""
        if summary and (self.takes_summary or self.settings.observational_memory):
            messages = summaries.since(db, self.thread, summary, turn)
            if messages is not None:
                return Window(messages), summary
        shown = self._window(db, turn)
        if self.takes_summary and not self.settings.observational_memory and self.settings.last_messages:
            return summaries.with_unfinished_work(db, self.thread, shown), None
        return shown, None

    def _window(self, db: Session, continued_turn: int | None) -> Window:
        settings = self.settings
        if settings.observational_memory:
            return observing.unobserved_window(db, self.thread, settings.observational_memory, continued_turn)
        if settings.history_tokens is not None:
            return window.by_tokens(db, self.thread, settings.history_tokens, continued_turn)
        return window.by_count(db, self.thread, settings.last_messages, continued_turn)


def _drop_final_answers(messages: list[Message]) -> None:
    """A turn that is answered again keeps its tool steps, so that the tools do not run again."""
    while messages and messages[-1].role == "assistant" and not messages[-1].tool_calls:
        messages.pop()
