"""Answers from your own documents: `Knowledge` stores them, searches them, and gives an agent a tool that cites them."""

from legato.knowledge.knowledge import Knowledge
from legato.knowledge.results import Document, Hit, SyncProgress, SyncReport

__all__ = ["Document", "Hit", "Knowledge", "SyncProgress", "SyncReport"]
