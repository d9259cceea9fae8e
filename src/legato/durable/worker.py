"""A process that executes queued runs, and fires schedules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from legato.agent import Agent
from legato.durable.adapters.agents import DurableAgentAdapter
from legato.durable.adapters.contract import DurableAdapter, queue_of
from legato.durable.adapters.requests import check_guards
from legato.durable.adapters.workflows import DurableWorkflowAdapter
from legato.durable.agent import DurableAgent
from legato.durable.engine.engine import Engine, engine_for, parse_durable_url
from legato.durable.schedules import declare_schedules
from legato.durable.tables.client import SERVICE_QUEUE, Client
from legato.durable.workflow import DurableWorkflow
from legato.errors import ConfigError
from legato.storage import DatabaseUrl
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


def start_worker(targets: Sequence[Target], url: str | DatabaseUrl, limits: Limits, *, takeover_after: float) -> Engine:
    """Start taking the targets' runs. Gives the engine, whose `stop` ends the work."""
    engine = engine_for(parse_durable_url(url))
    engine.silence = takeover_after
    adapters = _adapters_by_queue(targets)
    client = engine.client()
    for queue in adapters:
        _register_queue(client, queue, limits)
    _register_service_queue(client)
    for target in targets:
        if isinstance(target, DurableWorkflow):
            declare_schedules(client, DurableWorkflowAdapter(target.flow.graph), target.schedules)
    engine.work(adapters)
    return engine


def name_of(target: Target) -> str:
    """The name by which workers know the target."""
    subject = _subject_of(target)
    return subject.name if isinstance(subject, Agent) else subject.id


def _subject_of(target: Target) -> Agent[Any] | Workflow[Any, Any]:
    if isinstance(target, DurableAgent):
        return target.agent
    return target.flow if isinstance(target, DurableWorkflow) else target


def _adapters_by_queue(targets: Sequence[Target]) -> dict[str, DurableAdapter]:
    adapters: dict[str, DurableAdapter] = {}
    subjects: dict[str, object] = {}
    for subject in map(_subject_of, targets):
        adapter = DurableAgentAdapter(subject) if isinstance(subject, Agent) else DurableWorkflowAdapter(subject.graph)
        if isinstance(adapter, DurableAgentAdapter):
            check_guards(adapter.runner.plan)
        queue = queue_of(adapter.kind, adapter.name)
        adapters[queue] = adapter
        if subjects.setdefault(queue, subject) is not subject:
            kind = "agents" if isinstance(subject, Agent) else "workflows"
            raise ConfigError(
                f"Two {kind} are named {name_of(subject)!r}, and a worker knows them by name. Rename one."
            )
    return adapters


def _register_queue(client: Client, queue: str, limits: Limits) -> None:
    concurrency = limits.concurrency or _DEFAULT_CONCURRENCY
    is_given = limits.concurrency or limits.max_runs or limits.rate
    client.retrying(
        client.dbos.register_queue,
        queue,
        polling_interval_sec=_POLL_SECONDS,
        worker_concurrency=min(concurrency, limits.max_runs or concurrency),
        global_concurrency=limits.max_runs,
        limiter={"limit": limits.rate, "period": limits.period} if limits.rate else None,
        on_conflict="always_update" if is_given else "never_update",
    )


def _register_service_queue(client: Client) -> None:
    register = client.dbos.register_queue
    client.retrying(register, SERVICE_QUEUE, polling_interval_sec=_POLL_SECONDS, on_conflict="never_update")
