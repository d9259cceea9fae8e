"""Writing an Anthropic Messages request."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from legato._checks import as_list, snake_case
from legato.messages import Message
from legato.models.capabilities import IMAGES, PDF
from legato.models.deferral import Deferral, deferral_of
from legato.models.fitting import CallIdRule, PromptRules
from legato.models.protocols.anthropic.length import MAX_WHOLE_REPLY_TOKENS, fit_max_tokens
from legato.models.protocols.anthropic.prompt import (
    THINKING_BLOCKS,
    TurnEncoder,
    with_tool_references,
    without_abandoned_calls,
)
from legato.models.protocols.anthropic.reply import AnthropicReply
from legato.models.protocols.anthropic.thinking import fit_thinking, will_think
from legato.models.wire import Json, merge_turns, put, respell
from legato.schemas import dialects
from legato.tools import Tool

_API_VERSION = "2023-06-01"  # The later version refuses sampling settings for every model.
_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "stop_sequences": "stop_sequences",
    "max_output_tokens": "max_tokens",
}
_OPTIONS: dict[str, str | None] = {
    "cache_control": "cache_control",
    "container": "container",
    "context_management": "context_management",
    "effort": "output_config.effort",
    "inference_geo": "inference_geo",
    "metadata": "metadata",
    "service_tier": "service_tier",
    "speed": "speed",
    "task_budget": "output_config.task_budget",
    "anthropic_beta": None,
    "disable_parallel_tool_use": None,
    "max_tokens": None,
    "send_reasoning": None,
    "structured_output_mode": None,
    "structured_outputs": None,
    "thinking": None,
}
_MEDIA = IMAGES | PDF
_MAX_CACHE_MARKS = 4


class Anthropic(AnthropicReply):
    """One Messages call."""

    URL_MEDIA_TYPES: ClassVar[frozenset[str]] = _MEDIA
    """The files that this host fetches by URL."""

    def path(self, base_url: str) -> str:
        return "/messages" if base_url.rstrip("/").endswith("/v1") else "/v1/messages"

    def body(self) -> Json:
        self.headers["anthropic-version"] = _API_VERSION
        thinking: Json = {}
        if self.options:
            self._respell_options()
            thinking = fit_thinking(self.options.get("thinking") or {}, self.capabilities, self.name, self.warnings)
        body: Json = {"model": self.model}
        dialect = None if self.options.get("structured_output_mode") == "jsonTool" else dialects.anthropic
        if schema := self.native_schema(dialect, with_tools=True):
            put(body, "output_config.format", {"type": "json_schema", "schema": schema})
        deferral = deferral_of(self.request, self.capabilities, CallIdRule())
        if self.request.tools or self.request.provider_tools:
            self._put_tools(body, thinking, deferral)
        self._put_prompt(body, thinking)
        if deferral and deferral.loads:
            body["messages"] = with_tool_references(body["messages"], deferral.loads)
        if self.request.settings:
            self._put_settings(body, thinking)
        if thinking:
            body["thinking"] = dict(thinking)
        asked = self.options.get("max_tokens") or body.get("max_tokens")
        body["max_tokens"] = fit_max_tokens(self, asked, body.get("thinking", {}))
        self._bind_thinking(body, thinking)
        if self.options:
            self.put_options(body, _OPTIONS)
            self._add_betas_for_options(body)
        self.streams = self.streams or body["max_tokens"] > MAX_WHOLE_REPLY_TOKENS
        if self.streams:
            body["stream"] = True
        return body

    def _respell_options(self) -> None:
        for name, value in self.options.items():
            if name != "extra_body":
                self.options[name] = respell(value, snake_case)

    def _put_prompt(self, body: Json, thinking: Json) -> None:
        capabilities = self.capabilities
        other_marks = [spec for spec in (self.options, *body.get("tools", ())) if "cache_control" in spec]
        takes_prefill = capabilities.prefill and "output_config" not in body and not will_think(thinking, capabilities)
        rules = PromptRules(
            media_types=_MEDIA if capabilities.media_types is None else capabilities.media_types,
            url_media_types=self.URL_MEDIA_TYPES,
            max_cache_marks=max(0, _MAX_CACHE_MARKS - len(other_marks)),
            system_messages=capabilities.system_messages,
            starts_with_user=True,
            ends_with_user=not takes_prefill,
            trims_prefill=True,
        )
        send_reasoning = self.options.get("send_reasoning", True)
        encoder = TurnEncoder(self.provider_names, self.renamed_arguments, send_reasoning=send_reasoning)
        turns = merge_turns(self.converted(rules, encoder.encode), "content")
        if turns and turns[0]["role"] == "system":
            body["system"] = turns.pop(0)["content"]
        body["messages"] = turns
        server_calls_key = "has server calls", self.name
        if encoder.wrote_server_call or server_calls_key in self.request.memo:
            self.request.memo[server_calls_key] = True  # The encoder sees each message only once in a run.
            body["messages"] = without_abandoned_calls(turns)
            if body["messages"] != turns:
                self.warnings.append("A call of the provider's own tool never got its result, so it was left out.")
        if self.messages and self.messages[-1].role == "assistant":
            self._put_paused_container(body, self.messages[-1])

    def _put_paused_container(self, body: Json, reply: Message) -> None:
        """A paused reply goes on in its container. The container's id replaces the option that made the container."""
        for part in reply.parts:
            if container := part.data_for(self.provider.name).get("container"):
                body["container"] = container
                self.options = {name: value for name, value in self.options.items() if name != "container"}

    def _put_settings(self, body: Json, thinking: Json) -> None:
        refused: set[str] = set()
        if thinking.get("type", "disabled") != "disabled":
            refused.update(("temperature", "top_p", "top_k"))
        if "temperature" in self.request.settings:  # The two are refused together.
            refused.add("top_p")
        self.put_settings(body, _SETTINGS, refused)
        if body.get("temperature", 0) > 1:
            self.warnings.append("temperature was lowered to 1, this provider's maximum.")
            body["temperature"] = 1

    def _bind_thinking(self, body: Json, thinking: Json) -> None:
        """Some models tie thinking to all that came before it, which memory and processors may have changed."""
        if not self.capabilities.binds_thinking or thinking.get("type", "adaptive") != "adaptive":
            return
        blocks = (block for turn in body["messages"] for block in turn["content"])
        if any(block["type"] in THINKING_BLOCKS for block in blocks):
            binding = {"prefix_mismatch_behavior": "drop_block"}
            body["thinking"] = {"type": "adaptive", "block_binding": binding, **thinking}
            self._add_beta("thinking-binding-controls-2026-08-01")

    def _put_tools(self, body: Json, thinking: Json, deferral: Deferral | None) -> None:
        tools = []
        for tool in self.request.tools:
            encoded, renamed = _encode_tool(tool)
            if renamed:
                self.renamed_arguments[tool.name] = renamed
            if deferral is None or tool.name in deferral.shown:
                tools.append(encoded)
        if deferral:
            tools += deferral.deferred(_encode_deferred_tool)
        tools += self.provider_tools()
        if not tools:
            return
        choice = self._tool_choice(thinking)
        if self.options.get("disable_parallel_tool_use") and choice["type"] != "none":
            choice["disable_parallel_tool_use"] = True
        body["tools"] = tools
        body["tool_choice"] = choice

    def _tool_choice(self, thinking: Json) -> Json:
        request = self.request
        if request.tool_choice != "required":
            return {"type": request.tool_choice}
        if not self.capabilities.forced_tool_choice or thinking.get("type") == "enabled":
            self.unsupported("a forced tool_choice")
            return {"type": "auto"}
        if request.required_tool:
            return {"type": "tool", "name": request.required_tool}
        return {"type": "any"}

    def _add_betas_for_options(self, body: Json) -> None:
        for beta in as_list(self.options.get("anthropic_beta", [])):
            self._add_beta(str(beta).strip())
        if management := body.get("context_management"):
            self._add_beta("context-management-2025-06-27")
            if any(edit.get("type") == "compact_20260112" for edit in management.get("edits", ())):
                self._add_beta("compact-2026-01-12")
        if "task_budget" in self.options:
            self._add_beta("task-budgets-2026-03-13")
        if body.get("speed") == "fast":
            self._add_beta("fast-mode-2026-02-01")

    def _add_beta(self, beta: str) -> None:
        earlier = self.headers.get("anthropic-beta")
        if earlier is None:
            self.headers["anthropic-beta"] = beta
        elif beta not in earlier.split(","):
            self.headers["anthropic-beta"] = f"{earlier},{beta}"


def _encode_tool(tool: Tool) -> tuple[Json, Mapping[str, str]]:
    """The tool, and the wire names of the arguments whose own names the provider refuses."""
    parameters, renamed = dialects.anthropic_parameters(tool.schema)
    return {"name": tool.name, "description": tool.description_with_examples, "input_schema": parameters}, renamed


def _encode_deferred_tool(tool: Tool) -> Json:
    return _encode_tool(tool)[0] | {"defer_loading": True}
