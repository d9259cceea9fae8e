"""Writing a generateContent request."""

from __future__ import annotations

import re
from typing import ClassVar
from urllib.parse import quote

from legato._checks import camel_case
from legato.models.capabilities import IMAGES, PDF
from legato.models.fitting import CallIdRule, PromptRules
from legato.models.protocols.gemini.prompt import ContentEncoder, split_contents
from legato.models.protocols.gemini.reply import GeminiReply
from legato.models.wire import Json, put, respell
from legato.schemas import dialects
from legato.tools import Tool

_SETTINGS = {
    "temperature": "generationConfig.temperature",
    "top_p": "generationConfig.topP",
    "top_k": "generationConfig.topK",
    "presence_penalty": "generationConfig.presencePenalty",
    "frequency_penalty": "generationConfig.frequencyPenalty",
    "stop_sequences": "generationConfig.stopSequences",
    "seed": "generationConfig.seed",
    "max_output_tokens": "generationConfig.maxOutputTokens",
}
_OPTIONS: dict[str, str | None] = {
    "cached_content": "cachedContent",
    "image_config": "generationConfig.imageConfig",
    "labels": "labels",
    "media_resolution": "generationConfig.mediaResolution",
    "response_modalities": "generationConfig.responseModalities",
    "safety_settings": "safetySettings",
    "service_tier": "serviceTier",
    "thinking_config": "generationConfig.thinkingConfig",
    "structured_outputs": None,
    "threshold": None,
}
_HARM_CATEGORIES = (
    "HARM_CATEGORY_DANGEROUS_CONTENT",
    "HARM_CATEGORY_HARASSMENT",
    "HARM_CATEGORY_HATE_SPEECH",
    "HARM_CATEGORY_SEXUALLY_EXPLICIT",
)
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_VERSION_IN_URL = re.compile(r"/v1[a-z\d]*(/|$)")
_ANY_ID = CallIdRule(re.compile(".+", re.DOTALL))
_ANY_MEDIA = frozenset({"*/*"})


class Gemini(GeminiReply):
    """One generateContent call."""

    FLAGS_SERVER_SIDE_TOOLS: ClassVar[bool] = True
    """Whether this host needs a flag before it takes its own tools beside functions."""

    def path(self, base_url: str) -> str:
        version = "" if _VERSION_IN_URL.search(base_url) else "/v1beta"
        model = quote(self.model.removeprefix("models/"), safe="")
        action = "streamGenerateContent?alt=sse" if self.streams else "generateContent"
        return f"{version}/models/{model}:{action}"

    def body(self) -> Json:
        request = self.request
        body: Json = {}
        self._respell_options()
        if schema := self.native_schema(dialects.gemini, with_tools=True):
            body["generationConfig"] = {"responseMimeType": "application/json", "responseJsonSchema": schema}
        # Cached content has its own instructions and tools, and a request that has them too is refused.
        uses_cache = "cached_content" in self.options
        self._put_prompt(body, takes_system=self.capabilities.system_messages and not uses_cache)
        self.put_settings(body, _SETTINGS)
        if request.tools or request.provider_tools:
            if uses_cache:
                self.unsupported("a list of tools beside cachedContent (put the tools in the cache)")
            else:
                self._put_tools(body)
        if threshold := self.options.get("threshold"):
            body["safetySettings"] = [{"category": name, "threshold": threshold} for name in _HARM_CATEGORIES]
        self.put_options(body, _OPTIONS)
        return body

    def _respell_options(self) -> None:
        for name, value in self.options.items():
            if name not in ("labels", "extra_body"):
                self.options[name] = respell(value, camel_case)

    def _put_prompt(self, body: Json, *, takes_system: bool) -> None:
        capabilities = self.capabilities
        rules = PromptRules(
            media_types=IMAGES | PDF if capabilities.media_types is None else capabilities.media_types,
            url_media_types=_ANY_MEDIA,
            url_schemes=("http", "https", "gs"),
            assistant_files=True,
            call_id=_ANY_ID,
            reserved_result_key="$ref",  # Gemini reads it as a pointer to an attached part.
            blank_text=True,
            system_messages=takes_system,
            starts_with_user=True,
            ends_with_user=not capabilities.prefill,
        )
        encoder = ContentEncoder(self.provider.name, signs_calls=capabilities.signs_calls)
        system, contents = split_contents(self.converted(rules, encoder.encode))
        if system:
            body["systemInstruction"] = {"parts": system}
        body["contents"] = contents

    def _put_tools(self, body: Json) -> None:
        request = self.request
        # The calling mode binds only functions, so the provider's own tools are left out instead.
        tools = [] if request.tool_choice == "none" else self.provider_tools()
        if tools and request.tools and not self.capabilities.provider_tools_with_functions:
            self.unsupported("a provider tool beside functions")
            tools = []
        if request.tools:
            calling: Json = {"mode": _MODES[request.tool_choice]}
            if request.required_tool:
                calling["allowedFunctionNames"] = [request.required_tool]
            body["toolConfig"] = {"functionCallingConfig": calling}
            if tools and self.FLAGS_SERVER_SIDE_TOOLS:
                put(body, "toolConfig.includeServerSideToolInvocations", True)
                if calling["mode"] == "AUTO":  # The flag rules out AUTO.
                    calling["mode"] = "VALIDATED"
            tools.insert(0, {"functionDeclarations": [_encode_function(tool) for tool in request.tools]})
        if tools:
            body["tools"] = tools


def _encode_function(tool: Tool) -> Json:
    parameters = tool.schema.in_dialect(dialects.gemini) if tool.schema.is_object else None
    return {
        "name": tool.name,
        "description": tool.description_with_examples,
        "parametersJsonSchema": parameters or tool.parameters,
    }
