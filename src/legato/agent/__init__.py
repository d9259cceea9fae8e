"""The agent: configuration, and the ways to run it."""

from legato.agent.agent import Agent, runner_of, with_runner

__all__ = ["Agent", "runner_of", "with_runner"]
