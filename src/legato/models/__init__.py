"""Model adapters: the two contracts, the built-in providers, and what it takes to add one."""

from legato.messages import File, ProviderPart, Reasoning, Source, Text, ToolCall, ToolResult
from legato.models.capabilities import Capabilities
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
from legato.models.prices import set_price
from legato.models.providers import Provider, register_provider
from legato.models.resolve import get_model, legacy
from legato.models.transport.limits import Limits

__all__ = [
    "Capabilities",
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
    "set_price",
]
