"""Memory: threads of messages, recall, working memory and observations, on SQLite or Postgres."""

from legato.memory.memory import Memory
from legato.memory.tables.threads import Thread
from legato.models.embeddings import get_embedder

__all__ = ["Memory", "Thread", "get_embedder"]
