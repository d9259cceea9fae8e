"""A workflow's records, kept in checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from legato._json import to_data
from legato.durable.checkpoints.log import CheckpointLog, parse_record
from legato.loop.contracts.runtime import Runtime
from legato.workflows.records.journal import Journal
from legato.workflows.records.progress import Record


def stored_records(checkpoints: Mapping[str, Any], scope: str = "") -> list[Record]:
    """The records of one workflow's run, in order."""
    prefix = f"{scope}record:"
    records = [parse_record(Record, data) for key, data in checkpoints.items() if key.startswith(prefix)]
    return sorted(records, key=lambda record: record.number)


class LogJournal(Journal):
    """`scope` is empty for a workflow that is a run of its own."""

    is_durable = True

    def __init__(self, log: CheckpointLog, scope: str, checkpointed: Callable[[str, Runtime], Runtime]) -> None:
        self._log = log
        self._scope = scope
        self._checkpointed = checkpointed

    async def load(self) -> list[Record]:
        return stored_records(self._log.entries, self._scope)

    async def save(self, record: Record) -> None:
        await self._log.put(f"{self._scope}record:{record.number}", to_data(record))

    def runtime_for(self, attempt_key: str, runtime: Runtime) -> Runtime:
        return self._checkpointed(attempt_key, runtime)
