"""Schedules. DBOS's scheduler fires them, and each firing enqueues a run whose id is made from its time."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterError, croniter
from dbos import DBOS
from msgspec import Struct
from msgspec.structs import replace

from legato._checks import check_type, suggest
from legato._json import decode_as, dumps, to_data
from legato.durable.adapters.agents import DurableAgentAdapter
from legato.durable.adapters.requests import DurableRequest
from legato.durable.adapters.workflows import DurableStart, DurableWorkflowAdapter
from legato.durable.calls import DurableRuns
from legato.durable.checkpoints.log import parse_record
from legato.durable.engine.engine import current_engine
from legato.durable.tables.client import SERVICE_QUEUE, Client
from legato.errors import ConfigError, MessageError, ThreadAccessError
from legato.loop.contracts.memory import parse_owner
from legato.messages import Message, parse_messages
from legato.messages.parts import new_id
from legato.runs.adapters.workflows import fingerprint_of_start
from legato.runs.info import RunKind
from legato.runs.store import lifecycle
from legato.runs.store.rows import RunRow, Texts
from legato.storage import as_key, owners

FIRING_NAME = "legato.fire"
_HOURS_IN_A_DAY = 24


@dataclass(frozen=True)
class Schedule:
    """When workers start an agent or a workflow by themselves, with `input`, and for whom.

    `cron` has five fields, or six with the seconds first. `timezone` is a name such as `Europe/Paris`. An agent's runs
    go to the resource's `thread`, if one is given.
    """

    cron: str
    _: KW_ONLY
    input: Any = None
    timezone: str = "UTC"
    resource: str | None = None
    tenant: str | None = None
    thread: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "cron", _parse_cron(self.cron))
        object.__setattr__(self, "timezone", _parse_timezone(self.timezone))
        for name in ("resource", "tenant", "thread"):
            object.__setattr__(self, name, parse_owner(name, getattr(self, name)))


def _parse_cron(cron: str) -> str:
    check_type("cron", cron, str, "a string such as '0 7 * * *'")
    cleaned = " ".join(cron.lower().split())
    if any(field.startswith("r") for field in cleaned.split()):
        raise ConfigError(f"{cron!r} has a random field, which each worker would draw for itself. Write a number.")
    try:
        croniter(cleaned, datetime.now(UTC), second_at_beginning=True).get_next(datetime)
    except CroniterError as error:
        raise ConfigError(f"{cron!r} is not a cron expression that fires, such as '0 7 * * *': {error}") from None
    return cleaned


def _parse_timezone(timezone: str | ZoneInfo | None) -> str:
    if timezone is None or timezone == "UTC":
        return "UTC"
    check_type("timezone", timezone, (str, ZoneInfo), "a name such as 'Europe/Paris'")
    names = {name.lower(): name for name in available_timezones()}
    name = names.get(str(timezone).strip().replace(" ", "_").lower())
    if name is None:
        raise ConfigError(f"There is no time zone {timezone!r}. {suggest(str(timezone), list(names.values()))}")
    return name


class Firing(Struct, frozen=True, omit_defaults=True):
    """What is stored with a schedule, so that any worker can fire it, with or without the code that it starts."""

    id: str
    """Made from the schedule's content, so that every process gives the same schedule the same id."""
    cron: str
    timezone: str
    start: DurableStart | None = None
    """For a workflow."""
    agent: str = ""
    request: DurableRequest | None = None
    messages: list[Message] = []
    """For an agent: the input, as its guards left it."""
    resource: str | None = None
    tenant: str | None = None
    thread: str | None = None
    is_added: bool = False
    """Whether the schedule was added while the program ran. Any other is declared in a worker's code."""

    @property
    def name(self) -> str:
        """The name by which DBOS knows the schedule."""
        return self.id_prefix + self.id

    @property
    def id_prefix(self) -> str:
        return _prefix_of("workflow", self.start.workflow_id) if self.start else _prefix_of("agent", self.agent)

    def as_schedule(self) -> Schedule:
        """The schedule again."""
        given = self.start.input.as_json() if self.start else self.messages
        owner: dict[str, Any] = {"resource": self.resource, "tenant": self.tenant, "thread": self.thread}
        return Schedule(self.cron, input=given, timezone=self.timezone, **owner)

    def run_id_at(self, moment: datetime) -> str:
        """When clocks go back, a time of day comes twice. Both get the same id, and so make one run.

        A schedule for every hour of the day is about the time that passes, and goes on through the repeated hour.
        """
        hours = croniter(self.cron, second_at_beginning=True).expanded[1]
        if hours == ["*"] or len(hours) == _HOURS_IN_A_DAY:
            return f"schedule-{self.id}-{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}Z"
        return f"schedule-{self.id}-{moment.astimezone(ZoneInfo(self.timezone)):%Y-%m-%dT%H:%M:%S}"


def _prefix_of(kind: RunKind, name: str) -> str:
    return f"{'flow' if kind == 'workflow' else kind}:{quote(as_key(name), safe='')}:"


def _firing(schedule: Schedule, content: object) -> Firing:
    owner = [schedule.resource, schedule.tenant, schedule.thread]
    text = json.dumps(
        to_data([schedule.cron, schedule.timezone, content, *(owner if any(owner) else ())]),
        sort_keys=True,
        default=str,
    )
    firing = Firing(hashlib.sha256(text.encode()).hexdigest()[:12], schedule.cron, schedule.timezone)
    return replace(firing, resource=schedule.resource, tenant=schedule.tenant, thread=schedule.thread)


def workflow_firing(adapter: DurableWorkflowAdapter, schedule: Schedule) -> Firing:
    """Check that the schedule fits the workflow."""
    check_type("Each of schedules", schedule, Schedule, "a Schedule")
    if schedule.thread:
        raise ConfigError("A workflow has no thread, so its schedule takes none.")
    options = {"run_id": "scheduled", "resource": schedule.resource, "tenant": schedule.tenant}
    start = decode_as(DurableStart, adapter.call(schedule.input, options).texts.request or "")
    return replace(_firing(schedule, start.input), start=start)


async def _agent_firing(adapter: DurableAgentAdapter, schedule: Schedule) -> Firing:
    """The input guards run now, so that what they remove is never stored. They run again in each run."""
    options: dict[str, Any] = {"resource": schedule.resource, "tenant": schedule.tenant}
    if schedule.thread:
        options["memory"] = {"thread": schedule.thread, "resource": schedule.resource}
    call = adapter.direct_call(parse_messages(schedule.input), options)
    texts = await call.admit()
    request = decode_as(DurableRequest, texts.request or "")
    if request.admission and (tripwire := request.admission.tripwire):
        raise MessageError(f"{tripwire.processor_id} refused the schedule's input: {tripwire.reason}")
    messages = decode_as(list[Message], texts.input or "[]")
    firing = _firing(schedule, [message.parts for message in messages])
    request = DurableRequest(options=request.options)
    return replace(firing, agent=adapter.name, request=request, messages=messages, thread=call.thread)


def stored_firings(client: Client, prefix: str = "") -> list[Firing]:
    """The schedules whose names begin with this prefix. This blocks."""
    found = client.retrying(client.dbos.list_schedules, workflow_name=FIRING_NAME, schedule_name_prefix=prefix or None)
    # SQLite matches a prefix in any letter case.
    return [parse_record(Firing, each["context"]) for each in found if each["schedule_name"].startswith(prefix)]


def _apply(client: Client, firings: Sequence[Firing]) -> None:
    schedules: Any = [
        {
            "schedule_name": firing.name,
            "workflow_name": FIRING_NAME,
            "schedule": firing.cron,
            "cron_timezone": firing.timezone,
            "context": to_data(firing),
            "queue_name": SERVICE_QUEUE,
        }
        for firing in firings
    ]
    client.retrying(client.dbos.apply_schedules, schedules)


def delete_schedule(client: Client, firing: Firing) -> None:
    """Delete a schedule, and what DBOS stored each time that it fired. This blocks."""
    client.retrying(client.dbos.delete_schedule, firing.name)
    _delete_ticks(client, firing)


def _delete_ticks(client: Client, firing: Firing, **filters: Any) -> None:
    list_ticks = partial(client.dbos.list_workflows, schedule_name=firing.name, load_input=False, load_output=False)
    while ticks := client.retrying(list_ticks, limit=200, **filters):
        client.delete([tick.workflow_id for tick in ticks])


def declare_schedules(client: Client, adapter: DurableWorkflowAdapter, schedules: Sequence[Schedule]) -> None:
    """Make these the only schedules that the workflow's code declares. This blocks."""
    firings = [workflow_firing(adapter, schedule) for schedule in schedules]
    for stored in stored_firings(client, _prefix_of("workflow", adapter.name)):
        if not stored.is_added and all(stored.id != firing.id for firing in firings):
            delete_schedule(client, stored)
    _apply(client, firings)


class Scheduled:
    """The schedules of a durable agent or workflow. Any process may change them, and the workers fire them."""

    _runs: DurableRuns

    async def add_schedule(self, schedule: Schedule) -> str:
        """Start a run at each of the schedule's times, and give its id. Adding it again changes nothing."""
        check_type("schedule", schedule, Schedule, "a Schedule")
        adapter: Any = self._runs.adapter
        firing = (
            await _agent_firing(adapter, schedule) if adapter.kind == "agent" else workflow_firing(adapter, schedule)
        )
        admit = partial(owners.admit_write, resource=firing.resource, tenant=firing.tenant, began_at=None)
        tenant = await self._runs.executor.database.write(admit, lock=firing.resource or "")
        await self._runs.executor.engine.call(_apply, [replace(firing, tenant=tenant, is_added=True)])
        return firing.id

    async def list_schedules(self, *, resource: str | None = None, tenant: str | None = None) -> dict[str, Schedule]:
        """The schedules by their ids: all of them, or those of one resource or tenant."""
        found = [each for each in await self._firings() if resource in (None, each.resource)]
        return {each.id: each.as_schedule() for each in found if tenant in (None, each.tenant)}

    async def remove_schedule(self, schedule_id: str, *, resource: str | None = None) -> bool:
        """Start no more runs by this schedule. Gives False if there is none, or if it is not this `resource`'s."""
        for firing in await self._firings():
            if firing.id == schedule_id and resource in (None, firing.resource):
                await self._runs.executor.engine.call(delete_schedule, firing)
                return True
        return False

    async def _firings(self) -> list[Firing]:
        prefix = _prefix_of(self._runs.adapter.kind, self._runs.adapter.name)
        return await self._runs.executor.engine.call(stored_firings, prefix)

    async def _purge(self, older_than: timedelta) -> int:
        count = await self._runs.purge(older_than)
        delete = partial(_delete_ticks, status="SUCCESS", end_time=(datetime.now(UTC) - older_than).isoformat())
        for firing in await self._firings():
            await self._runs.executor.engine.call(delete, firing)
        return count


@DBOS.workflow(name=FIRING_NAME)
async def fire_schedule(moment: datetime | str, context: Any) -> None:
    """Enqueue the run for this moment, unless it exists. A moment that was stored as JSON arrives as text."""
    firing, engine = parse_record(Firing, context), current_engine()
    if all(each.id != firing.id for each in await engine.call(stored_firings, firing.name)):
        return  # The scheduler learns of a removal only at its next look.
    wanted, texts = _run_of(firing, firing.run_id_at(parse_record(datetime, moment)))
    create = partial(lifecycle.create, run=wanted, texts=texts, if_busy="queue", limits=(), keep=engine.store.keep)
    with suppress(ThreadAccessError):  # The resource has been given to another tenant.
        begun = await engine.store.change(wanted, create)
        if begun.run.key == wanted.key:
            await engine.call(Client.enqueue, begun.run)


def _run_of(firing: Firing, run_id: str) -> tuple[RunRow, Texts]:
    now = datetime.now(UTC).timestamp()
    run = RunRow(
        key=new_id(),
        id=run_id,
        name=firing.start.workflow_id if firing.start else firing.agent,
        kind="workflow" if firing.start else "agent",
        status="queued",
        thread=firing.thread,
        resource=firing.resource,
        tenant=firing.tenant,
        is_durable=True,
        is_for_workers=True,
        created_at=now,
        updated_at=now,
    )
    if firing.start:
        start = replace(firing.start, run_id=run_id)
        return replace(run, fingerprint=fingerprint_of_start(start)(run.key)), Texts(request=dumps(start))
    messages = [replace(message, id=new_id(), created_at=None) for message in firing.messages]
    return run, Texts(dumps(firing.request), dumps(messages), message_ids=[message.id for message in messages])
