"""The exporter that gives a run's tree to one log."""

from __future__ import annotations

import math
import time
from contextlib import AbstractContextManager

from legato.observing.log.entries import EntryBuilder, owners_inside
from legato.observing.log.log import RunLog
from legato.observing.log.records import LoggedScore
from legato.observing.log.stored import Summary
from legato.observing.log.writing import RunEntry, ScoreEntry
from legato.observing.text import Kept
from legato.observing.tree import Node


class Recorder:
    """Records one run in one log. Nothing that goes wrong here reaches the run.

    A run inside another run of the same log, `above`, is part of that run's record. It gets a record of its own only
    if it outlives that run. `background_of` names the agent whose memory makes this run, off that agent's path.
    """

    def __init__(
        self,
        run_log: RunLog,
        root: Node,
        above: Recorder | None,
        *,
        may_show_text: bool,
        background_of: str | None,
    ) -> None:
        self.key = root.run.key
        self.changes = 0
        self.root = root
        self._writer = run_log._writer  # noqa: SLF001 (the writer is not part of the public API)
        self._switches = Kept(run_log.record_inputs, run_log.record_outputs)
        self._may_show_text = may_show_text
        self._background_of = background_of
        self.started_at = time.time_ns() // 1000
        self._above = above
        self.counted: set[int] = above.counted if above else set()
        """By id(), the charges that finished records hold. A run that outlives another leaves these out."""

    @property
    def owner(self) -> Recorder:
        """The recorder of the run whose record this run is part of."""
        return self._above.owner if self._above else self

    def start(self, node: Node) -> None:
        """See `Exporter`."""
        self.owner.changes += 1
        if node is self.root and not self._is_in_a_run_under_way():
            self._above = None
            self._writer.heartbeat.watch(self)

    def end(self, node: Node) -> None:
        """See `Exporter`."""
        self.owner.changes += 1
        if node is not self.root or self._is_in_a_run_under_way():
            return
        self._above = None
        self._writer.heartbeat.release(self)
        try:
            entry = self.entry()
            self.counted.update(map(id, entry.charges))
            self._writer.add(entry)
        except Exception as error:
            self._writer.drop(1, error)

    def _is_in_a_run_under_way(self) -> bool:
        return self._above is not None and not self.owner.root.has_ended

    def entry(self) -> RunEntry:
        """The record as it stands. While the run is under way, the heartbeat's thread calls this."""
        root = self.root
        run = root.run
        if not root.has_ended and self._may_show_text and run.may_show_text:
            root.may_show_text = True  # The run's input has passed the guards, and it has no output yet.
        summary = Summary(
            key=run.key,
            run_id=run.run_id,
            kind="agent" if root.operation.kind == "run" else "workflow",
            agent=root.operation.name,
            answered_by=run.agent_name,
            started_at=self.started_at,
            ended_at=time.time_ns() // 1000,
            finish_reason="running",
            thread=run.thread_id,
            resource=run.resource,
            tenant=run.tenant,
            continued_run_id=run.continued_run_id,
            is_durable=run.is_durable,
            is_evaluation=run.is_evaluation,
        )
        if self._background_of:
            summary.kind = "background"
            summary.agent = summary.answered_by = self._background_of
        return EntryBuilder(root, self._switches, self.counted).build(summary)

    def expecting_score(self) -> AbstractContextManager[None]:
        """A block in which one of the run's scorers works. A flush waits for its end."""
        return self._writer.expecting_score()

    def add_score(self, position: int, verdict: object) -> None:
        """Log the verdict of the run's scorer at `position`."""
        owner = self.owner
        keeps_reason = self.root.may_show_text and self._switches.both
        try:
            entry = ScoreEntry(
                key=owner.key,
                id=f"{self.key}:{position:04}",
                resource=owner.root.run.resource,
                tenant=owner.root.run.tenant,
                started_at=owner.started_at,
                score=_describe_score(verdict, self.root.operation.name, keeps_reason=keeps_reason),
                charges=getattr(verdict, "charges", ()),
                began_at=owner.root.run.began_at,
                inner_owners=owners_inside(owner.root),
            )
            self._writer.add(entry)
        except Exception as error:
            self._writer.drop(1, error)


def _describe_score(verdict: object, agent: str, *, keeps_reason: bool) -> LoggedScore:
    """A scorer of the user's own may give a plain number in place of a `Score`."""
    score = float(getattr(verdict, "score", verdict))  # type: ignore[arg-type]
    if not math.isfinite(score):
        raise ValueError("A score must be finite.")
    reason = getattr(verdict, "reason", None) if keeps_reason else None
    return LoggedScore(
        scorer_id=str(getattr(verdict, "scorer_id", "scorer")),
        score=score,
        agent=agent,
        reason=None if reason is None else str(reason),
    )
