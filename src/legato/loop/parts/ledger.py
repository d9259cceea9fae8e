"""What a run has spent."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from legato.models import Usage
from legato.models.prices import Charge


class Ledger:
    """Every request that a run caused. A request that is counted here is also counted by the runs above."""

    def __init__(self, pass_up: Callable[[Charge], None] | None) -> None:
        self.charges: list[Charge] = []
        self.earlier_charges: list[Charge] = []
        """The requests of the paused runs that this run continues. They are not part of its `usage`."""
        self._pass_up = pass_up

    def add(self, charge: Charge) -> None:
        """Count one request."""
        self.charges.append(charge)
        if self._pass_up:
            self._pass_up(charge)

    @property
    def usage(self) -> Usage:
        """The sum of the charges, in all and by model."""
        by_model: dict[str, Usage] = {}
        for charge in self.charges:
            spent = by_model.get(charge.model)
            by_model[charge.model] = charge.usage if spent is None else spent + charge.usage
        total = None
        for spent in by_model.values():
            total = spent if total is None else total + spent
        return replace(total or Usage(), by_model=by_model)
