"""The HTML report of `legato eval`: one file, with no script and nothing to fetch."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from legato._json import dumps, well_formed
from legato.messages import Message

_BINS, _WORST = 10, 20
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 15px/1.5 system-ui }}
body {{ max-width: 70rem; margin: 2rem auto; padding: 0 1rem }}
figure {{ display: inline-block; width: 20rem; margin: 0 2rem 1rem 0 }}
rect {{ fill: #4472d8 }} text {{ fill: currentColor; font-size: 11px; text-anchor: middle }}
table {{ border-collapse: collapse; width: 100% }} .low {{ color: #d33 }}
td, th {{ border-top: 1px solid #8885; padding: .4rem; text-align: left; vertical-align: top }}
td div {{ white-space: pre-wrap; overflow-wrap: break-word; max-width: 20rem; max-height: 15rem; overflow: auto }}
</style>
<h1>{title}</h1><p>{summary}</p>{plots}
<h2>The worst cases</h2>
<table><tr><th>Line<th>Input<th>Expected<th>Answer<th>Scores<th>Why</tr>{rows}</table></html>
"""


@dataclass
class Case:
    """One row of an eval file, and what came of it."""

    line: int
    messages: list[Message]
    expected: Any
    answer: str = ""
    tokens: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    reasons: dict[str, str | None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def mean_scores(cases: Sequence[Case]) -> dict[str, float]:
    """Each scorer's mean."""
    return {name: sum(case.scores[name] for case in cases) / len(cases) for name in cases[0].scores}


def under(threshold: float | None, cases: Sequence[Case]) -> list[str]:
    """The scorers whose mean is under the threshold, by more than a rounding error."""
    return [name for name, mean in mean_scores(cases).items() if threshold is not None and mean < threshold - 1e-9]


def write_report(path: Path, agent_name: str, cases: Sequence[Case], threshold: float | None) -> None:
    """Write a histogram for each scorer, and the cases with the lowest scores."""
    low = under(threshold, cases)
    plots = [
        f"<figure><figcaption class={'low' if name in low else 'fine'}>"
        f"<b>{_text(name)}</b>: mean {mean:.2f}</figcaption>{_histogram([c.scores[name] for c in cases])}</figure>"
        for name, mean in mean_scores(cases).items()
    ]
    failed, tokens = sum(bool(case.problems) for case in cases), sum(case.tokens for case in cases)
    verdict = "" if threshold is None else f" Under the threshold of {threshold:g}: {', '.join(low) or 'no scorer'}."
    page = _PAGE.format(
        title=_text(f"Evaluation of {agent_name}"),
        summary=f"{len(cases):,} cases, {failed:,} with errors, {tokens:,} tokens.{_text(verdict)}",
        plots="".join(plots),
        rows="".join(map(_row, _worst(cases))),
    )
    path.write_text(page, "utf-8")


def _worst(cases: Sequence[Case]) -> list[Case]:
    """Each scorer weighs the same, whatever its scale."""
    scales = {name: max(1, *(abs(case.scores[name]) for case in cases)) for name in cases[0].scores}
    return sorted(cases, key=lambda case: sum(score / scales[name] for name, score in case.scores.items()))[:_WORST]


def _text(value: object) -> str:
    return "" if value is None else html.escape(well_formed(value if isinstance(value, str) else dumps(value)))


def _row(case: Case) -> str:
    scores = "\n".join(f"{name}: {score:.2f}" for name, score in case.scores.items())
    why = "\n".join([*case.problems, *(f"{name}: {reason}" for name, reason in case.reasons.items() if reason)])
    cells = case.line, "\n".join(message.text for message in case.messages), case.expected, case.answer, scores, why
    return f"<tr>{''.join(f'<td><div dir=auto>{_text(cell)}</div></td>' for cell in cells)}</tr>"


def _histogram(scores: Sequence[float]) -> str:
    low, high = min(0, *scores), max(1, *scores)
    counts = [0] * _BINS
    for score in scores:
        counts[min(_BINS - 1, int((score - low) / (high - low) * _BINS))] += 1
    shapes = [f'<text x="{10 + 150 * n}" y="136">{low + (high - low) * n / 2:g}</text>' for n in range(3)]
    for index, count in enumerate(counts):
        left, height = 11 + 30 * index, max(1, round(100 * count / max(counts)))
        shapes.append(f'<rect x="{left}" y="{120 - height}" width="28" height="{height}"/>')
        shapes.append(f'<text x="{left + 14}" y="{116 - height}">{count or ""}</text>')
    return f'<svg viewBox="0 0 320 140" role="img" aria-label="Cases by score">{"".join(shapes)}</svg>'
