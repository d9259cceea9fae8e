"""The HTML report: one file, with no script and nothing to fetch."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from legato._json import dumps, well_formed
from legato.evals.cases import FilePath
from legato.evals.comparison import Comparison
from legato.evals.results import CaseResult, Evaluation, Setup
from legato.evals.wording import count_of, format_score

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui }
body { max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
p { margin: .2rem 0; white-space: pre-wrap }
figure { display: inline-block; width: 20rem; margin: 1rem 2rem 0 0 }
rect { fill: #4472d8 }
text { fill: currentColor; font-size: 11px; text-anchor: middle }
table { border-collapse: collapse; width: 100% }
td, th { border-top: 1px solid #8885; padding: .4rem; text-align: left; vertical-align: top }
td div { white-space: pre-wrap; overflow-wrap: break-word; max-width: 20rem; max-height: 15rem; overflow: auto }
summary { margin: 1.5rem 0 .5rem; font-size: 1.2rem; font-weight: bold; cursor: pointer }
.failure { color: #d33; font-weight: bold }
</style>
"""
_CASE_COLUMNS = ("Case", "Input", "Expected", "Answer", "Scores", "Why")

# The histogram's geometry, in the units of its viewBox.
_BINS = 10
_BIN_WIDTH = 30
_MARGIN = 10
_BASELINE = 120
_TALLEST_BAR = 100


def write_report(
    path: FilePath,
    evaluation: Evaluation,
    *,
    threshold: float | None = None,
    comparison: Comparison | None = None,
    max_drop: float | None = None,
) -> None:
    """Write a page with a histogram for each scorer, the changes since a baseline, and every case."""
    title = _escape(f"Evaluation of {evaluation.agent}")
    failures = evaluation.failures(threshold)
    if comparison is not None:
        failures += comparison.failures(max_drop)
    parts = [_HEAD, f"<title>{title}</title><h1>{title}</h1>"]
    parts += [f'<p class="failure">{_escape(failure)}</p>' for failure in failures]
    parts += _paragraphs([f"Run on {_date(evaluation.started_at)}.", *evaluation.describe_runs()])
    parts += _setup_section("What was evaluated", evaluation.setup)
    parts += _figures(evaluation, threshold)
    if comparison is not None:
        parts += _comparison_section(comparison)
    parts += _case_sections(evaluation, threshold)
    Path(path).write_text("\n".join(parts) + "</html>\n", encoding="utf-8")


def _figures(evaluation: Evaluation, threshold: float | None) -> list[str]:
    figures = []
    for name, mean in evaluation.means.items():
        caption = f"<b>{_escape(name)}</b>: mean {format_score(mean, threshold)}"
        histogram = _histogram([case.scores[name] for case in evaluation.cases])
        figures.append(f"<figure><figcaption>{caption}</figcaption>{histogram}</figure>")
    return figures


def _comparison_section(comparison: Comparison) -> list[str]:
    heading = f"<h2>Since the baseline of {_date(comparison.baseline_started_at)}</h2>"
    parts = [heading, *_paragraphs(comparison.describe_differences())]
    parts += _setup_section("What the baseline evaluated", comparison.baseline_setup)
    rows = [
        (
            change.name,
            change.input,
            f"{change.scorer}: {format_score(change.before)} to {format_score(change.after)}",
            change.answer_before,
            change.answer_after,
        )
        for change in comparison.changes
    ]
    if rows:
        parts.append(_table(("Case", "Input", "Score", "Answer before", "Answer after"), rows))
    return parts


def _setup_section(title: str, setup: Setup) -> list[str]:
    lines = _paragraphs(setup.describe())
    return [f"<details><summary>{title}</summary>", *lines, "</details>"] if lines else []


def _date(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d at %H:%M} UTC"


def _case_sections(evaluation: Evaluation, threshold: float | None) -> list[str]:
    shortfalls = evaluation.shortfalls
    short_keys = {shortfall.case.key for shortfall in shortfalls}
    perfect = [case for case in evaluation.cases if case.key not in short_keys]
    parts = []
    if shortfalls:
        rows = [_case_row(shortfall.case, shortfall.reasons, threshold) for shortfall in shortfalls]
        parts.append(f"<h2>{count_of(len(rows), 'case')} fell short, the worst first</h2>")
        parts.append(_table(_CASE_COLUMNS, rows))
    if perfect:
        rows = [_case_row(case, _given_reasons(case), threshold) for case in perfect]
        summary = f"<summary>{count_of(len(rows), 'case')} with full marks</summary>"
        parts.append(f"<details>{summary}{_table(_CASE_COLUMNS, rows)}</details>")
    return parts


def _given_reasons(case: CaseResult) -> list[str]:
    return [f"{name}: {reason}" for name, reason in case.trials[0].reasons.items()]


def _case_row(case: CaseResult, reasons: Sequence[str], threshold: float | None) -> Sequence[object]:
    scores = [f"{name}: {format_score(score, threshold)}" for name, score in case.scores.items()]
    return case.name, case.input, case.expected, case.answer, "\n".join(scores), "\n".join(reasons)


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["<table><tr>" + "".join(f"<th>{column}</th>" for column in columns) + "</tr>"]
    for row in rows:
        cells = "".join(f'<td><div dir="auto">{_escape(cell)}</div></td>' for cell in row)
        lines.append(f"<tr>{cells}</tr>")
    return "\n".join(lines) + "</table>"


def _paragraphs(lines: Iterable[str]) -> list[str]:
    return [f"<p>{_escape(line)}</p>" for line in lines]


def _escape(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else dumps(value)
    return html.escape(well_formed(text))


def _histogram(scores: Sequence[float]) -> str:
    low = min(0.0, *scores)
    span = max(1.0, *scores) - low
    counts = [0] * _BINS
    for score in scores:
        index = int((score - low) / span * _BINS)
        counts[min(index, _BINS - 1)] += 1

    shapes = []
    for fraction in (0, 0.5, 1):
        x = _MARGIN + fraction * _BINS * _BIN_WIDTH
        shapes.append(f'<text x="{x:g}" y="{_BASELINE + 16}">{low + fraction * span:g}</text>')
    for index, count in enumerate(counts):
        left = _MARGIN + index * _BIN_WIDTH
        height = max(1, round(_TALLEST_BAR * count / max(counts)))
        top = _BASELINE - height
        shapes.append(f'<rect x="{left + 1}" y="{top}" width="{_BIN_WIDTH - 2}" height="{height}"/>')
        if count:
            shapes.append(f'<text x="{left + _BIN_WIDTH // 2}" y="{top - 4}">{count}</text>')
    return f'<svg viewBox="0 0 320 140" role="img" aria-label="Cases by score">{"".join(shapes)}</svg>'
