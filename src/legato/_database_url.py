"""The former home of `legato.storage.url`."""

from legato.storage.url import IN_MEMORY, DatabaseUrl, parse_database_url

__all__ = ["IN_MEMORY", "DatabaseUrl", "parse_database_url"]
