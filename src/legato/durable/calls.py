"""What agents and workflows have in common towards their callers."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from legato._checks import check_number, check_type
from legato._json import dumps
from legato.errors import ConfigError, OptionError


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A durable run, as `runs()` lists it."""

    run_id: str
    status: str
    """What `status(run_id)` gives."""
    resource: str | None
    """Whom the run acts for."""
    created_at: datetime
    updated_at: datetime
    """When the status last changed."""


def check_run_id(run_id: object) -> None:
    """Refuse an id that is no string."""
    check_type("run_id", run_id, str, "a string")


def check_request_context(request_context: object, *, for_workers: bool = False) -> None:
    """Refuse a request context that a later call could not bring again, or that a worker would need."""
    if request_context is not None and for_workers:
        raise OptionError("request_context is never stored, so a worker cannot have it. Give it to the Agent.")
    try:
        dumps(request_context)
    except TypeError:
        raise OptionError(
            "request_context holds a live object, which a crash would lose. Give it to the Agent."
        ) from None


def parse_status(status: str | None, known: tuple[str, ...]) -> str | None:
    """The status by which `runs()` filters."""
    if status is None:
        return None
    check_type("status", status, str, "a string")
    wanted = status.strip().lower().replace("canceled", "cancelled")
    if wanted not in known:
        raise OptionError(f"status must be one of {', '.join(known)}, not {status!r}.")
    return wanted


def cutoff_for(older_than: timedelta) -> datetime:
    """The time before which `purge` deletes."""
    check_type("older_than", older_than, timedelta, "a datetime.timedelta")
    return datetime.now(UTC) - older_than


def no_such_run(run_id: str) -> ConfigError:
    """The error for an id that the database does not have."""
    return ConfigError(f"There is no run {run_id!r} in this database.")


def id_in_use(run_id: str) -> ConfigError:
    """The error for an id that names a different run."""
    return ConfigError(f"The run_id {run_id!r} was used with other input, options or decisions. Use a new one.")


@asynccontextmanager
async def waiting_for(run_id: str, seconds: float | None) -> AsyncIterator[None]:
    """A block that `wait`'s timeout interrupts."""
    check_number("timeout", seconds or 0, 0)
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TimeoutError(f"The run {run_id!r} has not ended yet.") from None
