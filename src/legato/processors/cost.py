"""`TokenCostControl`."""

from __future__ import annotations

from collections.abc import Mapping

from legato._checks import check_number, parse_choice
from legato.errors import ConfigError
from legato.messages import Message
from legato.models.prices import Prices
from legato.run.contracts.processor import ProcessorContext


class TokenCostControl:
    """Makes no more requests once a run has spent `max_tokens`, or `max_cost` at `prices`. An input processor.

    `prices` has, by model name or `*`, the price of a million `input` and `output` tokens, and optionally of
    `cache_read` and `cache_write` ones. The step that crosses the cap is finished. `strategy="warn"` only warns.
    """

    id = "token-cost-control"

    def __init__(
        self,
        *,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        prices: Mapping[str, Mapping[str, float]] | None = None,
        strategy: str = "block",
    ) -> None:
        if (max_tokens is None and max_cost is None) or (max_cost is not None and not prices):
            raise ConfigError("TokenCostControl needs max_tokens, or max_cost together with prices.")
        check_number("max_tokens", max_tokens or 0, 0, whole=True)
        check_number("max_cost", max_cost or 0, 0)
        self._max_tokens, self._max_cost, self._prices = max_tokens, max_cost, Prices(prices or {})
        self._blocks = parse_choice("strategy", strategy, ("block", "warn")) == "block"

    def process_input_step(self, messages: list[Message], context: ProcessorContext) -> None:
        """Check what has been spent, before a request."""
        if self._max_tokens is not None and context.usage.total_tokens >= self._max_tokens:
            reason = f"The run has reached its cap of {self._max_tokens} tokens."
        elif self._max_cost is not None and self._prices.cost(context.usage) >= self._max_cost:
            reason = f"The run has reached its cost cap of {self._max_cost:g}."
        else:
            return
        if self._blocks:
            context.abort(reason)
        context.warn(reason)
