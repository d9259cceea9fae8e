"""A 95% confidence interval for the mean of paired differences."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

ROUNDING_ERROR = 1e-9
"""Scores that differ by less than this are equal."""

_Z = 1.959963984540054  # the 97.5th percentile of the normal distribution
_T_FOR_FEW_DEGREES = {1: 12.7062, 2: 4.3027, 3: 3.1824, 4: 2.7764}


def confidence_interval(differences: Sequence[float], scale: float = 1.0) -> tuple[float, float]:
    """The interval for one difference a case. `scale` is the width of the scores' range.

    Student's interval alone is too narrow for pass-or-fail scores: if no case of ten changed, it claims that none
    ever would. So the result spans both Student's interval and one that allows for changes that were not seen.
    """
    if len(differences) < 2:
        return -math.inf, math.inf
    student_low, student_high = _student_interval(differences)
    adjusted_low, adjusted_high = _adjusted_interval(differences, scale)
    return min(student_low, adjusted_low), max(student_high, adjusted_high)


def _student_interval(differences: Sequence[float]) -> tuple[float, float]:
    count = len(differences)
    mean = statistics.fmean(differences)
    variance = math.fsum((difference - mean) ** 2 for difference in differences) / (count - 1)
    margin = _t_percentile(count - 1) * math.sqrt(variance / count)
    return mean - margin, mean + margin


def _adjusted_interval(differences: Sequence[float], scale: float) -> tuple[float, float]:
    """The normal interval, after adding one imagined case that got better and one that got worse.

    Bonett and Price do this for paired proportions. Here the imagined cases weigh as much as the share of cases that
    did not change, so they vanish for continuous scores, which need no adjustment.
    """
    unchanged = [difference for difference in differences if abs(difference) < ROUNDING_ERROR]
    unchanged_share = len(unchanged) / len(differences)
    all_alike = max(differences) - min(differences) < ROUNDING_ERROR
    weight = 1.0 if all_alike else unchanged_share
    largest_change = max(abs(difference) for difference in differences)
    imagined_change = max(largest_change, unchanged_share * scale)

    count = len(differences) + 2 * weight
    mean = math.fsum(differences) / count
    squares = math.fsum(difference**2 for difference in differences) + 2 * weight * imagined_change**2
    variance = max(0.0, squares / count - mean**2)
    margin = _Z * math.sqrt(variance / count)
    return mean - margin, mean + margin


def _t_percentile(degrees: int) -> float:
    """The 97.5th percentile of Student's t. From 5 degrees of freedom on, this series is right to 0.1%."""
    if degrees in _T_FOR_FEW_DEGREES:
        return _T_FOR_FEW_DEGREES[degrees]
    first = (_Z**3 + _Z) / 4
    second = (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    third = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    return _Z + first / degrees + second / degrees**2 + third / degrees**3
