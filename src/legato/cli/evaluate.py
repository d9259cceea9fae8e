"""`legato eval`."""

from __future__ import annotations

import json
import math
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from legato._checks import as_list
from legato._text import decode_text
from legato.cli.target import load, load_agent
from legato.cli.terminal import note, printable, prints_aside, progress
from legato.errors import ConfigError

if TYPE_CHECKING:  # The command imports these when it runs, so that the other commands start sooner.
    from legato.evals import Comparison, Evaluation
    from legato.evals.targets import OnApproval

_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_STANDARD_OUTPUT = Path("-")
# What reads as the name of a file, and not as a sentence.
_PATH = re.compile(
    r"""(?!.*://) (?:
        [\w.~:-]* [/\\] [\w./\\-]*                       # no spaces, and a folder
        | (?:\S+ | .*[/\\].*) \.[A-Za-z]\w{0,9}            # no spaces or a folder, and an extension
        | (?:\S+\ ){1,3} \S+ \.(?:md|txt|prompt)           # a few words, and the extension of a text
    )""",
    re.VERBOSE,
)


@click.command("eval")
@click.argument("target", metavar="MODULE:AGENT")
@click.argument("file", type=_EXISTING_FILE)
@click.option(
    "--scorer", "-s", "scorer_targets", multiple=True, metavar="MODULE:SCORER", help="A scorer, or a list of them."
)
@click.option("--model", "-m", metavar="PROVIDER/NAME", help="Use this model in place of the agent's.")
@click.option("--instructions", metavar="TEXT|FILE", help="Use these instructions in place of the agent's.")
@click.option(
    "--on-approval",
    type=click.Choice(["score", "approve", "deny"], case_sensitive=False),
    default="score",
    show_default=True,
    help="What to do where a run waits for a person: score it as it is, or answer and go on.",
)
@click.option("--no-replay", is_flag=True, help="Let the tools really run, also for cases with recorded calls.")
@click.option("--request-context", metavar="MODULE:FUNCTION", help="Gives each case its request context.")
@click.option("--repeat", type=click.IntRange(1), default=1, show_default=True, help="Runs of each case.")
@click.option("--concurrency", type=click.IntRange(1), default=4, show_default=True, help="Runs at once.")
@click.option("--threshold", type=float, help="Fail if any scorer's mean is under this.")
@click.option("--baseline", type=_EXISTING_FILE, help="Compare with an earlier --json, and fail if clearly worse.")
@click.option(
    "--max-drop",
    type=click.FloatRange(0),
    help="With --baseline, fail instead if any scorer's mean fell by more than this.",
)
@click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Write all results as JSON: to this file, or else to standard output.",
)
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML report here.")
def evaluate(
    *,
    target: str,
    file: Path,
    scorer_targets: Sequence[str],
    model: str | None,
    instructions: str | None,
    on_approval: OnApproval,
    no_replay: bool,
    request_context: str | None,
    repeat: int,
    concurrency: int,
    threshold: float | None,
    baseline: Path | None,
    max_drop: float | None,
    json_path: Path | None,
    report: Path | None,
) -> None:
    """Run an agent, a workflow or a function on each case of a JSON Lines, JSON, CSV or .xlsx file, and score it.

    A case has an `input` or `turns`, and may have an `expected`, an `id`, `files`, a `resource`, a `tenant` and a
    `request_context`. The scorers are those named, or else the agent's, or else a check that the answer includes
    `expected`. A run that fails scores 0.
    """
    from legato import evals
    from legato.evals.cases import case_keys
    from legato.evals.comparison import check_comparable
    from legato.evals.running import choose_scorers
    from legato.evals.targets import target_for

    # Whatever can be refused is refused before the first run costs money.
    _check_limits(threshold=threshold, max_drop=max_drop, has_baseline=baseline is not None)
    _check_outputs({"the JSON": json_path, "the report": report}, inputs={"the cases": file, "the baseline": baseline})
    with prints_aside():
        agent = load(target)
        if isinstance(agent, list | tuple | dict):
            agent = load_agent(target)
        cases = evals.read_cases(file)
        named_scorers = [scorer for name in scorer_targets for scorer in as_list(load(name))]
    scorers = choose_scorers(target_for(agent, model=None, instructions=None), named_scorers, cases)
    earlier = None
    if baseline is not None:
        earlier = evals.Evaluation.load(baseline)
        check_comparable(earlier, keys=case_keys(cases), scorers=scorers)
    if instructions is not None:
        instructions = _read_instructions(instructions)

    with prints_aside(), progress("Evaluating", len(cases) * repeat) as advance:
        evaluation = evals.evaluate_sync(
            agent,
            cases,
            scorers=scorers,
            model=model,
            instructions=instructions,
            on_approval=on_approval,
            replay=not no_replay,
            request_context=load(request_context) if request_context else None,
            repeat=repeat,
            concurrency=concurrency,
            on_trial=lambda _: advance(),
        )
    failures = evaluation.failures(threshold)
    comparison = None
    if earlier is not None:
        comparison = evals.compare(evaluation, earlier)
        failures += comparison.failures(max_drop)

    if json_path is not None:
        _write_json(json_path, evaluation, comparison, failures)
    _print_summary(evaluation, comparison, threshold, to_stderr=json_path == _STANDARD_OUTPUT)
    if report is not None:
        evals.write_report(report, evaluation, threshold=threshold, comparison=comparison, max_drop=max_drop)
        note(f"The report is in {report}.")
    for case in evaluation.cases:
        for error in case.errors:
            note(f"{case.name}: {error}", "red")
    for failure in failures:
        note(failure, "red")
    sys.exit(1 if failures else 0)


def _check_limits(*, threshold: float | None, max_drop: float | None, has_baseline: bool) -> None:
    for flag, number in (("--threshold", threshold), ("--max-drop", max_drop)):
        if number is not None and math.isnan(number):
            raise ConfigError(f"{flag} must be a number.")
    if max_drop is not None and not has_baseline:
        raise ConfigError("--max-drop needs a --baseline to compare with.")


def _check_outputs(outputs: Mapping[str, Path | None], *, inputs: Mapping[str, Path | None]) -> None:
    """Refuse an output that cannot be written, or that would overwrite an input or another output."""
    taken = {name: path for name, path in inputs.items() if path is not None}
    for name, path in outputs.items():
        if path is None:
            continue
        if not path.parent.is_dir():
            raise ConfigError(f"There is no folder {path.parent} for {name}.")
        for other_name, other in taken.items():
            if _is_same_file(path, other):
                raise ConfigError(f"Writing {name} would overwrite {other_name} in {other}. Give it another name.")
        taken[name] = path


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _read_instructions(given: str) -> str:
    """The text of the file that `given` names, or else `given` itself."""
    text = given
    if os.path.isfile(given):
        try:
            text = decode_text(Path(given).read_bytes())
        except ValueError as error:
            raise ConfigError(f"{given} cannot be read: {error}.") from None
    elif os.path.isdir(given) or _PATH.fullmatch(given.strip()):
        raise ConfigError(f"There is no file {given} with instructions.")
    if not text.strip():
        raise ConfigError("The instructions are empty.")
    return text


def _write_json(path: Path, evaluation: Evaluation, comparison: Comparison | None, failures: Sequence[str]) -> None:
    data = evaluation.to_dict()
    data["failures"] = failures
    if comparison is not None:
        data["comparison"] = comparison.to_dict()
    with click.open_file(path, "w", encoding="utf-8") as output:
        print(json.dumps(data, indent=2), file=output)


def _print_summary(
    evaluation: Evaluation, comparison: Comparison | None, threshold: float | None, *, to_stderr: bool
) -> None:
    from rich.console import Console
    from rich.table import Table

    from legato.evals.wording import format_score

    table = Table("Scorer", "Mean", "Lowest", "Highest")
    for name, mean in evaluation.means.items():
        scores = [case.scores[name] for case in evaluation.cases]
        numbers = [format_score(number, threshold) for number in (mean, min(scores), max(scores))]
        table.add_row(printable(name), *numbers)
    Console(markup=False, emoji=False, stderr=to_stderr).print(table)

    sections = [evaluation.describe_runs(), evaluation.describe_shortfalls()]
    if comparison is not None:
        sections.append([str(comparison)])
    text = "\n\n".join("\n".join(lines) for lines in sections if lines)
    click.echo(printable(text), err=to_stderr)
