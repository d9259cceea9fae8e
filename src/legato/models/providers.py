"""The providers, as data."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from legato._checks import check_type, parse_choice
from legato.errors import ConfigError
from legato.models.capabilities import parse_overrides

_PROTOCOLS = ("chat", "responses", "anthropic", "gemini", "bedrock")
_SCHEMA_MODES = ("strict", "any", "json", "none")
_CLOUDS = ("aws", "azure", "google")


@dataclass(frozen=True)
class Provider:
    """Where a server is, which protocol it speaks, and how the server departs from that protocol."""

    name: str
    base_url: str | None = None
    key_variables: tuple[str, ...] = ()
    """Environment variables that may hold the key, in order."""
    protocol: str = "chat"
    """`chat`, `responses`, `anthropic`, `gemini` or `bedrock`."""
    _: dataclasses.KW_ONLY
    key_optional: bool = False
    """Whether the server may be asked without a key."""
    key_header: str = "authorization"
    """The header that carries the key. In `authorization`, the key is sent as a bearer token."""
    token_header: str | None = None
    """The header that carries what an `api_key` function returns, if that is not `key_header`."""
    cloud: str | None = None
    """`aws`, `azure` or `google`: the cloud that gives the address, and credentials when there is no key."""
    base_url_variable: str | None = None
    """An environment variable that may hold the address."""
    header_variables: Mapping[str, str] = field(default_factory=dict)
    """Headers that are sent when their environment variable is set."""
    family: str | None = None
    """Another name under which `provider_options` and provider tools apply."""
    telemetry_name: str | None = None
    """The provider's name in OpenTelemetry's conventions, where that name differs."""
    capabilities: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `Capabilities` that override the table, for every model of this provider."""
    wire_names: Mapping[str, str | None] = field(default_factory=dict)
    """Chat: the unusual wire name of a setting, or None if the server cannot honour the setting."""
    schemas: str = "strict"
    """Chat: how the server enforces a schema: OpenAI's `strict` subset, `any` schema, mere `json`, or `none`."""
    schema_with_tools: bool = False
    """Chat: whether the model can call tools while the server enforces a schema."""
    schema_when_streaming: bool = True
    """Chat: whether the server enforces a schema in a streamed reply too."""
    obeys_tool_choice: bool = True
    """Chat: whether the server honours `tool_choice`."""
    reasoning_field: str | None = None
    """Chat: the message field in which the server wants the model's reasoning back."""
    stream_options: bool = True
    """Chat: whether the server takes `stream_options`."""
    unmarked_stream_end: bool = False
    """Chat: accept a stream that ends with neither a finish reason nor `[DONE]`."""
    short_call_ids: bool = False
    """Chat: call ids must be nine letters or digits."""
    reply_after_tools: bool = False
    """Chat: a user message may not follow a tool message."""
    one_system_message: bool = False
    """Chat: the server's templates may refuse a second system message."""
    image_urls: bool = True
    """Chat: whether an image may be given by its URL."""
    document_urls: bool = False
    """Chat: documents go in a `document_url` part."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[\w.-]+", self.name):
            raise ConfigError(f"A provider's name is letters, digits, '-', '_' or '.', not {self.name!r}.")
        variables = self.key_variables
        self._normalize("key_variables", (variables,) if isinstance(variables, str) else tuple(variables))
        self._normalize("protocol", parse_choice("protocol", self.protocol, _PROTOCOLS))
        self._normalize("schemas", parse_choice("schemas", self.schemas, _SCHEMA_MODES))
        if self.capabilities:
            self._normalize("capabilities", parse_overrides(self.capabilities))
        if self.cloud is not None:
            self._normalize("cloud", parse_choice("cloud", self.cloud, _CLOUDS))

    def _normalize(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)  # the way to set a field of a frozen dataclass


PROVIDERS: dict[str, Provider] = {}


def register_provider(provider: Provider) -> None:
    """Make `"<provider.name>/<model>"` a model name, in place of any provider of that name."""
    check_type("provider", provider, Provider, "a Provider")
    PROVIDERS[provider.name.lower()] = provider


_NO_PENALTIES = {"presence_penalty": None, "frequency_penalty": None}
_COMPLETION_TOKENS = {"max_output_tokens": "max_completion_tokens"}
_TOP_K = {"top_k": "top_k"}
_OPENAI = Provider(
    "openai",
    "https://api.openai.com/v1",
    ("OPENAI_API_KEY",),
    "responses",
    base_url_variable="OPENAI_BASE_URL",
    header_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
    family="openai",
    telemetry_name="openai",
    schema_with_tools=True,
)
_OLLAMA = Provider(
    "ollama",
    "http://localhost:11434/v1",
    key_optional=True,
    schemas="any",
    obeys_tool_choice=False,
    one_system_message=True,
    image_urls=False,
)
_AZURE = Provider(
    "azure",
    key_variables=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    key_header="api-key",
    token_header="authorization",
    cloud="azure",
    base_url_variable="AZURE_OPENAI_BASE_URL",
    telemetry_name="azure.ai.openai",
    family="openai",
    wire_names=_COMPLETION_TOKENS,
    schema_with_tools=True,
)
_GOOGLE = "https://generativelanguage.googleapis.com"

for _row in (
    _OPENAI,
    dataclasses.replace(_OPENAI, name="openai-chat", protocol="chat"),
    Provider(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "anthropic",
        key_header="x-api-key",
        base_url_variable="ANTHROPIC_BASE_URL",
    ),
    Provider(
        "google",
        _GOOGLE,
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "gemini",
        key_header="x-goog-api-key",
        base_url_variable="GOOGLE_GEMINI_BASE_URL",
        telemetry_name="gcp.gemini",
    ),
    _AZURE,
    dataclasses.replace(_AZURE, name="azure-responses", protocol="responses"),
    Provider(
        "bedrock",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        protocol="bedrock",
        cloud="aws",
        telemetry_name="aws.bedrock",
    ),
    Provider("vertex", protocol="gemini", cloud="google", family="google", telemetry_name="gcp.vertex_ai"),
    Provider(
        "groq",
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
        wire_names={**_NO_PENALTIES, **_COMPLETION_TOKENS},
        schema_when_streaming=False,
    ),
    Provider(
        "deepseek",
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        schemas="json",
        obeys_tool_choice=False,
        reasoning_field="reasoning_content",
    ),
    Provider(
        "mistral",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        wire_names={"seed": "random_seed", **_TOP_K},
        stream_options=False,
        short_call_ids=True,
        reply_after_tools=True,
        document_urls=True,
        telemetry_name="mistral_ai",
    ),
    Provider("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), wire_names=_TOP_K),
    _OLLAMA,
    dataclasses.replace(
        _OLLAMA,
        name="ollama-cloud",
        base_url="https://ollama.com/v1",
        key_variables=("OLLAMA_API_KEY",),
        key_optional=False,
        family="ollama",
        schemas="none",
    ),
    Provider(
        "vllm",
        "http://localhost:8000/v1",
        ("VLLM_API_KEY",),
        key_optional=True,
        wire_names=_TOP_K,
        schemas="any",
        one_system_message=True,
    ),
    Provider(
        "cerebras",
        "https://api.cerebras.ai/v1",
        ("CEREBRAS_API_KEY",),
        wire_names={**_NO_PENALTIES, **_COMPLETION_TOKENS},
    ),
    Provider("google-chat", f"{_GOOGLE}/v1beta/openai", ("GEMINI_API_KEY",), wire_names=_NO_PENALTIES),
    Provider("zai", "https://api.z.ai/api/paas/v4", ("ZAI_API_KEY",), schemas="json"),
    Provider("huggingface", "https://router.huggingface.co/v1", ("HF_TOKEN",)),
    Provider("together", "https://api.together.xyz/v1", ("TOGETHER_API_KEY",), wire_names=_TOP_K),
    Provider("fireworks", "https://api.fireworks.ai/inference/v1", ("FIREWORKS_API_KEY",), wire_names=_TOP_K),
    Provider("xai", "https://api.x.ai/v1", ("XAI_API_KEY",), telemetry_name="x_ai"),
):
    register_provider(_row)
