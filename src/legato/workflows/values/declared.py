"""The classes that a step or a workflow names. Stored values load through these, so nothing is imported for a name."""

from __future__ import annotations

import functools
import inspect
import sys
import typing
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from legato.tools.signature import closure_names


class DeclaredClasses:
    """The classes in some types, in their fields, and in the annotations and variables of some functions."""

    def __init__(self, sources: Iterable[object]) -> None:
        self._by_name: dict[str, set[type]] = {}
        self._modules: set[str] = set()
        seen: dict[int, object] = {}
        unread = list(sources)
        while unread:
            source = unread.pop()
            if id(source) not in seen:
                seen[id(source)] = source
                unread += self._read(source)

    def _read(self, source: Any) -> Iterator[object]:
        """Note a class, and give whatever else `source` leads to."""
        yield from typing.get_args(source)
        if isinstance(source, type):
            self._by_name.setdefault(source.__qualname__, set()).add(source)
            yield from _field_types(source)
        elif inspect.isfunction(source):
            self._modules.add(source.__module__)
            yield from source.__annotations__.values()
            yield from source.__defaults__ or ()
            yield from closure_names(source).values()
        elif isinstance(source, functools.partial):
            yield from (source.func, *source.args, *source.keywords.values())
        elif inspect.ismethod(source):
            yield source.__func__
        else:
            yield typing.get_origin(source) or type(source)

    def named(self, module: str, name: str) -> set[type]:
        """The classes of this module and name. One factory may have made several."""
        return {kind for kind in self._by_name.get(name, ()) if kind.__module__ == module}

    def moved(self, name: str) -> set[type]:
        """The classes of this name in any module, such as one that was `__main__` and is now imported."""
        beside_steps = (_class_in(module, name) for module in self._modules)
        return self._by_name.get(name) or {kind for kind in beside_steps if kind}


def stored_name(kind: type) -> str:
    """The name under which a value's class is stored."""
    return f"{kind.__module__}:{kind.__qualname__}"


def find_class(stored: str, nearest_first: Sequence[DeclaredClasses]) -> type | None:
    """The class with this stored name. None if it is gone, or if several classes fit equally well."""
    module, _, name = stored.partition(":")
    for declared in nearest_first:
        if found := declared.named(module, name):
            return _only(found)
    if imported := _class_in(module, name):
        return imported
    for declared in nearest_first:
        if found := declared.moved(name):
            return _only(found)
    return _find_generic(stored, nearest_first)


def _find_generic(stored: str, nearest_first: Sequence[DeclaredClasses]) -> type | None:
    """Pydantic makes `Page[int]` as a subclass of `Page`, when code first asks for it."""
    origin_name, bracket, _ = stored.partition("[")
    origin = find_class(origin_name, nearest_first) if bracket else None
    if origin is None:
        return None
    subclasses: list[type] = origin.__subclasses__()
    return _only({kind for kind in subclasses if stored_name(kind) == stored}) or origin


def _only(classes: set[type]) -> type | None:
    return next(iter(classes)) if len(classes) == 1 else None


def _class_in(module: str, name: str) -> type | None:
    found: Any = sys.modules.get(module)
    for attribute in name.split("."):
        found = getattr(found, attribute, None)
    return found if isinstance(found, type) else None


def _field_types(kind: type) -> Iterator[object]:
    model_fields = getattr(kind, "model_fields", None)
    if isinstance(model_fields, dict):
        yield from (field.annotation for field in model_fields.values())
    else:
        for base in kind.__mro__:
            yield from inspect.get_annotations(base).values()
