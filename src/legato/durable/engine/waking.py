"""The task with which a worker continues a job that stopped to wait for a time or for an input."""

from __future__ import annotations

import asyncio
import time

from dbos import DBOS

from legato.durable.engine.database import WAKE_NAME, Database
from legato.durable.engine.engine import current_engine
from legato.errors import ConfigError


@DBOS.workflow(name=WAKE_NAME)
async def wake_job(job_id: str, at: float) -> None:
    """Put the job back on its queue if it is due. A job that is queued already will find its inputs by itself."""
    engine = current_engine()
    while (early := at - time.time()) > 0:  # noqa: ASYNC110 (the delay was measured by another machine's clock)
        await asyncio.sleep(early)
    job = await engine.call(Database.job, job_id)
    if job and job.is_running:
        try:
            job = await engine.ending(job)
        except ConfigError:  # The job has been deleted.
            return
    if job and job.is_due:
        await engine.enqueue_again(job)
