"""Writes options.md and commands.md from the code: python docs/generate.py"""

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import legato
from legato import processors
from legato.agent import legacy, scoring
from legato.cli import main
from legato.memory import settings
from legato.models import contract
from legato.processors.inspector import InspectorOptions
from legato.run.config import options
from legato.scorers.judge import JudgeOption
from legato.scorers.scorer import PromptStage
from legato.tools.hooks import Hooks
from legato.tools.tool import ToolOptions

TABLES: dict[str, dict[str, list[Any]]] = {
    "Calls": {
        "Every method": [options.SharedOptions],
        "`generate`, `stream` and `resume`": [options.Options],
        "`generate_legacy`": [legacy.LegacyOptions],
        "`model_settings`, or but for the last the keywords of `generate_legacy`": [
            contract.Sampling,
            contract.ModelSettings,
        ],
        "`structured_output`": [options.StructuredOutput, options._OutputSettings],
        "`hooks`": [Hooks],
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
NOTE = "`docs/generate.py` writes this page from the code."


def parsed(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def rows(kind: Any) -> Iterator[str]:
    body = parsed(kind).body
    for field, following in itertools.pairwise(body):
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
            hint = ast.unparse(field.annotation).removesuffix(" | None").replace("|", "\\|")
            yield f"| `{field.target.id}` | `{hint}` | {following.value.value} |"
    for method in (each for each in body if isinstance(each, ast.FunctionDef)):
        yield f"| `{method.name}{'' if method.decorator_list else '()'}` | `{ast.unparse(method.returns)}` | {ast.get_docstring(method)} |"


def signature(function: Any) -> str:
    arguments = parsed(function).args
    arguments.args = arguments.args[1:]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return re.sub(r"=_[A-Z_]+", "=...", ast.unparse(arguments))


def described(section: str) -> Iterator[str]:
    if section == "Processors":
        for kind in (getattr(processors, name) for name in processors.__all__ if name != "ProcessorContext"):
            yield from (
                f"### `{kind.__name__}`",
                f"`{kind.__name__}({signature(kind.__init__)})`",
                inspect.getdoc(kind),
            )
    if section == "Memory":
        methods = {name: f for name, f in vars(legato.Memory).items() if name[0] != "_" and name != "open_turn"}
        listed = [f"| `{name}({signature(method)})` | {inspect.getdoc(method)} |" for name, method in methods.items()]
        yield from (inspect.getdoc(legato.Memory), "\n".join(["| Async method | Does |", "|---|---|", *listed]))


def options_page() -> Iterator[str]:
    yield from ("# Options", NOTE)
    for section, tables in TABLES.items():
        yield from (f"## {section}", *described(section))
        for title, kinds in tables.items():
            yield from (
                f"### {title}",
                "\n".join(["| Name | Type | Meaning |", "|---|---|---|", *(r for k in kinds for r in rows(k))]),
            )


def commands_page(command: click.Command = main, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(command, parent, command.name if parent else "legato", terminal_width=110)
    yield from [f"## {context.command_path.removeprefix('legato ')}"] if parent else ["# Commands", NOTE]
    yield f"```text\n{command.get_help(context)}\n```"
    for inner in getattr(command, "commands", {}).values():
        yield from commands_page(inner, context)


def pages() -> dict[str, str]:
    return {
        name: "\n\n".join(page()) + "\n"
        for name, page in (("options.md", options_page), ("commands.md", commands_page))
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, "utf-8")
