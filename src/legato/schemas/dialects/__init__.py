"""The forms in which each provider takes a JSON Schema."""

from legato.schemas.dialects.enforced import Dialect, anthropic, as_given, gemini, openai_strict
from legato.schemas.dialects.parameters import anthropic_parameters, openai_parameters

__all__ = ["Dialect", "anthropic", "anthropic_parameters", "as_given", "gemini", "openai_parameters", "openai_strict"]
