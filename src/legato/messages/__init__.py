"""The one message model: a role and tagged parts."""

from legato.messages.parse import MessagesLike, parse_messages
from legato.messages.parts import File, Message, Part, ProviderPart, Reasoning, Source, Text, ToolCall, ToolResult

__all__ = [
    "File",
    "Message",
    "MessagesLike",
    "Part",
    "ProviderPart",
    "Reasoning",
    "Source",
    "Text",
    "ToolCall",
    "ToolResult",
    "parse_messages",
]
