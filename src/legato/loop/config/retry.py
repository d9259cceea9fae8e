"""The policy for retrying a failed request."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from legato._checks import check_number
from legato.errors import ModelError
from legato.loop.contracts.processor import ProcessorContext


class StreamErrorRetryProcessor:
    """Retries a request that can succeed later, after the wait that the provider asks for.

    Without `delay_ms` the wait starts at half a second and doubles. If the provider asks for more than
    `max_retry_after_ms`, or for more than the abort signal has left, the error is raised at once, with its
    `retry_after`. `matchers` pick out further errors to retry; `retry_unknown_errors` adds those without a status.
    """

    id = "stream-error-retry"

    def __init__(
        self,
        max_retries: int = 1,
        *,
        delay_ms: float | Callable[[int], float] | None = None,
        max_retry_after_ms: float = 60_000,
        retry_unknown_errors: bool = False,
        matchers: Sequence[Callable[[ModelError], bool]] = (),
    ) -> None:
        check_number("max_retries", max_retries, 0, whole=True)
        check_number("max_retry_after_ms", max_retry_after_ms, 0)
        if delay_ms is not None and not callable(delay_ms):
            check_number("delay_ms", delay_ms, 0)
        self.max_retries = max_retries
        self._delay_ms = delay_ms
        self._max_wait = max_retry_after_ms / 1000
        self._retry_unknown_errors = retry_unknown_errors
        self._matchers = matchers

    async def process_api_error(self, error: ModelError, context: ProcessorContext) -> bool:
        """Wait and return True if the request should be sent again. Otherwise return False at once."""
        if context.retry_count >= self.max_retries or not self._may_succeed_later(error):
            return False
        asked_wait = error.retry_after or 0.0
        time_left = context.abort_signal.remaining
        if asked_wait > self._max_wait or (time_left is not None and asked_wait > time_left):
            return False
        delay_ms = self._delay_ms(context.retry_count) if callable(self._delay_ms) else self._delay_ms
        await context.backoff(asked_wait, seconds=None if delay_ms is None else delay_ms / 1000)
        return True

    def _may_succeed_later(self, error: ModelError) -> bool:
        if error.retryable or (self._retry_unknown_errors and error.status is None):
            return True
        return any(matches(error) for matches in self._matchers)
