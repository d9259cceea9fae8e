"""Serving agents over HTTP: Mastra's API, the AI SDK's UI message stream, AG-UI, and a studio."""

from legato._checks import needs_extra

with needs_extra("server"):
    from legato.server.app import create_app, lifespan
    from legato.server.logs import LogFormatter
    from legato.server.routes.chat import chat_response, ui_messages

__all__ = ["LogFormatter", "chat_response", "create_app", "lifespan", "ui_messages"]
