"""OpenAI Responses, used without state on the server."""

from legato.models.protocols.responses.request import Responses

EXCHANGE = Responses

__all__ = ["EXCHANGE", "Responses"]
