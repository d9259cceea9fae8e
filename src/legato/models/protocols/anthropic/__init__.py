"""Anthropic Messages."""

from legato.models.protocols.anthropic.request import Anthropic

EXCHANGE = Anthropic

__all__ = ["EXCHANGE", "Anthropic"]
