"""What every run reads to find out whether it is observed. A run that is not loads nothing else of this package."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

current_place: ContextVar[Any] = ContextVar("legato_observed_place", default=None)
"""The `observer.Place` of the innermost operation under way that is being observed, or None."""
