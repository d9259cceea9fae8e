"""What a cap on spending is given before each request."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from legato._tasks import log, maybe_await, run_to_completion
from legato.messages.parts import new_id
from legato.models.prices import Charge


class PlannedRequest:
    """The first argument of `process_request`: a request that the run, or anything below the run, is about to send."""

    def __init__(self, estimate: Charge, *, is_nested: bool) -> None:
        self.id = new_id()
        self.estimate = estimate
        """The model, and the tokens that the request is expected to take."""
        self.is_nested = is_nested
        """Whether another request cannot end before this one, as when a guard asks a model about a stream."""
        self.memo: dict[object, Any] = {}
        """One dict for all the caps that are asked about this request."""
        self.has_ended = False
        self._callbacks: list[Callable[[Charge | None], object]] = []

    def on_end(self, callback: Callable[[Charge | None], object]) -> None:
        """Have `callback` called with the request's charge, or with None if it is not sent, however the run ends."""
        self._callbacks.append(callback)

    async def end(self, charge: Charge | None) -> None:
        """Call the callbacks that are left. A cancellation waits for them."""

        async def call_back() -> None:
            while self._callbacks:
                try:
                    await maybe_await(self._callbacks[0](charge))
                except Exception:
                    log.exception("A cap could not count a request")
                del self._callbacks[0]

        self.has_ended = True
        if self._callbacks:
            await run_to_completion(call_back)
