"""The type of what goes to and comes from a client."""

from typing import Any

Data = dict[str, Any]
"""A JSON object."""
