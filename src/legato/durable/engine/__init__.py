"""One engine on DBOS for any kind of job. A job is a stored request, its checkpoints, and its output or failure."""

from legato.durable.engine.database import Database
from legato.durable.engine.engine import Engine, chosen_url, engine_for, parse_durable_url
from legato.durable.engine.executions import Caller, Host, RunningJob
from legato.durable.engine.job import Job, NewJob

__all__ = [
    "Caller",
    "Database",
    "Engine",
    "Host",
    "Job",
    "NewJob",
    "RunningJob",
    "chosen_url",
    "engine_for",
    "parse_durable_url",
]
