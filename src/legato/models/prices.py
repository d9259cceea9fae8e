"""What requests cost, in US dollars."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from types import ModuleType

from msgspec import Struct

from legato._checks import check_type, parse_keys
from legato.errors import ConfigError, OptionError
from legato.models.contract import Usage

Amount = Decimal | float | str
"""A number of dollars, as a user may write it."""

_MILLION = 1_000_000
_PRICE_KEYS = ("input", "output", "cache_read", "cache_write")
_LISTED_PROVIDERS = {"azure-responses": "azure"}
# The list has one price for Vertex and the Gemini API. After this day only the Gemini API reroutes Gemini 2.5 to
# newer models, and bills at their prices.
_BEFORE_REROUTING = datetime(2026, 11, 30, tzinfo=UTC)


class Price(Struct, frozen=True, omit_defaults=True):
    """Dollars for a million tokens. Cached tokens cost as much as other input, unless they have a price."""

    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None

    def cost(self, usage: Usage) -> Decimal:
        """What the tokens of `usage` cost at this price."""
        cache_read = self.input if self.cache_read is None else self.cache_read
        cache_write = self.input if self.cache_write is None else self.cache_write
        uncached_tokens = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        total = uncached_tokens * self.input
        total += usage.cache_read_tokens * cache_read
        total += usage.cache_write_tokens * cache_write
        total += usage.output_tokens * self.output
        return total / _MILLION


class Charge(Struct, frozen=True, omit_defaults=True):
    """One request to a model. Requests are priced one by one, because some prices rise with the prompt's size."""

    model: str
    """The model, as `provider/name`."""
    usage: Usage
    price: Price | None = None
    """The agent's own price for the model, if the agent has one."""
    cost: Decimal | None = None
    """What the request cost when its run was stored. Later changes of price do not alter it."""


class Prices:
    """Prices by model. A key is `provider/name`, a name without its provider, or `*` for every other model."""

    def __init__(self, given: Mapping[str, Mapping[str, Amount | None] | Price]) -> None:
        check_type("prices", given, Mapping, "a dict by model of {'input': ..., 'output': ...}")
        self._by_model: dict[str, Price] = {}
        for model, price in given.items():
            self.set(model, price)

    def set(self, model: str, price: Mapping[str, Amount | None] | Price) -> None:
        """Add the price of a model, or replace it."""
        check_type("The model of a price", model, str, "a name such as 'openai/gpt-5-mini'")
        if not isinstance(price, Price):
            price = _parse_price(model, price)
        self._by_model[_normalize(model)] = price

    def get(self, model: str) -> Price | None:
        """The price under the most exact key that fits `model`."""
        if not self._by_model:
            return None
        full_name = _normalize(model)
        short_name = full_name.partition("/")[2]
        for key in (full_name, short_name, "*"):
            if key in self._by_model:
                return self._by_model[key]
        return None


_process_prices = Prices({})


def set_price(
    model: str,
    *,
    input: Amount,
    output: Amount,
    cache_read: Amount | None = None,
    cache_write: Amount | None = None,
) -> None:
    """Set a model's price for the whole process, in US dollars for a million tokens.

    `model` is `provider/name`, a name without its provider, or `*`. The price overrides the `prices` extra, and
    `Agent(prices=...)` overrides both. Cached tokens cost as much as other input, unless they have a price.
    """
    price = {"input": input, "output": output, "cache_read": cache_read, "cache_write": cache_write}
    _process_prices.set(model, price)


def cost_of(charge: Charge) -> Decimal | None:
    """What one request cost, or None if the model's price is unknown.

    The charge's own price comes first, then `set_price`, then the `prices` extra.
    """
    if charge.cost is not None:
        return charge.cost
    price = charge.price or _process_prices.get(charge.model)
    if price is not None:
        return price.cost(charge.usage)
    provider, _, name = _normalize(charge.model).partition("/")
    if provider == "local":
        return Decimal(0)  # It runs in this process, so nobody sends a bill.
    if not name:
        return None  # Without a provider, a list price would be a guess.
    return _list_cost(provider, name, charge.usage)


def total_cost(charges: Iterable[Charge]) -> Decimal | None:
    """What the requests cost together, or None if a price that matters is unknown.

    A request without tokens, such as one that was refused before a fallback answered, needs no price. But if no
    request has tokens, the server may simply not report them, so an unknown price still gives None.
    """
    all_charges = list(charges)
    with_tokens = [charge for charge in all_charges if charge.usage.total_tokens]
    total = Decimal(0)
    for charge in with_tokens or all_charges:
        cost = cost_of(charge)
        if cost is None:
            return None
        total += cost
    return total


def _list_cost(provider: str, name: str, usage: Usage) -> Decimal | None:
    """The cost at the provider's list price, from the data that the `prices` extra ships."""
    genai_prices = _load_price_list()
    if genai_prices is None:
        return None
    tokens = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, usage.cache_read_tokens + usage.cache_write_tokens),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    if provider in ("google", "google-chat", "vertex"):
        name = name.rpartition("/")[2]  # Google also takes `models/NAME` and `google/NAME`.
    day = _BEFORE_REROUTING if provider == "vertex" and name.startswith("gemini-2.5") else None
    provider = _LISTED_PROVIDERS.get(provider, provider)
    try:
        calculation = genai_prices.calc_price(tokens, name, provider_id=provider, genai_request_timestamp=day)
    except LookupError:
        return None
    if calculation.model_price.input_mtok is None and not name.endswith(":free"):
        return None  # The list has the model but no price for its tokens, as for one that is billed by the page.
    cost: Decimal = calculation.total_price
    return cost


@functools.cache
def _load_price_list() -> ModuleType | None:
    """The `genai_prices` package, if it is installed. It takes 0.4 s to load, and works offline."""
    try:
        import genai_prices
    except ModuleNotFoundError:
        return None
    return genai_prices


def _normalize(model: str) -> str:
    provider, slash, name = model.lower().partition("/")
    return provider.strip() + slash + name.strip().rstrip("/")


def _parse_price(model: str, given: object) -> Price:
    amounts = parse_keys(f"prices[{model!r}]", given, _PRICE_KEYS)
    parsed = {}
    for key in ("input", "output", *amounts):
        parsed[key] = _parse_amount(f"The {key} price of {model!r}", amounts.get(key))
    return Price(**parsed)


def _parse_amount(what: str, given: object) -> Decimal:
    try:
        amount = Decimal(str(given))  # Through text, so that the float 0.1 is exactly 0.1.
    except InvalidOperation:
        raise OptionError(f"{what} must be a number, not {given!r}.") from None
    if not amount.is_finite() or amount < 0:
        raise ConfigError(f"{what} must be a number of at least 0, not {given!r}.")
    return amount
