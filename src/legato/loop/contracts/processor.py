"""What a processor is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Protocol

from legato._json import jsonable
from legato.context import AbortSignal
from legato.loop.contracts.result import Result, Tripwire
from legato.loop.contracts.runtime import RunView
from legato.loop.contracts.summary import Summary
from legato.messages import Message, MessagesLike, parse_messages
from legato.models import Usage
from legato.models.prices import Charge
from legato.models.resolve import ModelLike

_ASIDE_PREFIX = "aside-"
_FIRST_BACKOFF_SECONDS = 0.5
_MAX_DOUBLINGS = 4
_JITTER_SHARE = 0.25


class Trip(Exception):
    """Carries a tripwire from a processor to the loop."""

    def __init__(self, tripwire: Tripwire, retry: bool = False) -> None:
        super().__init__(tripwire, retry)
        self.tripwire = tripwire
        self.retry = retry
        self.rejected: Message | None = None
        """For a retry: the reply that was rejected, as the other guards left it."""


def id_of(processor: object) -> str:
    """A processor's `id`, or else its class's name."""
    return str(getattr(processor, "id", None) or type(processor).__name__)


def aside_id(name: str) -> str:
    """The id for a message that is added to one prompt, and is no part of the conversation."""
    return _ASIDE_PREFIX + name


class ProcessorHost(RunView, Protocol):
    """What the contexts in this module need of a run."""

    request_context: Any
    signal: AbortSignal
    step_number: int
    guard_retries: int
    is_cut_off: bool
    summary: Summary | None

    @property
    def usage(self) -> Usage:
        """The sum of the run's charges."""

    @property
    def earlier_charges(self) -> Sequence[Charge]:
        """The charges of the paused runs that this run continues."""

    @property
    def background_charges(self) -> Sequence[Charge]:
        """The charges of the background work that the run has started."""

    def state_of(self, processor: object) -> dict[str, Any]:
        """The processor's own dict for this run."""

    def turn_state_of(self, processor: object) -> dict[str, Any]:
        """The processor's own dict for this turn."""

    def raise_if_cancelled(self, error: BaseException) -> None:
        """Raise the cancellation that `error` hides, if there is one."""

    async def run_helper(self, messages: Sequence[Message], options: Mapping[str, Any]) -> Result[Any]:
        """Call a model on this run's behalf."""

    def detached(self) -> ProcessorHost:
        """A stand-in for this run that may outlive it."""


class RunContext:
    """The run, as processors and memory see it."""

    def __init__(self, run: ProcessorHost) -> None:
        self._run = run

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._run.run_id

    @property
    def resource(self) -> str | None:
        """Whom the run acts for."""
        return self._run.resource

    @property
    def tenant(self) -> str | None:
        """The organisation that the run acts for."""
        return self._run.tenant

    @property
    def began_at(self) -> float:
        """When the run began, or the outermost run that it is part of, in seconds since the epoch."""
        return self._run.began_at

    @property
    def is_evaluation(self) -> bool:
        """Whether the run is part of an evaluation, and so is no customer's."""
        return self._run.is_evaluation

    @property
    def request_context(self) -> Any:
        """What the caller passed as `request_context`."""
        return self._run.request_context

    @property
    def abort_signal(self) -> AbortSignal:
        """The run's signal."""
        return self._run.signal

    @property
    def step(self) -> int:
        """The number of the step under way, from 1."""
        return self._run.step_number

    @property
    def usage(self) -> Usage:
        """What the run has spent so far."""
        return self._run.usage

    @property
    def charges(self) -> Sequence[Charge]:
        """The run's requests so far, each with its model and its tokens."""
        return self._run.charges

    @property
    def turn_charges(self) -> Sequence[Charge]:
        """`charges`, after those of the paused runs that this run continues."""
        return [*self.earlier_charges, *self.charges]

    @property
    def earlier_charges(self) -> Sequence[Charge]:
        """The requests of the paused runs that this run continues."""
        return self._run.earlier_charges

    @property
    def background_charges(self) -> Sequence[Charge]:
        """The requests of the background work that the run has started. They are not in `charges`."""
        return self._run.background_charges

    def warn(self, text: str) -> None:
        """Put a warning on the result, and in the log."""
        self._run.warn(text)

    async def generate(self, messages: MessagesLike, *, model: ModelLike | None = None, **options: Any) -> Result[Any]:
        """Call a model, by default the agent's, with `generate`'s options.

        Its usage counts as the run's. If a cap refuses the request, the run trips.
        """
        return await self._run.run_helper(parse_messages(messages), {"model": model, **options})

    def detached(self) -> RunContext:
        """A context for background work. The run's owner and caps apply to it, but not the run's signal or usage."""
        return RunContext(self._run.detached())


class ProcessorContext(RunContext):
    """The second argument of every processor method.

    `processor` is the processor that the run called, and `state` is its own dict for this run. In
    `process_output_stream`, `channel` is `text` or `reasoning`,
    `buffer` is a dict for this one stretch of the channel, and `final` marks the stretch's last call.
    """

    channel = "text"
    final = False

    def __init__(self, run: ProcessorHost, processor: object, retry_count: int | None = None) -> None:
        super().__init__(run)
        self.processor = processor
        self._retry_count = run.guard_retries if retry_count is None else retry_count
        self.state: dict[str, Any] = run.state_of(processor)
        self.buffer: dict[str, Any] = {}

    @property
    def turn_state(self) -> dict[str, Any]:
        """Like `state`, but it is stored with a pause and comes back on resuming. It holds JSON data only."""
        return self._run.turn_state_of(self.processor)

    @property
    def conversation(self) -> Sequence[Message]:
        """The run's conversation, without system messages, and before any processor has changed the prompt."""
        return self._run.conversation

    @property
    def summary(self) -> Summary | None:
        """Compaction's summary. One that is set here is stored with the thread, a pause and a durable run."""
        return self._run.summary

    @summary.setter
    def summary(self, summary: Summary) -> None:
        self._run.summary = summary

    @property
    def retry_count(self) -> int:
        """How often this step has been retried on this model: for errors in `process_api_error`, else for guards."""
        return self._retry_count

    def is_aside(self, message: Message) -> bool:
        """Whether a message is only in this prompt, as a rejected reply or a request to mend that reply is."""
        return message.id.startswith(_ASIDE_PREFIX)

    def abort(self, reason: str, *, retry: bool = False, metadata: Mapping[str, Any] | None = None) -> NoReturn:
        """Trip the run. With `retry`, a reply is asked for again instead, while `max_processor_retries` allows."""
        details = None if metadata is None else jsonable(dict(metadata))
        raise Trip(Tripwire(str(reason), id_of(self.processor), details), retry)

    def mark_cut_off(self) -> None:
        """Say that the reply was shortened: it finishes as `length`, and its tool calls do not run."""
        self._run.is_cut_off = True

    async def backoff(self, at_least: float = 0.0, *, seconds: float | None = None) -> None:
        """Wait before a retry: for `seconds`, or else for half a second, doubling up to eight, less up to a quarter.

        The wait is never shorter than `at_least`. Up to a quarter is added to `at_least`, so that runs that were
        refused together do not all come back together.
        """
        runtime = self._run.runtime
        jitter = runtime.jitter() * _JITTER_SHARE
        if seconds is None:
            doublings = min(self.retry_count, _MAX_DOUBLINGS)
            seconds = _FIRST_BACKOFF_SECONDS * 2**doublings * (1 - jitter)
        await runtime.sleep(max(at_least * (1 + jitter), seconds))
