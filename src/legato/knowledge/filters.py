"""Filters, as SQL on the rows of fields.py that means the same on both databases."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from legato._checks import check_type
from legato.errors import ConfigError
from legato.knowledge.fields import PLACES, comparable, joined_path
from legato.knowledge.metadata import as_metadata
from legato.knowledge.sql import Parameters
from legato.storage import as_key

_MAX_DEPTH = 8
_MAX_TESTS = 200
_MAX_VALUES = 10_000
_COMPARISONS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_COMBINATIONS = ("$and", "$or", "$nor", "$not")
_OPERATORS = ("$eq", "$ne", *_COMPARISONS, "$in", "$nin", "$all", "$exists", "$elemMatch", *_COMBINATIONS)
_NEED_A_LIST = ("$in", "$nin", "$all", "$and", "$or", "$nor")
_NEED_A_TEST = ("$not", "$elemMatch")
_OPERATORS_BY_LOWER_CASE = {operator.lower(): operator for operator in _OPERATORS}
_OPERATORS_WITHOUT_SIGN = ("eq", "ne", "gt", "gte", "lt", "lte", "in", "nin")


class Subject(NamedTuple):
    """The columns of the row that a filter tests."""

    document: str
    passage: str | None
    """It may be None if the filter tests no place."""
    item: str | None = None
    """Within `$elemMatch`, the position of the list's item."""
    is_one_of_many: bool = False
    """Whether it pays to look up all that passes a test at once. Postgres decides that by itself."""


class Filter(Protocol):
    """A parsed `where`."""

    @property
    def tests_a_place(self) -> bool:
        """Whether passages of one document may fare differently."""

    def sql(self, parameters: Parameters, subject: Subject) -> str:
        """The filter as a condition."""


@dataclass(frozen=True)
class _Has:
    """There is a value at `path`. With a `test`, the value must also pass the test against one of the `operands`."""

    path: str
    test: str | None = None
    operands: Sequence[object] = ()

    @property
    def tests_a_place(self) -> bool:
        return self.path in PLACES

    def sql(self, parameters: Parameters, subject: Subject) -> str:
        conditions = f"f.path = {parameters.add(as_key(self.path))}"
        if self.test is not None:
            conditions += f" AND f.{self.test} {parameters.add_list(self.operands)}"
        if subject.item is not None:
            conditions += f" AND f.item = {subject.item}"

        def has_row(table: str, key: str, column: str | None) -> str:
            if subject.is_one_of_many:
                return f"{column} IN (SELECT f.{key} FROM {table} f WHERE {conditions})"
            return f"EXISTS (SELECT 1 FROM {table} f WHERE f.{key} = {column} AND {conditions})"

        has_field = has_row("legato_knowledge_fields", "document", subject.document)
        if not self.tests_a_place or subject.item is not None:
            return has_field
        return f"({has_field} OR {has_row('legato_knowledge_places', 'passage', subject.passage)})"


@dataclass(frozen=True)
class _HasItem:
    """One item of the list at `path` passes the whole of `inner`."""

    path: str
    inner: Filter
    tests_a_place = False

    def sql(self, parameters: Parameters, subject: Subject) -> str:
        items = f"""SELECT * FROM legato_knowledge_fields f WHERE f.document = {subject.document}
                    AND f.path = {parameters.add(as_key(self.path))} AND f.item IS NOT NULL"""
        passes = self.inner.sql(parameters, Subject("list.document", None, item="list.item"))
        return f"EXISTS (SELECT 1 FROM ({items}) list WHERE {passes})"


@dataclass(frozen=True)
class _Not:
    inner: Filter

    @property
    def tests_a_place(self) -> bool:
        return self.inner.tests_a_place

    def sql(self, parameters: Parameters, subject: Subject) -> str:
        return f"NOT {self.inner.sql(parameters, subject)}"


@dataclass(frozen=True)
class _Joined:
    word: str
    parts: Sequence[Filter]

    @property
    def tests_a_place(self) -> bool:
        return any(part.tests_a_place for part in self.parts)

    def sql(self, parameters: Parameters, subject: Subject) -> str:
        conditions = [part.sql(parameters, subject) for part in self.parts]
        if not conditions:
            return "TRUE" if self.word == "AND" else "FALSE"
        if len(conditions) == 1:
            return conditions[0]
        return "(" + f" {self.word} ".join(conditions) + ")"


def parse_filter(where: object) -> Filter | None:
    """Check a `where`. Returns None if the filter lets everything through."""
    if where is None:
        return None
    check_type("where", where, Mapping, 'a dict such as {"year": {"$gte": 2025}}')
    if not where:
        return None
    return _Parser().parse(where, path="", depth=1, in_item=False)


class _Parser:
    def __init__(self) -> None:
        self._tests = 0
        self._values = 0

    def parse(self, given: object, *, path: str, depth: int, in_item: bool) -> Filter:
        """The filter for what stands under `path`: a value, a list of values, or a dict of operators and fields."""
        if depth > _MAX_DEPTH:
            raise ConfigError(f"where may be nested at most {_MAX_DEPTH} deep.")
        if path and (not isinstance(given, Mapping) or not given):
            return self._is_one_of(path, [given] if given is None else _items_of(given))
        if not isinstance(given, Mapping):
            raise ConfigError(f"In where, {', '.join(_COMBINATIONS)} take filters, which are dicts, not {given!r}.")
        parts = []
        for key, operand in given.items():
            name = str(key)
            if not path and not name:
                raise ConfigError("In where, the name of a field cannot be empty.")
            if name.lstrip().startswith("$"):
                parts.append(self._apply(_parse_operator(name), operand, path=path, depth=depth, in_item=in_item))
            elif path and name.strip().lower() in _OPERATORS_WITHOUT_SIGN:
                raise ConfigError(
                    f"In where, {name!r} under {path!r} is no operator. Write '${name}'. "
                    f"For a field of that name, write {joined_path(path, name)!r}."
                )
            else:
                parts.append(self.parse(operand, path=joined_path(path, name), depth=depth + 1, in_item=in_item))
        return _Joined("AND", parts)

    def _apply(self, operator: str, operand: object, *, path: str, depth: int, in_item: bool) -> Filter:
        if operator in _NEED_A_TEST and isinstance(operand, Mapping | list | tuple) and not operand:
            raise ConfigError(f"In where, {operator} cannot be empty.")
        if operator in _NEED_A_LIST and operand is None:
            raise ConfigError(f"In where, {operator} takes a list, not None.")
        if operator in _COMBINATIONS:
            parts = [self.parse(part, path=path, depth=depth + 1, in_item=in_item) for part in _items_of(operand)]
            if operator == "$and":
                return _Joined("AND", parts)
            return _Joined("OR", parts) if operator == "$or" else _Not(_Joined("OR", parts))
        if not path:
            raise ConfigError(
                f'In where, {operator} must stand under a field, as in {{"year": {{"{operator}": ...}}}}.'
            )
        if operator != "$elemMatch":
            return self._test(operator, operand, path)
        if in_item:
            raise ConfigError("In where, $elemMatch cannot stand inside another $elemMatch.")
        return _HasItem(path, self.parse(operand, path=path, depth=depth + 1, in_item=True))

    def _test(self, operator: str, operand: object, path: str) -> Filter:
        match operator:
            case "$eq":
                return self._is_one_of(path, [operand])
            case "$ne":
                return _Not(self._is_one_of(path, [operand]))
            case "$in":
                return self._is_one_of(path, _items_of(operand))
            case "$nin":
                return _Not(self._is_one_of(path, _items_of(operand)))
            case "$all":
                tests = [self._is_one_of(path, [value]) for value in _items_of(operand)]
                return _Joined("AND", tests) if tests else self._is_one_of(path, [])  # nothing passes, as in MongoDB
            case "$exists":
                check_type("In where, the value of $exists", operand, bool, "true or false")
                return self._has(path) if operand else _Not(self._has(path))
            case _:
                return self._compare(operator, operand, path)

    def _compare(self, operator: str, operand: object, path: str) -> Filter:
        if isinstance(operand, Decimal):
            raise ConfigError(f"In where, {operator} cannot take a Decimal, which is stored as text. Use floats.")
        value = operand if isinstance(operand, float) and math.isinf(operand) else _parse_value(operand)
        _, as_number, as_text = comparable(value)
        if as_number is not None:
            return self._has(path, f"as_number {_COMPARISONS[operator]}", [as_number])
        if as_text is not None:
            return self._has(path, f"as_text {_COMPARISONS[operator]}", [as_text])
        raise ConfigError(f"In where, {operator} takes a number, a string or a date, not {operand!r}.")

    def _is_one_of(self, path: str, given: list[Any]) -> Filter:
        self._values += len(given)
        if self._values > _MAX_VALUES:
            raise ConfigError(f"where may have at most {_MAX_VALUES:,} values.")
        values = [_parse_value(value) for value in given]
        is_equal = self._has(path, "digest IN", [comparable(value).digest for value in values])
        if None in values:  # a field that is missing counts as null
            return _Joined("OR", [is_equal, _Not(self._has(path))])
        return is_equal

    def _has(self, path: str, test: str | None = None, operands: Sequence[object] = ()) -> Filter:
        self._tests += 1
        if self._tests > _MAX_TESTS:
            raise ConfigError(f"where may have at most {_MAX_TESTS} tests. Use $in for a long list of values.")
        return _Has(path, test, operands)


def _items_of(operand: object) -> list[Any]:
    """The items of any collection, such as a range or a dict's keys. One value alone stands for a list of it."""
    if isinstance(operand, Collection | Iterator) and not isinstance(operand, str | bytes | Mapping):
        return list(itertools.islice(operand, _MAX_VALUES + 1))  # More would be refused anyway.
    return [operand]


def _parse_value(value: object) -> Any:
    """A value in the form that metadata has. A value that would come to mean something else is refused."""
    if isinstance(value, re.Pattern) or (isinstance(value, float) and not math.isfinite(value)):
        raise ConfigError(f"In where, nothing can be compared with {value!r}.")
    try:
        return as_metadata(value)
    except ValueError as error:
        raise ConfigError(f"where has a value that is not JSON data: {error}") from None


def _parse_operator(name: str) -> str:
    operator = _OPERATORS_BY_LOWER_CASE.get(name.strip().lower().replace("_", ""))
    if operator is None:
        raise ConfigError(f"where has the unknown operator {name!r}. Use one of: {', '.join(_OPERATORS)}.")
    return operator
