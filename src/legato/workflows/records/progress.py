"""A run as data: how it started, and a record of each step. A snapshot is this data as JSON.

Each resume reads all of a run's records. They hold no cycles, so they are kept from the garbage collector, whose passes
would cost about as much as the reading.
"""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from legato._json import dumps, loads
from legato.errors import ConfigError
from legato.loop.contracts.result import Tripwire
from legato.messages import Message, Source
from legato.models.prices import Charge
from legato.workflows.records.keys import parent_of, parse_key
from legato.workflows.values.value import Value

SNAPSHOT_VERSION = 1
_MAX_SNAPSHOT_DEPTH = 1000  # A snapshot wraps values and their shapes.

WaitKind = Literal["question", "approval", "interrupted"]


class Start(Struct, frozen=True):
    """What a run was started with."""

    version: int
    workflow_id: str
    run_id: str
    input: Value
    state: dict[str, Value]
    outline: dict[str, str]
    """A line for each node of the graph, by its place. It shows later whether the graph has changed."""
    resource: str | None = None
    """Whom the run acts for, unless whoever stores the run keeps that."""
    tenant: str | None = None


class Wait(Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that a suspended step waits for."""

    id: str
    kind: WaitKind
    payload: Value
    call_id: str | None = None
    """In an agent's step: the call that waits."""
    answer_schema: dict[str, Any] | None = None
    """In an agent's step: what the call takes, if it asks a question."""
    parameters: dict[str, Any] | None = None
    """In an agent's step: the JSON Schema of the tool's arguments, unless a sub-agent made the call."""
    approver: str | None = None


class StepAnswer(Struct, frozen=True, omit_defaults=True, gc=False):
    """The answer to the suspension `id`. With a `verdict`, `value` has the edited arguments or the reason."""

    id: str
    value: Value
    verdict: Literal["approve", "deny"] | None = None
    by: str | None = None


class Answered(Struct, frozen=True, gc=False):
    """A wait that is over."""

    wait: Wait
    answer: StepAnswer
    at: float
    """When the step went on."""


class Failure(Struct, frozen=True, omit_defaults=True):
    """Why a step or a condition failed."""

    path: tuple[str, ...]
    error_type: str
    message: str
    is_final: bool = False
    """Whether trying again is pointless."""
    tripwire: Tripwire | None = None


class AgentProgress(Struct, frozen=True, omit_defaults=True):
    """Where an agent's step goes on from."""

    state: str | None = None
    """After a pause without a thread: the agent's `Result.state`."""
    messages: list[Message] = []
    """After a failure: the conversation up to the last finished tool."""
    agent_path: tuple[str, ...] = ()
    """After a failure: the handoffs that lead to the agent that goes on."""


class Record(Struct, omit_defaults=True, gc=False):
    """The latest news of one step, sleep or condition. A later record of the same key replaces this record."""

    key: str
    status: Literal["started", "retrying", "suspended", "sleeping", "success", "bailed", "failed"]
    started_at: float
    ended_at: float | None = None
    number: int = 0
    """The order in which the run's records were made."""
    output: Value | None = None
    failure: Failure | None = None
    wake_at: float | None = None
    waits: tuple[Wait, ...] = ()
    answered: tuple[Answered, ...] = ()
    """The answers that the step was last run with."""
    suspensions: int = 0
    """How many suspension ids the step has used."""
    attempts: int = 0
    """How many attempts have ended, in any way."""
    retries: int = 0
    """How many of the step's retries are spent."""
    agent: AgentProgress | None = None
    state: dict[str, Value] = {}
    """The step's changes to the workflow's state."""
    charges: tuple[Charge, ...] = ()
    """The model requests since the last record of this key."""
    warnings: tuple[str, ...] = ()
    """What the step warned of since the last record of this key."""
    sources: tuple[Source, ...] = ()
    """What the step's agent cited since the last record of this key."""
    outline: dict[str, str] | None = None
    """The graph's new outline, if nodes that the run had not reached have changed."""


class _Snapshot(Struct):
    version: int
    start: Start
    records: list[Record]
    state: dict[str, Value]
    charges: list[Charge]
    is_cancelled: bool = False
    warnings: list[str] = []
    sources: list[Source] = []


class Progress:
    """A run so far: its start, with its records applied in order."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.outline = start.outline
        self.records: dict[str, Record] = {}
        self.state = dict(start.state)
        self.charges: list[Charge] = []
        self.warnings: list[str] = []
        self.sources: list[Source] = []
        self.is_cancelled = False
        self._begun: set[str] = set()
        self._numbers: set[int] = set()
        self._last_number = 0

    def apply(self, record: Record) -> None:
        """Take in the next record."""
        if record.state or record.charges or record.warnings or record.sources or record.outline:
            self.state.update(record.state)
            self.charges += record.charges
            self.warnings += record.warnings
            self.sources += record.sources
            self.outline = record.outline or self.outline
            # Each value is kept once.
            record = replace(record, state={}, charges=(), warnings=(), sources=(), outline=None)
        self.records[record.key] = record
        self._numbers.add(record.number)
        self._last_number = max(self._last_number, record.number)
        key = record.key
        while key and key not in self._begun:
            self._begun.add(key)
            key = parent_of(key)

    def has_record(self, number: int) -> bool:
        """Whether the record with this number has been applied."""
        return number in self._numbers

    def next_number(self) -> int:
        """The number for a new record."""
        self._last_number += 1
        return self._last_number

    def has_begun(self, key: str) -> bool:
        """Whether there is a record of this step, or of anything inside it."""
        return key in self._begun

    def dump(self) -> str:
        """The snapshot."""
        changed = {key: value for key, value in self.state.items() if value is not self.start.state.get(key)}
        snapshot = _Snapshot(
            version=SNAPSHOT_VERSION,
            start=replace(self.start, outline=self.outline),
            records=list(self.records.values()),
            state=changed,
            charges=self.charges,
            is_cancelled=self.is_cancelled,
            warnings=self.warnings,
            sources=self.sources,
        )
        return dumps(snapshot)


def parse_snapshot(snapshot: object) -> Progress:
    """Read what `Progress.dump` wrote, as text or already parsed."""
    try:
        data: Any = loads(snapshot, _MAX_SNAPSHOT_DEPTH) if isinstance(snapshot, str | bytes) else snapshot
        version = data["version"]
        if version == SNAPSHOT_VERSION:
            return _progress_of(msgspec.convert(data, _Snapshot))
    except (ValueError, TypeError, KeyError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ConfigError(f"snapshot is not the .snapshot of a workflow's result ({cause}).") from None
    raise ConfigError(
        f"This snapshot has version {version!r}, and this Legato reads {SNAPSHOT_VERSION}. Upgrade Legato."
    )


def _progress_of(snapshot: _Snapshot) -> Progress:
    progress = Progress(snapshot.start)
    for record in snapshot.records:
        parse_key(record.key)
        progress.apply(record)
    progress.state.update(snapshot.state)
    progress.charges += snapshot.charges
    progress.warnings += snapshot.warnings
    progress.sources += snapshot.sources
    progress.is_cancelled = snapshot.is_cancelled
    return progress
