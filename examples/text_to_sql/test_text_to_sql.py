"""The application on a scripted model, with a real database."""

import dataclasses
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sales_database import QueryError
from text_to_sql import agent, database, main, same_rows

from legato.evals import evaluate_sync, read_cases
from legato.testing import ScriptedModel, override

HERE = Path(__file__).parent
COUNT_FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


@pytest.fixture(autouse=True)
def sales(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("sales.db")) as connection:
        connection.executescript((HERE / "sales.sql").read_text())


def writes(sql: str | None) -> dict[str, object]:
    """A reply for the script."""
    return {"object": {"explanation": "As asked.", "sql": sql}}


def test_the_model_is_shown_its_mistake_and_mends_it(capsys: pytest.CaptureFixture[str]) -> None:
    model = ScriptedModel(
        [
            writes("SELECT name FROM customers WHERE land = 'NO'"),
            writes("SELECT name FROM customers WHERE country = 'NO' ORDER BY name"),
        ]
    )
    with override(model):
        assert main(["Who lives in Norway?"]) == 0
    assert capsys.readouterr().out == "name\nBo\nChen\n"
    assert "no such column: land" in model.requests[1].messages[-1].text


def test_the_model_is_told_only_of_the_readable_tables() -> None:
    with override(ScriptedModel([writes(None)])) as model:
        assert main(["What does Eli earn?"]) == 1
    instructions = model.requests[0].messages[0].text
    assert "in euro cents" in instructions
    assert "salaries" not in instructions


def test_a_model_that_insists_on_a_write_changes_nothing(capsys: pytest.CaptureFixture[str]) -> None:
    with override(ScriptedModel([writes("DELETE FROM orders")] * 3)):
        assert main(["Delete the orders."]) == 1
    assert "not authorized" in capsys.readouterr().err
    assert database.query("SELECT count(*) FROM orders").rows == [(5,)]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT * FROM salaries", "prohibited"),
        ("SELECT count(*) FROM SALARIES", "not authorized"),
        ("SELECT (SELECT max(euros) FROM salaries) FROM customers", "prohibited"),
        ("SELECT sql FROM sqlite_schema", "prohibited"),
        ("SELECT * FROM pragma_table_info('salaries')", "SQLite says"),
        ("SELECT 1; DROP TABLE orders", "one statement"),
        ("ATTACH 'other.db' AS other", "not authorized"),
        ("SELECT zeroblob(1e9)", "too big"),
        (f"{COUNT_FOREVER} SELECT i FROM n", "more than 1000 rows"),
        ("-- nothing", "empty"),
    ],
)
def test_a_query_that_may_not_run_is_refused(sql: str, reason: str) -> None:
    with pytest.raises(QueryError, match=reason):
        database.query(sql)


def test_a_query_that_never_ends_is_stopped() -> None:
    with pytest.raises(QueryError, match="took more than"):
        dataclasses.replace(database, timeout=0.05).query(f"{COUNT_FOREVER} SELECT count(*) FROM n")


def test_the_evaluation_compares_rows_and_not_text() -> None:
    cases = read_cases(HERE / "cases.jsonl")
    replies = [writes(case.expected["sql"]) for case in cases]
    replies[0] = writes("SELECT sum(country = 'NO') FROM customers")  # Other words, the same rows.
    replies[1] = writes("SELECT name FROM customers")
    with override(ScriptedModel(replies)):
        evaluation = evaluate_sync(agent, cases, scorers=same_rows, concurrency=1)
    assert [shortfall.case.id for shortfall in evaluation.shortfalls] == ["join"]
