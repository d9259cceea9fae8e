"""A selection of runs as SQL. Each filter has an index that gives its runs newest first."""

from __future__ import annotations

from legato.observing.log.filters import Rating, Selection
from legato.observing.log.search import IDS_IN_A_MICROSECOND, POSTGRES_WORDS
from legato.observing.log.status import alive_since
from legato.storage import Transaction

_NARROW_COLUMNS = frozenset({"thread", "run_id"})
_FEW_MATCHES = 200
_LATEST_TIME = 2**63 // IDS_IN_A_MICROSECOND - 2


class Conditions:
    """The tables, the WHERE clause and the values of a query. By default its one table is `legato_runs AS runs`."""

    def __init__(self) -> None:
        self.tables = "legato_runs AS runs"
        self.order = ["runs.started_at", "runs.key"]
        """The columns by which the index in use is sorted."""
        self.is_led = False
        """Whether another table's index finds the runs, in which case a run may come several times."""
        self.values: list[object] = []
        self._clauses: list[str] = []

    def place(self, value: object) -> str:
        """The placeholder for a value."""
        self.values.append(value)
        return f"${len(self.values)}"

    def require(self, clause: str) -> None:
        """Add a condition."""
        self._clauses.append(clause)

    def add(self, left_side: str, *values: object) -> None:
        """Add a comparison, such as `runs.agent =`, with the value or the row of values on its right side."""
        self.require(f"{left_side} ({', '.join(map(self.place, values))})")

    def lead_with(self, tables: str, key: str, order: list[str]) -> None:
        """Go through these tables first. To SQLite, CROSS JOIN fixes the order of the tables."""
        self.tables = f"{tables} CROSS JOIN {self.tables}"
        self.order = order
        self.is_led = True
        self.require(f"runs.key = {key}")

    @property
    def sql(self) -> str:
        """The clause, which is empty without a condition."""
        return f"WHERE {' AND '.join(self._clauses)}" if self._clauses else ""


def conditions_for(db: Transaction, selection: Selection) -> Conditions:
    """The conditions that the selected runs meet."""
    conditions = Conditions()
    is_narrow = not _NARROW_COLUMNS.isdisjoint(selection.columns)
    has_few_runs = is_narrow or "resource" in selection.columns
    timed = "runs"
    for rating in selection.ratings:
        if has_few_runs or conditions.is_led:
            matches = _matches_rating(conditions, rating, "rated")
            conditions.require(
                f"EXISTS (SELECT 1 FROM {rating.table} AS rated WHERE rated.key = runs.key AND {matches})"
            )
        else:
            timed = "leading_rating"
            conditions.lead_with(f"{rating.table} AS {timed}", f"{timed}.key", [f"{timed}.started_at", f"{timed}.key"])
            by_time = rating.has_bounds and _has_many_matches(db, rating)
            conditions.require(_matches_rating(conditions, rating, timed, uses_index=not by_time))
            if rating.has_bounds and not by_time:  # Sorting a few runs is cheaper than finding them in time's order.
                conditions.order = [f"{timed}.started_at + 0", f"{timed}.key"]
    if selection.words:
        _require_words(db, conditions, selection, leads=not has_few_runs and not conditions.is_led)

    # No index fits a column with something added to it, which keeps SQLite from preferring a broad index.
    is_unended = selection.is_unended or selection.status == "running"
    has_better_index = is_narrow or is_unended
    for column, value in selection.columns.items():
        suffix = " || ''" if has_better_index and column not in _NARROW_COLUMNS else ""
        conditions.add(f"runs.{column}{suffix} =", value)
    if "run_id" not in selection.columns:  # Naming a run is asking for it.
        conditions.require(f"runs.is_evaluation{' + 0' if has_better_index else ''} = {selection.is_evaluation:d}")
    if selection.is_unended:
        conditions.require("runs.heartbeat_at > 0")
    if selection.status:
        _require_status(db, conditions, selection.status, " || ''" if has_better_index else "")

    if selection.since is not None:
        conditions.add(f"{timed}.started_at >=", selection.since)
    if selection.until is not None:
        conditions.add(f"{timed}.started_at <", selection.until)
    if selection.before:
        conditions.add(f"({timed}.started_at, {timed}.key) <", *selection.before)
    return conditions


def _matches_rating(conditions: Conditions, rating: Rating, alias: str, *, uses_index: bool = True) -> str:
    clauses = [f"{alias}.name = {conditions.place(rating.name)}"]
    for column, comparison, value in rating.tests:
        clauses.append(f"{alias}.{column}{'' if uses_index else ' + 0'} {comparison} {conditions.place(value)}")
    return " AND ".join(clauses)


def _has_many_matches(db: Transaction, rating: Rating) -> bool:
    probe = Conditions()
    matches = _matches_rating(probe, rating, "rated")
    sql = f"SELECT 1 FROM {rating.table} AS rated WHERE {matches} LIMIT 1 OFFSET {_FEW_MATCHES}"
    return db.row(sql, *probe.values) is not None


def _require_status(db: Transaction, conditions: Conditions, status: str, suffix: str) -> None:
    """A run that has lost its process is still stored as running."""
    if status == "running":
        conditions.add("runs.heartbeat_at >=", alive_since(db))
    elif status in ("queued", "interrupted"):
        # A process that is shut down stores these statuses itself.
        is_lost = f"runs.heartbeat_at + 0 < {alive_since(db):d} AND runs.is_durable = {status == 'queued':d}"
        conditions.add(f"runs.status{suffix} IN", "running", status)
        conditions.require(f"(runs.heartbeat_at IS NULL OR {is_lost})")
        if not conditions.is_led:  # Sorting these few runs is cheaper than finding them in time's order.
            conditions.order = ["runs.started_at + 0", "runs.key"]
    else:
        conditions.add(f"runs.status{suffix} =", status)


def _require_words(db: Transaction, conditions: Conditions, selection: Selection, *, leads: bool) -> None:
    if not leads:
        patterns = [conditions.place(f"%{word}%") for word in selection.words]
        matches = " AND ".join(f"words LIKE {pattern}" for pattern in patterns)
        conditions.require(
            f"EXISTS (SELECT 1 FROM legato_run_words WHERE legato_run_words.key = runs.key AND {matches})"
        )
        return

    if db.dialect.name == "sqlite":
        entry_id = "legato_run_search.rowid"
        conditions.lead_with("legato_run_search CROSS JOIN legato_run_words AS found", "found.key", [entry_id])
        conditions.require(f"found.id = {entry_id}")
        conditions.add("legato_run_search MATCH", " ".join(selection.words))
    else:
        entry_id = "found.id"
        conditions.lead_with("legato_run_words AS found", "found.key", [entry_id])
        conditions.require(f"{POSTGRES_WORDS} @> CAST({conditions.place(list(selection.words))} AS TEXT[])")
    for comparison, time in ((">=", selection.since), ("<", selection.until)):
        if time is not None:
            conditions.add(f"{entry_id} {comparison}", _first_id_at(time))
    if selection.before:
        conditions.add(f"{entry_id} <", _first_id_at(selection.before[0] + 1))


def _first_id_at(time: int) -> int:
    return min(max(time, 0), _LATEST_TIME) * IDS_IN_A_MICROSECOND
