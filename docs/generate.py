"""Writes the reference pages from the code: python docs/generate.py"""

import ast
import functools
import importlib
import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

import legato
from legato import processors
from legato.agent import legacy, scoring
from legato.cli import main
from legato.durable.schedules import Scheduled
from legato.loop.config import options
from legato.memory import settings
from legato.models import contract
from legato.processors.judging.inspector import InspectorOptions
from legato.scorers.judge import JudgeOption
from legato.scorers.scorer import PromptStage
from legato.tools.tool import ToolOptions

SOURCE = Path(legato.__file__).parent
MAX_DEFAULT_LENGTH = 40
NOTE = "This page is generated from the code by `make docs`."

# The tables of options.md, by section and title. Each row is a field that one of the classes declares.
OPTION_TABLES: dict[str, dict[str, list[Any]]] = {
    "Calls": {
        "Every method": [options.SharedOptions, options.SchemaOption],
        "`generate`, `stream` and `resume`": [options.OptionsWithoutSchema],
        "`generate_legacy`": [legacy.LegacyOptions],
        "Model settings": [contract.Sampling, contract.ModelSettings],
        "`structured_output`": [options.StructuredOutput, options._OutputSettings],
        "What `prepare_step` gets": [legato.NextStep],
        "What `prepare_step` returns": [legato.StepOptions],
        "`hooks`": [legato.Hooks],
        "`memory`": [options.MemoryOption],
        "`memory['thread']`": [options.ThreadOption],
        "`telemetry`": [options.Telemetry],
    },
    "Results": {"`Result`": [legato.Result]},
    "Tools": {"`@tool` and `Tool`": [ToolOptions]},
    "Memory": {
        "Settings": [settings.MemoryOptions],
        "`semantic_recall`": [settings.RecallOptions],
        "`working_memory`": [settings.WorkingOptions],
        "`observational_memory`": [settings.ObservationOptions],
        "`generate_title`": [settings.TitleOptions],
    },
    "Processors": {"The `options` of a guard with a model": [InspectorOptions]},
    "Scorers": {
        "An entry of `Agent(scorers=)`": [scoring.ScorerOption],
        "A judge": [JudgeOption],
        "A prompt stage": [PromptStage],
    },
}
INTRODUCTIONS = {
    "Model settings": (
        "These are the keys of `model_settings`. `generate_legacy` takes them as keywords, with `max_tokens` in place "
        "of `max_output_tokens`."
    ),
    "Memory": "`Memory(url, ...)` takes these settings. [The API](api.md#memory) lists its methods.",
}
# The modules of api.md, each with the page that teaches it.
MODULES = {
    "legato": "agents.md",
    "legato.errors": "agents.md#errors",
    "legato.events": "agents.md#streams",
    "legato.messages": "agents.md#messages",
    "legato.models": "models.md",
    "legato.tools.mcp": "mcp.md",
    "legato.memory": "memory.md",
    "legato.knowledge": "knowledge.md",
    "legato.workflows": "workflows.md",
    "legato.workflows.events": "workflows.md#streams-and-cancels",
    "legato.workspace": "workspace.md",
    "legato.testing": "testing.md",
    "legato.scorers": "evaluation.md#scorers",
    "legato.evals": "evaluation.md",
    "legato.runlog": "run-log.md",
    "legato.runs": "runs.md",
    "legato.durable": "durable.md",
    "legato.server": "server.md",
}
# Methods through which Legato's own parts call each other.
INTERNAL_METHODS = {"for_runs", "open_turn", "served", "tools_for"}


@functools.cache
def classes_in(path: str) -> dict[str, ast.ClassDef]:
    module = ast.parse(Path(path).read_text("utf-8"))
    return {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}


def definition_of(thing: Any) -> Any:
    """The syntax tree of a class or a function, which has its types as they were written."""
    if inspect.isclass(thing):  # `inspect.getsource` would parse the whole module again for each class.
        return classes_in(inspect.getfile(thing))[thing.__name__]
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def default_value(constant: str, owner: Any) -> str:
    """A default that the source gives by name, as its value if that is a number or a short text."""
    value = getattr(inspect.getmodule(owner), constant, None)
    is_short = isinstance(value, int | float | str) and len(repr(value)) <= MAX_DEFAULT_LENGTH
    return repr(value) if is_short else "..."


def signature(function: ast.FunctionDef | ast.AsyncFunctionDef, owner: Any, name: str | None = None) -> str:
    """The call without its types. A `**unknown` exists only to give a good error, so it is left out."""
    arguments = function.args
    arguments.args = [argument for argument in arguments.args if argument.arg not in ("self", "cls")]
    if arguments.kwarg and arguments.kwarg.arg == "unknown":
        arguments.kwarg = None
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    listed = re.sub(r"(?<==)[A-Z_]{2,}\b", lambda constant: default_value(constant[0], owner), ast.unparse(arguments))
    prefix = "await " if isinstance(function, ast.AsyncFunctionDef) else ""
    return f"`{prefix}{name or function.name}({listed})`"


def field_rows(definition: ast.ClassDef) -> Iterator[list[str]]:
    for field, following in itertools.pairwise([*definition.body, None]):
        if not isinstance(field, ast.AnnAssign):
            continue
        name = ast.unparse(field.target)
        hint = ast.unparse(field.annotation)
        if name.startswith("_") or hint.startswith("ClassVar"):
            continue
        meaning = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else ""
        yield [f"`{name}`", f"`{hint}`", meaning]


def method_rows(definition: ast.ClassDef, owner: Any) -> Iterator[list[str]]:
    """Overloads and setters have no docstring, so each method has one row."""
    for method in definition.body:
        if not isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        meaning = ast.get_docstring(method)
        if not meaning or method.name.startswith("_") or method.name in INTERNAL_METHODS:
            continue
        is_property = any(ast.unparse(decorator).endswith("property") for decorator in method.decorator_list)
        returned = ast.unparse(method.returns) if method.returns else "None"
        yield [f"`{method.name}`" if is_property else signature(method, owner), f"`{returned}`", meaning]


def member_rows(kind: Any) -> list[list[str]]:
    definition = definition_of(kind)
    return [*field_rows(definition), *method_rows(definition, kind)]


def has_written_constructor(kind: type) -> bool:
    """False for a dataclass or a struct, whose fields are its arguments."""
    constructor = kind.__init__
    return inspect.isfunction(constructor) and Path(constructor.__code__.co_filename).is_relative_to(SOURCE)


def describe(name: str, thing: Any, *, with_members: bool = True) -> Iterator[str]:
    """The section of one class or function."""
    definition = definition_of(thing)
    yield f"### `{name}`"
    if not isinstance(definition, ast.ClassDef):
        yield signature(definition, thing)
    elif has_written_constructor(thing):
        yield signature(definition_of(thing.__init__), thing.__init__, name)
    if docstring := ast.get_docstring(definition):
        yield docstring
    if with_members and isinstance(definition, ast.ClassDef) and (rows := member_rows(thing)):
        inherited = member_rows(Scheduled) if issubclass(thing, Scheduled) else []
        yield table(["Member", "Type", "Meaning"], [*rows, *inherited])


def options_page() -> Iterator[str]:
    yield "# Options"
    yield f"{NOTE} It lists the options of calls, tools, memory, guards and scorers. [The API](api.md) has the classes."
    for section, tables in OPTION_TABLES.items():
        yield f"## {section}"
        if section in INTRODUCTIONS:
            yield INTRODUCTIONS[section]
        if section == "Processors":
            for name in processors.__all__:
                yield from describe(name, getattr(processors, name), with_members=name == "ProcessorContext")
        for title, kinds in tables.items():
            yield f"### {title}"
            if title in INTRODUCTIONS:
                yield INTRODUCTIONS[title]
            yield table(["Name", "Type", "Meaning"], [row for kind in kinds for row in member_rows(kind)])


def public_definitions(module_name: str) -> Iterator[tuple[str, Any]]:
    """The classes and functions that a module exports."""
    module = importlib.import_module(module_name)
    exported = getattr(module, "__all__", None)
    for name in exported or vars(module):
        thing = getattr(module, name)
        if name.startswith("_") or not (inspect.isclass(thing) or inspect.isfunction(thing)):
            continue
        if exported or thing.__module__ == module_name:
            yield name, thing


def api_page() -> Iterator[str]:
    yield "# API"
    yield f"{NOTE} It lists the classes and functions of each module. [Options](options.md) has the options and the guards."
    described = {kind for tables in OPTION_TABLES.values() for kinds in tables.values() for kind in kinds}
    for module_name, guide in MODULES.items():
        yield f"## {module_name}"
        yield f"See [the guide]({guide})."
        elsewhere = []
        for name, thing in public_definitions(module_name):
            if thing in described:
                elsewhere.append(f"`{name}`")
            else:
                described.add(thing)
                yield from describe(name, thing)
        if elsewhere:
            yield f"`{module_name}` also exports {', '.join(elsewhere)}. See above, or [Options](options.md)."


def describe_command(command: click.Command, context: click.Context) -> Iterator[str]:
    yield f"```text\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            inner = command.get_command(context, name)
            assert inner
            inner_context = click.Context(inner, context, name)
            yield f"## {inner_context.command_path.removeprefix('legato ')}"
            yield from describe_command(inner, inner_context)


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield NOTE
    yield from describe_command(main, main.make_context("legato", [], resilient_parsing=True, terminal_width=110))


def pages() -> dict[str, str]:
    """The text of each generated page, by its file's name."""
    parts = {"options.md": options_page(), "api.md": api_page(), "commands.md": commands_page()}
    return {name: "\n\n".join(paragraphs) + "\n" for name, paragraphs in parts.items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for name, text in pages().items():
        (folder / name).write_text(text, "utf-8")
