"""What a run has spent, and the caps on that."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence

from msgspec.structs import replace

from legato.loop.contracts.caps import PlannedRequest
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import Tripwire
from legato.models import Usage
from legato.models.prices import Charge

Cap = Callable[[PlannedRequest], Awaitable[object]]
"""Is asked before a request, and raises to refuse it."""


class Ledger:
    """The requests that a run, a tool call or a step has caused.

    Ledgers form a tree. A request counts in every ledger above its own, and has to pass the caps of all of them.
    """

    def __init__(
        self, above: Ledger | None = None, charges: list[Charge] | None = None, *, is_background: bool = False
    ) -> None:
        """`charges` is the list to count in. Background work is under the caps above it, but is not in their usage."""
        self.charges: list[Charge] = [] if charges is None else charges
        self.background_charges: list[Charge] = []
        self.earlier_charges: list[Charge] = []
        """The requests of the paused runs that this run continues. They are not part of its `usage`."""
        self.caps: Sequence[Cap] = ()
        self.refusal: Tripwire | None = None
        """Set if a cap has refused a request of this ledger's own run."""
        self.above = above
        self.is_background = is_background

    def add(self, charge: Charge) -> None:
        """Count one request."""
        ledger: Ledger | None = self
        is_from_background = False
        while ledger:
            charges = ledger.background_charges if is_from_background else ledger.charges
            charges.append(charge)
            is_from_background = is_from_background or ledger.is_background
            ledger = ledger.above

    def caps_in_force(self) -> Sequence[Cap]:
        """The caps that a request has to pass, the nearest first."""
        caps: list[Cap] = []
        ledger: Ledger | None = self
        while ledger:
            caps += ledger.caps
            ledger = ledger.above
        return caps

    async def pass_caps(self, caps: Sequence[Cap], request: PlannedRequest) -> None:
        """Ask each of `caps_in_force` about a request. Raises `Trip` if one of them refuses it."""
        try:
            for cap in caps:
                await cap(request)
        except Trip as trip:
            self.refusal = trip.tripwire
            raise

    @property
    def usage(self) -> Usage:
        """The sum of the charges."""
        return usage_of(self.charges)


def usage_of(charges: Iterable[Charge]) -> Usage:
    """The sum of some charges, in all and by model."""
    by_model: dict[str, Usage] = {}
    for charge in charges:
        spent = by_model.get(charge.model)
        by_model[charge.model] = charge.usage if spent is None else spent + charge.usage
    total = None
    for spent in by_model.values():
        total = spent if total is None else total + spent
    return replace(total or Usage(), by_model=by_model)
