"""Model adapters: the two contracts, the built-in providers, and what it takes to add one."""

from legato.messages import File, ProviderPart, Reasoning, Source, Text, ToolCall, ToolResult
from legato.models.contract import (
    LegacyModel,
    Model,
    ModelEvent,
    ModelRequest,
    ModelResponse,
    ModelSettings,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    Usage,
)
from legato.models.http import Limits
from legato.models.providers import Provider, register_provider
from legato.models.resolve import get_model, legacy

__all__ = [
    "File",
    "LegacyModel",
    "Limits",
    "Model",
    "ModelEvent",
    "ModelRequest",
    "ModelResponse",
    "ModelSettings",
    "Provider",
    "ProviderPart",
    "Reasoning",
    "ReasoningDelta",
    "Source",
    "Text",
    "TextDelta",
    "ToolCall",
    "ToolCallDelta",
    "ToolResult",
    "Usage",
    "get_model",
    "legacy",
    "register_provider",
]
