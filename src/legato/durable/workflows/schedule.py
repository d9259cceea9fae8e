"""Schedules. DBOS's scheduler fires them, and each firing enqueues a run whose id is made from its time."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterError, croniter
from dbos import DBOS, ScheduleInput
from msgspec import Struct
from msgspec.structs import replace

from legato._checks import check_type, suggest
from legato._json import to_data
from legato.durable.engine import Database
from legato.durable.engine.database import SERVICE_QUEUE
from legato.durable.engine.engine import current_engine
from legato.durable.records import parse_record
from legato.durable.workflows.records import Request, job_prefix
from legato.errors import ConfigError
from legato.workflows.execution.execution import new_start
from legato.workflows.graph.nodes import Graph
from legato.workflows.records.progress import Start

_HOURS_IN_A_DAY = 24


@dataclass(frozen=True)
class Schedule:
    """When workers start a workflow by themselves.

    `cron` has five fields, or six with the seconds first. `timezone` is a name such as `Europe/Paris`.
    """

    cron: str
    _: KW_ONLY
    input: Any = None
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        object.__setattr__(self, "cron", _parse_cron(self.cron))
        object.__setattr__(self, "timezone", _parse_timezone(self.timezone))


def _parse_cron(cron: str) -> str:
    check_type("cron", cron, str, "a string such as '0 7 * * *'")
    cleaned = " ".join(cron.lower().split())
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


class Firing(Struct):
    """What is stored with a schedule, so that any worker can fire it, with or without the workflow's code."""

    id: str
    """Made from the schedule's content, so that every worker gives the same schedule the same id."""
    cron: str
    timezone: str
    start: Start

    def run_id_at(self, moment: datetime) -> str:
        """When clocks go back, a time of day comes twice. Both get the same id, and so make one run.

        A schedule for every hour of the day is about the time that passes, and goes on through the repeated hour.
        """
        hours = croniter(self.cron, second_at_beginning=True).expanded[1]
        if hours == ["*"] or len(hours) == _HOURS_IN_A_DAY:
            return f"schedule-{self.id}-{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}Z"
        return f"schedule-{self.id}-{moment.astimezone(ZoneInfo(self.timezone)):%Y-%m-%dT%H:%M:%S}"


def firing_of(graph: Graph, schedule: Schedule) -> Firing:
    """Check that the schedule's input fits the workflow."""
    check_type("Each of schedules", schedule, Schedule, "a Schedule")
    start = new_start(graph, schedule.input, run_id="scheduled")
    content = json.dumps(to_data([schedule.cron, schedule.timezone, start.input]), sort_keys=True)
    return Firing(hashlib.sha256(content.encode()).hexdigest()[:12], schedule.cron, schedule.timezone, start)


def install_schedules(database: Database, workflow_id: str, firings: Sequence[Firing]) -> None:
    """Make these the workflow's only schedules. This blocks, and needs a worker's DBOS."""
    prefix = job_prefix(workflow_id)
    wanted: dict[str, ScheduleInput] = {}
    for firing in firings:
        wanted[prefix + firing.id] = {
            "schedule_name": prefix + firing.id,
            "workflow_fn": fire_schedule,
            "schedule": firing.cron,
            "cron_timezone": firing.timezone,
            "context": to_data(firing),
            "queue_name": SERVICE_QUEUE,
        }
    for stored in database.retrying(database.client.list_schedules):
        name = stored["schedule_name"]
        if name.startswith(prefix) and name not in wanted:
            database.retrying(database.client.delete_schedule, name)
    database.retrying(DBOS.apply_schedules, list(wanted.values()))


@DBOS.workflow(name="legato.fire")
async def fire_schedule(moment: datetime | str, context: Any) -> None:
    """Enqueue the run for this moment, unless it exists. A moment that was stored as JSON arrives as text."""
    firing = parse_record(Firing, context)
    start = replace(firing.start, run_id=firing.run_id_at(parse_record(datetime, moment)))
    await current_engine().call(Database.enqueue, Request.new(start).to_job())
