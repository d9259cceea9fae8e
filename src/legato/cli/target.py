"""Finding what `module:attribute` names."""

from __future__ import annotations

import importlib
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any

from legato._checks import suggest
from legato.agent import Agent
from legato.errors import ConfigError, LegatoError

TARGET = re.compile(r"([\w.]+|.+\.py):([A-Za-z_][\w.]*)")


def load(target: str) -> Any:
    """The attribute. Modules are looked for in the current folder first."""
    found = TARGET.fullmatch(target.strip())
    if not found:
        raise ConfigError(f"Name it as module:attribute, such as app:agent, not {target!r}.")
    source, attributes = found.groups()
    path = Path(source)
    folder, name = (str(path.resolve().parent), path.stem) if path.suffix == ".py" else (os.getcwd(), source)
    sys.path.insert(0, folder)
    try:
        value: Any = importlib.import_module(name.lstrip("."))
    except (ModuleNotFoundError, LegatoError) as error:
        cause = error if isinstance(error, LegatoError) else f"there is no module named {error.name!r} here."
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        own = [frame for frame in frames if not Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        raise ConfigError(f"Cannot import {source}{place}: {cause}") from None
    for attribute in attributes.split("."):
        if not hasattr(value, attribute):
            public = [known for known in dir(value) if not known.startswith("_")]
            raise ConfigError(f"{source} has no {attribute!r}. {suggest(attribute, public)}")
        value = getattr(value, attribute)
    return value


def load_agents(target: str) -> list[Agent]:
    """The agent that `target` names, or those of a list or a dict. A `DurableAgent` stands for its agent."""
    value = load(target)
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    agents = [getattr(item, "agent", item) for item in items]
    if not agents or not all(isinstance(agent, Agent) for agent in agents):
        raise ConfigError(f"{target} is {type(value).__name__}, not an Agent.")
    return agents


def load_agent(target: str) -> Agent:
    """The one agent that `target` names."""
    agent, *others = load_agents(target)
    if others:
        raise ConfigError(f"{target} holds several agents, and this command takes one.")
    return agent
