"""Making a prompt fit for a provider. Only what goes on the wire is changed, never what is stored."""

from legato.models.fitting.cache_marks import cache_mark
from legato.models.fitting.prompt import PromptFitter
from legato.models.fitting.rules import CallIdRule, PromptRules

__all__ = ["CallIdRule", "PromptFitter", "PromptRules", "cache_mark"]
