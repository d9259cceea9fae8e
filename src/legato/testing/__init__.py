"""Test agents without a provider."""

from legato.testing.faults import inject_faults
from legato.testing.override import override
from legato.testing.recording import record
from legato.testing.sandboxes import SandboxContract
from legato.testing.scripted import ScriptedModel, call
from legato.testing.stress import stress
from legato.testing.vector_stores import VectorStoreContract

__all__ = [
    "SandboxContract",
    "ScriptedModel",
    "VectorStoreContract",
    "call",
    "inject_faults",
    "override",
    "record",
    "stress",
]
