"""OpenAI Chat Completions, and the servers that imitate it."""

from legato.models.protocols.chat.request import Chat

EXCHANGE = Chat

__all__ = ["EXCHANGE", "Chat"]
