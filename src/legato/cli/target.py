"""Finding what `module:attribute` names."""

from __future__ import annotations

import importlib
import os
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from legato._checks import as_list, suggest
from legato.agent import Agent
from legato.errors import ConfigError, LegatoError

TARGET = re.compile(r"(?P<source>[\w.]+|.+\.py):(?P<attributes>[A-Za-z_][\w.]*)")
_LEGATO_FOLDER = Path(__file__).parents[1]


def load(target: str) -> Any:
    """The value that `target` names. Modules are looked for in the current folder first."""
    match = TARGET.fullmatch(target.strip())
    if not match:
        raise ConfigError(f"Name it as module:attribute, such as app:agent, not {target!r}.")
    value: Any = _import(match["source"])
    for attribute in match["attributes"].split("."):
        if not hasattr(value, attribute):
            public_names = [name for name in dir(value) if not name.startswith("_")]
            raise ConfigError(f"{match['source']} has no {attribute!r}. {suggest(attribute, public_names)}")
        value = getattr(value, attribute)
    return value


def load_items(target: str) -> list[Any]:
    """The items of the list or the dict that `target` names, or else the one value."""
    return _items_of(load(target))


def load_runnables(target: str) -> list[Any]:
    """The agents and workflows that `target` names, whether plain or durable."""
    from legato.workflows import Workflow

    value = load(target)
    items = _items_of(value)
    if not items or not all(isinstance(plain(item), Agent | Workflow) for item in items):
        raise ConfigError(f"{target} is {type(value).__name__}, not an Agent or a Workflow.")
    return items


def load_agent(target: str) -> Agent[Any]:
    """The one agent that `target` names. A `DurableAgent` stands for its agent."""
    value = load(target)
    agents: list[Agent[Any]] = [plain(item) for item in _items_of(value)]
    if not agents or not all(isinstance(agent, Agent) for agent in agents):
        raise ConfigError(f"{target} is {type(value).__name__}, not an Agent.")
    if len(agents) > 1:
        raise ConfigError(f"{target} holds several agents, and this command takes one.")
    return agents[0]


def plain(item: Any) -> Any:
    """The agent of a `DurableAgent`, the workflow of a `DurableWorkflow`, or else the item itself."""
    return getattr(item, "agent", getattr(item, "flow", item))


def _items_of(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else as_list(value)


def _import(source: str) -> ModuleType:
    """Import a module by its name, or by the path of its file."""
    path = Path(source)
    if path.suffix == ".py":
        sys.path.insert(0, str(path.resolve().parent))
        name = path.stem
    else:
        sys.path.insert(0, os.getcwd())
        name = source
    try:
        module = importlib.import_module(name.lstrip("."))
    except ModuleNotFoundError as error:
        cause = f"there is no module named {error.name!r} here."
        raise ConfigError(f"Cannot import {source}{_place_of(error)}: {cause}") from None
    except LegatoError as error:
        raise ConfigError(f"Cannot import {source}{_place_of(error)}: {error}") from None
    imported_file = Path(getattr(module, "__file__", None) or "")
    if path.suffix == ".py" and path.is_file() and imported_file.resolve() != path.resolve():
        raise ConfigError(f"Cannot import {source}: another module is named {name!r} already. Rename the file.")
    return module


def _place_of(error: Exception) -> str:
    """The line of the user's own module that was being run, in brackets, if there is such a line."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if frame.name == "<module>" and not path.is_relative_to(_LEGATO_FOLDER):
            return f" ({path.name}, line {frame.lineno})"
    return ""
