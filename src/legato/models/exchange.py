"""What the wire protocols have in common: one request to write, and its reply to read."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from legato._checks import camel_case, snake_case
from legato._json import loads
from legato.errors import ModelError
from legato.messages import Message, Part
from legato.models.capabilities import capabilities_of
from legato.models.contract import Delta, ModelFinish, ModelRequest, ModelResponse, Usage
from legato.models.fitting import PromptFitter, PromptRules
from legato.models.instructions import ask_for_json, with_system
from legato.models.providers import PROVIDERS, Provider
from legato.models.transport.limits import Limits
from legato.models.wire import Json, deep_merge, put
from legato.schemas.dialects import Dialect
from legato.tools import Tool

# How providers word the refusal of an output schema. A tool's schema is refused in similar words, but names the tool.
_ABOUT_OUTPUT_SCHEMA = (
    r"(?i)schema|response.?format|text\.format|output.?(config|format)"
    r"|grammar|json mode|structured.output|mime.?type.*json"
)
_ABOUT_TOOL_SCHEMA = r"(?i)for function|input_?schema|tools[.\[]\d|function_?declarations"
_NO_USAGE = Usage()


class _PromptCache(Struct):
    """The prompt of a run's last request to one model, and its wire form."""

    depends_on: tuple[object, ...]
    fitter: PromptFitter
    messages: list[Message] = []
    wire: list[Json] = []


class Exchange(ABC):
    """One call in one protocol.

    The adapter calls `body`, then `read` for a whole reply or `read_data` for each event, and then `response`.
    """

    FINISHES: ClassVar[Mapping[str, ModelFinish]]
    """What each of the protocol's finish reasons means."""

    def __init__(self, provider: Provider, model: str, request: ModelRequest, limits: Limits) -> None:
        self.provider = provider
        self.provider_names = (provider.name, provider.family or provider.name)
        self.model = model
        self.name = f"{provider.name}/{model}"
        self.capabilities = capabilities_of(provider, model)
        self.request = request
        self.limits = limits
        self.messages = request.messages
        self.streams = request.stream  # `body` may ask for a stream though the caller wants a whole reply.
        self.headers: dict[str, str] = {}
        self.warnings: list[str] = []
        self.options = self._own_options() if request.provider_options else {}
        self.raw_finish: str | None = None
        self.usage: Json = {}  # as the provider spells it; call `report_usage` after each change
        self.ended = False  # whether the stream's closing event has come
        self._sends_native_schema = False
        self.schema_needs_own_step = False
        self._reported_usage = _NO_USAGE
        self._earlier_usage: Usage | None = None  # of this call's earlier requests

    # What each protocol supplies.

    @abstractmethod
    def path(self, base_url: str) -> str:
        """What follows the base URL."""

    @abstractmethod
    def body(self) -> Json:
        """The request."""

    @abstractmethod
    def read(self, reply: Json) -> None:
        """Take a whole reply."""

    @abstractmethod
    def read_event(self, event: Json) -> Sequence[Delta]:
        """Take one event of a stream."""

    @abstractmethod
    def parts(self) -> list[Part]:
        """What the model said."""

    @abstractmethod
    def parse_usage(self) -> Usage:
        """The tokens in `self.usage`."""

    def read_data(self, data: bytes) -> Sequence[Delta]:
        """Take the data of one event of a stream, before it is parsed."""
        if data == b"[DONE]":
            self.read_done()
            return ()
        return self.read_event(loads(data, self.limits.json_depth))

    def read_done(self) -> None:  # noqa: B027
        """Take a stream's `[DONE]` marker, which means something only in Chat Completions."""

    def is_complete(self) -> bool:
        """Whether a stream that stops here has ended properly."""
        return self.ended

    def continuation(self, body: Json) -> Json | None:
        """The request for the rest of the reply, if the provider has sent only its beginning."""
        return None

    # What else the adapter calls.

    def with_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        """The protocol's own headers under the user's. Lists of beta features are joined."""
        merged = {**self.headers, **headers}
        for name in self.headers.keys() & headers.keys():
            if name.endswith("-beta"):
                merged[name] = f"{headers[name]},{self.headers[name]}"
        return merged

    def response(self, body: Json) -> ModelResponse:
        """The reply that was read."""
        parts = self.parts()
        finish = self.FINISHES.get(self.raw_finish or "stop")
        if finish is None and self.raw_finish:
            self.warnings.append(f"The model stopped for a reason that Legato does not know: {self.raw_finish!r}.")
        return ModelResponse(
            parts=tuple(parts),
            finish_reason=finish or "stop",
            usage=self._reported_usage,
            warnings=tuple(self.warnings),
            raw_finish_reason=self.raw_finish,
            schema_needs_own_step=self.schema_needs_own_step,
            request_body=body,
        )

    def repaired(self, error: ModelError) -> Self | None:
        """The same call without what the provider has refused, if that can be left out: here, the output schema."""
        if not self._sends_native_schema or error.status not in (400, 422) or error.context_overflow:
            return None
        if not re.search(_ABOUT_OUTPUT_SCHEMA, str(error)) or re.search(_ABOUT_TOOL_SCHEMA, str(error)):
            return None
        return self.again_without(self._schema_refusal_key())

    def again_without(self, refusal_key: tuple[object, ...]) -> Self:
        """The same call anew. The refusal is noted in the run's memo, so that later steps do not try again."""
        self.request.memo[refusal_key] = True
        again = type(self)(self.provider, self.model, self.request, self.limits)
        again.count_earlier_request()
        return again

    # Writing the request.

    def fitted(self, rules: PromptRules) -> list[Message]:
        """The messages, made fit for the provider. The system messages that lead the prompt stay first."""
        return self._prompt_cache(rules).fitter.fit(self.messages, self.warnings)

    def converted(self, rules: PromptRules, convert: Callable[[Sequence[Message]], list[Json]]) -> list[Json]:
        """The wire form of the fitted messages, which the caller must not change.

        `convert` gets only the messages that follow those of the run's last request.
        """
        cache = self._prompt_cache(rules)
        messages = cache.fitter.fit(self.messages, self.warnings)
        known = len(cache.messages)
        if known and messages[:known] == cache.messages:
            cache.wire = cache.wire + convert(messages[known:])
        else:
            cache.wire = convert(messages)
        cache.messages = messages
        return cache.wire

    def encoded_tools(self, encode: Callable[[Tool], Json]) -> list[Json]:
        """The wire form of the tools, which the caller must not change. It is reused while the tools stay the same."""
        tools = tuple(self.request.tools)
        earlier: tuple[tuple[Tool, ...], list[Json]] | None = self.request.memo.get(encode)
        if earlier is not None and earlier[0] == tools:
            return earlier[1]
        wire = [encode(tool) for tool in tools]
        self.request.memo[encode] = tools, wire
        return wire

    def native_schema(self, dialect: Dialect | None, *, with_tools: bool) -> Json | None:
        """The output schema, if the provider is to enforce it. If not, the schema is added to the messages."""
        request = self.request
        if request.output is None:
            return None
        native = None
        if self.schema_was_refused():
            self.warnings.append(f"{self.name} refused the output schema, so the schema was put in the prompt.")
        elif dialect and self.capabilities.native_schema and self.options.get("structured_outputs", True):
            native = request.output.in_dialect(dialect)
        has_tools = bool(request.tools or request.provider_tools)
        if native and (not has_tools or (with_tools and self.capabilities.native_schema_with_tools)):
            self._sends_native_schema = True
            return native
        self.schema_needs_own_step = native is not None
        self.messages = with_system(self.messages, ask_for_json(request.output))
        return None

    def schema_was_refused(self) -> bool:
        """Whether this model has refused the output schema in this run."""
        return self._schema_refusal_key() in self.request.memo

    def put_settings(self, body: Json, paths: Mapping[str, str | None], refused: Collection[str] = ()) -> None:
        """Put each model setting at its path in the body, or else warn of it.

        A setting is left out if it has no path, or is among `refused` or the model's `refused_settings`.
        """
        unsent = []
        for name, value in self.request.settings.items():
            path = paths.get(name)
            if path and name not in refused and name not in self.capabilities.refused_settings:
                put(body, path, value)
            else:
                unsent.append(name)
                self.unsupported(name)
        self.request.report.unsent_settings = unsent

    def put_options(self, body: Json, paths: Mapping[str, str | None], *, pass_unknown: bool = False) -> None:
        """Put each provider option at its path, and `extra_body` on top. A path of None is handled by the caller."""
        for name, value in self.options.items():
            if name in paths:
                if path := paths[name]:
                    put(body, path, value)
            elif name == "extra_body":
                continue
            elif pass_unknown:
                put(body, name, value)
            else:
                self.warnings.append(
                    f"Legato does not know the provider option {camel_case(name)} for {self.name}, so it was not "
                    "sent. To send it as it is, put it in extraBody."
                )
        if extra := self.options.get("extra_body"):
            body.update(deep_merge(body, extra))

    def provider_tools(self) -> list[Json]:
        """The provider tools that are meant for this provider."""
        specs = []
        for tool in self.request.provider_tools:
            if tool.provider.strip().lower() in self.provider_names:
                specs.append(dict(tool.spec))
            else:
                self.unsupported(f"a provider tool for {tool.provider}")
        return specs

    def unsupported(self, setting: str) -> None:
        """Warn of something that is not sent."""
        self.warnings.append(f"{self.name} does not support {setting}, so it was not sent.")

    # Reading the reply.

    def report_usage(self) -> None:
        """Tell the run what `self.usage` holds now, so that it counts even if the reply never ends."""
        usage = self.parse_usage()
        if self._earlier_usage is not None:
            usage += self._earlier_usage
        self._reported_usage = usage
        self.request.report.usage = usage

    def report_identity(self, response_id: object, model: object) -> None:
        """Tell the run the reply's id, and which model the provider says answered."""
        report = self.request.report
        if response_id and type(response_id) is str:
            report.response_id = response_id
        if model and type(model) is str:
            report.response_model = model

    def count_earlier_request(self) -> None:
        """Close the count of one request, since this call is about to make another."""
        usage = self._reported_usage
        self._earlier_usage = replace(usage, requests=usage.requests + 1)
        self.usage = {}
        self.report_usage()

    def check_call_count(self, count: int) -> None:
        """Refuse a reply with too many calls."""
        if count > self.limits.tool_calls:
            raise ModelError(f"the reply makes more than {self.limits.tool_calls:,} tool calls (see Limits).")

    def _schema_refusal_key(self) -> tuple[object, ...]:
        return "schema refused", self.name, self.request.output

    def _prompt_cache(self, rules: PromptRules) -> _PromptCache:
        key = "prompt", self.name
        depends_on = self.provider, rules, self.options
        cache: _PromptCache | None = self.request.memo.get(key)
        if cache is None or cache.depends_on != depends_on:
            cache = _PromptCache(depends_on, PromptFitter(rules, self.capabilities, self.name, self.provider_names))
            self.request.memo[key] = cache
        return cache

    def _own_options(self) -> Json:
        """The provider options that are meant for this provider, with snake_case keys."""
        own = {}
        for given_name, options in self.request.provider_options.items():
            name = given_name.strip().lower()
            if name in self.provider_names:
                own.update({snake_case(key): value for key, value in options.items() if value is not None})
            elif name not in PROVIDERS:
                self._warn_if_misspelled(name)
        return own

    def _warn_if_misspelled(self, name: str) -> None:
        import difflib

        if nearest := difflib.get_close_matches(name, self.provider_names, n=1, cutoff=0.7):
            self.warnings.append(f"provider_options for {name!r} were not sent. Did you mean {nearest[0]!r}?")
