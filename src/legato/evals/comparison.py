"""Whether an evaluation is better than an earlier one, case by case."""

from __future__ import annotations

import math
import statistics
from collections.abc import Collection, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from legato._checks import check_number
from legato._json import to_data
from legato.errors import ConfigError
from legato.evals.cases import FilePath
from legato.evals.interval import ROUNDING_ERROR, confidence_interval
from legato.evals.results import MAX_LISTED, CaseResult, Evaluation, Setup, Spending
from legato.evals.wording import count_of, format_cost, format_score, shorten


class Difference(Struct, frozen=True, kw_only=True):
    """How one scorer's mean changed, over the cases that both evaluations have."""

    before: float
    after: float
    difference: float
    """`after` less `before`."""
    low: float
    """The lower end of the difference's 95% confidence interval. With only one case, it is infinite."""
    high: float
    verdict: Literal["better", "worse", "unclear"]
    """`unclear` means that the interval includes zero."""

    def __str__(self) -> str:
        interval = "too few cases for an interval"
        if math.isfinite(self.low):
            interval = f"95% interval {self.low:+.3f} to {self.high:+.3f}"
        verdict = "no clear difference" if self.verdict == "unclear" else self.verdict
        return f"{self.before:.3f} to {self.after:.3f}, {self.difference:+.3f} ({interval}): {verdict}"


class Change(Struct, frozen=True, kw_only=True):
    """A case on which one scorer's score changed."""

    key: str
    """The case's `key`, in both evaluations."""
    name: str
    input: str
    scorer: str
    before: float
    after: float
    answer_before: str
    answer_after: str

    def __str__(self) -> str:
        scores = f"{format_score(self.before)} to {format_score(self.after)}"
        return f"{self.name}, {shorten(self.input)!r}: {self.scorer} {scores}"


class RunAverages(Struct, frozen=True, kw_only=True):
    """What one run took on average, without its judges."""

    tokens: float
    cost: Decimal | None
    seconds: float


class Comparison(Struct, frozen=True, kw_only=True):
    """The result of `compare`. `str()` gives a summary."""

    baseline_started_at: datetime
    baseline_setup: Setup
    paired_cases: int
    """How many cases both evaluations have. Only these are compared."""
    new_cases: int
    removed_cases: int
    differences: dict[str, Difference]
    """By scorer, for the scorers that both evaluations have."""
    unpaired_scorers: list[str]
    changes: list[Change]
    """The largest drop comes first."""
    before: RunAverages
    after: RunAverages

    def failures(self, max_drop: float | None = None) -> list[str]:
        """Why the comparison fails, or an empty list.

        A scorer fails if it is clearly worse. With `max_drop`, it fails instead if its mean fell by more than that.
        """
        if max_drop is not None:
            check_number("max_drop", max_drop, 0)
        found = []
        for name, difference in self.differences.items():
            if max_drop is None and difference.verdict == "worse":
                found.append(f"Worse than the baseline: {name}, {difference}.")
            elif max_drop is not None and -difference.difference > max_drop + ROUNDING_ERROR:
                found.append(f"More than {max_drop:g} under the baseline: {name}, {difference}.")
        return found

    def assert_not_worse(self, max_drop: float | None = None) -> None:
        """Raise `AssertionError`, with the cases that changed, if there are `failures`."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        failures = self.failures(max_drop)
        if failures:
            raise AssertionError("\n".join([*failures, *self._describe_changes()]))

    def describe_differences(self) -> list[str]:
        """Sentences on what was compared, and on how the scores, cost and time changed."""
        lines = [f"Compared with the baseline on {count_of(self.paired_cases, 'case')}."]
        if self.new_cases or self.removed_cases:
            lines.append(
                f"Not compared: {self.new_cases:,} new or edited, {self.removed_cases:,} only in the baseline."
            )
        if self.unpaired_scorers:
            lines.append(f"Scorers that only one side has: {', '.join(self.unpaired_scorers)}.")
        lines += [f"{name}: {difference}." for name, difference in self.differences.items()]
        before, after = self.before, self.after
        lines.append(
            f"A run's cost: {format_cost(before.cost)} to {format_cost(after.cost)}. "
            f"Tokens: {before.tokens:,.0f} to {after.tokens:,.0f}. "
            f"Time: {before.seconds:.2f} s to {after.seconds:.2f} s."
        )
        return lines

    def __str__(self) -> str:
        return "\n".join([*self.describe_differences(), *self._describe_changes()])

    def to_dict(self) -> dict[str, Any]:
        """The comparison as JSON data. An infinite end of an interval is None."""
        data: dict[str, Any] = to_data(self)
        for difference in data["differences"].values():
            if not math.isfinite(difference["low"]):
                difference.update(low=None, high=None)
        return data

    def _describe_changes(self) -> list[str]:
        lines = [str(change) for change in self.changes[:MAX_LISTED]]
        if len(self.changes) > MAX_LISTED:
            lines.append(f"And {count_of(len(self.changes) - MAX_LISTED, 'more change')}.")
        return lines


def compare(evaluation: Evaluation, baseline: Evaluation | FilePath) -> Comparison:
    """Compare an evaluation with an earlier one, or with its saved file, on the cases and scorers that both have."""
    if not isinstance(baseline, Evaluation):
        baseline = Evaluation.load(baseline)
    check_comparable(baseline, keys=[case.key for case in evaluation.cases], scorers=evaluation.scorers)
    baseline_cases = {case.key: case for case in baseline.cases}
    after = [case for case in evaluation.cases if case.key in baseline_cases]
    before = [baseline_cases[case.key] for case in after]
    scorers = [name for name in evaluation.scorers if name in baseline.scorers]
    return Comparison(
        baseline_started_at=baseline.started_at,
        baseline_setup=baseline.setup,
        paired_cases=len(after),
        new_cases=len(evaluation.cases) - len(after),
        removed_cases=len(baseline.cases) - len(before),
        differences={name: _difference(name, before, after) for name in scorers},
        unpaired_scorers=sorted(set(evaluation.scorers) ^ set(baseline.scorers)),
        changes=_changes(scorers, before, after),
        before=_averages(before),
        after=_averages(after),
    )


def check_comparable(baseline: Evaluation, *, keys: Collection[str], scorers: Collection[str]) -> None:
    """Refuse a baseline that shares no case or no scorer, since a comparison of nothing would always pass."""
    if {case.key for case in baseline.cases}.isdisjoint(keys):
        raise ConfigError(
            "The baseline has none of these cases. Cases are paired by input, expected answer and request context."
        )
    if set(baseline.scorers).isdisjoint(scorers):
        raise ConfigError(f"The baseline has none of these scorers. It has: {', '.join(baseline.scorers)}.")


def _difference(scorer: str, before: Sequence[CaseResult], after: Sequence[CaseResult]) -> Difference:
    """A case counts once, with the mean of its trials, because the repeats of a case are not independent evidence."""
    old_scores = [case.scores[scorer] for case in before]
    new_scores = [case.scores[scorer] for case in after]
    differences = [new - old for old, new in zip(old_scores, new_scores, strict=True)]
    scale = max(1.0, *old_scores, *new_scores) - min(0.0, *old_scores, *new_scores)
    low, high = confidence_interval(differences, scale)
    if scale == 1 and math.isfinite(low):  # Scores from 0 to 1 cannot differ by more than 1.
        low, high = max(low, -1.0), min(high, 1.0)

    verdict: Literal["better", "worse", "unclear"] = "unclear"
    if low > 0:
        verdict = "better"
    elif high < 0:
        verdict = "worse"
    return Difference(
        before=statistics.fmean(old_scores),
        after=statistics.fmean(new_scores),
        difference=statistics.fmean(differences),
        low=low,
        high=high,
        verdict=verdict,
    )


def _changes(scorers: Sequence[str], before: Sequence[CaseResult], after: Sequence[CaseResult]) -> list[Change]:
    changes = []
    for old_case, case in zip(before, after, strict=True):
        old_scores, new_scores = old_case.scores, case.scores
        for scorer in scorers:
            old, new = old_scores[scorer], new_scores[scorer]
            if abs(new - old) > ROUNDING_ERROR:
                change = Change(
                    key=case.key,
                    name=case.name,
                    input=case.input,
                    scorer=scorer,
                    before=old,
                    after=new,
                    answer_before=old_case.answer,
                    answer_after=case.answer,
                )
                changes.append(change)
    return sorted(changes, key=lambda change: change.after - change.before)


def _averages(cases: Sequence[CaseResult]) -> RunAverages:
    trials = [trial for case in cases for trial in case.trials]
    total = sum((trial.spending for trial in trials), Spending())
    return RunAverages(
        tokens=total.tokens / len(trials),
        cost=None if total.cost is None else total.cost / len(trials),
        seconds=statistics.fmean(trial.seconds for trial in trials),
    )
