"""What Legato knows of the data that parts keep for their providers.

A client without a thread sends this data back, so the data is input like any other. A model may read the text in it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from legato._checks import snake_case
from legato.errors import MessageError

ProviderData = Mapping[str, Mapping[str, Any]]

# The keys whose values hold text for the model. Beside them are only signatures, ids and options.
_TEXT_KEYS = ("citations", "item", "reasoning_details")
# Within those values, these fields are for the provider alone. A guard could mistake them for a secret.
_OPAQUE_FIELDS = frozenset(
    {"type", "id", "call_id", "status", "role", "phase", "format", "index", "signature", "encrypted_content", "data"}
)

# The keys whose values are sent as they are, as one whole piece of a reply.
_PIECE_KEYS = ("block", "part", "item")
# The protocols' names for text, files, calls and results. A reply has these as ordinary parts.
_ORDINARY_KINDS = frozenset(
    {
        "text",
        "message",
        "document",
        "inline_data",
        "tool_use",
        "tool_result",
        "function_call",
        "function_call_output",
        "function_response",
        "mcp_approval_response",
    }
)


def readable_values(provider_data: ProviderData) -> list[Any]:
    """What a model may read in the data of an ordinary part, such as citations, or a second copy of reasoning."""
    values = []
    for data in provider_data.values():
        for key in _TEXT_KEYS:
            if key in data:
                values += _without_opaque_fields(data[key])
    return values


def _without_opaque_fields(value: object) -> list[Any]:
    if isinstance(value, list):
        return [found for entry in value for found in _without_opaque_fields(entry)]
    if not isinstance(value, dict):
        return [value]
    values = []
    for name, field in value.items():
        if isinstance(field, list):
            values += _without_opaque_fields(field)
        elif name not in _OPAQUE_FIELDS:
            values.append(field)
    return values


def pieces_of(provider_data: ProviderData | None) -> list[Any]:
    """The values that would be sent as they are, each as one whole piece of a reply."""
    return [data[key] for data in (provider_data or {}).values() for key in _PIECE_KEYS if key in data]


def check_pieces(part_type: str, data: Mapping[str, Any]) -> None:
    """Refuse data that would reach the provider as a message, a call or a result which the parts do not show."""
    for key in _PIECE_KEYS:
        if key not in data:
            continue
        piece = data[key]
        if not isinstance(piece, dict):
            raise MessageError(f"The {key!r} in a part's provider data must be a dict, not {type(piece).__name__}.")
        if not isinstance(piece.get("type", ""), str):
            raise MessageError(f"The type of the {key!r} in a part's provider data must be a string.")
        if piece.get("role", "assistant") != "assistant":
            raise MessageError(f"The {key!r} in a part's provider data cannot have another role than the assistant's.")
        kinds = _kinds_of(key, piece) & _ORDINARY_KINDS
        is_commentary = part_type == "reasoning" and kinds == {"message"}
        if kinds and not is_commentary:
            raise MessageError(f"A part's provider data cannot hold a {min(kinds)!r}. Send that as a part of its own.")


def _kinds_of(key: str, piece: Mapping[str, Any]) -> set[str]:
    """Some protocols name a piece's kind in its `type`, and the others by the key of its content."""
    if key == "item":
        return {piece.get("type") or "message"}
    if key == "block" and "type" in piece:
        return {piece["type"]}
    if key == "block":
        return set(piece)
    return {snake_case(name) for name in piece}
