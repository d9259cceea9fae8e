"""`Serving`: where a server keeps its runs, and how it treats their clients."""

from __future__ import annotations

import asyncio
import copy
import weakref
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from legato._tasks import log
from legato.agent import Agent
from legato.errors import RunInterruptedError
from legato.memory.serving import is_served
from legato.runs.host.attendance import Attendance, OnDisconnect
from legato.runs.host.leg import Leg
from legato.runs.host.places import Places
from legato.runs.service import Service
from legato.runs.store.quotas import Quota
from legato.runs.store.rows import RunRow
from legato.runs.store.schema import RUNS
from legato.server.logs import current_labels, labels_of
from legato.server.replies import explain
from legato.storage import IN_MEMORY, Database, DatabaseUrl

DEFAULT_SEND_TIMEOUT = 60.0
DEFAULT_HOLD_SECONDS = 60.0
DEFAULT_GRACE_SECONDS = 10.0
_MOST_SECONDS_TO_HAND_ON = 30.0

servings: weakref.WeakSet[Serving] = weakref.WeakSet()
"""All in this process, for its shutdown."""


def shared_database(agents: Iterable[Agent[Any]]) -> DatabaseUrl | None:
    """The database of these agents' memory, if they share one that outlasts the process."""
    urls = {agent.memory.served.database.url for agent in agents if is_served(agent.memory)}
    return urls.pop() if len(urls) == 1 and all(url.address != IN_MEMORY for url in urls) else None


class Serving:
    """Without a `url`, the runs are kept in this process."""

    def __init__(
        self,
        url: str | DatabaseUrl | None,
        *,
        on_disconnect: OnDisconnect = "hold",
        hold_seconds: float = DEFAULT_HOLD_SECONDS,
        send_timeout: float = DEFAULT_SEND_TIMEOUT,
        grace: float = DEFAULT_GRACE_SECONDS,
        max_runs: int | None = None,
        quotas: Sequence[Quota] = (),
        resume_context: Callable[[RunRow], Awaitable[Any]] | None = None,
    ) -> None:
        database = Database(url or "sqlite://", RUNS)
        self.service = Service(
            database, max_runs=max_runs, quotas=quotas, on_end=_log_failure, resume_context=resume_context
        )
        self.send_timeout = send_timeout
        self.observers = Places(max_runs)
        """Clients that only follow a run are counted apart."""
        self.on_closing: set[Callable[[], object]] = set()
        """What ends each request that only follows a run."""
        self.is_closing = False
        self._on_disconnect = on_disconnect
        self._hold_seconds = hold_seconds
        self._grace = grace
        self._deadline: float | None = None
        self._handing_on: asyncio.Task[None] | None = None
        servings.add(self)

    def with_policy(self, on_disconnect: OnDisconnect) -> Serving:
        """The same runs, for clients whose leaving has this effect."""
        changed = copy.copy(self)
        changed._on_disconnect = on_disconnect  # noqa: SLF001
        return changed

    def new_attendance(self) -> Attendance:
        """For a leg whose client follows it."""
        attendance = Attendance(self._on_disconnect, self._hold_seconds)
        if self.is_closing:
            attendance.shorten_hold()
        return attendance

    def begin_shutdown(self, grace: float) -> None:
        """The process takes no more requests, and ends within `grace` seconds."""
        self.is_closing = True
        self._deadline = asyncio.get_running_loop().time() + grace
        self.service.shorten_holds()
        for end_request in list(self.on_closing):
            end_request()
        self._handing_on = asyncio.create_task(self._hand_on_in_time(grace))

    async def _hand_on_in_time(self, grace: float) -> None:
        """A durable run whose client still reads goes on here, until only the time to hand it on is left."""
        seconds = min(grace / 2, _MOST_SECONDS_TO_HAND_ON)
        await asyncio.sleep(grace - seconds)
        await self.service.hand_on(seconds)

    async def drain(self) -> None:
        """No request is left. Let the runs end within the rest of the grace, and interrupt the others."""
        if self._handing_on:
            self._handing_on.cancel()
        now = asyncio.get_running_loop().time()
        await self.service.drain(self._grace if self._deadline is None else max(self._deadline - now, 0))
        await self.service.aclose()


def _log_failure(leg: Leg) -> None:
    """A run may have no client left to be told. A refusal is logged with the request that it answers."""
    outcome = leg.recorder.outcome
    if outcome is None or leg.recorder.opening is None:
        return
    token = current_labels.set(labels_of(leg.run))
    if isinstance(outcome.error, RunInterruptedError):
        log.warning("The run was interrupted, because the server's grace is over.")
    elif outcome.error:
        explain(outcome.error)
    elif leg.run.kind == "workflow" and outcome.result.error:
        log.warning("The workflow failed: %s", outcome.result.error, exc_info=outcome.result.error.__cause__)
    current_labels.reset(token)
