"""What OpenAI's two protocols share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from legato.messages import File, Source
from legato.models.exchange import Exchange, Json, text_of
from legato.schemas import dialects
from legato.tools import Tool

REASONING_MODEL = re.compile(r"o\d|gpt-(?:[5-9]|[12]\d)(?!.*-chat)")
_REASONS_ONLY_IF_ASKED = re.compile(r"gpt-5\.[1-4](?!\d)")
SHARED_OPTIONS: dict[str, str | None] = {
    name: name
    for name in (
        "metadata",
        "parallel_tool_calls",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "service_tier",
        "store",
        "user",
    )
} | {"strict_json_schema": None, "structured_outputs": None}


def refused_while_reasoning(exchange: Exchange) -> Mapping[str, None]:
    """The settings that this model refuses because it reasons."""
    if exchange.provider.family != "openai" or not REASONING_MODEL.match(exchange.model):
        return {}
    usual = "none" if _REASONS_ONLY_IF_ASKED.match(exchange.model) else "medium"
    if exchange.options.get("reasoning_effort", usual) == "none":
        return {}
    return dict.fromkeys(("temperature", "top_p", "presence_penalty", "frequency_penalty"))


def function(tool: Tool, *, strict: bool) -> Json:
    """A tool's definition: strict if that is wanted and its schema allows it."""
    definition = {"name": tool.name, "description": tool.description_with_examples, "parameters": tool.parameters}
    if strict and (parameters := tool.schema.in_dialect(dialects.openai_strict)):
        return definition | {"parameters": parameters, "strict": True}
    return definition


def filename(file: File) -> str:
    """A file needs a name, and its extension has to fit its type."""
    import mimetypes

    return file.filename or f"document{mimetypes.guess_extension(file.media_type) or ''}"


def citations(annotations: Iterable[Any] | None) -> list[Source]:
    """The pages that a text's annotations cite."""
    cited = [note.get("url_citation", note) for note in annotations or () if note.get("type") == "url_citation"]
    return [Source(text_of(page["url"]), text_of(page.get("title")) or None) for page in cited if page.get("url")]
