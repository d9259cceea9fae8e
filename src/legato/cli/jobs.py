"""`legato worker` and `legato batch`."""

from __future__ import annotations

import csv
import re
import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from legato._json import dumps, well_formed
from legato._tasks import run_sync
from legato.cli.rows import read_rows
from legato.cli.target import load, load_agent, load_agents
from legato.cli.terminal import note, progress
from legato.errors import ConfigError
from legato.models.prices import Prices

if TYPE_CHECKING:
    from legato.durable.batch import Batch

_COUNT, _AMOUNT, _SECONDS = click.IntRange(1), click.FloatRange(0), click.FloatRange(0, min_open=True)
_COLUMNS = ("line", "id", "status", "text", "object", "error", "finish_reason", "input_tokens", "output_tokens")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="MODULE:AGENT...")
@click.option("--database", required=True, envvar="LEGATO_DATABASE", show_envvar=True, metavar="URL")
@click.option("--concurrency", type=_COUNT, help="An agent's runs at once on each worker. Default 16.")
@click.option("--max-runs", type=_COUNT, help="An agent's runs at once on all workers together.")
@click.option("--rate", type=_COUNT, help="An agent's runs started in each --period, on all workers together.")
@click.option("--period", type=_SECONDS, default=60, show_default=True, help="In seconds.")
@click.option(
    "--takeover-after",
    type=_SECONDS,
    default=20,
    show_default=True,
    help="Seconds of silence after which others take this worker's runs.",
)
@click.option(
    "--grace", type=click.IntRange(0), default=30, show_default=True, help="Seconds for runs to end on SIGTERM."
)
def worker(targets: Sequence[str], database: str, grace: int, **limits: Any) -> None:
    """Execute queued durable runs, and take over those of processes that have gone silent.

    The limits are shared: the last worker that names any of them sets them all.
    """
    from legato.durable import DurableAgent
    from legato.durable.worker import start_worker

    agents = [DurableAgent(agent, database) for target in targets for agent in load_agents(target)]
    stopped = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopped.set())
    start_worker(agents, **limits)
    note(f"Working on the runs of {', '.join(durable.agent.name for durable in agents)}.")
    stopped.wait()
    for number in (signal.SIGTERM, signal.SIGINT):  # a second one does not wait
        signal.signal(number, signal.SIG_DFL)
    agents[0]._engine.stop(grace)


@click.command()
@click.argument("target", metavar="MODULE:AGENT")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--output", "-o", required=True, type=click.Path(dir_okay=False, path_type=Path), help="JSON Lines, or .csv."
)
@click.option("--database", metavar="URL", help="Leave the runs to this database's workers. By default they run here.")
@click.option("--concurrency", type=_COUNT, help="Rows at once. Default 8, or 64 with --database.")
@click.option("--redo", is_flag=True, help="Start anew the rows that tripped, paused or hit a limit, tools and all.")
@click.option("--max-cost", type=_AMOUNT, help="Start no row once the job has cost this much. It needs the prices.")
@click.option("--input-price", type=_AMOUNT, help="For a million input tokens.")
@click.option("--output-price", type=_AMOUNT, help="For a million output tokens.")
def batch(
    target: str,
    file: Path,
    output: Path,
    database: str | None,
    concurrency: int | None,
    redo: bool,
    max_cost: float | None,
    **price: Any,
) -> None:
    """Run an agent on each row of a JSON Lines or CSV file. Running it again does only what is left.

    A row has an `input`, and may have an `id` and `files`. Without --database, progress is kept in OUTPUT.db.
    The exit status is 0 only if every row is done.
    """
    from legato.durable import DurableAgent
    from legato.durable.batch import Batch

    is_priced = None not in price.values()
    if max_cost is not None and not is_priced:
        raise ConfigError("--max-cost needs --input-price and --output-price: Legato knows no prices.")
    if output.resolve() == file.resolve() or not output.parent.is_dir():
        raise ConfigError("The output must be another file than the input, in a folder that exists.")
    total, loaded = sum(1 for _ in read_rows(file)), load(target)
    if not total:
        raise ConfigError(f"{file} has no rows.")
    if isinstance(loaded, DurableAgent) and not database:
        agent = loaded
    else:
        agent = DurableAgent(load_agent(target), database or f"sqlite:///{output}.db")
    if database and not agent._engine.has_workers(agent._engine.database()):
        note("No worker is running yet. Start one with: legato worker MODULE:AGENT --database URL", "yellow")
    job = Batch(
        agent,
        job=f"{agent.agent.name} {output.resolve() if database or agent is loaded else ''}",
        folder=file.parent,
        on_workers=bool(database),
        redo=redo,
        concurrency=concurrency or (64 if database else 8),
        max_cost=max_cost,
        prices=Prices({"*": {"input": price["input_price"], "output": price["output_price"]}}) if is_priced else None,
    )
    unfinished = output.with_name(f"{output.name}.partial")
    with unfinished.open("w", encoding="utf-8", newline="") as results, progress("Running", total) as advance:
        write = _csv_writer(results) if output.suffix.lower() == ".csv" else lambda row: print(dumps(row), file=results)
        counts = run_sync(_write_all(job, file, write, advance))
    unfinished.replace(output)
    cost = f", at a cost of {job.cost:.6g}" if is_priced else ""
    note(f"{counts['done']:,} done, {counts['error']:,} with errors, {counts['pending']:,} pending, in {output}.")
    note(f"{job.usage.input_tokens:,} input and {job.usage.output_tokens:,} output tokens{cost}.")
    sys.exit(counts["done"] < total)


async def _write_all(
    job: Batch, file: Path, write: Callable[[dict[str, Any]], object], advance: Callable[[], None]
) -> Counter[str]:
    counts: Counter[str] = Counter()
    async with aclosing(job.outcomes(read_rows(file))) as outcomes:
        async for outcome in outcomes:
            write(outcome)
            if outcome["status"] == "error" and not counts["error"]:  # so that a job of errors can be stopped early
                note(f"The first error is at {outcome['error']}", "yellow")
            counts[outcome["status"]] += 1
            advance()
    return counts


def _csv_writer(file: TextIO) -> Callable[[dict[str, Any]], object]:
    def cell(value: Any) -> Any:
        text = well_formed(value if isinstance(value, str) else "" if value is None else dumps(value))
        return f"'{text}" if isinstance(value, str) and _FORMULA.match(text) else text  # or a spreadsheet would run it

    # Quoted, so that a spreadsheet that splits at semicolons finds no formula inside a cell either.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    return lambda outcome: writer.writerow(cell((outcome | outcome.get("usage", {})).get(name)) for name in _COLUMNS)
