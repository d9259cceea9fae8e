"""Agents and workflows whose runs survive a crash, on DBOS."""

from legato._checks import needs_extra

with needs_extra("durable"):
    from legato.durable.agent import DurableAgent
    from legato.durable.calls import RunSummary
    from legato.durable.schedules import Schedule
    from legato.durable.workflow import DurableWorkflow

__all__ = ["DurableAgent", "DurableWorkflow", "RunSummary", "Schedule"]
