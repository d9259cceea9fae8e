"""`Leg`: what this process holds of a run while it executes the run, or keeps it in a queue."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable, Sequence

from legato._json import decode_as
from legato.context import FollowingSignal
from legato.errors import LegatoError, MessageError, ResumeError, RunEndedError
from legato.loop.config.request import Admission
from legato.runs.adapters.contract import Adapter, Extras, Job
from legato.runs.host.attendance import Attendance
from legato.runs.host.recorder import Recorder
from legato.runs.journal import MAX_JOURNAL_BYTES
from legato.runs.store.rows import RunRow
from legato.runs.store.signals import Signal

_legs_of_process: weakref.WeakValueDictionary[str, Leg] = weakref.WeakValueDictionary()


def stop_in_process(key: str) -> None:
    """Stop this run's leg at once, if any event loop of this process has it. Another process hears at its next tick."""
    if leg := _legs_of_process.get(key):
        leg.stop()


class Leg:
    """`extras` also serve the legs that this host begins by itself, for answers that came during this leg."""

    def __init__(
        self,
        run: RunRow,
        adapter: Adapter,
        job: Job,
        attendance: Attendance,
        extras: Extras,
        on_news: Callable[[], object],
    ) -> None:
        self.adapter = adapter
        self.job = job
        self.attendance = attendance
        self.extras = extras
        self.recorder = Recorder(run, on_news)
        self.signal = FollowingSignal(job.abort_signal)
        self.inbox = job.new_inbox()
        self.is_process_ending = False
        """Whether the leg has to let go soon, even if its ending cannot be stored."""
        self.is_interrupted = False
        """Whether the process's end is what stopped the leg. A leg that was stopped before that stays `stopped`."""
        self.is_accepted = asyncio.Event()
        """Set once the leg has been stored whole and has to wait for its turn, or is open, or is over."""
        self.seen_tickets: set[str] = set()
        attendance.bind(self._stop_if_given_up)
        _legs_of_process[run.key] = self

    @property
    def run(self) -> RunRow:
        """The row, as this leg knows it."""
        return self.recorder.run

    def stop(self) -> None:
        """Stop the leg, from any thread. What it has finished is stored."""
        self.signal.abort("it was stopped")

    def interrupt(self) -> None:
        """Stop the leg, because its process is ending."""
        self.is_process_ending = True
        if self.attendance.has_lost_client:  # Another process would go on with the run, for nobody.
            self.signal.abort("its client has gone")
        if not self.signal.aborted:
            self.is_interrupted = True
            self.job.let_go()
            self.signal.abort("its process is ending")

    def lose(self) -> None:
        """Stop the leg, because the store no longer takes its writes."""
        self.job.let_go()
        self.stop()

    async def accepted(self) -> None:
        """Wait until nothing can refuse the leg any more, or until it has to wait for its turn. Raises a refusal."""
        await self.is_accepted.wait()
        outcome = self.recorder.outcome
        if outcome and outcome.error and self.recorder.opening is None:
            if self.run.leg > 1 and isinstance(outcome.error, MessageError):
                raise ResumeError(str(outcome.error)) from outcome.error
            raise outcome.error

    def hear(self, signals: Sequence[Signal], messages: dict[str, str | None]) -> None:
        """Take in the signals that stand for this leg, and the bodies of the messages that they announce."""
        kinds = {signal.kind for signal in signals}
        if "stop" in kinds:
            self.stop()
        if self.recorder.is_full:
            self.signal.abort(f"its events are over the limit of {MAX_JOURNAL_BYTES:,} bytes")
        self.attendance.hear(has_clients_elsewhere="watched" in kinds, is_overtaken="overtaken" in kinds)
        for signal in signals:
            if (body := messages.get(signal.id)) and signal.id not in self.seen_tickets:
                self.seen_tickets.add(signal.id)
                self.recorder.settle_message(signal.id, self._takes(decode_as(Admission, body)))

    def take(self, admission: Admission) -> None:
        """Accept a message that is sent to the run, or raise why not. A leg that is held might never answer it."""
        if self.attendance.has_lost_client:
            raise RunEndedError("The run's client has gone, so the run takes no message. Start another run.")
        self.inbox.put(admission)

    def _takes(self, admission: Admission) -> bool:
        try:
            self.take(admission)
        except LegatoError:
            return False
        return True

    def _stop_if_given_up(self) -> None:
        if self.attendance.is_drained:
            self.interrupt()
        elif self.attendance.is_given_up:
            self.signal.abort("its client has gone")
