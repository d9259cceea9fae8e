"""OpenAI Chat Completions, and the servers that imitate it: writing the request."""

from __future__ import annotations

import re
from collections.abc import Sequence

from legato._json import dumps
from legato.messages import File, Message, Part, Reasoning, Text, ToolCall
from legato.messages.parts import file_text
from legato.models.exchange import Json, ask_for_json, fit_id, with_system
from legato.models.protocols import openai
from legato.models.protocols.chat_reply import ChatReply
from legato.schemas import dialects

_SETTINGS = {name: name for name in ("temperature", "top_p", "presence_penalty", "frequency_penalty", "seed")}
_SETTINGS |= {"stop_sequences": "stop", "max_output_tokens": "max_tokens"}
_OPTIONS = openai.SHARED_OPTIONS | {"text_verbosity": "verbosity"}
_OPTIONS |= {name: name for name in ("reasoning_effort", "logit_bias", "max_completion_tokens", "prediction")}
_DIALECTS = {"strict": dialects.openai_strict, "any": dialects.as_given}
_ANY_ID, _SHORT_ID = re.compile(".{1,40}"), re.compile("[A-Za-z0-9]{9}")
_AUDIO = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}


class Chat(ChatReply):
    """One Chat Completions call."""

    def path(self, base_url: str) -> str:
        return "/chat/completions"

    def body(self) -> Json:
        provider, request = self.provider, self.request
        body: Json = {"model": self.model}
        if request.output:
            self._put_output(body)
        body["messages"] = self._messages()
        if request.settings:
            names = {**_SETTINGS, **provider.wire_names, **openai.refused_while_reasoning(self)}
            if provider.family == "openai" and openai.REASONING_MODEL.match(self.model):
                names["max_output_tokens"] = "max_completion_tokens"
            self.put_settings(body, names)
        if request.tools or request.provider_tools:
            self._put_tools(body)
        if request.stream:
            body["stream"] = True
            if provider.stream_options:
                body["stream_options"] = {"include_usage": True}
        if self.options:
            self.put_options(body, _OPTIONS, pass_unknown=provider.family != "openai")
            if "tools" not in body:
                body.pop("parallel_tool_calls", None)
        return body

    def _put_output(self, body: Json) -> None:
        provider, request = self.provider, self.request
        dialect = _DIALECTS.get(provider.schemas) if provider.schema_when_streaming or not request.stream else None
        if schema := self.native_schema(dialect, with_tools=provider.schema_with_tools):
            format = {"name": "response", "schema": schema, "strict": self.options.get("strict_json_schema", True)}
            body["response_format"] = {"type": "json_schema", "json_schema": format}
            if provider.schemas == "any" and request.output:  # a grammar binds the model, but tells it nothing
                self.messages = with_system(self.messages, ask_for_json(request.output))
        elif provider.schemas == "json" and not request.tools:
            body["response_format"] = {"type": "json_object"}

    def _put_tools(self, body: Json) -> None:
        request, strict = self.request, self.options.get("strict_json_schema", False)
        functions = [{"type": "function", "function": openai.function(tool, strict=strict)} for tool in request.tools]
        tools = functions + self.provider_tools()
        if not tools or (request.tool_choice == "none" and not self.provider.obeys_tool_choice):
            return
        body["tools"], body["tool_choice"] = tools, request.tool_choice
        thinking_off = self.options.get("thinking") == {"type": "disabled"}
        if request.tool_choice == "required" and not (self.provider.obeys_tool_choice or thinking_off):
            self.unsupported("a forced tool_choice")
            body["tool_choice"] = "auto"
        elif request.required_tool:
            body["tool_choice"] = {"type": "function", "function": {"name": request.required_tool}}

    def _messages(self) -> list[Json]:
        wire = self.converted(self._convert)
        if self.provider.one_system_message:
            system = "\n\n".join(message.text for message in self.messages if message.role == "system")
            wire = [{"role": "system", "content": system}] * bool(system) + [m for m in wire if m["role"] != "system"]
        if self.provider.reply_after_tools:
            wire = list(wire)
            for index in range(len(wire) - 1, 0, -1):
                if (wire[index - 1]["role"], wire[index]["role"]) == ("tool", "user"):
                    wire.insert(index, {"role": "assistant", "content": "Noted."})
        return wire

    def _convert(self, messages: Sequence[Message]) -> list[Json]:
        wire: list[Json] = []
        for message in messages:
            parts = message.parts
            if len(parts) == 1 and type(part := parts[0]) is Text and not part.provider_data:
                wire.append({"role": message.role, "content": part.text})
            elif message.role == "assistant":
                wire += self._assistant(message)
            elif message.role == "tool":
                results = message.tool_results
                wire += [{"role": "tool", "tool_call_id": self._id(r.tool_call_id), "content": r.text} for r in results]
                if files := [self._content(file) for result in results for file in result.files]:
                    wire.append({"role": "user", "content": files})  # a tool message holds only text
            else:
                wire.append({"role": message.role, "content": [self._content(part) for part in parts]})
        return wire

    def _assistant(self, message: Message) -> list[Json]:
        name, field = self.provider.name, self.provider.reasoning_field
        wire: Json = {"role": "assistant", "content": None}
        thought = ""
        for part in message.parts:
            if type(part) is ToolCall:
                function = {"name": part.tool_name, "arguments": dumps(part.args)}
                call = {"id": self._id(part.tool_call_id), "type": "function", "function": function}
                wire.setdefault("tool_calls", []).append(call | part.data_for(name) if part.provider_data else call)
            elif type(part) is Text:
                wire["content"] = (wire["content"] or "") + part.text
            elif type(part) is Reasoning and (not part.provider_data or name in part.provider_data):
                wire |= part.data_for(name)
                thought += part.text
        if field and (thought or "tool_calls" in wire):
            wire[field] = thought
        return [wire] if wire["content"] or "tool_calls" in wire else []

    def _id(self, call_id: str) -> str:
        return fit_id(call_id, _SHORT_ID, 9) if self.provider.short_call_ids else fit_id(call_id, _ANY_ID)

    def _content(self, part: Part) -> Json:
        content = self._file(part) if type(part) is File else {"type": "text", "text": getattr(part, "text", "")}
        cache = part.data_for(self.provider.name).get("cache_control")
        return content | {"cache_control": cache} if cache else content

    def _file(self, file: File) -> Json:
        if (text := file_text(file)) is not None:
            return {"type": "text", "text": text}
        if file.media_type.startswith("image/") and (file.data or self.provider.image_urls):
            return {"type": "image_url", "image_url": {"url": file.as_url}}
        if self.provider.document_urls:
            return {"type": "document_url", "document_url": file.as_url}
        if file.url:
            raise self.cannot_send(file)
        if file.media_type in _AUDIO:
            return {"type": "input_audio", "input_audio": {"data": file.data, "format": _AUDIO[file.media_type]}}
        return {"type": "file", "file": {"filename": openai.filename(file), "file_data": file.as_url}}


EXCHANGE = Chat
