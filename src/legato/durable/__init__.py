"""Runs that survive a crash, on DBOS."""

from legato._checks import needs_extra

with needs_extra("durable"):
    from legato.durable.agent import DurableAgent

__all__ = ["DurableAgent"]
