"""The run log: what every run did and cost, kept in SQLite or Postgres."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from legato.runlog.log import RunLog
    from legato.runlog.records import LoggedError, LoggedScore, RunRecord, Span, Total
else:

    def __getattr__(name: str) -> object:
        # Every agent imports this package, so the log itself is loaded only when it is asked for.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".log" if name == "RunLog" else ".records", __name__), name)


__all__ = ["LoggedError", "LoggedScore", "RunLog", "RunRecord", "Span", "Total"]
