"""A run's journal: its events in numbered batches, with a note where each leg opens and where it ends.

A *leg* is the stretch of a run from its start, or from an answer, to its next pause or its end.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from legato import errors
from legato.messages import Message
from legato.runs.info import RunStatus, WaitKind

MAX_JOURNAL_BYTES = 256 * 2**20
MAX_EVENT_DEPTH = 1000  # An event wraps values that may be as deeply nested as any JSON that Legato accepts.


class Opening(Struct, frozen=True, omit_defaults=True):
    """What is fixed when a leg begins. A stream's encoder needs it before the leg's first event."""

    key: str = ""
    """The key of the leg's execution, from which the ids of its messages are made."""
    decisions: dict[str, Any] = {}
    """The answers that the leg goes on from, by call id, in their stored form."""
    keeps_requests: bool = False
    has_thread: bool = False
    may_reset_steps: bool = False
    """Whether a step's text may be taken back, and asked for again."""
    given_call_ids: list[str] = []
    """The ids of the calls in the caller's own messages."""


class StoredError(Struct, frozen=True, omit_defaults=True):
    """An error that ended a leg."""

    kind: str
    message: str
    details: dict[str, Any] = {}

    @classmethod
    def from_error(cls, error: BaseException) -> StoredError:
        """Of an error that is not Legato's, only the type is kept, because its text may hold secrets."""
        if not isinstance(error, errors.LegatoError):
            message = f"The run failed with {type(error).__name__}. The log of its process has the cause."
            return cls("LegatoError", message)
        # A user's subclass comes back as the nearest of Legato's classes, with the attributes that are plain data.
        kind = next(base.__name__ for base in type(error).__mro__ if base.__module__ == errors.__name__)
        details = {name: value for name, value in vars(error).items() if isinstance(value, str | int | float | None)}
        message = str(error)
        if isinstance(error, errors.AbortError):
            details.setdefault("reason", None)
        if isinstance(error, errors.ToolError) and error.__cause__:
            message = f"The tool {error.tool_name!r} raised {type(error.__cause__).__name__}."
        return cls(kind, message, details)

    def to_error(self) -> errors.LegatoError:
        """The error again, without its `result`."""
        kind: type[errors.LegatoError] = getattr(errors, self.kind, errors.LegatoError)
        error = kind.__new__(kind, self.message)  # Each class's __init__ takes other arguments.
        vars(error).update(self.details)
        return error


class Ending(Struct, frozen=True, omit_defaults=True):
    """How a leg ended. A leg without an error has one more event, which is made from its result."""

    status: RunStatus
    result: Any = None
    """The result, or the run so far, in its adapter's stored form."""
    error: StoredError | None = None
    had_effects: bool = True
    """Whether asking for the same leg again might repeat something."""
    refusal: str | None = None
    """Why a workflow's step did not take its answer."""
    earlier: list[Message] = []
    """For an agent's run without a thread: the conversation before the leg, after the guards."""


class Outcome(Struct, frozen=True):
    """What the direct call would have given or raised. With an `error`, `result` is the run so far, if there is one."""

    result: Any
    error: BaseException | None = None

    def unwrap(self) -> Any:
        """Give the result, or raise the error."""
        if self.error:
            raise self.error
        return self.result


class HandOn(Struct, frozen=True, kw_only=True):
    """Why a durable run's job leaves its leg to another job."""

    wake_at: float | None = None
    """When that job is to begin."""
    is_asleep: bool = False
    is_clean: bool = False
    """Whether nothing was under way."""
    has_done_nothing: bool = False
    problem: str | None = None
    needs_caller: bool = False
    """Whether no worker could go on."""


class Question(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a wait asks. `Wait` describes the fields."""

    call_id: str
    kind: WaitKind
    tool_name: str | None = None
    args: dict[str, Any] | None = None
    payload: Any = None
    answer_schema: dict[str, Any] | None = None
    approver: str | None = None


class Batch(Struct, frozen=True):
    """The part of a journal that one write adds."""

    number: int
    leg: int
    first: int
    """The number of the batch's first event."""
    last: int
    """The number of its last event, which in a leg's last batch may be the event that `ending` stands for."""
    events: str
    """A JSON list of the times at which the events happened, and another of the events."""
    opening: str | None = None
    records: str | None = None
    """A JSON list of the records that a workflow's steps have made."""
    ending: str | None = None


class Page(Struct, frozen=True):
    """Consecutive events of one leg, as a reader gets them."""

    leg: int
    first: int
    events: list[Any]
    times: list[float]
    opening: Opening | None = None
    """Set on the first page of a leg."""
    ending: Ending | None = None
    """Set on the last page of a leg, as `outcome` is."""
    outcome: Outcome | None = None
