"""What the loop asks of memory. `legato.Memory` is one implementation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from legato._checks import check_type, parse_keys
from legato._json import jsonable
from legato.context import AbortSignal
from legato.errors import ConfigError
from legato.messages import Message
from legato.run.contracts.pause import Decisions, Pause
from legato.tools import Tool

if TYPE_CHECKING:
    from legato.run.contracts.processor import RunContext


@dataclass(frozen=True)
class ThreadRequest:
    """A call's `memory` option, checked."""

    thread: str
    resource: str
    title: str | None
    metadata: dict[str, Any]
    options: Mapping[str, Any]
    agent: str | None = None
    """The name of the agent that was called."""
    abort_signal: AbortSignal | None = None
    """The run's signal. Once it has fired, memory shortens its waits."""


class LoadedContext(Struct):
    """What memory adds to a prompt.

    `new` is the input less what was stored before. When the input continues a paused turn, `turn` is its number and
    `pauses` are its waiting calls; those that were decided are this run's alone to answer. `continued` has every
    pause that the turn had when the input came, including those that the input answers. `recalled` changes with each
    turn, so the prompt has it after `history`, just before the user's message.
    """

    system: list[Message]
    history: list[Message]
    new: list[Message]
    pauses: list[Pause] = []
    turn: int | None = None
    warnings: list[str] = []
    recalled: list[Message] = []
    continued: list[Pause] = []


class Turn(Protocol):
    """One run's access to its thread."""

    tools: Sequence[Tool]
    saves_per_step: bool
    agent_path: tuple[str, ...]
    """The names of the agents that the thread was handed to, in order. The run may set it, and `save` stores it."""

    async def load(self, messages: Sequence[Message], decisions: Decisions) -> LoadedContext:
        """Read the thread for this input, which has passed the input processors."""

    async def reserve_ids(self, message: Message) -> Message:
        """`message`, with call ids that no other message of the thread has."""

    async def save(self, messages: Sequence[Message], pauses: Sequence[Pause], turn: int | None) -> int | None:
        """Add to the turn, all or nothing, and give its number. Saving the same again changes nothing."""

    async def close(self) -> None:
        """The run has ended, in whatever way. Release what was held for it. This never raises."""

    async def finish(self, messages: Sequence[Message], context: RunContext) -> None:
        """The whole turn is stored: do, or start, any upkeep."""


class ThreadMemory(Protocol):
    """What `Agent(memory=)` takes."""

    async def open_turn(self, request: ThreadRequest, run_key: str) -> Turn:
        """Check that the resource may use the thread, before any model call. Only a replay repeats a `run_key`."""


def parse_memory_option(given: object) -> ThreadRequest:
    """Check a call's `memory` option."""
    option = parse_keys("memory", given, ("thread", "resource", "options"))
    thread = option.get("thread")
    about: dict[str, Any]
    about = parse_keys("memory['thread']", thread, _THREAD_KEYS) if isinstance(thread, Mapping) else {"id": thread}
    check_type("A thread's title", about.get("title", ""), str, "a string")
    check_type("A thread's metadata", about.get("metadata", {}), Mapping, "a dict")
    return ThreadRequest(
        parse_id("thread", about.get("id")),
        parse_id("resource", option.get("resource")),
        about.get("title"),
        jsonable(dict(about["metadata"])) if "metadata" in about else {},
        option.get("options", {}),
    )


def parse_id(what: str, given: object) -> str:
    """A thread's or a resource's id. A number or a UUID stands for its text."""
    if given is None or given == "":
        raise ConfigError(f"Memory needs a {what}: every thread has an id, and belongs to a resource such as a user.")
    if type(given) is int or type(given).__name__ == "UUID":
        given = str(given)
    check_type(f"The {what}", given, str, "a string")
    if len(str(given)) > _MAX_ID:
        raise ConfigError(f"A {what}'s id may have at most {_MAX_ID} characters.")
    return str(given)


_THREAD_KEYS = ("id", "title", "metadata")
_MAX_ID = 256
