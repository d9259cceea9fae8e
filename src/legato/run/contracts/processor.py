"""What a processor is given."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from legato._json import jsonable
from legato.context import AbortSignal
from legato.messages import MessagesLike, parse_messages
from legato.models import Usage
from legato.run.contracts.result import Result, Tripwire

if TYPE_CHECKING:
    from legato.models.resolve import ModelLike
    from legato.run.state import Run


class Trip(Exception):
    """Carries a tripwire from a processor to the loop."""

    def __init__(self, tripwire: Tripwire, retry: bool = False) -> None:
        super().__init__(tripwire, retry)
        self.tripwire, self.retry = tripwire, retry


def id_of(processor: object) -> str:
    """A processor's `id`, or else its class's name."""
    return str(getattr(processor, "id", None) or type(processor).__name__)


class RunContext:
    """The run, as processors and memory see it."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._run.run_id

    @property
    def request_context(self) -> Any:
        """What the caller passed as `request_context`."""
        return self._run.plan.request_context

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

    def warn(self, text: str) -> None:
        """Put a warning on the result, and in the log."""
        self._run.warn(text)

    async def generate(self, messages: MessagesLike, *, model: ModelLike | None = None, **options: Any) -> Result[Any]:
        """Call a model, by default the agent's, with `generate`'s options. Its usage counts as the run's."""
        return await self._run.run_helper(parse_messages(messages), {"model": model or self._run.models, **options})

    def detached(self) -> RunContext:
        """A context for background work: outside the run's usage, and deaf to its signal."""
        return RunContext(self._run.detached())


class ProcessorContext(RunContext):
    """The second argument of every processor method.

    `state` is the processor's own dict for this run. In `process_output_stream`, `channel` is `text` or `reasoning`,
    `buffer` is a dict for this one stretch of it, and `final` marks the stretch's last call.
    """

    channel = "text"
    final = False

    def __init__(self, run: Run, processor: object) -> None:
        super().__init__(run)
        self._id = id_of(processor)
        self.state: dict[str, Any] = run.processor_state.setdefault(id(processor), {})
        self.buffer: dict[str, Any] = {}

    @property
    def retry_count(self) -> int:
        """How often this step has been retried on this model."""
        return self._run.retries

    def abort(self, reason: str, *, retry: bool = False, metadata: Mapping[str, Any] | None = None) -> NoReturn:
        """Trip the run. With `retry`, a reply is asked for again instead, while `max_processor_retries` allows."""
        raise Trip(Tripwire(str(reason), self._id, jsonable(metadata and dict(metadata))), retry)

    def mark_cut_off(self) -> None:
        """Say that the reply was shortened: it finishes as `length`, and its tool calls do not run."""
        self._run.cut_off = True

    async def backoff(self, at_least: float = 0.0, *, seconds: float | None = None) -> None:
        """Wait before a retry: `seconds`, or else half a second, doubling to eight, less up to a quarter."""
        runtime = self._run.runtime
        if seconds is None:
            seconds = 0.5 * 2 ** min(self.retry_count, 4) * (1 - runtime.jitter() / 4)
        await runtime.sleep(max(at_least, seconds))
