"""Keeping the run log in agreement with `Runs`, where the log's own observer sees nothing."""

from __future__ import annotations

from collections.abc import Iterable

from legato.observing.log import log
from legato.observing.log.log import RunLog
from legato.runs.store.rows import RunRow


def report_status(logs: Iterable[RunLog | None], run: RunRow, key: str | None = None) -> None:
    """Give the run's status to its record with this key, or else to its records that have not ended."""
    for run_log in logs:
        if run_log and run.status != "reserved":
            log.report_status(run_log, run.name, run.id, run.status, key)
