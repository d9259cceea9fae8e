"""Writing a Converse request."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Self
from urllib.parse import quote

from legato._checks import as_list, camel_case, check_type, snake_case
from legato._json import dumps
from legato.errors import ModelError
from legato.models.capabilities import IMAGES, PDF
from legato.models.fitting import PromptRules
from legato.models.protocols.anthropic.length import MAX_WHOLE_REPLY_TOKENS, fit_max_tokens
from legato.models.protocols.anthropic.thinking import fit_thinking, will_think
from legato.models.protocols.bedrock.families import CLAUDE, NOVA
from legato.models.protocols.bedrock.files import FORMATS, fit_files
from legato.models.protocols.bedrock.prompt import TurnEncoder, separate_results
from legato.models.protocols.bedrock.reply import ConverseReply
from legato.models.protocols.bedrock.tools import fit_parameters, specs_for_past_calls, tool_spec
from legato.models.wire import Json, deep_merge, merge_turns, put, respell
from legato.schemas import dialects

_MODEL_FIELDS = "additionalModelRequestFields"  # what Converse hands to the model unread
_SETTINGS: dict[str, str | None] = {
    "max_output_tokens": "inferenceConfig.maxTokens",
    "stop_sequences": "inferenceConfig.stopSequences",
    "temperature": "inferenceConfig.temperature",
    "top_p": "inferenceConfig.topP",
}
_OPTIONS: dict[str, str | None] = {
    "additional_model_response_field_paths": "additionalModelResponseFieldPaths",
    "request_metadata": "requestMetadata",
    "additional_model_request_fields": None,
    "anthropic_beta": None,
    "cache_point": None,
    "guardrail_config": None,
    "performance_config": None,
    "reasoning_config": None,
    "send_reasoning": None,
    "service_tier": None,
    "structured_outputs": None,
}
_DICT_OPTIONS = ("additional_model_request_fields", "guardrail_config", "performance_config", "reasoning_config")
_MAX_CACHE_POINTS = 4
_REFUSED_AT_NOVAS_HIGHEST_EFFORT = ("max_output_tokens", "temperature", "top_p", "top_k")
_REFUSES_STREAM = r"(?i)support.* streaming"


class Converse(ConverseReply):
    """One call of Converse or ConverseStream."""

    def path(self, base_url: str) -> str:
        action = "converse-stream" if self.streams else "converse"
        return f"/model/{quote(self.model, safe='')}/{action}"

    def body(self) -> Json:
        for name in _DICT_OPTIONS:
            check_type(f"The provider option {camel_case(name)}", self.options.get(name, {}), Mapping, "a dict")
        body: Json = {}
        thinking = self._put_reasoning(body)
        if schema := self.native_schema(dialects.anthropic, with_tools=self.family is CLAUDE):
            structure = {"jsonSchema": {"name": "output", "schema": dumps(schema)}}
            body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
        tools = self._tool_specs()
        self._put_prompt(body, thinking, has_provider_tools=len(tools) > len(self.request.tools))
        self._put_tools(body, tools, thinking)
        self._put_settings(body, thinking)
        self._put_max_tokens(body, thinking)
        self._choose_streaming(body)
        self._put_betas(body, thinking)
        self._put_options(body)
        return body

    def repaired(self, error: ModelError) -> Self | None:
        """Some models take tools only in Converse, and some roles may not call ConverseStream."""
        is_refused = error.status == 400 and re.search(_REFUSES_STREAM, str(error))
        is_forbidden = error.status == 403 and "InvokeModelWithResponseStream" in str(error)
        if self.streams and (is_refused or is_forbidden):
            return self.again_without(self._stream_refusal_key())
        return super().repaired(error)

    def _put_reasoning(self, body: Json) -> Json:
        """Ask for reasoning in the words of the model's maker. Returns Claude's `thinking`, or an empty dict."""
        config: Json = respell(self.options.get("reasoning_config", {}), snake_case)
        effort = config.pop("max_reasoning_effort", None)
        # A budget, or adaptive thinking, shows that an ARN stands for Claude.
        if self.family is CLAUDE or (self.model.startswith("arn:") and config and not effort):
            if "budget_tokens" in config:
                config.setdefault("type", "enabled")
            thinking = fit_thinking(config, self.capabilities, self.name, self.warnings)
            if thinking:
                put(body, f"{_MODEL_FIELDS}.thinking", thinking)
            if effort:
                put(body, f"{_MODEL_FIELDS}.output_config.effort", effort)
            return thinking
        if effort and self.capabilities.reasoning == "never":
            self.unsupported("reasoningConfig")
        elif effort and self.family is NOVA:
            put(body, f"{_MODEL_FIELDS}.reasoningConfig", {"type": "enabled", "maxReasoningEffort": effort})
        elif effort and "gpt-oss" in self.model:
            put(body, f"{_MODEL_FIELDS}.reasoning_effort", effort)
        elif effort or config:
            self.warnings.append(
                f"Legato does not know how to give this reasoningConfig to {self.name}, so it was not sent. "
                f"Put the model's own fields in {_MODEL_FIELDS}."
            )
        return {}

    def _tool_specs(self) -> list[Json]:
        specs = []
        for tool in self.request.tools:
            parameters, renamed = fit_parameters(tool.schema, references=self.family.schema_references)
            if renamed:
                self.renamed_arguments[tool.name] = renamed
            specs.append(tool_spec(tool.name, tool.description_with_examples, parameters))
        return specs + self.provider_tools()

    def _put_prompt(self, body: Json, thinking: Json, *, has_provider_tools: bool) -> None:
        capabilities = self.capabilities
        media_types = _sendable(IMAGES | PDF if capabilities.media_types is None else capabilities.media_types)
        final_mark = self.options.get("cache_point")
        takes_prefill = capabilities.prefill and "outputConfig" not in body and not will_think(thinking, capabilities)
        rules = PromptRules(
            media_types=media_types,
            url_media_types=media_types if self.family.s3_urls else frozenset(),
            url_schemes=("s3",),
            call_id=self.family.call_id,
            max_cache_marks=_MAX_CACHE_POINTS - 1 if final_mark else _MAX_CACHE_POINTS,
            system_messages=capabilities.system_messages,
            starts_with_user=True,
            ends_with_user=not takes_prefill,
            trims_prefill=True,
        )
        encoder = TurnEncoder(
            provider=self.provider.name,
            family=self.family,
            author=self.author,
            renamed_arguments=self.renamed_arguments,
            send_reasoning=self.options.get("send_reasoning", True),
            send_provider_parts=has_provider_tools,
        )
        turns = merge_turns(self.converted(rules, encoder.encode), "content")
        if turns[0]["role"] == "system":
            body["system"] = turns.pop(0)["content"]
        turns = fit_files(separate_results(turns, self.family), self.name, self.warnings)
        last_blocks = turns[-1]["content"]
        if final_mark and "cachePoint" not in last_blocks[-1]:
            turns[-1] = turns[-1] | {"content": encoder.with_cache_point(last_blocks, final_mark)}
        if encoder.dropped_cache_point:
            self.unsupported("a cache point at that place in the prompt")
        body["messages"] = turns

    def _put_tools(self, body: Json, tools: list[Json], thinking: Json) -> None:
        request = self.request
        if tools and request.tool_choice != "none":
            body["toolConfig"] = {"tools": tools}
            if request.tool_choice != "required":
                return
            if not self.capabilities.forced_tool_choice or thinking.get("type") == "enabled":
                self.unsupported("a forced tool_choice")
            elif request.required_tool:
                body["toolConfig"]["toolChoice"] = {"tool": {"name": request.required_tool}}
            else:
                body["toolConfig"]["toolChoice"] = {"any": {}}
            return

        # Converse has no tool_choice "none". The tools are left out, unless the prompt has calls.
        stand_ins = specs_for_past_calls(body["messages"])
        if not stand_ins:
            return
        if self.family is CLAUDE:
            body["toolConfig"] = {"tools": tools or stand_ins}  # the same tools keep the prompt's cache
            put(body, f"{_MODEL_FIELDS}.tool_choice", {"type": "none"})
        else:
            body["toolConfig"] = {"tools": stand_ins}
            if tools:
                self.warnings.append(f"{self.name} has no tool_choice 'none', so it was only told to call no tool.")

    def _put_settings(self, body: Json, thinking: Json) -> None:
        refused: set[str] = set()
        if thinking.get("type", "disabled") != "disabled":
            refused.update(("temperature", "top_p", "top_k"))
        if self.family is CLAUDE and "temperature" in self.request.settings:  # Claude refuses the two together
            refused.add("top_p")
        if body.get(_MODEL_FIELDS, {}).get("reasoningConfig", {}).get("maxReasoningEffort") == "high":
            refused.update(_REFUSED_AT_NOVAS_HIGHEST_EFFORT)
        self.put_settings(body, _SETTINGS | {"top_k": self.family.top_k_path}, refused)
        if body.get("inferenceConfig", {}).get("temperature", 0) > 1:
            self.warnings.append("temperature was lowered to 1, this provider's maximum.")
            body["inferenceConfig"]["temperature"] = 1

    def _put_max_tokens(self, body: Json, thinking: Json) -> None:
        """Without a limit, Bedrock stops Claude at 4,096 tokens, thinking included."""
        asked = body.get("inferenceConfig", {}).get("maxTokens")
        if asked is not None or self.family is CLAUDE or thinking:
            put(body, "inferenceConfig.maxTokens", fit_max_tokens(self, asked, thinking))

    def _choose_streaming(self, body: Json) -> None:
        is_long = body.get("inferenceConfig", {}).get("maxTokens", 0) > MAX_WHOLE_REPLY_TOKENS
        self.streams = (self.streams or is_long) and self._stream_refusal_key() not in self.request.memo

    def _stream_refusal_key(self) -> tuple[str, str]:
        return "stream refused", self.name

    def _put_betas(self, body: Json, thinking: Json) -> None:
        betas = as_list(self.options.get("anthropic_beta", []))
        # Some models tie thinking to all that came before it, which memory and processors may have changed.
        # GovCloud does not take the setting that makes them drop such thinking.
        can_bind = self.capabilities.binds_thinking and "us-gov" not in self.model
        if can_bind and thinking.get("type", "adaptive") == "adaptive" and _has_reasoning(body["messages"]):
            binding = {"prefix_mismatch_behavior": "drop_block"}
            put(body, f"{_MODEL_FIELDS}.thinking", {"type": "adaptive", "block_binding": binding, **thinking})
            betas.append("thinking-binding-controls-2026-08-01")
        if betas:
            put(body, f"{_MODEL_FIELDS}.anthropic_beta", list(dict.fromkeys(betas)))

    def _put_options(self, body: Json) -> None:
        options = self.options
        if guardrail := respell(options.get("guardrail_config"), camel_case):
            if not self.streams:  # only ConverseStream has this field
                guardrail.pop("streamProcessingMode", None)
            body["guardrailConfig"] = guardrail
        if performance := options.get("performance_config"):
            body["performanceConfig"] = performance
        if tier := options.get("service_tier"):
            body["serviceTier"] = {"type": tier} if isinstance(tier, str) else tier
        if fields := options.get("additional_model_request_fields"):
            body[_MODEL_FIELDS] = deep_merge(body.get(_MODEL_FIELDS, {}), fields)
        self.put_options(body, _OPTIONS)


def _has_reasoning(turns: list[Json]) -> bool:
    return any("reasoningContent" in block for turn in turns for block in turn["content"])


@functools.lru_cache(maxsize=32)
def _sendable(media_types: frozenset[str]) -> frozenset[str]:
    """The media types that Converse has a format for, among those that a model reads."""
    sendable = set()
    for media_type in FORMATS:
        kind = media_type.partition("/")[0]
        if not media_types.isdisjoint((media_type, f"{kind}/*", "*/*")):
            sendable.add(media_type)
    return frozenset(sendable)
