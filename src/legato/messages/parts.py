"""Messages and their parts: immutable, and lossless through JSON."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, ClassVar, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from legato._json import dumps, map_strings

Role = Literal["system", "user", "assistant", "tool"]


def new_id() -> str:
    """A random id for a message or a run."""
    return os.urandom(12).hex()


class _Part(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, kw_only=True):
    # By provider name: signatures and options, which go to that provider alone, unchanged.
    provider_data: dict[str, dict[str, Any]] | None = None

    def data_for(self, provider: str) -> dict[str, Any]:
        """What this part holds for `provider`."""
        return self.provider_data.get(provider, {}) if self.provider_data else {}


class Text(_Part, frozen=True, tag="text"):
    """Plain text."""

    type: ClassVar[str] = "text"
    text: str


class Reasoning(_Part, frozen=True, tag="reasoning"):
    """A model's reasoning. The text may be empty when the provider gives only a signature."""

    type: ClassVar[str] = "reasoning"
    text: str


class File(_Part, frozen=True, tag="file"):
    """An image or a document: either base64 `data`, or a `url` that is handed to the provider."""

    type: ClassVar[str] = "file"
    media_type: str
    data: str | None = None
    url: str | None = None
    filename: str | None = None

    @property
    def as_url(self) -> str:
        """The URL, or the data as a `data:` URL."""
        return self.url or f"data:{self.media_type};base64,{self.data}"


class ToolCall(_Part, frozen=True, tag="tool-call"):
    """A model's call of a tool. If its arguments were not a JSON object, `invalid_args` has their text.

    `waits_for` is set on a call of a provider's own tool that the provider leaves to the caller: the run pauses
    for the client's `result`, or for an `approval`.
    """

    type: ClassVar[str] = "tool-call"
    tool_call_id: str
    tool_name: str
    args: dict[str, Any]
    invalid_args: str | None = None
    waits_for: Literal["result", "approval"] | None = None


class ToolResult(_Part, frozen=True, tag="tool-result"):
    """What a call gave, as JSON data.

    The model reads `model_output` if there is one, else `output`. `error` is the exception of a call that failed
    in this process; it is never stored or sent.
    """

    type: ClassVar[str] = "tool-result"
    tool_call_id: str
    tool_name: str
    output: Any
    is_error: bool = False
    model_output: Any = None
    files: tuple[File, ...] = ()
    error: Exception | None = None
    sources: tuple[Source, ...] = ()

    @property
    def text(self) -> str:
        """What the model reads, as text."""
        sent = self.output if self.model_output is None else self.model_output
        return sent if isinstance(sent, str) else dumps(sent)


class Source(_Part, frozen=True, tag="source"):
    """A page that the provider's own search cited."""

    type: ClassVar[str] = "source"
    url: str
    title: str | None = None


class ProviderPart(_Part, frozen=True, tag="provider"):
    """A block that only its provider understands, such as a web search that it ran. See `provider_data`."""

    type: ClassVar[str] = "provider"


Part = Text | Reasoning | File | ToolCall | ToolResult | Source | ProviderPart


class Message(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """One message of a conversation. Build these with `parse_messages`."""

    role: Role
    parts: tuple[Part, ...]
    id: str = field(default_factory=new_id)
    metadata: dict[str, Any] | None = None
    created_at: datetime | None = None

    @property
    def text(self) -> str:
        """The text parts, joined."""
        return "".join([part.text for part in self.parts if type(part) is Text])

    @property
    def reasoning(self) -> str:
        """The reasoning parts, joined."""
        return "".join([part.text for part in self.parts if type(part) is Reasoning])

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that this message makes."""
        return [part for part in self.parts if type(part) is ToolCall]

    @property
    def tool_results(self) -> list[ToolResult]:
        """The results that this message gives."""
        return [part for part in self.parts if type(part) is ToolResult]

    def with_parts(self, parts: Iterable[Part]) -> Message:
        """The same message, with other parts."""
        return replace(self, parts=tuple(parts))

    def map_text(self, change: Callable[[str], str]) -> Message:
        """The same message with `change` applied to all its text, tool arguments and results included.

        What a provider signed is never edited: changed reasoning is dropped, and other parts lose the signature.
        """
        changed = [map_part(part, change) for part in self.parts]
        # A provider's own call is refused without its result, and the other way round.
        broken = any(new is None and type(old) is ProviderPart for old, new in zip(self.parts, changed, strict=True))
        return self.with_parts(part for part in changed if part and not (broken and type(part) is ProviderPart))


def map_part(part: Part, change: Callable[[str], str]) -> Part | None:
    """`part` with `change` applied to its text, or None if it cannot be edited and has to go."""
    names = _TEXT_FIELDS[type(part)]
    old = {name: getattr(part, name) for name in names}
    new = map_strings(list(old.values()), change)
    if type(part) is ToolResult and part.files:
        files = tuple(kept for file in part.files if type(kept := map_part(file, change)) is File)
        part = replace(part, files=files)
    if type(part) is File and (text := file_text(part)) is not None and (edited := change(text)) != text:
        part = replace(part, data=base64.b64encode(edited.encode(errors="replace")).decode())
    held = list((part.provider_data or {}).values())
    quoted = held if type(part) is ProviderPart else [data["citations"] for data in held if "citations" in data]
    if new == list(old.values()) and (not quoted or map_strings(quoted, change) == quoted):
        return part
    if type(part) is ProviderPart or (type(part) is Reasoning and part.provider_data):
        return None
    return replace(part, provider_data=None, **dict(zip(names, new, strict=True)))


_TEXT_FIELDS: dict[type, tuple[str, ...]] = {
    Text: ("text",),
    Reasoning: ("text",),
    File: ("filename",),
    ToolCall: ("args", "invalid_args"),
    ToolResult: ("output", "model_output"),
    Source: ("url", "title"),
    ProviderPart: (),
}


def all_text(message: Message) -> str:
    """Every piece of text that `map_text` would visit, a line each."""
    pieces: list[str] = []

    def collect(piece: str) -> str:
        pieces.append(piece)
        return piece

    message.map_text(collect)
    return "\n".join(filter(None, pieces))


def file_text(file: File) -> str | None:
    """The content of a text file that came with its data, else None."""
    if file.data is None or not (file.media_type.startswith("text/") or file.media_type == "application/json"):
        return None
    return base64.b64decode(file.data).decode("utf-8-sig", "replace")
