"""Reading runs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from legato._json import dumps
from legato.runs.info import RunKind, RunStatus
from legato.runs.store import presence
from legato.storage import Row, Transaction, as_key, from_key, optional_key, placeholders

ACTIVE = ("queued", "running")
RUN_ID = "coalesce(r.long_id, r.id)"
IS_ACTIVE = "r.status IN ('queued', 'running')"
_WORKFLOW_STATUSES = {"waiting": "suspended", "finished": "success", "stopped": "cancelled", "reserved": "pending"}
_WORKFLOW_STATUS = f"""CASE WHEN r.status = 'running' AND r.wake_at IS NOT NULL THEN 'waiting'
    WHEN r.is_tripped = 1 THEN 'tripwire'
    {" ".join(f"WHEN r.status = '{status}' THEN '{word}'" for status, word in _WORKFLOW_STATUSES.items())}
    ELSE r.status END"""


class RunRow(Struct, frozen=True, kw_only=True):
    """A stored run, without its text."""

    key: str
    """Unlike `id`, this is never used again, even after the run is deleted."""
    id: str
    name: str
    kind: RunKind
    status: RunStatus | Literal["reserved"]
    """A `reserved` row is no run yet. It keeps an id for its resource."""
    thread: str | None = None
    resource: str | None = None
    tenant: str | None = None
    leg: int = 1
    host: str | None = None
    """Who executes the run, or holds it in a queue. Only that host may write the leg."""
    events: int = 0
    batches: int = 0
    journal_bytes: int = 0
    is_stopping: bool = False
    is_untidy: bool = False
    """Whether the run ended early, and its thread or the run log has yet to be brought up to date."""
    is_durable: bool = False
    is_for_workers: bool = False
    """Whether a durable run was left to the workers, so that no other process takes it over."""
    is_retryable: bool = False
    """Whether a durable run has failed in such a way that it can go on from its checkpoints."""
    is_tripped: bool = False
    """Whether a guard has ended a workflow's run."""
    job: int = 1
    """The number of the only job that may execute a durable run."""
    attempt: int = 0
    """Raised each time that a job takes the run. An earlier attempt can store nothing more."""
    crashes: int = 0
    """How often a durable run has lost its process since its last checkpoint."""
    wake_at: float | None = None
    """The time before which a durable run that no process has does not go on by itself."""
    problem: str | None = None
    fingerprint: str = ""
    """Tells whether a later start asks for the same run."""
    created_at: float = 0
    updated_at: float = 0
    ended_at: float | None = None
    expires_at: float | None = None
    is_abandoned: bool = False
    """Whether its host has been silent for too long."""

    @property
    def is_active(self) -> bool:
        """Whether the run is queued or running."""
        return self.status in ACTIVE

    @property
    def has_begun(self) -> bool:
        """False for a workflow's id that was reserved, and perhaps cancelled since."""
        return self.fingerprint != ""

    @property
    def has_expired(self) -> bool:
        """Whether the time for which the run is kept has passed."""
        return self.expires_at is not None and self.expires_at <= time.time()

    @property
    def workflow_status(self) -> str:
        """The status in a workflow's own words."""
        if self.status == "running" and self.wake_at is not None:
            return "waiting"
        return "tripwire" if self.is_tripped else _WORKFLOW_STATUSES.get(self.status, self.status)

    @property
    def leg_key(self) -> str:
        """The key of the execution of the current leg. The ids of its messages begin with this key."""
        return f"{self.key}{self.leg:x}"

    @property
    def space(self) -> str:
        """Agents share their run ids, and each workflow has its own."""
        return self.name if self.kind == "workflow" else ""

    @property
    def lock(self) -> str:
        """Every change of a status holds this lock, which the runs of one thread share."""
        return self.resource or self.key


_STORED_FIELDS = RunRow.__struct_fields__[:-1]
_COLUMNS = ", ".join(RUN_ID if name == "id" else f"r.{name}" for name in _STORED_FIELDS)
_USERS_TEXT = ("id", "name", "thread", "resource", "tenant")
_RUNS = "(SELECT * FROM legato_hosted_runs WHERE status <> 'deleted') r"  # `decisions.py` has the other rows.


class Filter(Struct, frozen=True, kw_only=True):
    """Which runs to list. A field that is None does not matter."""

    statuses: Sequence[str] | None = None
    name: str | None = None
    kind: RunKind | None = None
    thread: str | None = None
    resource: str | None = None
    tenant: str | None = None
    workflow_status: str | None = None
    is_durable: bool | None = None
    before: RunRow | None = None
    since: float | None = None
    until: float | None = None
    changed_since: float | None = None


def select(db: Transaction, condition: str, *values: object) -> list[RunRow]:
    """The runs `r` for which `condition` holds. It may end with an order and a limit."""
    sql = f"SELECT {_COLUMNS}, {presence.is_abandoned(db)} FROM {_RUNS} WHERE {condition}"
    return [_run_of(row) for row in db.rows(sql, *values)]


def _run_of(row: Row) -> RunRow:
    fields = dict(zip(RunRow.__struct_fields__, row, strict=True))
    for name in _USERS_TEXT:
        fields[name] = fields[name] and from_key(fields[name])
    return RunRow(**fields)


def by_key(db: Transaction, key: str) -> RunRow | None:
    """The run with this key."""
    return next(iter(select(db, "r.key = $1", key)), None)


def by_keys(db: Transaction, keys: Sequence[str]) -> list[RunRow]:
    """The runs with these keys."""
    found = []
    for start in range(0, len(keys), 500):
        some = keys[start : start + 500]
        found += select(db, f"r.key IN ({placeholders(len(some))})", *some)
    return found


def by_id(db: Transaction, run_id: str) -> list[RunRow]:
    """The runs with this id: at most one agent's, and one of each workflow."""
    return select(db, "r.id = $1", as_key(run_id))


def open_in_thread(db: Transaction, thread: str, resource: str) -> list[RunRow]:
    """A thread's runs that have not ended or are untidy, in the order in which their legs began."""
    condition = """r.thread = $1 AND r.resource = $2 AND (r.ended_at IS NULL OR r.is_untidy = 1)
                   ORDER BY r.alive_at, r.seq"""
    return select(db, condition, as_key(thread), as_key(resource))


def matching(db: Transaction, wanted: Filter, *, limit: int) -> list[RunRow]:
    """The runs that match, newest first."""
    condition, values = _condition(wanted)
    return select(db, f"{condition} ORDER BY r.created_at DESC, r.key DESC LIMIT {limit}", *values)


def count(db: Transaction, wanted: Filter) -> int:
    """How many runs match."""
    condition, values = _condition(wanted)
    return int(db.value(f"SELECT count(*) FROM {_RUNS} WHERE {condition}", *values))


def _condition(wanted: Filter) -> tuple[str, list[object]]:
    tests = {
        "(r.expires_at IS NULL OR r.expires_at > {})": time.time(),
        "r.name = {}": optional_key(wanted.name),
        "r.kind = {}": wanted.kind,
        "r.thread = {}": optional_key(wanted.thread),
        "r.resource = {}": optional_key(wanted.resource),
        "r.tenant = {}": optional_key(wanted.tenant),
        f"{_WORKFLOW_STATUS} = {{}}": wanted.workflow_status,
        "r.is_durable = {}": None if wanted.is_durable is None else int(wanted.is_durable),
        "r.created_at >= {}": wanted.since,
        "r.created_at <= {}": wanted.until,
        "r.updated_at >= {}": wanted.changed_since,
    }
    conditions = []
    values: list[object] = []
    for test, value in tests.items():
        if value is not None:
            values.append(value)
            conditions.append(test.format(f"${len(values)}"))
    if wanted.before:
        conditions.append(f"(r.created_at, r.key) < ({placeholders(2, after=len(values))})")
        values += [wanted.before.created_at, wanted.before.key]
    if wanted.statuses is None:
        return " AND ".join([*conditions, "r.status <> 'reserved'"]), values
    conditions.append(f"r.status IN ({placeholders(len(wanted.statuses), after=len(values))})")
    return " AND ".join(conditions), [*values, *wanted.statuses]


class Texts(Struct, frozen=True):
    """The JSON that a run's row holds. Its adapter wrote it, and only its adapter reads it."""

    request: str | None = None
    input: str | None = None
    state: str | None = None
    message_ids: Sequence[str] | None = ()
    """The ids of the input's messages. None means that the run keeps whole prompts, and so may have any message."""


def texts(db: Transaction, key: str) -> Texts:
    """The texts of a run. They are all None if the run is gone."""
    return Texts(*db.row("SELECT request, input, state FROM legato_hosted_runs WHERE key = $1", key) or ())


def resumed_leg(db: Transaction, key: str) -> int:
    """The leg with which a run last went on from standing still. Later legs are for answers that came as it worked."""
    return int(db.value("SELECT resumed_leg FROM legato_hosted_runs WHERE key = $1", key) or 1)


def as_lines(message_ids: Sequence[str]) -> str:
    """Ids as the column `message_ids` holds them, a line each, so that more can be appended."""
    return "".join(f"{dumps(message_id)}\n" for message_id in message_ids)
