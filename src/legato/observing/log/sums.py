"""Sums for each hour, kept up to date by every write, so that adding up a year does not read a year's runs.

A row of `legato_run_sums` is for one hour, agent and tenant. It is for one resource or for `ANY` resource, and for one
model or for `ANY` model, so a run counts in four rows. Runs under way and evaluations' runs are not in the table.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from legato.observing.log.status import CUT_SHORT
from legato.storage import Row, Transaction

HOUR = 3_600_000_000
MILLION = 1_000_000
NONE = "\\none"
"""Stands for no tenant or no resource. `as_key` never gives this text, or `ANY`."""
ANY = "\\any"
TOKEN_COLUMNS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "requests",
    "estimated_requests",
)
ADDED_COLUMNS = ("runs", "failures", "priced_runs", "millionths", "picodollars", "microseconds", *TOKEN_COLUMNS)
"""A row has these, and then `longest`, which is the time of its longest run."""

WITH_MODELS = "JOIN legato_run_models AS models ON models.key = runs.key"
_DURATION = "CASE WHEN runs.heartbeat_at IS NULL THEN runs.ended_at - runs.started_at ELSE 0 END"
_GROUP = "hour, agent, tenant, resource, model"


def aggregates(spent: str, has_process: str = "TRUE") -> str:
    """SQL for a row's columns, over `runs`. `spent` is the table with the tokens and the cost: `runs` or `models`."""
    priced = f"FILTER (WHERE runs.status NOT IN {CUT_SHORT} AND ({has_process}))"
    # Millionths of a dollar are added apart from the rest, so that no sum overflows SQLite's integers.
    return f"""count(*), count(*) FILTER (WHERE runs.finish_reason IN ('error', 'failed')),
        count({spent}.cost) {priced},
        coalesce(sum({spent}.cost / {MILLION}) {priced}, 0), coalesce(sum({spent}.cost % {MILLION}) {priced}, 0),
        sum({_DURATION}), {", ".join(f"sum({spent}.{name})" for name in TOKEN_COLUMNS)}, max({_DURATION})"""


def add_runs(db: Transaction, condition: str, values: Sequence[object] = ()) -> None:
    """Count the runs that meet a condition on `runs`. They must not have been counted yet."""
    for by_resource in (False, True):
        _add(db, condition, values, by_resource=by_resource)


def groups_of(db: Transaction, condition: str, values: Sequence[object]) -> list[Row]:
    """The hours, agents and tenants that these runs count in. `recount` takes them once the runs have changed."""
    return db.rows(
        f"SELECT DISTINCT started_at - started_at % {HOUR}, agent, tenant FROM legato_runs AS runs "
        f"WHERE ({condition}) AND heartbeat_at IS NULL AND is_evaluation = 0",
        *values,
    )


def recount(db: Transaction, groups: Iterable[Row]) -> None:
    """Add up these groups afresh. Subtracting would not do, because a row also has its longest time."""
    for hour, agent, tenant in groups:
        where = "hour = $1 AND agent = $2 AND tenant = $3"
        db.execute(f"DELETE FROM legato_run_sums WHERE {where}", hour, agent, NONE if tenant is None else tenant)
        in_hour = f"runs.started_at >= $1 AND runs.started_at < $1 + {HOUR} AND runs.agent = $2"
        if tenant is None:
            add_runs(db, f"{in_hour} AND runs.tenant IS NULL", (hour, agent))
        else:
            add_runs(db, f"{in_hour} AND runs.tenant = $3", (hour, agent, tenant))


def remove_resource(db: Transaction, resource: str) -> None:
    """Take all of a resource's runs out of the sums, without reading the runs of anyone else."""
    same_group = "hour = $1 AND agent = $2 AND tenant = $3 AND model = $4"
    total = f"{same_group} AND resource = '{ANY}'"
    subtractions = ", ".join(f"{name} = {name} - ${number}" for number, name in enumerate(ADDED_COLUMNS, 5))
    returned = f"hour, agent, tenant, model, longest, {', '.join(ADDED_COLUMNS)}"
    for row in db.rows(f"DELETE FROM legato_run_sums WHERE resource = $1 RETURNING {returned}", resource):
        group, longest, amounts = row[:4], row[4], row[5:]
        db.execute(f"UPDATE legato_run_sums SET {subtractions} WHERE {total}", *group, *amounts)
        db.execute(f"DELETE FROM legato_run_sums WHERE {total} AND runs = 0", *group)
        next_longest = f"SELECT max(longest) FROM legato_run_sums WHERE {same_group} AND resource <> '{ANY}'"
        sql = f"UPDATE legato_run_sums SET longest = ({next_longest}) WHERE {total} AND longest = $5"
        db.execute(sql, *group, longest)


def _add(db: Transaction, condition: str, values: Sequence[object], *, by_resource: bool) -> None:
    resource = f"coalesce(runs.resource, '{NONE}')" if by_resource else f"'{ANY}'"
    additions = ", ".join(f"{name} = sums.{name} + excluded.{name}" for name in ADDED_COLUMNS)
    greatest = "max" if db.dialect.name == "sqlite" else "greatest"
    for spent, join, model in (("runs", "", f"'{ANY}'"), ("models", WITH_MODELS, "models.model")):
        db.execute(
            f"""INSERT INTO legato_run_sums AS sums ({_GROUP}, {", ".join(ADDED_COLUMNS)}, longest)
            SELECT runs.started_at - runs.started_at % {HOUR}, runs.agent, coalesce(runs.tenant, '{NONE}'),
                {resource}, {model}, {aggregates(spent)}
            FROM legato_runs AS runs {join}
            WHERE ({condition}) AND runs.heartbeat_at IS NULL AND runs.is_evaluation = 0 GROUP BY 1, 2, 3, 4, 5
            ON CONFLICT ({_GROUP}) DO UPDATE SET {additions}, longest = {greatest}(sums.longest, excluded.longest)""",
            *values,
        )
