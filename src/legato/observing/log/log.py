"""`RunLog`."""

from __future__ import annotations

import sys
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Literal, Unpack

from legato._checks import check_number, check_type, parse_choice
from legato._tasks import log
from legato.errors import OptionError
from legato.observing.log import inner_owners, reading
from legato.observing.log.deleting import delete_some
from legato.observing.log.feedback import new_feedback, save_feedback
from legato.observing.log.filters import Filters, Moment, parse_filters, parse_moment
from legato.observing.log.ratings import RatingFilter, RatingPage, list_ratings
from legato.observing.log.records import Feedback, LoggedScore, RunRecord, Total
from legato.observing.log.schema import RUN_LOG
from legato.observing.log.status import Status
from legato.observing.log.stored import KEY_PREFIX, as_microseconds
from legato.observing.log.totals import GROUPINGS, read_totals
from legato.observing.log.writer import Writer
from legato.observing.log.writing import ScoreEntry, StatusEntry, score_row, write_scores
from legato.storage import Database, Erasure, Transaction, as_key

_MAX_LIMIT = 2**62


class RunLog:
    """A record of every run of the agents and workflows that are given this log as `run_log=`.

    `url` is `sqlite:///runs.db` or `postgresql://...`. `record_inputs` keeps prompts, and `record_outputs` keeps
    replies; tool arguments and results need both. Records are written in the background. At most `max_waiting` of
    them wait in memory, and a write that takes over `timeout` seconds is given up.
    """

    def __init__(
        self,
        url: str,
        *,
        record_inputs: bool = True,
        record_outputs: bool = True,
        max_waiting: int = 10_000,
        timeout: float = 20.0,
    ) -> None:
        check_type("record_inputs", record_inputs, bool, "True or False")
        check_type("record_outputs", record_outputs, bool, "True or False")
        check_number("max_waiting", max_waiting, 1, whole=True)
        self.record_inputs = record_inputs
        self.record_outputs = record_outputs
        self._database = Database(url, RUN_LOG, pool_size=4, timeout=timeout)
        self._writer = Writer(self._database, max_waiting)

    def __repr__(self) -> str:
        return f"RunLog({self._database.url!r})"

    def shares_database_with(self, other: RunLog) -> bool:
        """Whether this log reads the runs that `other` writes."""
        return self._database.is_same_as(other._database)

    @property
    def dropped(self) -> int:
        """How many records and scores this process has lost, because the database failed or could not keep up."""
        return self._writer.dropped

    async def flush(self, *, scores: bool = True) -> None:
        """Wait until every run that has begun is in the log. A failure is not raised, but counted in `dropped`.

        With `scores`, first wait up to 30 seconds for the scorers that are at work on those runs.
        """
        if scores:
            await self._writer.wait_for_scorers()
        await self._writer.flush()

    async def run(self, run_id: str) -> RunRecord | None:
        """The newest record with this run id, or None. A record's `key` finds that record."""
        check_type("run_id", run_id, str, "a string")
        return await self._database.read(partial(reading.read_one, run_id_or_key=run_id))

    async def runs(
        self,
        *,
        limit: int = 100,
        before: RunRecord | str | date | None = None,
        spans: bool = True,
        **filters: Unpack[Filters],
    ) -> list[RunRecord]:
        """The records that meet the filters, newest first.

        For the next page, give the last record as `before`, or its key or run id. `before` also takes a time.
        With `spans=False`, the records come faster, without their input, output and spans.
        """
        check_number("limit", limit, 1, _MAX_LIMIT, whole=True)
        selection = parse_filters("runs", filters)
        if isinstance(before, date):
            selection = replace(selection, before=(parse_moment("before", before), ""))
        elif before is not None:
            selection = replace(selection, before=await self._position_of(before))
        page = partial(reading.read_page, selection=selection, limit=int(limit), with_spans=spans)
        return await self._database.read(page, long=True)

    async def totals(
        self,
        by: Literal["day", "hour", "agent", "model", "resource", "tenant"] | str = "day",
        **filters: Unpack[Filters],
    ) -> list[Total]:
        """Runs, failures, tokens, cost and time, summed for each group. Days and hours are those of UTC."""
        grouping = parse_choice("by", by, GROUPINGS)
        selection = parse_filters("totals", filters)
        return await self._database.read(partial(read_totals, selection=selection, by=grouping), long=True)

    async def add_feedback(
        self,
        run_id: str,
        value: float | str,
        *,
        name: str = "thumbs",
        comment: str | None = None,
        by: str | None = None,
    ) -> Feedback:
        """Store what a person said of a run. The same `name` and `by` replace the earlier value.

        The run need not be in the log yet. Its record has the feedback as soon as it is.
        """
        check_type("run_id", run_id, str, "a string")
        feedback = new_feedback(value, name, comment, by)

        def save(db: Transaction) -> bool:
            position = reading.find_position(db, run_id)
            if position:
                save_feedback(db, position.run_id, position.key, feedback)
            else:
                save_feedback(db, as_key(run_id), None, feedback)
            return position is not None

        await self.flush(scores=False)
        if not await self._database.write(save):
            log.warning("The run log has no run %r yet. The feedback is kept until it has.", run_id)
        return feedback

    async def add_score(self, run_id: str, score: float, *, name: str, reason: str | None = None) -> LoggedScore:
        """Store a score that was given elsewhere. Raises `OptionError` if the log has no such run."""
        check_type("run_id", run_id, str, "a string")
        check_type("name", name, str, "a string")
        check_type("reason", reason, (str, type(None)), "a string")
        check_number("score", score, -sys.float_info.max, sys.float_info.max)

        def save(db: Transaction) -> LoggedScore:
            record = reading.read_one(db, run_id, with_spans=False)
            if record is None:
                raise OptionError(f"The run log has no run {run_id!r}.")
            logged = LoggedScore(name, float(score), record.agent, reason)
            key, started_at = record.key.removeprefix(KEY_PREFIX), as_microseconds(record.started_at)
            entry = ScoreEntry(key, f"given:{name}", record.resource, record.tenant, started_at, logged, ())
            db.execute("DELETE FROM legato_run_scores WHERE key = $1 AND id = $2", as_key(key), as_key(entry.id))
            write_scores(db, [score_row(entry)])
            return logged

        await self.flush(scores=False)
        return await self._database.write(save)

    async def purge(self, older_than: Moment) -> int:
        """Delete the runs that started before a time, or longer ago than a `timedelta`. Gives how many there were."""
        return await self._delete("started_at < $1", parse_moment("older_than", older_than))

    async def delete_resource(self, resource: str) -> int:
        """Delete every run of a resource. Gives how many there were. `legato.forget` also stops runs under way."""
        check_type("resource", resource, str, "a string")
        count = await self._delete("resource = $1", as_key(resource))
        await self._database.write(partial(inner_owners.erase, erasure=Erasure([resource])), long=True)
        return count

    async def aclose(self) -> None:
        """Flush, and close the connections. A program exits cleanly without this, and the log can be used again."""
        await self.flush()
        await self._database.aclose()

    async def _position_of(self, before: RunRecord | str) -> tuple[int, str]:
        if isinstance(before, RunRecord):
            return as_microseconds(before.started_at), as_key(before.key.removeprefix(KEY_PREFIX))
        check_type("before", before, str, "a record, a run id or a datetime")
        position = await self._database.read(partial(reading.find_position, run_id_or_key=before))
        if position is None:
            raise OptionError(f"before names the run {before!r}, which is not in the log.")
        return position.started_at, position.key

    async def _delete(self, condition: str, value: object) -> int:
        """Delete in short transactions, between which new records can be written."""
        await self.flush()
        work = partial(delete_some, condition=condition, value=value)
        total = 0
        while deleted := await self._database.write(work, long=True):
            total += deleted
        return total


def report_status(run_log: RunLog, agent: str, run_id: str, status: Status, key: str | None = None) -> None:
    """Tell the log what became of a run unobserved: of its part with this `key`, or else of its open parts."""
    run_log._writer.add(StatusEntry(agent, run_id, status, key))  # noqa: SLF001


async def read_ratings(run_log: RunLog, wanted: RatingFilter, *, offset: int, limit: int) -> RatingPage:
    """A page of feedback or of scores across runs, newest run first."""
    await run_log.flush(scores=False)
    read = partial(list_ratings, wanted=wanted, offset=offset, limit=limit)
    return await database_of(run_log).read(read, long=True)


def database_of(run_log: RunLog) -> Database:
    """The log's database, which other parts of Legato may share."""
    return run_log._database  # noqa: SLF001


def check_run_log(given: RunLog | None) -> RunLog | None:
    """Check a `run_log=` argument."""
    if given is not None:
        check_type("run_log", given, RunLog, "a RunLog, such as legato.runlog.RunLog('sqlite:///runs.db')")
    return given
