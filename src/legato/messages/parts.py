"""Messages and their parts: immutable, and lossless through JSON."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, ClassVar, Literal

from msgspec import Struct, field
from msgspec.structs import asdict, force_setattr, replace

from legato._json import dumps, map_strings
from legato.messages.pickling import picklable_error
from legato.messages.provider_data import readable_values

Role = Literal["system", "user", "assistant", "tool"]
Outcome = Literal["done", "denied", "not-run", "unknown"]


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

    type: ClassVar[Literal["text"]] = "text"
    text: str


class Reasoning(_Part, frozen=True, tag="reasoning"):
    """A model's reasoning. The text may be empty when the provider gives only a signature."""

    type: ClassVar[Literal["reasoning"]] = "reasoning"
    text: str


class File(_Part, frozen=True, tag="file"):
    """An image or a document: either base64 `data`, or a `url` that is handed to the provider.

    Bytes that are given as `data` are encoded. `from_bytes` does the same, and suits a type checker.
    """

    type: ClassVar[Literal["file"]] = "file"
    media_type: str
    data: str | None = None
    url: str | None = None
    filename: str | None = None

    def __post_init__(self) -> None:
        data: object = self.data
        if isinstance(data, bytes | bytearray | memoryview):
            force_setattr(self, "data", base64.b64encode(data).decode())

    @classmethod
    def from_bytes(cls, media_type: str, content: bytes, filename: str | None = None) -> File:
        """A file with this content."""
        return cls(media_type, base64.b64encode(content).decode(), filename=filename)

    @property
    def as_url(self) -> str:
        """The URL, or the data as a `data:` URL."""
        return self.url or f"data:{self.media_type};base64,{self.data}"


class ToolCall(_Part, frozen=True, tag="tool-call"):
    """A model's call of a tool. If its arguments were not a JSON object, `invalid_args` has their text.

    `waits_for` is set on a call of a provider's own tool that the provider leaves to the caller: the run pauses
    for the client's `result`, or for an `approval`.
    """

    type: ClassVar[Literal["tool-call"]] = "tool-call"
    tool_call_id: str
    tool_name: str
    args: dict[str, Any]
    invalid_args: str | None = None
    waits_for: Literal["result", "approval"] | None = None


class ToolResult(_Part, frozen=True, tag="tool-result"):
    """What a call gave, as JSON data.

    The model reads `model_output` if there is one, else `output`. `error` is the exception of a call that failed
    in this process; it is never stored or sent, and `==` ignores it.
    `sources` are the `Source`s that the tool returned.

    `outcome` is set on an error result that is not a plain failure: the call was `denied`, was `not-run`, was
    interrupted so that its effect is `unknown`, or was `done` though its result cannot be shown. `==` ignores it.
    """

    type: ClassVar[Literal["tool-result"]] = "tool-result"
    tool_call_id: str
    tool_name: str
    output: Any
    is_error: bool = False
    model_output: Any = None
    files: tuple[File, ...] = ()
    error: Exception | None = None
    sources: tuple[Source, ...] = ()
    outcome: Outcome | None = None

    @property
    def text(self) -> str:
        """What the model reads, as text."""
        sent = sent_output(self)
        return sent if isinstance(sent, str) else dumps(sent)

    def __eq__(self, other: object) -> bool:
        # Exceptions compare by identity, so a stored or pickled result could never equal its original.
        if not isinstance(other, ToolResult):
            return NotImplemented
        ignored = {"error": None, "outcome": None}
        return asdict(self) | ignored == asdict(other) | ignored

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.tool_call_id, self.tool_name))

    def __reduce__(self) -> tuple[Any, ...]:
        fields = asdict(self)
        if self.error is not None:
            fields["error"] = picklable_error(self.error)
        return _unpickle_result, (fields,)


def sent_output(result: ToolResult) -> Any:
    """What the model reads of a result, as JSON data."""
    return result.output if result.model_output is None else result.model_output


def _unpickle_result(fields: dict[str, Any]) -> ToolResult:
    return ToolResult(**fields)


class Source(_Part, frozen=True, tag="source"):
    """A page or a document that the provider's own search, or a tool, cited."""

    type: ClassVar[Literal["source"]] = "source"
    url: str
    title: str | None = None


class ProviderPart(_Part, frozen=True, tag="provider"):
    """A block that only its provider understands, such as a web search that it ran. See `provider_data`."""

    type: ClassVar[Literal["provider"]] = "provider"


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
        calls = []  # Every step asks several times, and before Python 3.12 a comprehension is a further call.
        for part in self.parts:
            if type(part) is ToolCall:
                calls.append(part)
        return calls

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
        kept: list[Part] = []
        lost_provider_part = False
        for part in self.parts:
            mapped = map_part(part, change)
            if mapped is not None:
                kept.append(mapped)
            elif type(part) is ProviderPart:
                lost_provider_part = True
        if lost_provider_part:  # a provider refuses its own call without the result, and the other way round
            kept = [part for part in kept if type(part) is not ProviderPart]
        return self.with_parts(kept)


_TEXT_FIELDS: dict[type, tuple[str, ...]] = {
    Text: ("text",),
    Reasoning: ("text",),
    File: ("filename",),
    ToolCall: ("args", "invalid_args"),
    ToolResult: ("output", "model_output"),
    Source: ("url", "title"),
    ProviderPart: (),
}


def map_part(part: Part, change: Callable[[str], str]) -> Part | None:
    """`part` with `change` applied to its text, or None if it cannot be edited and has to go."""
    edits = {}
    for name in _TEXT_FIELDS[type(part)]:
        old = getattr(part, name)
        new = map_strings(old, change)
        if new != old:
            edits[name] = new
    if type(part) is ToolResult and (part.files or part.sources):
        files = tuple(map_part(file, change) for file in part.files)
        sources = tuple(map_part(source, change) for source in part.sources)
        part = replace(part, files=files, sources=sources)
    elif type(part) is File:
        part = _map_file_content(part, change)
    if not edits and not _changes_provider_text(part, change):
        return part
    is_signed_reasoning = type(part) is Reasoning and bool(part.provider_data)
    if is_signed_reasoning or type(part) is ProviderPart:
        return None
    return replace(part, provider_data=None, **edits)


def _map_file_content(file: File, change: Callable[[str], str]) -> File:
    text = file_text(file)
    if text is None:
        return file
    edited = change(text)
    if edited == text:
        return file
    return replace(file, data=base64.b64encode(edited.encode(errors="replace")).decode())


def _changes_provider_text(part: Part, change: Callable[[str], str]) -> bool:
    """Whether `change` would edit text in the part's provider data: a provider's own block, citations or reasoning."""
    if not part.provider_data:
        return False
    if type(part) is ProviderPart:
        texts = list(part.provider_data.values())
    else:
        own_text = part.text if type(part) is Reasoning else None  # `change` has seen this already
        texts = [value for value in readable_values(part.provider_data) if value != own_text]
    return bool(map_strings(texts, change) != texts)


def all_text(message: Message) -> str:
    """Every piece of text that `map_text` would visit, a line each."""
    pieces: list[str] = []

    def collect(piece: str) -> str:
        pieces.append(piece)
        return piece

    message.map_text(collect)
    return "\n".join(piece for piece in pieces if piece)


def file_text(file: File) -> str | None:
    """The content of a text file that came with its data, else None."""
    if file.data is None or not (file.media_type.startswith("text/") or file.media_type == "application/json"):
        return None
    try:
        return base64.b64decode(file.data).decode("utf-8-sig", "replace")
    except ValueError:  # a `File` that was built by hand, with the text itself as its data
        return file.data
