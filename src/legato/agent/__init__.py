"""The agent: configuration, and the ways to run it."""

from legato.agent.agent import Agent

__all__ = ["Agent"]
