"""How Vertex AI departs from Gemini's and Anthropic's own protocols."""

from __future__ import annotations

from legato.models.clouds.google import model_path
from legato.models.exchange import Exchange
from legato.models.protocols.anthropic import Anthropic
from legato.models.protocols.gemini import Gemini
from legato.models.wire import Json

_CLAUDE_API_VERSION = "vertex-2023-10-16"  # as on Anthropic's own API, the later version refuses sampling settings


class VertexGemini(Gemini):
    """One generateContent call on Vertex AI."""

    FLAGS_SERVER_SIDE_TOOLS = False

    def path(self, base_url: str) -> str:
        """The model under its publisher."""
        action = "streamGenerateContent?alt=sse" if self.streams else "generateContent"
        return model_path(self.model, action)


class VertexClaude(Anthropic):
    """One Messages call on Vertex AI, where the model is named in the path and the API's version in the body."""

    URL_MEDIA_TYPES = frozenset()

    def path(self, base_url: str) -> str:
        """The model under its publisher."""
        return model_path(self.model, "streamRawPredict" if self.streams else "rawPredict")

    def body(self) -> Json:
        """The request."""
        body = {"anthropic_version": _CLAUDE_API_VERSION, **super().body()}
        del body["model"]
        return body


EXCHANGES: dict[str, type[Exchange]] = {"gemini": VertexGemini, "anthropic": VertexClaude}
