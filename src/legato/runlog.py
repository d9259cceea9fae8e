"""The run log: what every run did and cost, kept in SQLite or Postgres."""

from legato.observing.log.log import RunLog
from legato.observing.log.records import Feedback, LoggedError, LoggedScore, RunRecord, Span, Total

__all__ = ["Feedback", "LoggedError", "LoggedScore", "RunLog", "RunRecord", "Span", "Total"]
