"""The shop's orders. Replace this module with calls of your own system."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from legato.errors import ToolError

SAMPLE = """
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY COLLATE NOCASE, customer TEXT, item TEXT, status TEXT, paid_euros INTEGER, refunded_euros INTEGER
);
INSERT OR IGNORE INTO orders VALUES
    ('A17', 'tea:ada', 'Teapot', 'delivered', 40, 0),
    ('A18', 'tea:ada', 'Sencha', 'shipped, due on Friday', 9, 0),
    ('B42', 'bikes:bo', 'Helmet', 'being packed', 65, 0);
"""
COLUMNS = "id, item, status, paid_euros, refunded_euros"


@dataclass(frozen=True)
class Order:
    """An order, as the model sees it."""

    id: str
    item: str
    status: str
    paid_euros: int
    refunded_euros: int


@dataclass(frozen=True)
class Orders:
    """Orders in a SQLite file, which starts with three samples. Each method sees only one customer's orders."""

    path: Path

    def of(self, customer: str) -> list[Order]:
        """All the customer's orders."""
        with self._transaction() as connection:
            rows = connection.execute(f"SELECT {COLUMNS} FROM orders WHERE customer = ?", [customer])
            return [Order(*row) for row in rows]

    def refund(self, customer: str, order_id: str, euros: int) -> Order:
        """Pay money back. The check and the change are one statement, so two refunds cannot exceed what was paid."""
        with self._transaction() as connection:
            changed = connection.execute(
                f"""UPDATE orders SET refunded_euros = refunded_euros + :euros
                    WHERE id = :id AND customer = :customer AND refunded_euros + :euros <= paid_euros
                    RETURNING {COLUMNS}""",
                {"euros": euros, "id": order_id.strip(), "customer": customer},
            ).fetchall()
        if not changed:
            raise ToolError(f"This customer has no order {order_id} with {euros} euros left to refund.")
        return Order(*changed[0])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path)) as connection, connection:
            connection.executescript(SAMPLE)
            yield connection
