"""Google's generateContent."""

from legato.models.protocols.gemini.request import Gemini

EXCHANGE = Gemini

__all__ = ["EXCHANGE", "Gemini"]
