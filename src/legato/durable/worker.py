"""A process that executes queued runs, and fires schedules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import legato.durable.engine.waking  # noqa: F401 (this registers the task with DBOS)
from legato.agent import Agent
from legato.durable.agents.agent import DurableAgent
from legato.durable.agents.host import AgentHost
from legato.durable.engine import Database, Engine, Host, engine_for, parse_durable_url
from legato.durable.engine.database import SERVICE_QUEUE
from legato.durable.records import agent_queue, workflow_queue
from legato.durable.workflows.host import WorkflowHost
from legato.durable.workflows.schedule import firing_of, install_schedules
from legato.durable.workflows.workflow import DurableWorkflow
from legato.errors import ConfigError
from legato.workflows import Workflow

Target = Agent[Any] | DurableAgent | Workflow[Any, Any] | DurableWorkflow[Any, Any]

_DEFAULT_CONCURRENCY = 16
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Limits:
    """The limits of each agent's or workflow's queue. If none is given, the queue's limits stay as they are."""

    concurrency: int | None = None
    """Runs at once on each worker."""
    max_runs: int | None = None
    """Runs at once on all workers."""
    rate: int | None = None
    """Runs started in each `period`, on all workers."""
    period: float = 60


def start_worker(targets: Sequence[Target], url: str, limits: Limits, *, takeover_after: float) -> Engine:
    """Start taking the targets' runs. Gives the engine, whose `stop` ends the work."""
    engine = engine_for(parse_durable_url(url))
    engine.silence = takeover_after
    hosts = _hosts_by_queue(targets, url)
    database = engine.database()
    for queue in hosts:
        _register_queue(database, queue, limits)
    _register_service_queue(database)
    engine.work(hosts)
    for target in targets:
        if isinstance(target, DurableWorkflow):
            firings = [firing_of(target.flow.graph, schedule) for schedule in target.schedules]
            install_schedules(database, target.flow.id, firings)
    return engine


def name_of(target: Target) -> str:
    """The name by which workers know the target."""
    subject = _subject_of(target)
    return subject.name if isinstance(subject, Agent) else subject.id


def _subject_of(target: Target) -> Agent[Any] | Workflow[Any, Any]:
    if isinstance(target, DurableAgent):
        return target.agent
    return target.flow if isinstance(target, DurableWorkflow) else target


def _hosts_by_queue(targets: Sequence[Target], url: str) -> dict[str, Host]:
    hosts: dict[str, Host] = {}
    subjects: dict[str, object] = {}
    for subject in map(_subject_of, targets):
        if isinstance(subject, Agent):
            DurableAgent(subject, url)  # Refuses an agent that cannot be durable.
            queue = agent_queue(subject.name)
            hosts[queue] = AgentHost(subject)
        else:
            queue = workflow_queue(subject.id)
            hosts[queue] = WorkflowHost(subject.graph)
        if subjects.setdefault(queue, subject) is not subject:
            kind = "agents" if isinstance(subject, Agent) else "workflows"
            raise ConfigError(
                f"Two {kind} are named {name_of(subject)!r}, and a worker knows them by name. Rename one."
            )
    return hosts


def _register_queue(database: Database, queue: str, limits: Limits) -> None:
    concurrency = limits.concurrency or _DEFAULT_CONCURRENCY
    is_given = limits.concurrency or limits.max_runs or limits.rate
    database.retrying(
        database.client.register_queue,
        queue,
        polling_interval_sec=_POLL_SECONDS,
        worker_concurrency=min(concurrency, limits.max_runs or concurrency),
        global_concurrency=limits.max_runs,
        limiter={"limit": limits.rate, "period": limits.period} if limits.rate else None,
        on_conflict="always_update" if is_given else "never_update",
    )


def _register_service_queue(database: Database) -> None:
    register = database.client.register_queue
    database.retrying(register, SERVICE_QUEUE, polling_interval_sec=_POLL_SECONDS, on_conflict="never_update")
