"""What the caps on cost share."""

from __future__ import annotations

from decimal import Decimal

from legato._checks import check_number
from legato.errors import ConfigError


def parse_max_cost(given: float | Decimal) -> Decimal:
    """A cap in US dollars."""
    check_number("max_cost", float(given) if isinstance(given, Decimal) else given, 0)
    return Decimal(str(given))


def no_price_error(model: str) -> ConfigError:
    """The error for a model whose cost a cap cannot count."""
    return ConfigError(
        f"There is no price for {model!r}. "
        "Call legato.models.set_price(), give the agent prices=, or install Legato's 'prices' extra."
    )
