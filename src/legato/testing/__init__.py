"""Test agents without a provider."""

from legato.testing.override import override
from legato.testing.recording import record
from legato.testing.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call", "override", "record"]
