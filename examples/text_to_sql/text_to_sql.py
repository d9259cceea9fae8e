"""Answers a question about a database. The model writes a query, and mends it until the query passes the checks."""

import argparse
import asyncio
import csv
import sys
from collections import Counter
from pathlib import Path

from pydantic import BaseModel, Field
from sales_database import Database

from legato import Agent
from legato.errors import LegatoError
from legato.scorers import ScoringRun, create_scorer

INSTRUCTIONS = """\
Write one SQLite SELECT that answers the user's question. Select only the columns that the question asks for.
If these tables cannot answer the question, or the user asks for a change, give no query and say why.

{schema}
"""


class Answer(BaseModel):
    """What the model gives for a question."""

    explanation: str = Field(description="One sentence: what the query computes, or why there is no query.")
    sql: str | None = Field(description="The query, or null if there is none.")


def build_agent(database: Database, model: str = "openai/gpt-5-mini") -> Agent[Answer]:
    """An agent whose every answer has a query that ran on `database`, or has no query."""

    async def check_query(answer: Answer, request_context: object) -> None:
        if answer.sql is not None:
            await asyncio.to_thread(database.query, answer.sql)

    return Agent(
        name="analyst",
        model=model,
        instructions=lambda request_context: INSTRUCTIONS.format(schema=database.schema()),
        default_options={"structured_output": {"schema": Answer, "validate": check_query, "repair_attempts": 2}},
    )


database = Database(Path("sales.db"), tables=("customers", "products", "orders"))
agent = build_agent(database)


def gives_the_same_rows(run: ScoringRun) -> bool:
    """Whether the model's query and the case's query give the same rows, in any order. A case may expect no query."""
    written: str | None = run.output.object.sql
    expected: str | None = run.ground_truth["sql"]
    if written is None or expected is None:
        return written == expected
    return Counter(database.query(written).rows) == Counter(database.query(expected).rows)


same_rows = create_scorer("same_rows").generate_score(gives_the_same_rows)


def printable(value: object) -> str:
    """The value without control characters, which could command the terminal."""
    return "".join(character for character in str(value) if character.isprintable() or character == "\n")


def main(arguments: list[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    question = parser.parse_args(arguments).question
    if not database.path.exists():
        parser.error(f"{database.path} does not exist. README.md says how to build it.")
    try:
        answer = agent.generate_sync(question).object
    except LegatoError as error:
        print(printable(error), file=sys.stderr)
        return 1
    print(printable(answer.explanation), file=sys.stderr)
    if answer.sql is None:
        return 1
    print(printable(answer.sql), file=sys.stderr)
    table = database.query(answer.sql)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for row in [table.columns, *table.rows]:
        writer.writerow("" if value is None else printable(value) for value in row)
    return 0


if __name__ == "__main__":
    sys.exit(main())
