"""Google's Gemini API: generateContent."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import quote

from msgspec.structs import replace

from legato._checks import camel_case
from legato.errors import ModelError
from legato.messages import File, Message, Part, ProviderPart, Reasoning, Source, Text, ToolCall, ToolResult
from legato.messages.parse import read_tool_call
from legato.messages.parts import file_text
from legato.models.contract import Delta, ModelFinish, ReasoningDelta, TextDelta
from legato.models.exchange import Exchange, Json, put, respell, text_of
from legato.models.failures import provider_error
from legato.schemas import dialects

_PENALTIES = ("presence_penalty", "frequency_penalty")
_SETTINGS: dict[str, str | None] = {
    name: f"generationConfig.{camel_case(name)}"
    for name in ("temperature", "top_p", "top_k", "stop_sequences", "seed", "max_output_tokens", *_PENALTIES)
}
_OPTIONS: dict[str, str | None] = {"structured_outputs": None}
_OPTIONS |= {name: camel_case(name) for name in ("safety_settings", "cached_content", "labels")}
_OPTIONS |= {
    name: f"generationConfig.{camel_case(name)}"
    for name in ("thinking_config", "response_modalities", "media_resolution", "image_config")
}
_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "LANGUAGE", "BLOCKED")
_BLOCKED_IMAGE = ("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "IMAGE_OTHER")
_FAULTY = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MALFORMED_RESPONSE")
# Stands in for the signature of a call that another model made.
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


class Gemini(Exchange):
    """One generateContent call."""

    FINISHES: ClassVar[Mapping[str, ModelFinish]] = {
        **dict.fromkeys(("STOP", "UNEXPECTED_TOOL_CALL"), "stop"),
        **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "length"),
        **dict.fromkeys((*_BLOCKED, *_BLOCKED_IMAGE), "content-filter"),
    }

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        version = re.search(r"gemini-(\d+(?:\.\d+)?)", self.model)
        self._version = float(version[1]) if version else 3.0
        self._parts: list[tuple[Json, list[str]]] = []
        self._sources: list[Part] = []
        self._calls = 0

    def path(self, base_url: str) -> str:
        version = "" if re.search(r"/v1[a-z\d]*(/|$)", base_url) else "/v1beta"
        action = "streamGenerateContent?alt=sse" if self.request.stream else "generateContent"
        return f"{version}/models/{quote(self.model.removeprefix('models/'), safe='')}:{action}"

    def body(self) -> Json:
        request = self.request
        body: Json = {}
        if schema := self.native_schema(dialects.gemini, with_tools=self._version >= 3):
            body["generationConfig"] = {"responseMimeType": "application/json", "responseJsonSchema": schema}
        if system := [{"text": message.text} for message in self.messages if message.role == "system"]:
            body["systemInstruction"] = {"parts": system}
        body["contents"] = self._contents()
        self.put_settings(body, _SETTINGS | dict.fromkeys(_PENALTIES if self._version >= 2.5 else ()))
        tools = [] if request.tool_choice == "none" else self.provider_tools()  # the mode binds only functions
        if tools and request.tools and self._version < 3:
            self.unsupported("a provider tool beside functions")
            tools = []
        if request.tools:
            declarations = [
                {
                    "name": tool.name,
                    "description": tool.description_with_examples,
                    "parametersJsonSchema": tool.schema.in_dialect(dialects.gemini) or tool.parameters,
                }
                for tool in request.tools
            ]
            mode = "ANY" if request.tool_choice == "required" else request.tool_choice.upper()
            if tools:  # the two kinds go together only with this flag, which rules out AUTO
                put(body, "toolConfig.includeServerSideToolInvocations", True)
                mode = "VALIDATED" if mode == "AUTO" else mode
            tools.insert(0, {"functionDeclarations": declarations})
            allowed = {"allowedFunctionNames": [request.required_tool]} if request.required_tool else {}
            put(body, "toolConfig.functionCallingConfig", {"mode": mode, **allowed})
        if tools:
            body["tools"] = tools
        self.options = {
            k: v if k in ("labels", "extra_body") else respell(v, camel_case) for k, v in self.options.items()
        }
        self.put_options(body, _OPTIONS)
        return body

    def _contents(self) -> list[Json]:
        contents: list[Json] = []
        last_role = None
        for message in self.messages:
            if message.role == "system" or not (parts := self._message_parts(message)):
                continue
            if message.role == "assistant" and not contents:  # a model turn has to follow a user's
                contents.append({"role": "user", "parts": [{"text": "(The conversation so far follows.)"}]})
            if message.role == last_role:
                contents[-1]["parts"] += parts
            else:
                contents.append({"role": "model" if message.role == "assistant" else "user", "parts": parts})
            if files := [_file(file) for result in message.tool_results for file in result.files]:
                contents.append({"role": "user", "parts": files})
            last_role = "user" if files else message.role
        return contents

    def _message_parts(self, message: Message) -> list[Json]:
        parts = []
        for part in message.parts:
            data = part.data_for(self.provider.name)
            if wire := _part(part, data):
                signature = data.get("thought_signature")
                parts.append(wire | {"thoughtSignature": signature} if signature else wire)
        if self._version >= 3 and (first := next((part for part in parts if "functionCall" in part), None)):
            first.setdefault("thoughtSignature", _UNSIGNED)
        return parts

    def read(self, reply: Json) -> None:
        if not reply.keys() & {"candidates", "promptFeedback", "error"}:
            raise KeyError("candidates")
        self.read_event(reply)

    def read_event(self, event: Json) -> Sequence[Delta]:
        if event.get("error"):
            raise provider_error(event)
        self.usage = event.get("usageMetadata") or self.usage
        if reason := (event.get("promptFeedback") or {}).get("blockReason"):
            self.raw_finish = reason if reason in _BLOCKED else "BLOCKED"
        candidate = (event.get("candidates") or [{}])[0]
        self.raw_finish = text_of(candidate.get("finishReason")) or self.raw_finish
        for chunk in (candidate.get("groundingMetadata") or {}).get("groundingChunks") or ():
            if (page := chunk.get("web") or {}).get("uri"):
                self._sources.append(Source(text_of(page["uri"]), text_of(page.get("title")) or None))
        deltas: list[Delta] = []
        for part in (candidate.get("content") or {}).get("parts") or ():
            self._add_part(part)
            if text := text_of(part.get("text")):
                deltas.append(ReasoningDelta(text) if part.get("thought") else TextDelta(text))
        return deltas

    def _add_part(self, part: Json) -> None:
        self._calls += "functionCall" in part
        self.check_call_count(self._calls)
        last, pieces = self._parts[-1] if self._parts else ({}, [])
        plain = all("text" in each and "thoughtSignature" not in each for each in (last, part))
        if plain and bool(last.get("thought")) == bool(part.get("thought")):
            pieces.append(text_of(part["text"]))
        else:
            self._parts.append((part, [text_of(part.get("text"))]))

    def is_complete(self) -> bool:
        return self.raw_finish is not None

    def parts(self) -> list[Part]:
        # An unexpected call that did come through is the loop's to answer.
        if self.raw_finish in _FAULTY and not (self.raw_finish == "UNEXPECTED_TOOL_CALL" and self._calls):
            raise ModelError(f"the model's reply was unusable ({self.raw_finish}).", retryable=True)
        if self.raw_finish == "MISSING_THOUGHT_SIGNATURE":
            raise ModelError("the conversation lacks a signature (MISSING_THOUGHT_SIGNATURE).")
        parts = []
        for wire, pieces in self._parts:
            part = self._read_part(wire, "".join(pieces))
            if "thoughtSignature" in wire and type(part) is not ProviderPart:
                part = replace(
                    part, provider_data={self.provider.name: {"thought_signature": wire["thoughtSignature"]}}
                )
            if part not in (Text(""), Reasoning("")):
                parts.append(part)
        return parts + self._sources

    def _read_part(self, wire: Json, text: str) -> Part:
        if call := wire.get("functionCall"):
            return read_tool_call(text_of(call.get("id")), text_of(call["name"]), call.get("args"))
        if inline := wire.get("inlineData"):
            return File(text_of(inline["mimeType"]), text_of(inline["data"]))
        if "text" in wire:
            return Reasoning(text) if wire.get("thought") else Text(text)
        return ProviderPart(provider_data={self.provider.name: {"part": wire}})

    def tokens(self) -> Sequence[int | None]:
        read, extra, cached, written, thoughts = (
            self.usage.get(f"{name}TokenCount") or 0
            for name in ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
        )
        return read + extra, written + thoughts, cached, 0, thoughts


def _part(part: Part, data: Json) -> Json | None:
    if type(part) is Text:
        return {"text": part.text} if part.text or data else None
    if type(part) is ToolCall:
        return {"functionCall": {"id": part.tool_call_id, "name": part.tool_name, "args": part.args}}
    if type(part) is ToolResult:
        sent = part.output if part.model_output is None else part.model_output
        response = {"error" if part.is_error else "output": sent}
        return {"functionResponse": {"id": part.tool_call_id, "name": part.tool_name, "response": response}}
    if type(part) is File:
        return _file(part)
    if type(part) is Reasoning:
        return {"text": part.text, "thought": True} if data else None
    return data.get("part")


def _file(file: File) -> Json:
    if (text := file_text(file)) is not None:
        return {"text": text or "(empty)"}
    if file.url:
        return {"fileData": {"mimeType": file.media_type, "fileUri": file.url}}
    return {"inlineData": {"mimeType": file.media_type, "data": file.data}}


EXCHANGE = Gemini
