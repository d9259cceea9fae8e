"""The values of data libraries as lists, dicts and scalars. No library is imported: each is known by its module."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any


def libraries_of(value: object) -> frozenset[str]:
    """The top-level packages that define the class of `value` and its base classes."""
    kind: type = type(value)
    return _libraries_of_class(kind)


@functools.lru_cache(maxsize=512)
def _libraries_of_class(kind: type) -> frozenset[str]:
    return frozenset(str(base.__module__).partition(".")[0] for base in kind.__mro__)


def unique_key(key: str, taken: dict[str, Any]) -> str:
    """`key`, with a number added if it is taken, so that no entry of a dict is overwritten."""
    candidate = key
    number = len(taken)
    while candidate in taken:
        candidate = f"{key} ({number})"
        number += 1
    return candidate


def as_record(labels: Iterable[object], values: Iterable[object]) -> dict[str, Any]:
    """A row of a table as a dict. Columns may share a label."""
    record: dict[str, Any] = {}
    for label, value in zip(labels, values, strict=True):
        record[unique_key(_label_text(label), record)] = value
    return record


def _label_text(label: object) -> str:
    if isinstance(label, tuple):  # a label of several levels
        return " / ".join(str(level) for level in label if level != "")
    return str(label)


def unpack_frame(value: Any) -> Any:
    """The whole content of a frame, series, array or library scalar. Any other value is returned as it is.

    Only the outer layer is unpacked: the cells may be library values again.
    """
    libraries = libraries_of(value)
    if "pandas" in libraries:
        return _unpack_pandas(value)
    if "numpy" in libraries and hasattr(value, "dtype"):
        return _unpack_numpy(value)
    if "polars" in libraries:
        return _unpack_polars(value)
    if "pyarrow" in libraries:
        return _unpack_arrow(value)
    if hasattr(type(value), "tolist"):  # tensors, and the standard library's arrays
        return value.tolist()
    return value


def _unpack_pandas(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(type(value), "itertuples"):
        return _pandas_records(value)
    is_series = hasattr(type(value), "iloc")
    if is_series and _has_labels(value.index):
        if value.index.nlevels == 1 and value.index.is_unique:
            return dict(value.items())
        return _pandas_records(value.to_frame("value" if value.name is None else value.name))
    if hasattr(type(value), "tolist"):
        return value.tolist()
    return value


def _has_labels(index: Any) -> bool:
    """Whether a pandas index says more than each row's position."""
    if any(name is not None for name in index.names):
        return True
    return bool(index.dtype.kind != "i" or index.tolist() != list(range(len(index))))


def _pandas_records(frame: Any) -> list[dict[str, Any]]:
    if not _has_labels(frame.index):
        columns = list(frame.columns)
        return [as_record(columns, row) for row in frame.itertuples(index=False, name=None)]
    index_names = ["index" if name is None else name for name in frame.index.names]
    columns = [*index_names, *frame.columns]
    records = []
    for label, *cells in frame.itertuples(name=None):
        levels = label if len(index_names) > 1 else [label]
        records.append(as_record(columns, [*levels, *cells]))
    return records


def _unpack_numpy(value: Any) -> Any:
    if value.dtype.names:
        if value.ndim:
            return list(value)
        return {name: value[name] for name in value.dtype.names}
    if value.dtype.kind in "mM":  # tolist() would give a time in nanoseconds as a bare integer
        return list(value) if value.ndim else _numpy_time_text(value)
    if value.dtype.char in "gG":  # Python has no type for a long double
        return value.astype(str).tolist()
    return value.tolist()


def _numpy_time_text(value: Any) -> str | None:
    text = str(value)
    return None if text == "NaT" else text


def _unpack_polars(value: Any) -> Any:
    if type(value).__name__ == "LazyFrame":
        value = value.collect()
    if hasattr(type(value), "iter_rows"):
        return list(value.iter_rows(named=True))
    if hasattr(type(value), "to_list"):
        return value.to_list()
    return value


def _unpack_arrow(value: Any) -> Any:
    if hasattr(value, "column_names"):
        names = value.column_names
        columns = [column.to_pylist() for column in value.columns]
        return [as_record(names, row) for row in zip(*columns, strict=True)]
    if hasattr(value, "to_pylist"):
        return value.to_pylist()
    if hasattr(value, "as_py"):
        return value.as_py()
    return value
