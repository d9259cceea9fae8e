"""The run log: what every run did and cost, kept in SQLite or Postgres."""

from legato.runlog.log import RunLog
from legato.runlog.records import LoggedError, LoggedScore, RunRecord, Span, Total

__all__ = ["LoggedError", "LoggedScore", "RunLog", "RunRecord", "Span", "Total"]
