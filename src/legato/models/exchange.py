"""What the wire protocols have in common: one request to write, and its reply to read."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from legato._checks import camel_case, snake_case
from legato._json import dumps
from legato.errors import MessageError, ModelError
from legato.messages import File, Message, Part, Text
from legato.models.contract import Delta, ModelFinish, ModelRequest, ModelResponse, Usage
from legato.models.http import Limits
from legato.models.providers import PROVIDERS, Provider
from legato.schemas import Schema

Json = dict[str, Any]


class Exchange(ABC):
    """One call in one protocol. `body` is written first; then `read` or `read_event`; then `response`."""

    FINISHES: ClassVar[Mapping[str, ModelFinish]]

    def __init__(self, provider: Provider, model: str, request: ModelRequest, limits: Limits) -> None:
        self.provider = provider
        self.model = model
        self.request = request
        self.limits = limits
        self.messages = request.messages
        self.headers: dict[str, str] = {}
        self.warnings: list[str] = []
        self.options: Json = {}
        for name, options in request.provider_options.items():
            if (name := name.strip().lower()) in (own := (provider.name, provider.family or provider.name)):
                self.options |= {snake_case(key): value for key, value in options.items() if value is not None}
            elif name not in PROVIDERS:
                import difflib

                if nearest := difflib.get_close_matches(name, own, 1, 0.7):
                    self.warnings.append(f"provider_options for {name!r} were not sent. Did you mean {nearest[0]!r}?")
        self.raw_finish: str | None = None
        self.usage: Json = {}
        self.ended = False  # the stream's closing event has come
        self._schema_needs_own_step = False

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
    def tokens(self) -> Sequence[int | None]:
        """The counts for `Usage`, in the order of its fields."""

    def read_done(self) -> None:  # noqa: B027
        """Take a stream's `[DONE]` marker, which means something in one protocol only."""

    def with_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        """The protocol's own headers under the user's. Lists of beta features are joined."""
        merged = {**self.headers, **headers}
        for name in self.headers.keys() & headers.keys():
            if name.endswith("-beta"):
                merged[name] = f"{headers[name]},{self.headers[name]}"
        return merged

    def is_complete(self) -> bool:
        """Whether a stream that stops here has ended properly."""
        return self.ended

    def response(self, body: Json) -> ModelResponse:
        """The reply that was read."""
        parts = self.parts()
        finish = self.FINISHES.get(self.raw_finish or "stop")
        if finish is None and self.raw_finish:
            self.warnings.append(f"The model stopped for a reason that Legato does not know: {self.raw_finish!r}.")
        usage = Usage(*[int(count or 0) for count in self.tokens()])  # type: ignore[arg-type]
        return ModelResponse(
            tuple(parts), finish or "stop", usage, (*self.warnings,), self.raw_finish, self._schema_needs_own_step, body
        )

    def converted(self, convert: Callable[[Sequence[Message]], list[Json]]) -> list[Json]:
        """The wire form of the messages. Those that began the run's last request too are not converted again."""
        memo, key, messages = self.request.memo, id(self.provider), list(self.messages)
        earlier, wire = memo.get(key, ([], []))
        wire = wire + convert(messages[len(earlier) :]) if messages[: len(earlier)] == earlier else convert(messages)
        memo[key] = messages, wire
        return wire

    def check_call_count(self, count: int) -> None:
        """Refuse a reply with too many calls."""
        if count > self.limits.tool_calls:
            raise ModelError(f"the reply makes more than {self.limits.tool_calls:,} tool calls (see Limits).")

    def unsupported(self, setting: str) -> None:
        """Note a setting that is not sent."""
        self.warnings.append(f"{self.provider.name}/{self.model} does not support {setting}, so it was not sent.")

    def put_settings(self, body: Json, paths: Mapping[str, str | None]) -> None:
        """Put each model setting at its path in the body."""
        for name, value in self.request.settings.items():
            if path := paths.get(name):
                put(body, path, value)
            else:
                self.unsupported(name)

    def put_options(self, body: Json, paths: Mapping[str, str | None], *, pass_unknown: bool = False) -> None:
        """Put each provider option at its path. One whose path is None is handled elsewhere."""
        for name, value in self.options.items():
            if name == "extra_body":
                body.update(value)
            elif path := paths.get(name, name if pass_unknown else None):
                put(body, path, value)
            elif name not in paths:
                self.unsupported(f"the provider option {camel_case(name)}")

    def provider_tools(self) -> list[Json]:
        """The provider tools that are meant for this provider."""
        specs = []
        for tool in self.request.provider_tools:
            if tool.provider.strip().lower() in (self.provider.name, self.provider.family):
                specs.append(dict(tool.spec))
            else:
                self.unsupported(f"a provider tool for {tool.provider}")
        return specs

    def native_schema(self, dialect: Callable[[Json], Json | None] | None, *, with_tools: bool) -> Json | None:
        """The output schema, if the provider is to enforce it. If not, it is asked for in the prompt."""
        output = self.request.output
        if output is None:
            return None
        native = output.in_dialect(dialect) if dialect and self.options.get("structured_outputs", True) else None
        if native and (with_tools or not (self.request.tools or self.request.provider_tools)):
            return native
        self._schema_needs_own_step = native is not None
        self.messages = with_system(self.messages, ask_for_json(output))
        return None

    def cannot_send(self, file: File) -> MessageError:
        """The error for a file that this provider has no way to take."""
        if file.url:
            return MessageError(
                f"{self.provider.name} needs the bytes of this {file.media_type} file, not a URL. "
                "Legato never downloads one: pass the file's data."
            )
        return MessageError(f"{self.provider.name} does not take {file.media_type} files.")


def ask_for_json(output: Schema) -> str:
    """The instruction that stands in for an enforced schema."""
    return (
        "Your final answer must be one JSON value, with no other text, that is valid against this JSON Schema:\n"
        + dumps(output.rooted)
    )


def with_system(messages: Sequence[Message], text: str) -> list[Message]:
    """`messages` with one more system message after the leading ones."""
    first = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
    return [*messages[:first], Message("system", (Text(text),), "added"), *messages[first:]]


def put(body: Json, path: str, value: Any) -> None:
    """Set a dotted path, copying the dicts on the way: they may be the user's."""
    key, _, rest = path.partition(".")
    if rest:
        body[key] = dict(body.get(key) or {})
        put(body[key], rest, value)
    else:
        body[key] = value


def respell(value: Any, spell: Callable[[str], str]) -> Any:
    """Options with every key spelled as the wire wants it."""
    if isinstance(value, Mapping):
        return {spell(key): respell(item, spell) for key, item in value.items()}
    return [respell(item, spell) for item in value] if isinstance(value, list | tuple) else value


def fit_id(call_id: str, allowed: re.Pattern[str], length: int = 32) -> str:
    """A call id that this provider takes: the same one, or else a digest of it."""
    if allowed.fullmatch(call_id):
        return call_id
    import hashlib

    return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:length]


def text_of(value: object) -> str:
    """A reply's field that must be text, or absent."""
    if value is None or type(value) is str:
        return value or ""
    raise TypeError(f"expected text, found {type(value).__name__}")
