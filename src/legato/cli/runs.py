"""`legato runs`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from legato._local import FOLDER
from legato._tasks import run_sync
from legato.cli import run_views
from legato.cli.options import together
from legato.cli.target import TARGET, load
from legato.cli.terminal import note, prints_aside, tolerate_any_text
from legato.errors import ConfigError
from legato.observing.log.filters import parse_rating_tests
from legato.observing.log.log import database_of
from legato.observing.log.totals import GROUPINGS
from legato.runlog import RunLog
from legato.runs.store import rows
from legato.runs.store.rows import RunRow
from legato.runs.store.schema import RUNS
from legato.storage import Transaction, parse_database_url

LOCAL_LOG = FOLDER / "runs.db"
"""The log that `legato dev` writes, and that these commands read by default."""

_log_option = click.option(
    "--log",
    "location",
    envvar="LEGATO_RUN_LOG",
    show_envvar=True,
    default=LOCAL_LOG.as_posix(),
    show_default=True,
    help="The log: a database URL, a SQLite file, or module:attribute of a RunLog or an agent.",
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _rating_option(name: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        name, multiple=True, metavar="TEST", help=help, callback=lambda _, __, tests: parse_rating_tests(tests)
    )


_filter_options = together(
    click.option("--agent", help="Only the runs of this agent or workflow."),
    click.option("--resource", help="Only the runs for this resource."),
    click.option("--tenant", help="Only the runs for this tenant."),
    click.option("--thread", help="Only the runs in this thread."),
    click.option("--run-id", help="Only the run with this id."),
    click.option("--status", help="Only the runs with this status, such as running, waiting or queued."),
    click.option("--text", help="Only the runs whose question and answer have all of these words."),
    _rating_option("--feedback", "Only the runs with this feedback: thumbs=0, stars<3, or just a name."),
    _rating_option("--score", "Only the runs with this score, written like --feedback."),
    click.option("--evaluations", is_flag=True, help="The runs of evaluations, in place of all the others."),
    click.option("--finish-reason", help="Only the runs that ended so, such as error."),
    click.option("--since", help="From this local time or this long ago: 2026-03-01, 2026-03-01T14:30, 12h, 7d."),
    click.option("--until", help="Before this time, written like --since."),
)


class _ListsByDefault(click.Group):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in context.help_option_names):
            args = ["list", *args]
        return super().parse_args(context, args)


@click.group(cls=_ListsByDefault)
def runs() -> None:
    """Read a run log. Without a command, list the newest runs."""
    tolerate_any_text()


@runs.command("list")
@_log_option
@_filter_options
@click.option("--limit", "-n", type=click.IntRange(1), default=20, show_default=True)
@click.option("--before", metavar="RUN_ID", help="Only the runs before this run, for the next page.")
@_json_option
def list_runs(location: str, limit: int, before: str | None, as_json: bool, **filters: Any) -> None:
    """List runs, newest first."""
    log = _open_log(location)
    records = run_sync(log.runs(limit=limit, before=before, spans=False, **filters))
    for run in run_sync(database_of(log).read(_runs_with_problems)):
        note(f"The run {run.id!r} of {run.name!r} is {run.status}. {run.problem}", "yellow")
    if as_json:
        click.echo(json.dumps([record.to_dict() for record in records]))
    elif records:
        _print(run_views.run_table(records))
    else:
        note("No run matches.")


@runs.command()
@click.argument("run_id")
@_log_option
@click.option("--full", "is_full", is_flag=True, help="Show all the text, and each prompt.")
@_json_option
def show(run_id: str, location: str, is_full: bool, as_json: bool) -> None:
    """Show one run as a tree."""
    record = run_sync(_open_log(location).run(run_id))
    if record is None:
        raise ConfigError(f"The log has no run {run_id!r}.")
    if as_json:
        click.echo(json.dumps(record.to_dict()))
    else:
        _print(run_views.run_tree(record, is_full=is_full))


@runs.command("sum")
@_log_option
@click.option("--by", type=click.Choice(GROUPINGS, case_sensitive=False), default="day", show_default=True)
@_filter_options
@_json_option
def sum_runs(location: str, by: str, as_json: bool, **filters: Any) -> None:
    """Add up runs, failures, tokens and cost."""
    totals = run_sync(_open_log(location).totals(by, **filters))
    if as_json:
        click.echo(json.dumps([total.to_dict() for total in totals]))
    elif totals:
        _print(run_views.totals_table(totals, by))
    else:
        note("No run matches.")


@runs.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@_log_option
@_filter_options
@click.option("--limit", "-n", type=click.IntRange(1), default=1000, show_default=True, help="The most runs to read.")
@click.option("--expect-answers", is_flag=True, help="Make each logged answer its case's expected answer.")
@click.option("--force", is_flag=True, help="Replace PATH if it exists.")
def export(path: Path, location: str, limit: int, expect_answers: bool, force: bool, **filters: Any) -> None:
    """Write the newest runs to PATH as JSON Lines, as cases for `legato eval`."""
    from legato.evals import write_cases
    from legato.evals.exporting import cases_of

    if path.exists() and not force:
        raise ConfigError(f"{path} exists. Choose another name, or pass --force to replace it.")
    log = _open_log(location)
    records = run_sync(log.runs(limit=limit, **filters))
    cases = run_sync(cases_of(log, records, expect_answers=expect_answers))
    exported = {case.id for case in cases}
    if left_out := {record.run_id for record in records} - exported:
        note(f"Left out: {len(left_out)} (workflows, resumed runs, and runs whose input was not kept).")
    if not cases:
        raise ConfigError("No run matches that can be a case, so nothing was written.")
    write_cases(path, cases)
    note(f"Cases written to {path}: {len(cases)}.")
    if len(records) == limit:
        note(f"Only the newest {limit} runs were read. Raise --limit for more.")


@runs.command()
@_log_option
@click.option("--older-than", required=True, help="An age such as 30d, or a local time such as 2026-03-01.")
def purge(location: str, older_than: str) -> None:
    """Delete old runs."""
    note(f"Runs deleted: {run_sync(_open_log(location).purge(older_than))}.")


def _runs_with_problems(db: Transaction) -> list[RunRow]:
    """The runs that no code fits or that are set aside, if the log's database keeps runs too."""
    if not db.has_table(RUNS.version_table):
        return []
    return rows.select(
        db, "r.status IN ('queued', 'waiting') AND r.problem IS NOT NULL ORDER BY r.created_at DESC LIMIT 20"
    )


def _open_log(location: str) -> RunLog:
    """A log that exists. A mistyped file name must not make a new, empty log."""
    if TARGET.fullmatch(location.strip()):
        with prints_aside():
            value = load(location)
        run_log = getattr(value, "run_log", value)
        if not isinstance(run_log, RunLog):
            raise ConfigError(f"{location} is not a RunLog, or an agent that has one.")
        return run_log
    url = location if "://" in location else f"sqlite:///{location}"
    database = parse_database_url(url)
    if database.is_sqlite and not Path(database.address).is_file():
        raise ConfigError(f"There is no run log at {database.address}. Name one with --log, or run `legato dev`.")
    return RunLog(url)


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line)
