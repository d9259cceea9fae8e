"""Log lines that say when something happened, and in which run."""

from __future__ import annotations

import logging
import re
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import NamedTuple

from legato._json import dumps, well_formed
from legato.runs.store.rows import RunRow

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_PLAIN_VALUE = re.compile(r"[\w.:@/-]+")


class RunLabels(NamedTuple):
    """What identifies a served run. For a workflow's run, `agent` is the workflow's id."""

    run_id: str
    agent: str
    thread: str | None = None
    resource: str | None = None


def labels_of(run: RunRow) -> RunLabels:
    """The labels of a stored run."""
    return RunLabels(run.id, run.name, run.thread, run.resource)


current_labels: ContextVar[RunLabels | None] = ContextVar("legato_run_labels", default=None)


class LogFormatter(logging.Formatter):
    """Writes a record with its time and, if it was logged during a served run, that run's labels.

    The labels are the run id, the agent, the thread and the resource. With `json=True`, each record is one JSON object
    on one line.
    """

    def __init__(self, *, json: bool = False) -> None:
        super().__init__()
        self._is_json = json

    def format(self, record: logging.LogRecord) -> str:
        """The record's text."""
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        labels = _known_labels()
        message = record.getMessage().strip()
        traceback = self.formatException(record.exc_info) if record.exc_info else None
        if self._is_json:
            entry = {"time": time, "level": record.levelname, "logger": record.name, "message": message, **labels}
            if traceback:
                entry["traceback"] = traceback
            return dumps(entry)

        pairs = [f"{name}={_quoted(value)}" for name, value in labels.items()]
        text = " ".join([time, record.levelname, *pairs, message])
        if traceback:
            text += f"\n{traceback}"
        text = _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], well_formed(text))
        return text.replace("\n", "\n    ")  # Only a record starts at the margin, so no text can pose as a record.


def _known_labels() -> dict[str, str]:
    labels = current_labels.get()
    if labels is None:
        return {}
    return {name: value for name, value in labels._asdict().items() if value is not None}


def _quoted(value: str) -> str:
    return value if _PLAIN_VALUE.fullmatch(value) else dumps(value)


class RepeatFilter(logging.Filter):
    """Lets each line of code log only a few records in each period. Records of a run always pass.

    A process that is out of file descriptors would otherwise log thousands of tracebacks a second.
    """

    def __init__(self, most: int = 5, seconds: float = 10) -> None:
        super().__init__()
        self._most = most
        self._seconds = seconds
        self._periods: dict[tuple[str, int], tuple[float, int]] = {}  # When the period began, and its records so far.

    def filter(self, record: logging.LogRecord) -> bool:
        """Whether to write the record. The first record after a gap says how many were left out."""
        if current_labels.get() is not None or record.levelno < logging.WARNING:
            return True
        origin = (record.pathname, record.lineno)
        began, count = self._periods.get(origin, (record.created, 0))
        if record.created - began >= self._seconds:
            if count > self._most:
                record.msg = f"({count - self._most} records like this one were left out.) {record.msg}"
            began, count = record.created, 0
        self._periods[origin] = (began, count + 1)
        return count < self._most
