"""Moved to `legato.models.transport`."""

from legato.models.transport.headers import parse_headers
from legato.models.transport.http import Endpoint
from legato.models.transport.limits import Limits

__all__ = ["Endpoint", "Limits", "parse_headers"]
