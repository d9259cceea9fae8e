"""What an evaluation gives, and the JSON file that keeps it."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from legato._checks import check_number
from legato._json import dumps, loads, to_data
from legato.errors import ConfigError
from legato.evals.cases import FilePath
from legato.evals.interval import ROUNDING_ERROR
from legato.evals.replay import RecordedCall
from legato.evals.wording import count_of, format_cost, format_score, shorten

FORMAT = "legato-evaluation"
VERSION = 1
MAX_LISTED = 20
"""The most cases or warnings that a summary lists. The report and the JSON have all of them."""


class Spending(Struct, frozen=True):
    """Tokens, and their cost in US dollars. The cost is None if a price is unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal | None = Decimal(0)

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Spending) -> Spending:
        cost = None
        if self.cost is not None and other.cost is not None:
            cost = self.cost + other.cost
        return Spending(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens, cost)


class Setup(Struct, frozen=True, kw_only=True):
    """What was evaluated. A workflow and a function have none of this."""

    instructions: str | None = None
    models: list[str] = []
    """The model, and then its fallbacks."""
    model_settings: dict[str, Any] = {}

    def describe(self) -> list[str]:
        """A sentence for each part that is known."""
        parts = {
            "Models": ", ".join(self.models),
            "Model settings": dumps(self.model_settings) if self.model_settings else "",
            "Instructions": self.instructions,
        }
        return [f"{name}: {text}" for name, text in parts.items() if text]


class Trial(Struct, frozen=True, kw_only=True):
    """One run of a case, and its scores."""

    scores: dict[str, float]
    """By scorer. A run without a whole answer, and a scorer that raised, give 0."""
    reasons: dict[str, str] = {}
    """By scorer, for the scorers that gave a reason."""
    errors: list[str] = []
    """Why the run gave no whole answer, or why a scorer gave no score."""
    answer: str = ""
    finish_reason: str = "stop"
    model: str | None = None
    """The model that wrote the last reply."""
    warnings: list[str] = []
    unrecorded_calls: list[RecordedCall] = []
    """In a replay: the calls that the case has no result for. They were not run."""
    run_id: str | None = None
    seconds: float = 0.0
    """How long the run took, without its scorers."""
    spending: Spending = Spending()
    """What the run spent, also if it failed."""
    judge_spending: Spending = Spending()
    """What the scorers' judges spent."""


class CaseResult(Struct, frozen=True, kw_only=True):
    """A case, and each time that it was run."""

    key: str
    """Finds the same case in another evaluation."""
    place: str
    id: str | None = None
    input: str
    """The text of the case's messages."""
    expected: Any = None
    metadata: dict[str, Any] = {}
    trials: list[Trial]

    @property
    def name(self) -> str:
        """Where the case is, and its id if it has one."""
        place = self.place.capitalize()
        return place if self.id is None else f"{place} ({self.id})"

    @property
    def scores(self) -> dict[str, float]:
        """Each scorer's mean over the trials."""
        return {name: statistics.fmean(trial.scores[name] for trial in self.trials) for name in self.trials[0].scores}

    @property
    def answer(self) -> str:
        """The trials' answers, each once."""
        answers = [trial.answer for trial in self.trials]
        if len(set(answers)) == 1:
            return answers[0]
        return "\n".join(f"Run {number}: {answer}" for number, answer in enumerate(answers, 1))

    @property
    def errors(self) -> list[str]:
        """The trials' errors, each once."""
        return _unique(error for trial in self.trials for error in trial.errors)


class Shortfall(Struct, frozen=True):
    """A case that had an error or did not get full marks, and why."""

    case: CaseResult
    reasons: list[str]


class Evaluation(Struct, frozen=True, kw_only=True):
    """The results of `evaluate`. `str()` gives a summary."""

    agent: str
    """The name of the agent, the workflow or the function."""
    setup: Setup = Setup()
    started_at: datetime
    seconds: float
    """How long the whole evaluation took."""
    scorers: list[str]
    cases: list[CaseResult]

    @property
    def trials(self) -> list[Trial]:
        """Every run of every case."""
        return [trial for case in self.cases for trial in case.trials]

    @property
    def means(self) -> dict[str, float]:
        """Each scorer's mean over the cases."""
        by_case = [case.scores for case in self.cases]
        return {name: statistics.fmean(scores[name] for scores in by_case) for name in self.scorers}

    @property
    def spending(self) -> Spending:
        """What the agent's runs spent, failed runs included."""
        return sum((trial.spending for trial in self.trials), Spending())

    @property
    def judge_spending(self) -> Spending:
        """What the scorers' judges spent."""
        return sum((trial.judge_spending for trial in self.trials), Spending())

    @property
    def cost(self) -> Decimal | None:
        """What the runs and the judges cost together, in US dollars, or None if a price is unknown."""
        return (self.spending + self.judge_spending).cost

    @property
    def shortfalls(self) -> list[Shortfall]:
        """The cases that had an error or did not get full marks, the worst first.

        Full marks are 1, or a scorer's highest score if that is more. Each scorer weighs the same, whatever its scale.
        """
        trials = self.trials
        full_marks = {name: max(1.0, *(trial.scores[name] for trial in trials)) for name in self.scorers}

        def share_of_full_marks(shortfall: Shortfall) -> float:
            return sum(score / full_marks[name] for name, score in shortfall.case.scores.items())

        found = []
        for case in self.cases:
            reasons = _unique(reason for trial in case.trials for reason in _explain(trial, full_marks))
            if reasons:
                found.append(Shortfall(case, reasons))
        return sorted(found, key=share_of_full_marks)

    def failures(self, threshold: float | None = None) -> list[str]:
        """Why the evaluation fails, or an empty list.

        With a threshold, each scorer's mean must reach the threshold. Without one, no case may have an error.
        """
        if threshold is None:
            failed = [case for case in self.cases if case.errors]
            return [f"{count_of(len(failed), 'case')} had an error."] if failed else []
        check_number("threshold", threshold, -math.inf)
        return [
            f"Under the threshold of {threshold:g}: {name}, with a mean of {format_score(mean, threshold)}."
            for name, mean in self.means.items()
            if mean < threshold - ROUNDING_ERROR
        ]

    def assert_passed(self, threshold: float = 1.0) -> None:
        """Raise `AssertionError`, with the worst cases and their reasons, if a scorer's mean is under the threshold."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        failures = self.failures(threshold)
        if failures:
            raise AssertionError("\n".join([*failures, *self.describe_shortfalls()]))

    def describe_runs(self) -> list[str]:
        """Sentences on the runs' errors, cost, time, models and warnings."""
        trials = self.trials
        with_errors = [case for case in self.cases if case.errors]
        median_seconds = statistics.median(trial.seconds for trial in trials)
        lines = [
            f"{count_of(len(self.cases), 'case')} in {count_of(len(trials), 'run')}, {len(with_errors):,} with errors.",
            f"Runs: {self.spending.tokens:,} tokens, cost {format_cost(self.spending.cost)}, "
            f"median time {median_seconds:.2f} s.",
        ]
        if self.judge_spending.tokens:
            lines.append(
                f"Judges: {self.judge_spending.tokens:,} tokens, cost {format_cost(self.judge_spending.cost)}."
            )
        for model, count in Counter(trial.model for trial in trials if trial.model).most_common():
            lines.append(f"Answered by {model} in {count_of(count, 'run')}.")
        warnings = Counter(warning for trial in trials for warning in set(trial.warnings))
        for warning, count in sorted(warnings.items(), key=lambda item: (-item[1], item[0]))[:MAX_LISTED]:
            lines.append(f"Warning in {count_of(count, 'run')}: {warning}")
        if len(warnings) > MAX_LISTED:
            lines.append(f"There are {count_of(len(warnings) - MAX_LISTED, 'more warning')}.")
        return lines

    def describe_shortfalls(self) -> list[str]:
        """A line for each of the worst cases."""
        shortfalls = self.shortfalls
        lines = []
        for shortfall in shortfalls[:MAX_LISTED]:
            case = shortfall.case
            lines.append(f"{case.name}, {shorten(case.input)!r}: {shorten(' '.join(shortfall.reasons), 300)}")
        if len(shortfalls) > MAX_LISTED:
            lines.append(f"And {count_of(len(shortfalls) - MAX_LISTED, 'more case')}.")
        return lines

    def __str__(self) -> str:
        means = [f"{name}: {format_score(mean)}" for name, mean in self.means.items()]
        return "\n".join([*means, *self.describe_runs()])

    def to_dict(self) -> dict[str, Any]:
        """The evaluation as versioned JSON data. `summary` is for other programs, and `load` does not need it."""
        summary = {
            "means": self.means,
            "cases": len(self.cases),
            "cases_with_errors": len([case for case in self.cases if case.errors]),
            "spending": self.spending,
            "judge_spending": self.judge_spending,
        }
        return {"format": FORMAT, "version": VERSION, "summary": to_data(summary), **to_data(self)}

    def save(self, path: FilePath) -> None:
        """Write the evaluation as JSON, to be a later evaluation's baseline."""
        Path(path).write_text(dumps(self.to_dict()) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: FilePath) -> Evaluation:
        """Read what `save` or `legato eval --json` wrote."""
        return cls.parse(Path(path).read_bytes(), str(path))

    @classmethod
    def parse(cls, saved: str | bytes, path: str = "This") -> Evaluation:
        """`load`, for the contents of a file. Errors call it `path`."""
        try:
            data = loads(saved if isinstance(saved, str) else saved.decode("utf-8-sig"))
        except ValueError as error:
            raise ConfigError(f"{path} is not an evaluation: it is not JSON in UTF-8 ({error}).") from None
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise ConfigError(f"{path} is not an evaluation. Write one with: legato eval ... --json FILE")
        if data.get("version") != VERSION:
            raise ConfigError(f"{path} has version {data.get('version')!r} of the format. Use a newer Legato.")
        try:
            return msgspec.convert(data, cls)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:  # The second is for a key with half a surrogate.
            raise ConfigError(f"{path} is damaged: {error}.") from None

    def __post_init__(self) -> None:
        if not self.cases or not self.scorers:
            raise ValueError("an evaluation needs cases and scorers")
        for case in self.cases:
            if not case.trials or any(trial.scores.keys() != set(self.scorers) for trial in case.trials):
                raise ValueError(f"{case.place} lacks a score")


def _explain(trial: Trial, full_marks: dict[str, float]) -> list[str]:
    """The trial's errors, and the reason for each score under full marks."""
    lines = list(trial.errors)
    for name, score in trial.scores.items():
        if score >= full_marks[name] - ROUNDING_ERROR:
            continue
        if name in trial.reasons:
            lines.append(f"{name}: {trial.reasons[name]}")
        elif not trial.errors:
            lines.append(f"{name}: The score is {format_score(score, full_marks[name])} of {full_marks[name]:g}.")
    return lines


def _unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
