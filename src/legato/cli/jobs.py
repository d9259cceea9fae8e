"""`legato worker` and `legato batch`."""

from __future__ import annotations

import csv
import re
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from legato._json import dumps, well_formed
from legato._tasks import run_sync
from legato.agent import Agent, runner_of
from legato.cli.target import load, load_agent, load_runnables
from legato.cli.terminal import note, progress
from legato.errors import ConfigError
from legato.models import Usage
from legato.models.contract import name_of
from legato.models.prices import Charge, Price, cost_of

if TYPE_CHECKING:  # DBOS is optional, and slow to import.
    from legato.durable import DurableAgent
    from legato.durable.batch import Batch, Outcome
    from legato.evals.files import Row

_COUNT = click.IntRange(1)
_AMOUNT = click.FloatRange(0)
_SECONDS = click.FloatRange(0, min_open=True)
_COLUMNS = ("line", "id", "status", "text", "object", "error", "finish_reason", "input_tokens", "output_tokens")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_PRICE_ADVICE = "Give --input-price and --output-price, install the prices extra, or use Agent(prices=)."


def _on_first_signal(stop: Callable[[], None]) -> None:
    """Call `stop` at Ctrl-C or SIGTERM. A second signal ends the process at once."""

    def handle(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        stop()

    for number in _STOP_SIGNALS:
        signal.signal(number, handle)


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="MODULE:AGENT...")
@click.option(
    "--database",
    envvar="LEGATO_DATABASE",
    show_envvar=True,
    metavar="URL",
    help="By default, the database of the module's DurableAgent or DurableWorkflow.",
)
@click.option("--concurrency", type=_COUNT, help="An agent's or workflow's runs at once on each worker. Default 16.")
@click.option("--max-runs", type=_COUNT, help="Its runs at once on all workers together.")
@click.option("--rate", type=_COUNT, help="Its runs started in each --period, on all workers together.")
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
def worker(targets: Sequence[str], database: str | None, takeover_after: float, grace: int, **limits: Any) -> None:
    """Execute the queued runs of agents and workflows, fire schedules, and take over from silent processes.

    The limits are shared: the last worker that names any of them sets them all.
    """
    from legato.durable.engine.engine import chosen_url
    from legato.durable.worker import Limits, name_of, start_worker

    loaded = [item for target in targets for item in load_runnables(target)]
    url = database or chosen_url()
    if url is None:
        raise click.UsageError("Give --database, or name a DurableAgent or a DurableWorkflow.")
    stopped = threading.Event()
    _on_first_signal(stopped.set)
    engine = start_worker(loaded, url, Limits(**limits), takeover_after=takeover_after)
    note(f"Working on the runs of {', '.join(name_of(item) for item in loaded)}.")
    # The system may give a signal to another thread. Its handler runs only once this thread wakes.
    while not stopped.is_set():
        time.sleep(0.1)
    engine.stop(grace)


@click.command()
@click.argument("target", metavar="MODULE:AGENT")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--output", "-o", required=True, type=click.Path(dir_okay=False, path_type=Path), help="JSON Lines, or .csv."
)
@click.option("--database", metavar="URL", help="Leave the runs to this database's workers. By default they run here.")
@click.option("--concurrency", type=_COUNT, help="Rows at once. Default 8, or 64 with --database.")
@click.option(
    "--redo",
    is_flag=True,
    help="Start anew, tools and all, the rows that tripped, paused, hit a limit or had a tool interrupted.",
)
@click.option("--max-cost", type=_AMOUNT, help="Start no row once the job has cost this many dollars.")
@click.option("--input-price", type=_AMOUNT, help="For a million input tokens, in place of the known prices.")
@click.option("--output-price", type=_AMOUNT, help="For a million output tokens, in place of the known prices.")
def batch(
    target: str,
    file: Path,
    output: Path,
    database: str | None,
    concurrency: int | None,
    redo: bool,
    max_cost: float | None,
    input_price: float | None,
    output_price: float | None,
) -> None:
    """Run an agent on each row of a JSON, CSV or .xlsx file. Running it again does only what is left.

    A row has an `input`, and may have an `id`, `files` and a `request_context`. Without --database, progress is kept
    in OUTPUT.db. Ctrl-C lets the rows under way finish. The exit status is 0 only if every row is done.
    """
    from legato.durable.agent import runs_of
    from legato.durable.batch import Batch, BatchSettings
    from legato.evals.files import read_rows

    if output.resolve() == file.resolve() or not output.parent.is_dir():
        raise ConfigError("The output must be another file than the input, in a folder that exists.")
    total = sum(1 for _ in read_rows(file))
    if not total:
        raise ConfigError(f"{file} has no rows.")
    durable, is_shared = _open_runs(target, database, output)
    runs = runs_of(durable)
    price = _parse_price(input_price, output_price)
    if max_cost is not None and price is None:
        _check_prices_are_known(durable.agent)
    if database and not run_sync(runs.executor.has_workers()):
        note("No worker is running yet. Start one with: legato worker MODULE:AGENT --database URL", "yellow")

    settings = BatchSettings(
        name=f"{durable.agent.name} {output.resolve() if is_shared else ''}",
        folder=file.parent,
        concurrency=concurrency or (64 if database else 8),
        on_workers=bool(database),
        redo=redo,
        max_cost=max_cost,
        price=price,
    )
    job = Batch(runs, settings)
    counts = _run_batch(job, read_rows(file), total, output)
    note(f"{counts['done']:,} done, {counts['error']:,} with errors, {counts['pending']:,} pending, in {output}.")
    cost = "an unknown cost" if job.cost is None else f"a cost of {float(job.cost):.6g}"
    note(f"{job.usage.input_tokens:,} input and {job.usage.output_tokens:,} output tokens, at {cost}.")
    if max_cost is not None and job.cost is None:
        note(f"--max-cost stopped the job, because a request had no price. {_PRICE_ADVICE}", "yellow")
    sys.exit(0 if counts["done"] == total else 1)


def _open_runs(target: str, database: str | None, output: Path) -> tuple[DurableAgent, bool]:
    """The durable agent, and whether its database may hold other batches too."""
    from legato.durable import DurableAgent

    loaded = load(target)
    if isinstance(loaded, DurableAgent) and not database:
        return loaded, True
    return DurableAgent(load_agent(target), database or f"sqlite:///{output}.db"), bool(database)


def _parse_price(input_price: float | None, output_price: float | None) -> Price | None:
    if input_price is None or output_price is None:
        if input_price is not None or output_price is not None:
            note("One of --input-price and --output-price is missing, so the other is ignored.", "yellow")
        return None
    return Price(input=Decimal(str(input_price)), output=Decimal(str(output_price)))


def _check_prices_are_known(agent: Agent[Any]) -> None:
    """A model that only a run reveals, such as a guard's, stops the job when its first request has no price."""
    plan = runner_of(agent).plan
    for model in () if callable(plan.model) else plan.model:
        name = name_of(model)
        price = plan.prices.get(name) if plan.prices else None
        if cost_of(Charge(name, Usage(1, 1), price)) is None:
            raise ConfigError(f"--max-cost needs prices, and Legato knows none for {name}. {_PRICE_ADVICE}")


def _run_batch(job: Batch, rows: Iterable[Row], total: int, output: Path) -> Counter[str]:
    """Write the outcomes, and count them by status. The output is replaced only once it is whole."""

    def stop() -> None:
        job.is_stopping = True
        note("Letting the rows under way finish. A second Ctrl-C interrupts them.", "yellow")

    _on_first_signal(stop)
    unfinished = output.with_name(f"{output.name}.partial")
    with unfinished.open("w", encoding="utf-8", newline="") as file, progress("Running", total) as advance:
        write = _csv_writer(file) if output.suffix.lower() == ".csv" else _json_writer(file)
        counts = run_sync(_write_outcomes(job, rows, write, advance))
    unfinished.replace(output)
    return counts


async def _write_outcomes(
    job: Batch, rows: Iterable[Row], write: Callable[[Outcome], None], advance: Callable[[], None]
) -> Counter[str]:
    counts: Counter[str] = Counter()
    async with aclosing(job.outcomes(rows)) as outcomes:
        async for outcome in outcomes:
            write(outcome)
            if outcome["status"] == "error" and not counts["error"]:  # so that a job of errors can be stopped early
                note(f"The first error is at {outcome['error']}", "yellow")
            counts[outcome["status"]] += 1
            advance()
    return counts


def _json_writer(file: TextIO) -> Callable[[Outcome], None]:
    return lambda outcome: print(dumps(outcome), file=file)


def _csv_writer(file: TextIO) -> Callable[[Outcome], None]:
    # Quoted, so that a spreadsheet that splits at semicolons finds no formula inside a cell either.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)

    def write(outcome: Outcome) -> None:
        fields = outcome | outcome.get("usage", {})
        writer.writerow(_cell(fields.get(column)) for column in _COLUMNS)

    return write


def _cell(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return well_formed(dumps(value))
    text = well_formed(value)
    return f"'{text}" if _FORMULA.match(text) else text  # Without the apostrophe, a spreadsheet would run the text.
