"""Prints the names, options, flags and routes of whichever Legato is on the path, as JSON.

Its arguments are the modules to look in. Each entry has a label, and the words by which a manual would show it.
"""

import importlib
import inspect
import json
import re
import sys

from typing_extensions import is_typeddict


def parameters(label, function, words):
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return
    for name, parameter in signature.parameters.items():
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) and name != "self":
            yield f"{label}({name}=)", [*words, name]
        elif unpacked := re.fullmatch(r"Unpack\[(\w+)\]", str(parameter.annotation)):
            keys = getattr(getattr(function, "__globals__", {}).get(unpacked[1]), "__annotations__", ())
            yield from ((f"{label}({key}=)", [*words, key]) for key in keys)


def members(label, kind, class_name):
    for base in kind.__mro__:
        if not base.__module__.startswith("legato"):
            continue
        init = vars(base).get("__init__")
        has_source = inspect.isfunction(init) and not init.__code__.co_filename.startswith("<")
        assigned = re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(init)) if has_source else []
        for name in {*vars(base), *inspect.get_annotations(base), *assigned}:
            if not name.startswith("_"):
                yield f"{label}.{name}", [class_name, name]
                yield from parameters(f"{label}.{name}", getattr(kind, name, None), [class_name, name])


def exports(module_name):
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if module_name.startswith(error.name):  # such as `legato.tool`, which is a function
            return
        raise
    for name in getattr(module, "__all__", ()):
        thing, label = getattr(module, name), f"{module_name}.{name}"
        yield label, [name]
        yield from parameters(label, thing, [f"{name}("])
        if inspect.isclass(thing):
            yield from members(label, thing, name)


def options():
    """The keys of the typed dicts that declare keyword options, wherever those dicts are defined."""
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("legato"):
            for kind in filter(is_typeddict, vars(module).values()):
                yield from ((f"the option {key}", [key]) for key in kind.__annotations__)


def commands(label, command):
    yield f"$ {label}", [label]
    for parameter in command.params:
        yield from ((f"$ {label} {flag}", [label, flag]) for flag in parameter.opts if flag.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{label} {name}", inner)


def routes():
    from legato import Agent
    from legato.server import create_app
    from legato.testing import ScriptedModel

    for path, methods in create_app(Agent(model=ScriptedModel([]))).openapi()["paths"].items():
        path = re.sub("{[^}]*}", "{}", path)
        last_word = path.replace("/{}", "").rpartition("/")[2]
        yield from ((f"{method.upper()} {path}", [last_word]) for method in methods)


if __name__ == "__main__":
    from legato.cli import main

    found = [entry for name in sys.argv[1:] for entry in exports(name)]
    print(json.dumps(dict([*found, *commands("legato", main), *routes(), *options()])))
