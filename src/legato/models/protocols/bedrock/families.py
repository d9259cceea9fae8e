"""How Converse differs between the makers of its models. What a model can do at all is in the capability table."""

from __future__ import annotations

import re
from dataclasses import dataclass

from legato.models.fitting.rules import MISTRAL_CALL_ID, CallIdRule

_USUAL_CALL_ID = CallIdRule()


@dataclass(frozen=True, kw_only=True)
class Family:
    """The defaults suit any model, so they are the guess for a name that tells nothing, such as a profile's ARN."""

    top_k_path: str | None = None
    """Where `top_k` goes in the request. Converse itself has no such setting."""
    cache_point_after: frozenset[str] = frozenset()
    """The kinds of block that a cache point may follow."""
    inside_result: frozenset[str] = frozenset()
    """The kinds of file that a tool result may hold. Other files follow the result."""
    beside_result: frozenset[str] = frozenset()
    """The kinds of block that may share a turn with a tool result."""
    result_status: bool = False
    """Whether a tool result can be marked as an error."""
    s3_urls: bool = False
    """Whether a file may be given as an `s3://` URL."""
    schema_references: bool = False
    """Whether the model follows `$ref` in a tool's schema."""
    call_id: CallIdRule = _USUAL_CALL_ID


CLAUDE = Family(
    top_k_path="additionalModelRequestFields.top_k",
    cache_point_after=frozenset({"text", "image", "toolUse", "toolResult"}),
    inside_result=frozenset({"image", "document"}),
    beside_result=frozenset({"text", "image"}),
    result_status=True,
    schema_references=True,
)
NOVA = Family(
    top_k_path="additionalModelRequestFields.inferenceConfig.topK",
    cache_point_after=frozenset({"text", "image"}),
    inside_result=frozenset({"image"}),
    beside_result=frozenset({"text", "image", "document", "video"}),
    result_status=True,
    s3_urls=True,
)
_FAMILIES = {
    "claude": CLAUDE,
    r"amazon\.nova": NOVA,
    r"meta\.llama": Family(inside_result=frozenset({"image", "document"})),
    r"mistral-large-3|ministral-3": Family(beside_result=frozenset({"text", "image"}), call_id=MISTRAL_CALL_ID),
    r"mistral\.": Family(call_id=MISTRAL_CALL_ID),
    r"qwen\.|moonshot|openai\.": Family(beside_result=frozenset({"text", "image"})),
}
_UNKNOWN = Family()


def family_of(model: str) -> Family:
    """The family of a model's id, an inference profile's id, or an ARN."""
    for pattern, family in _FAMILIES.items():
        if re.search(pattern, model, re.IGNORECASE):
            return family
    return _UNKNOWN
