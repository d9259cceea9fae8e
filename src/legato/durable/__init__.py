"""Agents and workflows whose runs survive a crash, on DBOS."""

from legato._checks import needs_extra

with needs_extra("durable"):
    from legato.durable.agents.agent import DurableAgent
    from legato.durable.calls import RunSummary
    from legato.durable.workflows.schedule import Schedule
    from legato.durable.workflows.workflow import DurableWorkflow

__all__ = ["DurableAgent", "DurableWorkflow", "RunSummary", "Schedule"]
