"""What the loop asks of memory. `legato.Memory` is one implementation."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from legato._checks import check_type, parse_keys
from legato._json import whole_data
from legato.context import AbortSignal
from legato.errors import ConfigError
from legato.loop.contracts.loaded import LoadedContext as LoadedContext
from legato.loop.contracts.pause import Decisions, Pause
from legato.loop.contracts.processor import RunContext
from legato.loop.contracts.result import FinishReason
from legato.loop.contracts.summary import Summary
from legato.messages import Message, ToolCall
from legato.tools import Tool

_MAX_ID_LENGTH = 256


class ThreadRequest(Struct, frozen=True):
    """The thread that a run asks for: a call's `memory` option, checked."""

    thread: str
    resource: str
    title: str | None
    metadata: dict[str, Any]
    options: Mapping[str, Any]
    tenant: str | None = None
    """The tenant that the run names."""
    agent: str | None = None
    """The name of the agent that was called."""
    abort_signal: AbortSignal | None = None
    """The run's signal. Once it has fired, memory shortens its waits."""
    replaces: tuple[str, ...] = ()
    """The ids of stored messages that this run supersedes, as after an edit in a chat.

    The run does not see these messages. They are deleted with its first save, so a refused run changes nothing.
    """
    is_durable: bool = False
    """Whether the run goes on after a crash of the machine."""
    takes_summary: bool = False
    """Whether the run compacts its prompt, and so can go on from the thread's summary."""
    final_input: Sequence[Message] | None = None
    """The user's new messages, if `load` will be given just these, and none of the program's code runs before that.

    Memory can then read the history together with the thread's owner.
    """


class RunEnding(Struct, frozen=True, omit_defaults=True):
    """How a run ended, for front ends to show later. It holds no text of the run, so no guard has to see it."""

    run_id: str
    agent_name: str
    finish_reason: FinishReason | None = None
    """None if the run was still going on at its last save."""
    cause: str | None = None
    """The id of the processor that tripped, or the type of the exception that was raised."""


class Turn(Protocol):
    """One run's access to its thread."""

    tenant: str | None
    """The tenant that the run names, or else the one that its resource is bound to."""
    tools: Sequence[Tool]
    saves_per_step: bool
    has_upkeep: bool
    """Whether `finish` has anything to do."""
    agent_path: tuple[str, ...]
    """The names of the agents that the thread was handed to, in order. The run may set it, and `save` stores it."""
    ending: RunEnding | None
    """The run sets this before each `save`, which stores it."""
    summary: Summary | None
    """The run sets this before a `save`, which stores it. None leaves the thread's summary as it is."""
    compaction: Any
    """An input processor that bounds the prompt of a run which has no such processor of its own."""

    async def load(self, messages: Sequence[Message], decisions: Decisions) -> LoadedContext:
        """Read the thread for this input, which has passed the input processors."""

    async def amend(self, calls: Sequence[ToolCall]) -> None:
        """Replace the stored calls that have these ids, because an approval edited their arguments."""

    async def reserve_ids(self, message: Message) -> Message:
        """`message`, with call ids that no other message of the thread has."""

    async def save(
        self, messages: Sequence[Message], pauses: Sequence[Pause], turn: int | None, *, synced: bool = True
    ) -> int | None:
        """Add to the turn, all or nothing, and give its number. Saving the same again changes nothing."""

    async def replace(self, old_ids: Sequence[str], new: Sequence[Message]) -> None:
        """Put `new` in place of stored messages of the user's, which stand side by side. Unknown ids change nothing."""

    async def begin_call(self, call: ToolCall, turn: int | None) -> None:
        """A tool is about to start. If the run never saves its result, the thread is to say that it may have run."""

    async def withdraw(self, call_ids: Collection[str]) -> None:
        """Answer those of these calls that still wait, because their run has ended."""

    async def finish(self, messages: Sequence[Message], context: RunContext) -> None:
        """The whole turn is stored: do, or start, any upkeep."""

    async def close(self) -> None:
        """The run has ended, in whatever way. Release what was held for it. This never raises."""


class ThreadMemory(Protocol):
    """What `Agent(memory=)` takes."""

    async def open_turn(self, request: ThreadRequest, run_key: str) -> Turn:
        """Check that the resource may use the thread, before any model call. Only a replay repeats a `run_key`."""


def parse_memory_option(given: object, resource: str | None = None) -> ThreadRequest:
    """Check a call's `memory` option. `resource` is the owner, if the option names none."""
    option = parse_keys("memory", given, ("thread", "resource", "options"))
    thread = option.get("thread")
    if isinstance(thread, Mapping):
        details = parse_keys("memory['thread']", thread, ("id", "title", "metadata"))
    else:
        details = {"id": thread}
    metadata = details.get("metadata", {})
    check_type("A thread's title", details.get("title", ""), str, "a string")
    check_type("A thread's metadata", metadata, Mapping, "a dict")
    return ThreadRequest(
        thread=parse_id("thread", details.get("id")),
        resource=parse_id("resource", option.get("resource", resource)),
        title=details.get("title"),
        metadata=parse_data("A thread's metadata", dict(metadata)) if metadata else {},
        options=option.get("options", {}),
    )


def parse_data(what: str, given: object) -> Any:
    """A value that is to be stored, as JSON data. An object that has no other form than its `repr` is refused."""
    try:
        return whole_data(given)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{what} cannot be stored as JSON: {error}") from None


def parse_owner(what: str, given: object) -> str | None:
    """The option `resource` or `tenant`, as `what` says."""
    if given == "":
        raise ConfigError(f"The {what} is empty. Pass its id, or leave the option out.")
    return None if given is None else parse_id(what, given)


def parse_id(what: str, given: object) -> str:
    """A thread's or a resource's id. A number or a UUID stands for its text."""
    if given is None or given == "":
        raise ConfigError(f"Memory needs a {what}: every thread has an id, and belongs to a resource such as a user.")
    if type(given) is int or type(given).__name__ == "UUID":
        given = str(given)
    check_type(f"The {what}", given, str, "a string")
    if len(str(given)) > _MAX_ID_LENGTH:
        raise ConfigError(f"A {what}'s id may have at most {_MAX_ID_LENGTH} characters.")
    return str(given)
