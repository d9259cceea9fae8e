"""The embedded model: llama.cpp inside this process."""

from legato.models.local.model import LocalModel

__all__ = ["LocalModel"]
