"""Legato: an agent runtime that implements Mastra's agent API."""

from typing import TYPE_CHECKING, Any

from legato._tasks import wait_for_background
from legato.agent import Agent
from legato.agent.tool_search import ToolSearch
from legato.context import AbortSignal, RequestContext
from legato.loop.config.options import MemoryOption, Options
from legato.loop.contracts.pause import Answer, Approve, Deny, PendingCall
from legato.loop.contracts.result import Result, Step, Tripwire
from legato.loop.contracts.steering import NextStep, StepOptions
from legato.loop.stream import Stream
from legato.messages import Message, parse_messages
from legato.models import get_model
from legato.tools import ProviderTool, Tool, ToolContext, tool
from legato.tools.hooks import Hooks

if TYPE_CHECKING:
    from legato.forgetting import forget
    from legato.memory import Memory

__all__ = [
    "AbortSignal",
    "Agent",
    "Answer",
    "Approve",
    "Deny",
    "Hooks",
    "Memory",
    "MemoryOption",
    "Message",
    "NextStep",
    "Options",
    "PendingCall",
    "ProviderTool",
    "RequestContext",
    "Result",
    "Step",
    "StepOptions",
    "Stream",
    "Tool",
    "ToolContext",
    "ToolSearch",
    "Tripwire",
    "forget",
    "get_model",
    "parse_messages",
    "tool",
    "wait_for_background",
]
_SUBPACKAGES = (
    "durable",
    "evals",
    "events",
    "knowledge",
    "processors",
    "runlog",
    "scorers",
    "server",
    "testing",
    "workflows",
    "workspace",
)


def __getattr__(name: str) -> Any:
    """Load memory, `forget` and the subpackages only for programs that use them."""
    from importlib import import_module

    if name == "Memory":
        return import_module("legato.memory").Memory
    if name == "forget":
        return import_module("legato.forgetting").forget
    if name in _SUBPACKAGES:
        return import_module(f"legato.{name}")
    raise AttributeError(f"module 'legato' has no attribute {name!r}")
