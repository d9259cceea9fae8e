"""`Budget`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from functools import partial
from typing import Literal, TypeVar, cast

from legato._checks import check_type, parse_choice
from legato._tasks import log, maybe_await
from legato.errors import ConfigError, ForgottenError, StoreError
from legato.loop.contracts.caps import PlannedRequest
from legato.loop.contracts.memory import parse_id
from legato.loop.contracts.processor import ProcessorContext
from legato.models.prices import Charge, cost_of
from legato.processors.spending import tables
from legato.processors.spending.amounts import no_price_error, parse_max_cost
from legato.processors.spending.tables import Account
from legato.storage import DEFAULT_POOL_SIZE, Database, Transaction, owners

T = TypeVar("T")
Dollars = float | Decimal
Per = Literal["tenant", "resource"]


class Budget:
    """Caps what each tenant or resource may spend in a period, across runs and processes. An input processor.

    `max_cost` is in US dollars. It may be a function, sync or async, of the tenant's or the resource's id.
    A period begins on the hour, at midnight or on the first of the month in `timezone`, such as `"Europe/Berlin"`.
    At the cap a run trips. It also trips if the database at `url` does not answer within `timeout` seconds.
    """

    id = "budget"

    def __init__(
        self,
        url: str,
        *,
        max_cost: Dollars | Callable[[str], Dollars | Awaitable[Dollars]],
        per: Per = "tenant",
        period: Literal["hour", "day", "month"] = "day",
        timezone: str | tzinfo = "UTC",
        pool_size: int = DEFAULT_POOL_SIZE,
        timeout: float = 10,
    ) -> None:
        self.per = cast(Per, parse_choice("per", per, ("tenant", "resource")))
        self.period = parse_choice("period", period, ("hour", "day", "month"))
        self._max_cost = max_cost if callable(max_cost) else parse_max_cost(max_cost)
        self._timezone = _parse_timezone(timezone)
        self._database = Database(url, tables.BUDGET, pool_size=pool_size, timeout=timeout)

    async def spent(self, key: str) -> Decimal:
        """What this tenant or resource has spent in the current period. A request under way counts at its estimate."""
        return await self._database.read(partial(tables.spent, account=self._account(parse_id(self.per, key))))

    async def cap(self, key: str) -> Decimal:
        """What this tenant or resource may spend in a period."""
        max_cost = self._max_cost
        return parse_max_cost(await maybe_await(max_cost(key))) if callable(max_cost) else max_cost

    async def aclose(self) -> None:
        """Close the connections. A program exits cleanly without this."""
        await self._database.aclose()

    async def process_request(self, request: PlannedRequest, context: ProcessorContext) -> None:
        """Charge the request's estimate, or refuse the request. The charge is corrected when the request ends."""
        if context.is_evaluation:
            return
        try:
            await self._charge(request, await self._key_of(context), context)
        except ForgottenError:
            context.abort("The run's owner has been forgotten.")
        except StoreError as error:
            log.error("A budget could not be checked: %s", error)
            context.abort("guard unavailable: the budget's database cannot be reached")

    async def _key_of(self, context: ProcessorContext) -> str:
        key = context.resource if self.per == "resource" else context.tenant or context.state.get("tenant")
        if key is None and context.resource is not None:
            key = await self._database.read(partial(owners.tenant_of, resource=context.resource))
            context.state["tenant"] = key
        if key is None:
            raise ConfigError(f"This agent has a Budget for each {self.per}, and the run has none. Pass {self.per}=.")
        return key

    async def _charge(self, request: PlannedRequest, key: str, context: ProcessorContext) -> None:
        if request.memo.get(self) == key:  # A sub-agent has the same budget as the agent above it.
            return
        request.memo[self] = key
        estimate = cost_of(request.estimate)
        if estimate is None:
            raise no_price_error(request.estimate.model)
        max_cost = await self.cap(key)
        account = self._account(key)
        resource, tenant, began_at = context.resource, context.tenant, context.began_at

        def reserve(db: Transaction) -> bool:
            owners.admit_write(db, resource, tenant, began_at=began_at)
            return tables.reserve(db, account, request.id, estimate, max_cost)

        settle = partial(self._settle, account, request.id, context)
        try:
            is_allowed = await self._write(reserve, account, context)
        except asyncio.CancelledError:  # The write has been finished first.
            request.on_end(settle)
            raise
        if not is_allowed:
            reason = f"The budget for this {self.period} is spent."  # End users read this, so it names no amount.
            context.abort(reason, metadata={"per": self.per, "period": self.period})
        request.on_end(settle)

    async def _settle(
        self, account: Account, request_id: str, context: ProcessorContext, charge: Charge | None
    ) -> None:
        cost = Decimal(0) if charge is None else cost_of(charge)
        if cost is None:  # The model has lost its price meanwhile, so the estimate stands.
            return
        try:
            await self._write(partial(tables.settle, account=account, request=request_id, cost=cost), account, context)
        except StoreError as error:
            log.error("A budget could not be corrected: %s", error)
            context.warn("The budget's database cannot be reached, so a request stays charged at its estimate.")

    def _write(self, work: Callable[[Transaction], T], account: Account, context: ProcessorContext) -> Awaitable[T]:
        return self._database.write(work, lock=account.owner, abort_signal=context.abort_signal, synced=False)

    def _account(self, key: str) -> Account:
        start = datetime.fromtimestamp(time.time(), self._timezone).replace(minute=0, second=0, microsecond=0)
        if self.period != "hour":
            start = start.replace(hour=0, fold=0)
        if self.period == "month":
            start = start.replace(day=1)
        return Account(owners.digest_of(self.per, key), self.period, int(start.timestamp()))


def _parse_timezone(given: str | tzinfo) -> tzinfo:
    if isinstance(given, tzinfo):
        return given
    check_type("timezone", given, str, "a name such as 'Europe/Berlin'")
    if given.upper() == "UTC":
        return UTC
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(given)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ConfigError(f"There is no time zone {given!r}. Give a name such as 'Europe/Berlin'.") from None
