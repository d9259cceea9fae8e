"""`legato eval`."""

from __future__ import annotations

import copy
import inspect
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from legato import Agent, Result, parse_messages
from legato._checks import as_list
from legato._tasks import for_each, run_sync
from legato.agent.scoring import parse_scorers
from legato.cli.report import Case, mean_scores, under, write_report
from legato.cli.rows import read_rows
from legato.cli.target import load, load_agent
from legato.cli.terminal import ending, note, printable, progress
from legato.errors import ConfigError, LegatoError, MessageError


@click.command("eval")
@click.argument("target", metavar="MODULE:AGENT")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--scorer", "-s", "named", multiple=True, metavar="MODULE:SCORER", help="A scorer, or a list of them.")
@click.option("--threshold", type=float, help="Fail if any scorer's mean is under this.")
@click.option("--concurrency", type=click.IntRange(1), default=4, show_default=True, help="Cases at once.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML report here.")
def evaluate(
    target: str, file: Path, named: Sequence[str], threshold: float | None, concurrency: int, report: Path | None
) -> None:
    """Run an agent on each case of a JSON Lines or CSV file, and score it.

    A case has an `input`, and may have an `expected`. The scorers are those named, or else the agent's, or else a check
    that the answer includes `expected`. A case whose run raises scores 0.
    """
    from legato.scorers import checks

    if threshold is not None and math.isnan(threshold):
        raise ConfigError("--threshold must be a number.")
    agent, cases = copy.copy(load_agent(target)), _read_cases(file)
    entries = parse_scorers([each for name in named for each in as_list(load(name))]) or agent._scorers
    agent._scorers = []
    if not entries and (bare := next((case for case in cases if case.expected is None), None)):
        raise ConfigError(f"{file}, line {bare.line}: it has no 'expected', and no scorer is named. Pass --scorer.")
    if report and not report.parent.is_dir():
        raise ConfigError(f"There is no folder {report.parent} for the report.")
    if report and report.exists() and report.samefile(file):
        raise ConfigError(f"The report would overwrite the cases in {file}. Give it another name.")
    scorers: dict[str, Any] = {}
    for scorer in [entry.scorer for entry in entries] or [checks.includes()]:
        name = getattr(scorer, "id", type(scorer).__name__)
        scorers[f"{name} ({len(scorers) + 1})" if name in scorers else name] = scorer
    with progress("Evaluating", len(cases)) as advance:

        async def run(case: Case) -> None:
            await _run_case(agent, scorers, case)
            advance()

        run_sync(for_each(cases, run, min(concurrency, len(cases))))
    _print_table(cases)
    if report:
        write_report(report, agent.name, cases, threshold)
        note(f"The report is in {report}.")
    for case in cases:
        for problem in case.problems:
            note(f"Line {case.line}: {problem}", "red")
    if low := under(threshold, cases):
        note(f"Under the threshold of {threshold:g}: {', '.join(low)}.", "red")
    sys.exit(bool(low) or (threshold is None and any(case.problems for case in cases)))


def _read_cases(file: Path) -> list[Case]:
    cases: list[Case] = []
    for line, fields, problem in read_rows(file):
        try:
            if problem:
                raise MessageError(f"{problem}.")
            if fields.get("input") is None:
                others = ", ".join(repr(name) for name in fields if name != "input") or "nothing"
                raise MessageError(f"it has no input; it has {others}.")
            given, expected = fields["input"], fields.get("expected")
            # A blank is no expectation: every answer would include it.
            expected = None if isinstance(expected, str) and not expected.strip() else expected
            cases.append(Case(line, parse_messages(str(given) if type(given) in (int, float) else given), expected))
        except MessageError as error:
            raise ConfigError(f"{file}, line {line}: {error}") from None
    if not cases:
        raise ConfigError(f"{file} has no cases.")
    return cases


async def _run_case(agent: Agent, scorers: dict[str, Any], case: Case) -> None:
    case.scores = dict.fromkeys(scorers, 0.0)
    try:
        result = await agent.generate(case.messages)
    except Exception as error:
        if isinstance(error, ConfigError) and not isinstance(error, MessageError):
            raise  # such as a missing key, which would fail every case alike
        case.problems.append(_described(error))
        return
    case.answer, case.tokens = result.text, result.usage.total_tokens
    if result.finish_reason != "stop":
        case.problems.append(ending(result))
    for name, scorer in scorers.items():
        try:
            case.scores[name], case.reasons[name] = await _score(scorer, case, result)
        except Exception as error:
            case.problems.append(_described(error))


async def _score(scorer: Any, case: Case, result: Result[Any]) -> tuple[float, str | None]:
    """An agent's scorer may be any object with a `run`, which need not take a ground truth or give a `Score`."""
    taken = inspect.signature(scorer.run).parameters.values()
    wants_truth = any(each.name == "ground_truth" or each.kind is each.VAR_KEYWORD for each in taken)
    truth = {"ground_truth": case.expected} if wants_truth else {}
    verdict = await scorer.run(input=case.messages, output=result, **truth)
    if not math.isfinite(score := float(getattr(verdict, "score", verdict))):
        raise ValueError(f"{score} is not a score")
    return score, getattr(verdict, "reason", None)


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, LegatoError) else f"{type(error).__name__}: {error}"


def _print_table(cases: Sequence[Case]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table("Scorer", "Mean", "Lowest", "Highest", caption=f"{len(cases)} cases")
    for name, mean in mean_scores(cases).items():
        scores = [case.scores[name] for case in cases]
        table.add_row(printable(name), *(f"{number:.2f}" for number in (mean, min(scores), max(scores))))
    Console(markup=False, emoji=False).print(table)
