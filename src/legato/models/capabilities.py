"""What each family of models can do, as one table of data."""

from __future__ import annotations

import functools
import re
import typing
from collections.abc import Mapping
from typing import Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from legato._checks import check_number, check_type, parse_choice, parse_keys, snake_case

ReasoningMode = Literal["never", "on-request", "by-default", "always"]

IMAGES = frozenset({"image/jpeg", "image/png", "image/gif", "image/webp"})
PDF = frozenset({"application/pdf"})
AUDIO = frozenset({"audio/wav", "audio/x-wav", "audio/mpeg", "audio/mp3"})
WORD_AND_EXCEL = frozenset(
    {
        "application/msword",
        "application/vnd.ms-excel",
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    }
)
OFFICE = WORD_AND_EXCEL | {
    "application/rtf",
    "application/vnd.ms-powerpoint",
    "application/vnd.oasis.opendocument.text",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}


class Capabilities(Struct, frozen=True, kw_only=True):
    """What a model can do. The defaults are the guess for a model of no known family.

    `get_model(quirks={...})` overrides any of these fields for one adapter.
    """

    reasoning: ReasoningMode = "on-request"
    """When the model reasons: `never`, `on-request`, `by-default` (it can be turned off) or `always`."""
    refused_settings: frozenset[str] = frozenset()
    """The model settings that are never sent."""
    refused_while_reasoning: frozenset[str] = frozenset()
    """The model settings that are not sent while the model reasons."""
    max_output_tokens: int | None = None
    """Claude: the longest reply, thinking included."""
    media_types: frozenset[str] | None = None
    """The files that the model reads, such as `image/png` or `audio/*`. None means the protocol's usual types."""
    max_image_bytes: int | None = None
    """The largest image, measured as base64."""
    max_image_side: int | None = None
    """The most pixels in the width or the height of an image. Only a PNG's are checked."""
    native_schema: bool = True
    """Whether the provider can hold the model to a schema. If not, the schema goes in the prompt."""
    native_schema_with_tools: bool = True
    """Whether the model can call tools while it is held to a schema."""
    json_mode: bool = False
    """Chat: whether a model without `native_schema` can at least be held to JSON."""
    forced_tool_choice: bool = True
    """Whether the model can be made to call a tool."""
    prefill: bool = True
    """Whether a prompt may end with the assistant's turn."""
    system_messages: bool = True
    """Whether the model takes system messages. If not, their text goes in the user's turn."""
    defers_tools: bool = False
    """Anthropic and Responses: whether the provider can keep tools out of the prompt until a search finds them."""
    tools_need_responses: bool = False
    """Whether Chat Completions refuses tools for this model, unless its reasoning is turned off."""
    effort_with_tools: bool = True
    """Chat: whether a reasoning effort may be stated beside tools."""
    max_completion_tokens: bool = False
    """Chat: whether the limit on a reply must be called `max_completion_tokens`, and not `max_tokens`."""
    reasoning_replay: Literal["none", "field", "chunk"] = "none"
    """Chat: how reasoning goes back: not at all, in the `reasoning_content` field, or as a `thinking` chunk."""
    thinking_modes: frozenset[str] = frozenset({"adaptive", "enabled", "between_tools", "disabled"})
    """Claude: the values that `thinking.type` may have."""
    binds_thinking: bool = False
    """Claude: whether a thinking block is tied to everything that came before it."""
    signs_calls: bool = True
    """Gemini: whether a function call in the prompt needs a signature."""
    provider_tools_with_functions: bool = True
    """Gemini: whether the provider's own tools may be offered beside functions."""


class Host(Protocol):
    """What the table needs to know of a provider."""

    @property
    def name(self) -> str:
        """The provider's name."""

    @property
    def family(self) -> str | None:
        """Another name under which rows apply."""

    @property
    def protocol(self) -> str:
        """The wire protocol."""

    @property
    def capabilities(self) -> Mapping[str, Any]:
        """The user's overrides."""


class _Row:
    """Facts for the models whose name matches a pattern, on every provider or only on those named in `on`.

    A pattern that begins with `claude` is not even compiled for a name without that word.
    """

    def __init__(self, pattern: str, *, on: tuple[str, ...] = (), **facts: object) -> None:
        self.pattern = pattern
        self.hosts = on
        self.facts = facts

    def applies(self, host_names: set[str | None], model: str) -> bool:
        if self.hosts and host_names.isdisjoint(self.hosts):
            return False
        if self.pattern.startswith("claude") and "claude" not in model:
            return False
        return re.search(self.pattern, model) is not None


_ANY = ""
_MIB = 1024 * 1024
_PENALTIES = frozenset({"presence_penalty", "frequency_penalty"})
_OPENAI_SAMPLING = _PENALTIES | {"temperature", "top_p"}
_CLAUDE_SAMPLING = frozenset({"temperature", "top_p", "top_k"})
_GEMINI_MEDIA = IMAGES | PDF | {"image/heic", "image/heif", "image/avif", "image/bmp", "audio/*", "video/*", "text/*"}
_OPENAI = ("openai",)
_BEDROCK = ("bedrock",)
_GEMINI_API = ("gemini",)

# Every row that matches applies, from top to bottom. A family's first row describes its newest models, so a name
# that has never been seen gets those facts. The rows below it list the older models that differ.
_TABLE = (
    # OpenAI. A deployment's name may hide its model, and then a stated effort is the only sign of reasoning.
    _Row(_ANY, on=("responses", "azure"), refused_while_reasoning=_OPENAI_SAMPLING),
    _Row(
        r"^(gpt-(?!oss)|o\d|codex-|chatgpt-)",
        on=_OPENAI,
        reasoning="by-default",
        refused_while_reasoning=_OPENAI_SAMPLING,
        media_types=IMAGES | PDF | OFFICE | {"text/*"},
        max_completion_tokens=True,
    ),
    _Row(r"^gpt-(5\.([6-9]|\d\d)|[6-9]|[12]\d)", on=_OPENAI, tools_need_responses=True),
    _Row(r"^gpt-(5\.([4-9]|\d\d)|[6-9]|[12]\d)(?!.*-(nano|chat))", on=_OPENAI, defers_tools=True),
    _Row(r"^gpt-5\.[45](?!\d)", on=_OPENAI, effort_with_tools=False),
    _Row(r"^gpt-5\.[1-4](?!\d)", on=_OPENAI, reasoning="on-request"),
    _Row(r"^(o\d|codex-|gpt-5(-|$)|gpt-5\.\d+-(pro|chat)|gpt-5\.[12]-codex)", on=_OPENAI, reasoning="always"),
    _Row(r"^gpt-(6[.\d]*-astra|6\.\d+-sol)", on=_OPENAI, reasoning="always"),
    _Row(r"^(gpt-[34]|gpt-5-chat|chatgpt-|gpt-audio)", on=_OPENAI, reasoning="never", max_completion_tokens=False),
    _Row(r"^gpt-(3|4(-|$))", on=_OPENAI, native_schema=False),
    _Row(r"^gpt-(3\.?5|4)-turbo", on=_OPENAI, json_mode=True),
    _Row(r"^gpt-.*audio", on=_OPENAI, media_types=AUDIO),
    _Row(r"^(gpt-3|o[13]-mini)", on=_OPENAI, media_types=PDF),
    # Claude, on any host. `_normalize` has spelled its names as claude-opus-4.5.
    _Row(
        r"claude",
        reasoning="by-default",
        refused_settings=_CLAUDE_SAMPLING,
        refused_while_reasoning=_CLAUDE_SAMPLING,
        max_output_tokens=128_000,
        media_types=IMAGES | PDF,
        max_image_bytes=5 * _MIB,
        max_image_side=8000,
        forced_tool_choice=False,
        prefill=False,
        thinking_modes=frozenset({"adaptive"}),
        binds_thinking=True,
    ),
    _Row(r"claude", on=("anthropic",), max_image_bytes=10 * _MIB),
    _Row(r"claude-\w+-(4\.([5-9]|\d\d)|[5-9]\.)", on=("anthropic",), defers_tools=True),
    _Row(r"claude", on=("bedrock", "vertex"), max_image_bytes=5 * _MIB),
    _Row(r"claude-sonnet-5\.5(?!\d)", thinking_modes=frozenset({"adaptive", "between_tools"})),
    _Row(r"claude-\w+-([1-4]\.|5\.0)", forced_tool_choice=True, binds_thinking=False),
    _Row(r"claude-haiku-5\.5", forced_tool_choice=True),
    _Row(r"claude-(\w+-4\.|(opus|sonnet)-5\.0|haiku-5\.5)", thinking_modes=frozenset({"adaptive", "disabled"})),
    _Row(r"claude-\w+-[1-4]\.", reasoning="on-request"),
    _Row(r"claude-\w+-([1-3]\.|4\.[0-6](?!\d))", refused_settings=frozenset()),
    _Row(r"claude-\w+-4\.6", thinking_modes=frozenset({"adaptive", "enabled", "disabled"})),
    _Row(
        r"claude-\w+-([1-3]\.|4\.[0-5](?!\d))",
        max_output_tokens=64_000,
        prefill=True,
        thinking_modes=frozenset({"enabled", "disabled"}),
    ),
    _Row(r"claude-\w+-([1-3]\.|4\.[0-4](?!\d))", native_schema=False),
    _Row(r"claude-opus-4\.[01](?!\d)", max_output_tokens=32_000),
    _Row(r"claude-\w+-3\.5", max_output_tokens=8192),
    _Row(r"claude-\w+-([12]\.|3\.0)", max_output_tokens=4096),
    # Gemini and Gemma, in Google's own protocol. Only older models on Vertex take penalties.
    _Row(_ANY, on=_GEMINI_API, media_types=_GEMINI_MEDIA | WORD_AND_EXCEL, refused_settings=_PENALTIES, prefill=False),
    _Row(r"gemini-([12]\.|3-(?!.*image))", on=("vertex",), refused_settings=frozenset()),
    _Row(
        r"gemini-[12]\.",
        on=_GEMINI_API,
        media_types=_GEMINI_MEDIA,
        native_schema_with_tools=False,
        prefill=True,
        signs_calls=False,
        provider_tools_with_functions=False,
    ),
    _Row(r"gemma-?[1-3]", on=_GEMINI_API, media_types=IMAGES, native_schema=False, system_messages=False),
    # Hosts that speak Chat Completions. Behind `openai-chat`, a grammar may keep another maker's model from its tools.
    _Row(r"^(?!gpt-(?!oss)|o\d|codex-|chatgpt-)", on=("openai-chat",), native_schema_with_tools=False),
    _Row(_ANY, on=("groq",), media_types=IMAGES, native_schema=False, json_mode=True),
    _Row(r"gpt-oss|llama-4|kimi-k2|qwen3\.[68]", on=("groq",), native_schema=True),
    _Row(_ANY, on=("ollama",), media_types=IMAGES),
    _Row(_ANY, on=("mistral",), prefill=False, reasoning_replay="chunk"),
    _Row(_ANY, on=("zai",), reasoning_replay="field"),
    _Row(_ANY, on=("xai",), refused_settings=_PENALTIES | {"stop_sequences"}),
    _Row(r"^grok-4\.20.*non-reasoning", on=("xai",), refused_settings=_PENALTIES),
    _Row(_ANY, on=("local",), media_types=frozenset()),
    # Bedrock's Converse, which itself turns Word and Excel files into text.
    _Row(_ANY, on=_BEDROCK, media_types=IMAGES | PDF | WORD_AND_EXCEL),
    _Row(r"claude-fable-5", on=_BEDROCK, native_schema=False),
    _Row(r"^(?!claude)", on=_BEDROCK, native_schema=False, forced_tool_choice=False, prefill=False),
    _Row(r"amazon\.nova|moonshot|zai\.|xai\.|openai\.gpt-\d", on=_BEDROCK, forced_tool_choice=True),
    _Row(
        r"qwen3|gemma-3-(12|27)b|minimax-m2|moonshot|zai\.|nemotron-nano|magistral|ministral-3|mistral-large-3|voxtral",
        on=_BEDROCK,
        native_schema=True,
    ),
    _Row(
        r"qwen|gemma|minimax|moonshot|zai\.|nvidia\.|gpt-oss|deepseek\.v3\.2|palmyra-x"
        r"|devstral|magistral|ministral-3|mistral-large-3|voxtral",
        on=_BEDROCK,
        refused_settings=frozenset({"stop_sequences"}),
    ),
    _Row(r"xai\.|openai\.gpt-\d", on=_BEDROCK, refused_settings=_CLAUDE_SAMPLING | {"stop_sequences"}),
    _Row(r"amazon\.nova", on=_BEDROCK, media_types=IMAGES | PDF | WORD_AND_EXCEL | {"video/*", "text/*"}),
    _Row(r"amazon\.nova-(micro|lite|pro|premier)", on=_BEDROCK, reasoning="never"),
    _Row(r"qwen3-vl|openai\.gpt-\d", on=_BEDROCK, media_types=IMAGES),
    _Row(r"nova-micro|gpt-oss", on=_BEDROCK, media_types=frozenset()),
    _Row(r"titan|mistral-7b|mixtral", on=_BEDROCK, system_messages=False),
)

# A minor version has one or two digits, which tells it from a date.
_CLAUDE_NAME = r"claude-(?:([a-z]+)-)?v?(\d+)(?:[-.](\d{1,2})(?!\d))?(?:-(opus|sonnet|haiku))?"


def capabilities_of(provider: Host, model: str) -> Capabilities:
    """What a model can do on a provider: the table's facts, under the user's overrides."""
    found = _look_up(provider.name, provider.family, provider.protocol, model)
    if provider.capabilities:
        return replace(found, **provider.capabilities)
    return found


@functools.lru_cache(maxsize=256)
def _look_up(provider: str, family: str | None, protocol: str, model: str) -> Capabilities:
    model = _normalize(model)
    facts: dict[str, Any] = {}
    for row in _TABLE:
        if row.applies({provider, family, protocol}, model):
            facts.update(row.facts)
    return Capabilities(**facts)


def _normalize(model: str) -> str:
    """A model's name in the one spelling that the table uses. A fine-tuned model counts as its base model."""
    model = model.strip().lower().removeprefix("ft:")
    found = re.search(_CLAUDE_NAME, model) if "claude" in model else None
    if found is None:
        return model
    tier_before, major, minor, tier_after = found.groups()
    return f"claude-{tier_before or tier_after or 'any'}-{major}.{minor or 0}"


def parse_overrides(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check the fields of `Capabilities` that a user gave. Raises `ConfigError` or `OptionError`."""
    hints = typing.get_type_hints(Capabilities)
    overrides = parse_keys("capabilities", given, hints)
    return {name: _parse_override(name, value, hints[name]) for name, value in overrides.items()}


def _parse_override(name: str, value: Any, hint: object) -> object:
    if value is None and type(None) in typing.get_args(hint):
        return None
    if hint is bool:
        check_type(name, value, bool, "True or False")
        return value
    if typing.get_origin(hint) is Literal:
        return parse_choice(name, value, typing.get_args(hint))
    if int in typing.get_args(hint):
        check_number(name, value, 1, whole=True)
        return value
    check_type(name, value, (list, tuple, set, frozenset), "a list of strings")
    for item in value:
        check_type(f"Each of {name}", item, str, "a string")
    return frozenset(snake_case(item.strip()) for item in value)
