"""Writing a Chat Completions request."""

from __future__ import annotations

from legato.models.instructions import ask_for_json, with_system
from legato.models.protocols import openai
from legato.models.protocols.chat import prompt
from legato.models.protocols.chat.reply import ChatReply
from legato.models.wire import Json
from legato.schemas import dialects
from legato.tools import Tool

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "seed": "seed",
    "stop_sequences": "stop",
    "max_output_tokens": "max_tokens",
}
_OPTIONS = openai.SHARED_OPTIONS | {
    "logit_bias": "logit_bias",
    "max_completion_tokens": "max_completion_tokens",
    "prediction": "prediction",
    "reasoning_effort": "reasoning_effort",
    "text_verbosity": "verbosity",
}
_DIALECTS: dict[str, dialects.Dialect] = {"strict": dialects.openai_strict, "any": dialects.as_given}


class Chat(ChatReply):
    """One Chat Completions call."""

    def path(self, base_url: str) -> str:
        return "/chat/completions"

    def body(self) -> Json:
        request = self.request
        body: Json = {"model": self.model}
        if request.output:
            self._put_output(body)
        body["messages"] = self._encode_messages()
        if request.tools or request.provider_tools:
            self._put_tools(body)
        if request.settings:
            self._put_settings(body)
        if self.streams:
            body["stream"] = True
            if self.provider.stream_options:
                body["stream_options"] = {"include_usage": True}
        if self.options:
            openai.respell_nested_options(self.options)
            self.put_options(body, _OPTIONS, pass_unknown=self.provider.family != "openai")
            if "tools" not in body:
                body.pop("parallel_tool_calls", None)
        return body

    def _put_output(self, body: Json) -> None:
        provider, request = self.provider, self.request
        dialect = None
        if provider.schema_when_streaming or not self.streams:
            dialect = _DIALECTS.get(provider.schemas)
        schema = self.native_schema(dialect, with_tools=provider.schema_with_tools)
        if schema:
            strict = self.options.get("strict_json_schema", True)
            json_schema = {"name": "response", "schema": schema, "strict": strict}
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
            if provider.schemas == "any" and request.output:  # A grammar binds the model, but tells it nothing.
                self.messages = with_system(self.messages, ask_for_json(request.output))
            return
        only_json_mode = dialect is not None and self.capabilities.json_mode and not self.capabilities.native_schema
        if request.tools:
            self.schema_needs_own_step = self.schema_needs_own_step or only_json_mode
        elif provider.schemas == "json" or only_json_mode:
            body["response_format"] = {"type": "json_object"}

    def _encode_messages(self) -> list[Json]:
        provider = self.provider
        encoder = prompt.MessageEncoder(provider, self.provider_names, self.capabilities)
        wire = self.converted(prompt.prompt_rules(provider, self.capabilities), encoder.encode)
        if provider.one_system_message:
            wire = prompt.join_for_template(wire)
        if provider.reply_after_tools:
            wire = prompt.with_replies_after_tools(wire)
        return wire

    def _put_settings(self, body: Json) -> None:
        paths = {**_SETTINGS, **self.provider.wire_names}
        if self.capabilities.max_completion_tokens or self.options.get("force_reasoning"):
            paths["max_output_tokens"] = "max_completion_tokens"
        self.put_settings(body, paths, refused=openai.refused_settings(self.capabilities, self.options))

    def _put_tools(self, body: Json) -> None:
        request = self.request
        strict = self.options.get("strict_json_schema", False)
        tools = self.encoded_tools(_encode_strict_tool if strict else _encode_tool) + self.provider_tools()
        if not tools or (request.tool_choice == "none" and not self.provider.obeys_tool_choice):
            return
        body["tools"] = tools
        body["tool_choice"] = self._tool_choice()
        self._check_reasoning_beside_tools()

    def _tool_choice(self) -> str | Json:
        request = self.request
        if request.tool_choice != "required":
            return request.tool_choice
        obeys = self.provider.obeys_tool_choice or self.options.get("thinking") == {"type": "disabled"}
        if not (obeys and self.capabilities.forced_tool_choice):
            self.unsupported("a forced tool_choice")
            return "auto"
        if request.required_tool:
            return {"type": "function", "function": {"name": request.required_tool}}
        return "required"

    def _check_reasoning_beside_tools(self) -> None:
        capabilities = self.capabilities
        if capabilities.tools_need_responses and openai.is_reasoning(capabilities, self.options):
            # The request is still sent, because a gateway may translate it to Responses.
            self.warnings.append(
                f"OpenAI refuses tools for {self.model} on Chat Completions while the model reasons. "
                "Use a provider that speaks Responses: 'openai' or 'azure-responses'."
            )
        elif not capabilities.effort_with_tools and self.options.get("reasoning_effort", "none") != "none":
            self.unsupported("reasoningEffort beside tools on Chat Completions (Responses does)")
            self.options = {name: value for name, value in self.options.items() if name != "reasoning_effort"}


def _encode_tool(tool: Tool) -> Json:
    return {"type": "function", "function": openai.encode_function(tool, strict=False)}


def _encode_strict_tool(tool: Tool) -> Json:
    return {"type": "function", "function": openai.encode_function(tool, strict=True)}
