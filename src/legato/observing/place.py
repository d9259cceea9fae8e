"""The one part of the run log that every run reads. It imports nothing else of the log."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

current_place: ContextVar[Any] = ContextVar("legato_run_log_place", default=None)
"""The `observer.Place` of the innermost operation under way that is being logged, or None."""
