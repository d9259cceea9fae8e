"""Serving agents over HTTP: Mastra's API, the AI SDK's UI message stream, AG-UI, and a studio."""

from legato._checks import needs_extra

with needs_extra("server"):
    from legato.server.access.caller import Caller
    from legato.server.app import create_app, lifespan
    from legato.server.logs import LogFormatter
    from legato.server.own_routes import chat_response, resume_chat_response, stop_chat_response, ui_messages

__all__ = [
    "Caller",
    "LogFormatter",
    "chat_response",
    "create_app",
    "lifespan",
    "resume_chat_response",
    "stop_chat_response",
    "ui_messages",
]
