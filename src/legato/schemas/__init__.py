"""A type or a JSON Schema in; providers' dialects and validated values out."""

from legato.schemas.schema import Schema, schema_of

__all__ = ["Schema", "schema_of"]
