"""`TokenCostControl`."""

from __future__ import annotations

import asyncio
import threading
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future
from decimal import Decimal
from typing import NamedTuple

from legato._checks import check_number, parse_choice
from legato.errors import ConfigError
from legato.loop.contracts.caps import PlannedRequest
from legato.loop.contracts.processor import ProcessorContext
from legato.models.prices import Charge, Prices, cost_of
from legato.processors.spending.amounts import no_price_error, parse_max_cost


class _Amount(NamedTuple):
    tokens: int = 0
    cost: Decimal = Decimal(0)

    def plus(self, other: _Amount) -> _Amount:
        return _Amount(self.tokens + other.tokens, self.cost + other.cost)

    def at_least(self, other: _Amount) -> _Amount:
        return _Amount(max(self.tokens, other.tokens), max(self.cost, other.cost))


class _Tally:
    """What one run has spent. An agent in a sync tool asks from another thread."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.spent = _Amount()
        self.largest = _Amount()
        """The most that one request has taken."""
        self.counted: Counter[str] = Counter()
        """How many charges of each kind are in `spent`."""
        self.in_flight: dict[Future[None], _Amount] = {}
        """The estimate of each request under way, by a future that is done when the request has ended."""

    def likely_total(self) -> _Amount:
        total = self.spent
        for estimate in self.in_flight.values():
            total = total.plus(estimate.at_least(self.largest))
        return total


class TokenCostControl:
    """Makes no more requests once `max_tokens` or `max_cost` has been spent. An input processor.

    The cap covers the run and everything below it: sub-agents, guards' models and background work.
    `max_cost` is in US dollars, at the prices of `result.cost`. `prices` takes their place: by model name or `*`, the
    price of a million `input` and `output` tokens, and optionally of `cache_read` and `cache_write` tokens.
    `scope="turn"` also counts what was spent before the run was resumed. The request that crosses the cap is finished.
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
        self._max_cost = None if max_cost is None else parse_max_cost(max_cost)
        self._prices = Prices(prices) if prices else None
        self._strategy = parse_choice("strategy", strategy, ("block", "warn"))
        self._scope = parse_choice("scope", scope, ("run", "turn"))

    async def process_request(self, request: PlannedRequest, context: ProcessorContext) -> None:
        """Refuse a request at the cap. If the requests under way may reach the cap, first wait for what they take."""
        tally: _Tally = context.state.setdefault("tally", _Tally())
        while True:
            with tally.lock:
                self._count_new_charges(tally, context)
                if reason := self._cap_reached_by(tally.spent):
                    break
                may_wait = self._strategy == "block" and not request.is_nested
                if not may_wait or not self._cap_reached_by(tally.likely_total()):
                    self._let_through(request, tally)
                    return
                oldest = next(iter(tally.in_flight))
            await asyncio.shield(asyncio.wrap_future(oldest))
        if self._strategy == "block":
            context.abort(reason)
        context.warn(reason)

    def _let_through(self, request: PlannedRequest, tally: _Tally) -> None:
        ended: Future[None] = Future()
        estimate = request.estimate
        tally.in_flight[ended] = _Amount(estimate.usage.total_tokens, self._cost_of(estimate) or Decimal(0))

        def end(charge: Charge | None) -> None:
            with tally.lock:
                del tally.in_flight[ended]
            ended.set_result(None)

        request.on_end(end)

    def _cap_reached_by(self, amount: _Amount) -> str | None:
        if self._max_tokens is not None and amount.tokens >= self._max_tokens:
            return f"The {self._scope} has reached its cap of {self._max_tokens} tokens."
        if self._max_cost is not None and amount.cost >= self._max_cost:
            return f"The {self._scope} has reached its cost cap of {float(self._max_cost):g}."
        return None

    def _count_new_charges(self, tally: _Tally, context: ProcessorContext) -> None:
        """Each charge is priced once, because looking up a list price is slow."""
        by_kind = {"own": context.charges, "background": context.background_charges}
        if self._scope == "turn":
            by_kind["earlier"] = context.earlier_charges
        for kind, charges in by_kind.items():
            for charge in charges[tally.counted[kind] :]:
                amount = self._amount_of(charge)
                tally.spent = tally.spent.plus(amount)
                tally.largest = tally.largest.at_least(amount)
                tally.counted[kind] += 1

    def _amount_of(self, charge: Charge) -> _Amount:
        """Raises `ConfigError` for a model without a price, since counting the model as free would lift the cap."""
        tokens = charge.usage.total_tokens
        cost = self._cost_of(charge) if tokens else Decimal(0)
        if cost is not None:
            return _Amount(tokens, cost)
        if self._prices:
            raise ConfigError(f"There is no price for {charge.model!r}. Add it to the prices, or add '*'.")
        raise no_price_error(charge.model)

    def _cost_of(self, charge: Charge) -> Decimal | None:
        if self._max_cost is None:
            return Decimal(0)
        if self._prices is None:
            return cost_of(charge)
        price = self._prices.get(charge.model)
        return None if price is None else price.cost(charge.usage)
