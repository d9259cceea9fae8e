"""What usage costs, at prices that the user gives. Legato ships none: they change too often."""

from __future__ import annotations

from collections.abc import Mapping

from legato._checks import check_number, check_type, parse_keys
from legato.errors import ConfigError
from legato.models.contract import Usage


class Prices:
    """By model name, or `*` for any: the price of a million `input`, `output`, `cache_read` and `cache_write` tokens.

    Cached tokens cost as much as other input unless they have a price.
    """

    def __init__(self, given: Mapping[str, Mapping[str, float]]) -> None:
        check_type("prices", given, Mapping, "a dict by model of {'input': ..., 'output': ...}")
        self._by_model = {}
        for model, price in given.items():
            read = parse_keys(f"prices[{model!r}]", price, ("input", "output", "cache_read", "cache_write"))
            for name in ("input", "output", *read):
                check_number(f"The {name} price of {model!r}", read.get(name), 0)
            self._by_model[model.strip().lower()] = read

    def cost(self, usage: Usage) -> float:
        """Raises `ConfigError` for a model without a price, since leaving it out would lift a cap unseen."""
        total = 0.0
        for model, spent in usage.by_model.items():
            names = (model.lower(), model.lower().partition("/")[2], "*")
            price = next((self._by_model[name] for name in names if name in self._by_model), None)
            if price is None:
                raise ConfigError(f"There is no price for {model!r}. Add it to the prices, or add '*'.")
            total += spent.input_tokens * price["input"] + spent.output_tokens * price["output"]
            total += spent.cache_read_tokens * (price.get("cache_read", price["input"]) - price["input"])
            total += spent.cache_write_tokens * (price.get("cache_write", price["input"]) - price["input"])
        return total / 1e6
