"""Runs that outlive the call that started them: any process can follow, answer or stop them."""

from legato.runs.info import Entry, RunInfo, Wait
from legato.runs.runs import Runs

__all__ = ["Entry", "RunInfo", "Runs", "Wait"]
