"""Finding the class of a stored value by its name. Nothing is ever imported for a stored name."""

from __future__ import annotations

import sys
import weakref
from typing import Any

_known_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_modules_with_steps: dict[str, None] = {}


def remember_class(kind: type) -> str:
    """Let stored values of this class be loaded, and give the name that they are stored under."""
    name = f"{kind.__module__}:{kind.__qualname__}"
    if _known_classes.get(name) is not kind:
        _known_classes[name] = kind
        _known_classes[kind.__qualname__] = kind
    return name


def remember_module(name: str) -> None:
    """Note a module that defines a step. A class that has moved is looked for there."""
    _modules_with_steps[name] = None


def find_class(name: str) -> type | None:
    """The class that was stored as `module:name`. It may have moved, as from `__main__` to an imported module."""
    module_name, _, qualified_name = name.partition(":")
    found = _known_classes.get(name) or _class_in(module_name, qualified_name) or _known_classes.get(qualified_name)
    if found:
        return found
    candidates = (_class_in(module, qualified_name) for module in list(_modules_with_steps))
    return next(filter(None, candidates), None)


def _class_in(module_name: str, qualified_name: str) -> type | None:
    found: Any = sys.modules.get(module_name)
    for attribute in qualified_name.split("."):
        found = getattr(found, attribute, None)
    return found if isinstance(found, type) else None
