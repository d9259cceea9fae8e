"""`TokenCostControl`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal

from legato._checks import check_number, parse_choice
from legato.errors import ConfigError
from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message
from legato.models.prices import Charge, Prices, total_cost


class TokenCostControl:
    """Makes no more requests once `max_tokens` or `max_cost` has been spent. An input processor.

    `max_cost` is in US dollars, at the prices of `result.cost`. `prices` takes their place: by model name or `*`, the
    price of a million `input` and `output` tokens, and optionally of `cache_read` and `cache_write` tokens.
    `scope="turn"` also counts what was spent before the run was resumed. The step that crosses the cap is finished.
    `strategy="warn"` only warns.
    """

    id = "token-cost-control"

    def __init__(
        self,
        *,
        max_tokens: int | None = None,
        max_cost: float | Decimal | None = None,
        prices: Mapping[str, Mapping[str, float]] | None = None,
        strategy: str = "block",
        scope: str = "run",
    ) -> None:
        if max_tokens is None and max_cost is None:
            raise ConfigError("TokenCostControl needs max_tokens or max_cost.")
        if max_tokens is not None:
            check_number("max_tokens", max_tokens, 0, whole=True)
        self._max_tokens = max_tokens
        self._max_cost = None if max_cost is None else _parse_max_cost(max_cost)
        self._prices = Prices(prices) if prices else None
        self._strategy = parse_choice("strategy", strategy, ("block", "warn"))
        self._scope = parse_choice("scope", scope, ("run", "turn"))

    def process_input_step(self, messages: list[Message], context: ProcessorContext) -> None:
        """Check what has been spent, before a request."""
        charges = context.turn_charges if self._scope == "turn" else context.charges
        tokens = sum(charge.usage.total_tokens for charge in charges)
        if self._max_tokens is not None and tokens >= self._max_tokens:
            reason = f"The {self._scope} has reached its cap of {self._max_tokens} tokens."
        elif self._max_cost is not None and self._cost_so_far(charges, context) >= self._max_cost:
            reason = f"The {self._scope} has reached its cost cap of {float(self._max_cost):g}."
        else:
            return
        if self._strategy == "block":
            context.abort(reason)
        context.warn(reason)

    def _cost_so_far(self, charges: Sequence[Charge], context: ProcessorContext) -> Decimal:
        """Each charge is priced once, because looking up a list price is slow."""
        priced_count, cost = context.state.get("priced", (0, Decimal(0)))
        new_charges = charges[priced_count:]
        # As in `result.cost`: a request without tokens needs no price, unless the server reports no tokens at all.
        if any(charge.usage.total_tokens for charge in charges):
            new_charges = [charge for charge in new_charges if charge.usage.total_tokens]
        total: Decimal = cost + sum(self._cost_of(charge) for charge in new_charges)
        context.state["priced"] = (len(charges), total)
        return total

    def _cost_of(self, charge: Charge) -> Decimal:
        """Raises `ConfigError` for a model without a price, since counting the model as free would lift the cap."""
        if self._prices is None:
            cost = total_cost([charge])
            cure = "Call legato.models.set_price(), pass prices=, or install Legato's 'prices' extra."
        else:
            price = self._prices.get(charge.model)
            cost = None if price is None else price.cost(charge.usage)
            cure = "Add it to the prices, or add '*'."
        if cost is None:
            raise ConfigError(f"There is no price for {charge.model!r}. {cure}")
        return cost


def _parse_max_cost(given: float | Decimal) -> Decimal:
    check_number("max_cost", float(given) if isinstance(given, Decimal) else given, 0)
    return Decimal(str(given))
