"""The tables of budgets. To change them, add a migration at the end of the list."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import NamedTuple

from legato.storage import Component, Erasure, Transaction, owners

_PICODOLLARS = 10**12
"""Amounts are whole numbers of this fraction of a dollar, which both databases add up exactly."""
_LARGEST_AMOUNT = 2**62 - 1  # The sum of two amounts fits a BIGINT.
_KEPT_SECONDS = {"hour": 86_400, "day": 7 * 86_400, "month": 70 * 86_400}
_ACCOUNT = "owner = $1 AND period = $2 AND starts_at = $3"
_TOTAL = f"SELECT amount FROM legato_budget_accounts WHERE {_ACCOUNT}"
_ESTIMATE = f"legato_budget_estimates WHERE {_ACCOUNT} AND request = $4"


class Account(NamedTuple):
    """One owner's spending in one period."""

    owner: str
    """A digest, so that a tenant's spending can stay when the tenant is forgotten."""
    period: str
    starts_at: int


def spent(db: Transaction, account: Account) -> Decimal:
    """What the account has been charged, with the estimates of the requests under way."""
    return Decimal(db.value(_TOTAL, *account) or 0) / _PICODOLLARS


def reserve(db: Transaction, account: Account, request: str, estimate: Decimal, max_cost: Decimal) -> bool:
    """Charge a request's estimate, unless the account has reached `max_cost`. A request is charged only once."""
    [(total, reserved)] = db.rows(f"SELECT ({_TOTAL}), (SELECT amount FROM {_ESTIMATE})", *account, request)
    if (total or 0) - (reserved or 0) >= max_cost * _PICODOLLARS:
        return False
    if total is None:
        _open(db, account)
    if reserved is None:
        amount = _as_amount(estimate)
        db.execute("INSERT INTO legato_budget_estimates VALUES ($1, $2, $3, $4, $5)", *account, request, amount)
        _add(db, account, amount)
    return True


def settle(db: Transaction, account: Account, request: str, cost: Decimal) -> None:
    """Replace a request's estimate with its cost. A repeat changes nothing."""
    reserved = db.value(f"DELETE FROM {_ESTIMATE} RETURNING amount", *account, request)
    if reserved is not None:
        _add(db, account, _as_amount(cost) - reserved)


def _add(db: Transaction, account: Account, amount: int) -> None:
    total = f"CASE WHEN amount + $4 < {_LARGEST_AMOUNT} THEN amount + $4 ELSE {_LARGEST_AMOUNT} END"
    db.execute(f"UPDATE legato_budget_accounts SET amount = {total} WHERE {_ACCOUNT}", *account, amount)


def _open(db: Transaction, account: Account) -> None:
    """Begin a period, and delete the owner's periods that are long over."""
    oldest = account.starts_at - _KEPT_SECONDS[account.period]
    sql = "DELETE FROM legato_budget_accounts WHERE owner = $1 AND period = $2 AND starts_at < $3"
    db.execute(sql, account.owner, account.period, oldest)
    db.execute("INSERT INTO legato_budget_accounts VALUES ($1, $2, $3, 0)", *account)


def _as_amount(dollars: Decimal) -> int:
    return min(math.ceil(dollars * _PICODOLLARS), _LARGEST_AMOUNT)


def _version_1(db: Transaction) -> None:
    account = "owner TEXT NOT NULL, period TEXT NOT NULL, starts_at BIGINT NOT NULL"
    db.execute(f"""CREATE TABLE legato_budget_accounts (
        {account}, amount BIGINT NOT NULL, PRIMARY KEY (owner, period, starts_at))""")
    # The requests under way. If a process dies, the estimates of its requests stay charged.
    db.execute(f"""CREATE TABLE legato_budget_estimates (
        {account}, request TEXT NOT NULL, amount BIGINT NOT NULL, PRIMARY KEY (owner, period, starts_at, request),
        FOREIGN KEY (owner, period, starts_at) REFERENCES legato_budget_accounts ON DELETE CASCADE)""")


def _erase(db: Transaction, erasure: Erasure) -> dict[str, int]:
    """A tenant's accounts stay. They hold no name."""
    sql = "DELETE FROM legato_budget_accounts WHERE owner = $1"
    deleted = [db.execute(sql, owners.digest_of("resource", resource)).rowcount for resource in erasure.resources]
    return {"budget_periods": sum(deleted)}


BUDGET = Component(name="budget", version_table="legato_budget_version", migrations=[_version_1], erase=_erase)
