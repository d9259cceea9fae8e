"""Lists what users may rely on, a line for each name, parameter, flag and route. Run it to add to released/api.txt."""

import importlib
import inspect
import re
import typing
from pathlib import Path

from legato import Agent
from legato.agent.legacy import LegacyOptions
from legato.cli import main
from legato.loop.config import options
from legato.memory import settings
from legato.processors.judging.inspector import InspectorOptions
from legato.scorers.judge import JudgeOption
from legato.server import create_app
from legato.testing import ScriptedModel
from legato.tools.hooks import Hooks, ToolHookEvent
from legato.tools.tool import ToolOptions

LIST = Path(__file__).parent / "api.txt"
MODULES = [
    "",
    ".durable",
    ".errors",
    ".evals",
    ".events",
    ".knowledge",
    ".memory",
    ".models",
    ".processors",
    ".runlog",
    ".scorers",
    ".scorers.checks",
    ".server",
    ".testing",
    ".tools.mcp",
    ".workflows",
    ".workflows.events",
    ".workspace",
]
KEYED = [
    *(LegacyOptions, Hooks, ToolHookEvent, ToolOptions, InspectorOptions, JudgeOption),
    *(options.Options, options.StructuredOutput, options.MemoryOption, options.ThreadOption, options.Telemetry),
    *(
        settings.MemoryOptions,
        settings.RecallOptions,
        settings.WorkingOptions,
        settings.ObservationOptions,
        settings.TitleOptions,
    ),
]


def parameters(label, function, first_position=0):
    for position, each in enumerate(inspect.signature(function).parameters.values(), first_position):
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) and each.name != "self" and each.name[0] != "_":
            default = (
                ""
                if each.default is each.empty
                else f"={each.default!r}"
                if isinstance(each.default, int | float | None)
                else "=..."
            )
            yield f"{label}({'*' if each.kind == each.KEYWORD_ONLY else position}: {each.name}{default})"


def instance_attributes(kind):
    """The attributes that a class's own `__init__` sets, such as `ModelError.status`."""
    init = vars(kind).get("__init__")
    if not inspect.isfunction(init) or init.__code__.co_filename.startswith("<"):
        return set()
    return set(re.findall(r"self\.([a-z]\w*)(?::[^=\n]+)? = ", inspect.getsource(init)))


def members(label, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("legato")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    names |= {name for base in ours for name in instance_attributes(base)}
    if kind.__name__ in STRUCTS_BUILT_BY_USERS:
        yield from parameters(f"{label}.__init__", kind, first_position=1)
    for name in names:
        member = inspect.getattr_static(kind, name, None)
        if f"{kind.__name__}.{name}" in INTERNAL:
            continue
        if not name.startswith("_"):
            yield f"{label}.{name}"
        if inspect.isfunction(member) and (name[0] != "_" or (name == "__init__" and kind.__name__ not in BUILT_BY_US)):
            yield from parameters(f"{label}.{name}", member)


# Legato's packages share these members, so they have no underscore. They are not documented, and not promised.
INTERNAL = {
    "StructuredOutputProcessor.plan",
    "Workflow.graph",
    "WorkflowStep.body",
    "WorkflowStep.escaped_id",
    "WorkflowStep.resume_type",
}
STRUCTS_BUILT_BY_USERS = {"Capabilities"}  # A struct has no `__init__` to inspect.
BUILT_BY_US = {
    "StepContext",
    "WorkflowStream",
    "WorkflowResult",
    "WorkflowStep",
    "NextStep",
    "Result",
    "Stream",
    "ProcessorContext",
    "Model",
    "LegacyModel",
    "Thread",
    "Score",
    "ToolHookEvent",
}


def without_default(line):
    """A parameter that was required may gain a default."""
    return re.sub(r"=[^=]*\)$", ")", line)


def commands(label, command):
    yield label
    for parameter in command.params:
        yield from (f"{label} {flag}" for flag in parameter.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{label} {name}", inner)


def lines():
    for module in (importlib.import_module(f"legato{name}") for name in MODULES):
        for name in module.__all__:
            thing, label = getattr(module, name), f"{module.__name__}.{name}"
            yield label
            if inspect.isfunction(thing):
                yield from parameters(label, thing)
            elif inspect.isclass(thing) and not typing.get_origin(thing):
                yield from members(label, thing)
    for kind in KEYED:
        yield from (f"keys of {kind.__name__}: {key}" for key in kind.__annotations__)
    yield from commands("$ legato", main)
    api = create_app(Agent(model=ScriptedModel([]))).openapi()
    for path, methods in api["paths"].items():
        yield from (f"{method.upper()} {re.sub('{[^}]*}', '{}', path)}" for method in methods)


if __name__ == "__main__":
    known = LIST.read_text().splitlines() if LIST.exists() else []
    LIST.write_text("".join(f"{line}\n" for line in sorted({*known, *lines()})))
