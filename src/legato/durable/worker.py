"""A process that executes queued runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from legato.durable.agent import DurableAgent
from legato.durable.engine import queue_of
from legato.durable.workflow import process
from legato.errors import ConfigError

_USUAL_CONCURRENCY = 16
_POLL_SECONDS = 0.25


def start_worker(
    agents: Sequence[DurableAgent],
    *,
    concurrency: int | None,
    max_runs: int | None,
    rate: int | None,
    period: float,
    takeover_after: float,
) -> None:
    """Start taking the agents' runs. The limits are each agent's queue's, and stay as they are if none is named."""
    for agent in (durable.agent for durable in agents):
        if process.agents.setdefault(agent.name, agent) is not agent:
            raise ConfigError(f"Two agents are named {agent.name!r}, and a worker knows them by name. Rename one.")
    engine, queues = agents[0]._engine, [queue_of(durable.agent.name) for durable in agents]
    database = engine.database()
    limits: dict[str, Any] = {
        "worker_concurrency": min(concurrency or _USUAL_CONCURRENCY, max_runs or 2**31),
        "global_concurrency": max_runs,
        "limiter": rate and {"limit": rate, "period": period},
        "on_conflict": "always_update" if concurrency or max_runs or rate else "never_update",
    }
    for queue in queues:
        database.patiently(database.client.register_queue, queue, polling_interval_sec=_POLL_SECONDS, **limits)
    engine.launch(queues, takeover_after)
