"""What OpenAI's two protocols share."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from legato._checks import snake_case
from legato.messages import File, Source
from legato.models.capabilities import Capabilities
from legato.models.wire import Json, respell, text_of
from legato.schemas import dialects
from legato.tools import Tool

# Each provider option, and its path in the request. None marks an option that steers Legato itself.
SHARED_OPTIONS: dict[str, str | None] = {
    "metadata": "metadata",
    "parallel_tool_calls": "parallel_tool_calls",
    "prompt_cache_key": "prompt_cache_key",
    "prompt_cache_options": "prompt_cache_options",
    "prompt_cache_retention": "prompt_cache_retention",
    "safety_identifier": "safety_identifier",
    "service_tier": "service_tier",
    "store": "store",
    "user": "user",
    "force_reasoning": None,
    "strict_json_schema": None,
    "structured_outputs": None,
}
_NESTED_OPTIONS = ("prompt_cache_options", "context_management")
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty")


def respell_nested_options(options: Json) -> None:
    """Spell the keys inside nested options as the wire does. Users' own data, such as `metadata`, keeps its keys."""
    for name in _NESTED_OPTIONS:
        if name in options:
            options[name] = respell(options[name], snake_case)


def is_reasoning(capabilities: Capabilities, options: Json) -> bool:
    """Whether the model will reason under these options."""
    effort = options.get("reasoning_effort")
    if options.get("force_reasoning"):
        return effort != "none"
    if capabilities.reasoning in ("never", "always"):
        return capabilities.reasoning == "always"
    if effort is None:
        return capabilities.reasoning == "by-default"
    return bool(effort != "none")


def refused_settings(capabilities: Capabilities, options: Json) -> Collection[str]:
    """The settings that the model refuses because it reasons."""
    if not is_reasoning(capabilities, options):
        return ()
    if options.get("force_reasoning"):
        return _SAMPLING
    return capabilities.refused_while_reasoning


def encode_function(tool: Tool, *, strict: bool) -> Json:
    """A tool's definition. It is strict if that is wanted and its schema allows it."""
    definition: Json = {"name": tool.name, "description": tool.description_with_examples}
    strict_parameters = None
    if strict and tool.schema.is_object:
        strict_parameters = tool.schema.in_dialect(dialects.openai_strict)
    if strict_parameters:
        definition["parameters"] = strict_parameters
        definition["strict"] = True
    else:
        definition["parameters"] = dialects.openai_parameters(tool.schema)
    return definition


def filename_of(file: File) -> str:
    """A file needs a name, and the name's extension has to fit the file's type."""
    import mimetypes

    return file.filename or f"document{mimetypes.guess_extension(file.media_type) or ''}"


def parse_citations(annotations: Iterable[Json] | None) -> list[Source]:
    """The pages that a text's annotations cite."""
    sources = []
    for annotation in annotations or ():
        if annotation.get("type") != "url_citation":
            continue
        page = annotation.get("url_citation", annotation)  # Chat nests the page, and Responses does not.
        if page.get("url"):
            sources.append(Source(text_of(page["url"]), text_of(page.get("title")) or None))
    return sources
