"""Pickling a tool's exception, which may hold a lock or a response, or have a constructor that pickle cannot call."""

from __future__ import annotations

from typing import Any

from legato.errors import LegatoError


def picklable_error(error: Exception) -> object:
    """An object that can be pickled, and is unpickled as an exception as close to `error` as possible."""
    attributes = dict(vars(error))
    if isinstance(error, LegatoError):
        attributes.pop("result", None)  # the run's result holds this error again
    elif _comes_back_as(error, error):
        return error
    arguments = tuple(argument if _can_pickle(argument) else str(argument) for argument in error.args)
    kept = {name: value for name, value in attributes.items() if _can_pickle(value)}
    parts = _ErrorParts(type(error), arguments, kept)
    if _comes_back_as(parts, error):
        return parts
    return RuntimeError(f"{type(error).__name__}: {error}")


class _ErrorParts:
    """Is unpickled as an exception whose constructor was not called."""

    def __init__(self, kind: type[Exception], arguments: tuple[object, ...], attributes: dict[str, Any]) -> None:
        self._parts = (kind, arguments, attributes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _assemble_error, self._parts


def _assemble_error(kind: type[Exception], arguments: tuple[object, ...], attributes: dict[str, Any]) -> Exception:
    error = kind.__new__(kind)
    error.args = arguments
    vars(error).update(attributes)
    return error


def _round_trip(value: object) -> object:
    import pickle

    return pickle.loads(pickle.dumps(value))


def _can_pickle(value: object) -> bool:
    try:
        _round_trip(value)
    except Exception:
        return False
    return True


def _comes_back_as(value: object, error: Exception) -> bool:
    try:
        copy = _round_trip(value)
        return type(copy) is type(error) and str(copy) == str(error)
    except Exception:
        return False
