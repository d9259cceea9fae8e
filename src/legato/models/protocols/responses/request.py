"""Writing a Responses request."""

from __future__ import annotations

from legato._checks import as_list
from legato.models.deferral import deferral_of
from legato.models.protocols import openai
from legato.models.protocols.responses import tool_search
from legato.models.protocols.responses.prompt import InputEncoder, prompt_rules
from legato.models.protocols.responses.reply import ResponsesReply
from legato.models.wire import Json, put
from legato.schemas import dialects
from legato.tools import Tool

_SETTINGS = {"temperature": "temperature", "top_p": "top_p", "max_output_tokens": "max_output_tokens"}
_OPTIONS = openai.SHARED_OPTIONS | {
    "context_management": "context_management",
    "include": "include",
    "instructions": "instructions",
    "max_tool_calls": "max_tool_calls",
    "reasoning_context": "reasoning.context",
    "reasoning_effort": "reasoning.effort",
    "reasoning_mode": "reasoning.mode",
    "reasoning_summary": "reasoning.summary",
    "text_verbosity": "text.verbosity",
    "truncation": "truncation",
}
_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_MIN_OUTPUT_TOKENS = 16


class Responses(ResponsesReply):
    """One Responses call."""

    def path(self, base_url: str) -> str:
        return "/responses"

    def body(self) -> Json:
        request = self.request
        body: Json = {"model": self.model, "store": False}
        if schema := self.native_schema(dialects.openai_strict, with_tools=True):
            put(body, "text.format", {"type": "json_schema", "name": "response", "schema": schema, "strict": True})
        encoder = InputEncoder(self.provider.name, stored=bool(self.options.get("store")))
        rules = prompt_rules(self.capabilities)
        body["input"] = self.converted(rules, encoder.encode)
        self.deferral = deferral_of(request, self.capabilities, rules.call_id)
        if request.settings:
            self._put_settings(body)
        if request.tools or request.provider_tools:
            self._put_tools(body)
        if self.streams:
            body["stream"] = True
        if self.options:
            openai.respell_nested_options(self.options)
            self.put_options(body, _OPTIONS)
        if self.capabilities.reasoning != "never" or self.options.get("force_reasoning"):
            included = as_list(body.get("include") or [])
            if _ENCRYPTED_REASONING not in included:  # Without it, reasoning cannot be sent back.
                body["include"] = [*included, _ENCRYPTED_REASONING]
        return body

    def _put_settings(self, body: Json) -> None:
        self.put_settings(body, _SETTINGS, refused=openai.refused_settings(self.capabilities, self.options))
        if body.get("max_output_tokens", _MIN_OUTPUT_TOKENS) < _MIN_OUTPUT_TOKENS:
            self.warnings.append(f"max_output_tokens was raised to {_MIN_OUTPUT_TOKENS}, this provider's minimum.")
            body["max_output_tokens"] = _MIN_OUTPUT_TOKENS

    def _put_tools(self, body: Json) -> None:
        request = self.request
        strict = self.options.get("strict_json_schema", True)
        encode = _encode_strict_tool if strict else _encode_tool
        if self.deferral:
            item_ids = tool_search.search_ids(request.messages, self.provider.name)
            body["input"] = tool_search.with_searches(body["input"], self.deferral, encode, item_ids)
        tools = tool_search.encode_tools(self.deferral, encode) if self.deferral else self.encoded_tools(encode)
        tools = tools + self.provider_tools()
        if not tools:
            return
        body["tools"] = tools
        if request.tool_choice == "required" and not self.capabilities.forced_tool_choice:
            self.unsupported("a forced tool_choice")
            body["tool_choice"] = "auto"
        elif request.required_tool:
            body["tool_choice"] = {"type": "function", "name": request.required_tool}
        else:
            body["tool_choice"] = request.tool_choice


def _encode_tool(tool: Tool) -> Json:
    return {"type": "function", "strict": False, **openai.encode_function(tool, strict=False)}


def _encode_strict_tool(tool: Tool) -> Json:
    """The tool is strict only if its schema allows that."""
    return {"type": "function", "strict": False, **openai.encode_function(tool, strict=True)}
