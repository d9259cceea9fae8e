"""Checks of what users pass in, with errors that say how to mend it."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from legato.errors import ConfigError, MissingExtraError, OptionError


@functools.lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    """`maxSteps` as `max_steps`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def camel_case(name: str) -> str:
    """`max_steps` as `maxSteps`."""
    return re.sub(r"(?<=[a-z0-9])_([a-z])", lambda match: match[1].upper(), name)


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or else all of them."""
    import difflib

    names = sorted(known)
    nearest = difflib.get_close_matches(snake_case(str(name)), names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Use one of: {', '.join(names)}."


def parse_keys(where: str, given: object, known: Collection[str]) -> dict[str, Any]:
    """A nested option's dict, with snake_case keys and without None values. Unknown keys are refused."""
    if not isinstance(given, Mapping):
        raise OptionError(f"{where} must be a dict, not {type(given).__name__}. Its keys: {', '.join(sorted(known))}.")
    found = {}
    for key, value in given.items():
        name = snake_case(str(key))
        if name not in known:
            raise OptionError(f"{where} has no key {key!r}. {suggest(key, known)}")
        if value is not None:
            found[name] = value
    return found


def check_keywords(method: str, given: Iterable[str], known: Collection[str], advice: Mapping[str, str]) -> None:
    """Refuse an unknown keyword, and name the nearest. `advice` is for keywords that belong somewhere else."""
    for name in given:
        if name not in known:
            hint = advice.get(snake_case(name)) or suggest(name, known)
            raise OptionError(f"{method}() has no option {name!r}. {hint}")


def check_function(name: str, value: object) -> None:
    """Refuse a value that cannot be called."""
    if not callable(value):
        raise OptionError(f"{name} must be a function, not {type(value).__name__}.")


def check_number(name: str, value: object, low: float, high: float = math.inf, *, whole: bool = False) -> None:
    """Refuse a value that is not a number from `low` to `high`."""
    kind = "a whole number" if whole else "a number"
    if isinstance(value, bool) or not isinstance(value, int if whole else (int, float)):
        raise OptionError(f"{name} must be {kind}, not {value!r}.")
    if not low <= value <= high:
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ConfigError(f"{name} must be {kind} {bounds}, not {value!r}.")


def check_type(name: str, value: object, kind: type | tuple[type, ...], described: str) -> None:
    """Refuse a value that is not a `kind`. The value stays out of the error: it may be a secret."""
    if not isinstance(value, kind):
        raise OptionError(f"{name} must be {described}, not {type(value).__name__}.")


def parse_choice(name: str, value: object, choices: Collection[str]) -> str:
    """The choice that `value` spells, whatever its letter case and surrounding spaces."""
    word = str(value).strip().lower()
    if word not in choices:
        raise ConfigError(f"{name} cannot be {value!r}. {suggest(word, choices)}")
    return word


def as_list(given: object) -> list[Any]:
    """The items of a collection. One item alone, such as a string, stands for a list of it."""
    return list(given) if isinstance(given, list | tuple | set | frozenset) else [given]


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional package into an error with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs Legato's {extra!r} extra ({error.name} is missing). "
            f'Install Legato again with it, as in pip install ".[{extra}]" in a checkout.'
        ) from error
