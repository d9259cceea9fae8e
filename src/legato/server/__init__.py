"""Serving agents over HTTP: Mastra's API, the AI SDK's UI message stream, and a studio."""

from legato._checks import needs_extra

with needs_extra("server"):
    from legato.server.app import create_app
    from legato.server.chat import chat_response
    from legato.server.stored import ui_messages

__all__ = ["chat_response", "create_app", "ui_messages"]
