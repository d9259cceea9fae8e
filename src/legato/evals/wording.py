"""Numbers and names as reports show them."""

from __future__ import annotations

from decimal import Decimal


def format_score(score: float, threshold: float | None = None) -> str:
    """Three decimals, or as many more as show on which side of the threshold the score is."""
    decimals = 3
    if threshold is not None:
        while decimals < 10 and (round(score, decimals) < threshold) != (round(score, 10) < threshold):
            decimals += 1
    return f"{score:.{decimals}f}"


def format_cost(cost: Decimal | None) -> str:
    """Dollars, with at least three digits that matter. A small cost never reads as zero."""
    if cost is None:
        return "unknown"
    decimals = max(2, 2 - cost.adjusted()) if cost else 2
    return f"${cost:,.{decimals}f}"


def count_of(count: int, noun: str) -> str:
    """`1 case`, or `2 cases`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shorten(text: str, width: int = 60) -> str:
    """The text on one line. An ellipsis marks a cut."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."
