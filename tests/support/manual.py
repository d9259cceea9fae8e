"""Finds and runs the examples of a page of the manual: python -m tests.support.manual docs/agents.md [--any-output]

A page's `python` blocks are one program, the module `app`, and may use `await` at the top level.

- A `text` block directly after a `python` block is that block's output. In the output, `...` stands for any text.
- No provider is called. `<!-- script: [...] -->` before a block gives the replies of the providers' models in that
  block, as `ScriptedModel` takes them. Without a script, the replies are made up. An example's own adapters are kept.
- `<!-- check: test_it() -->` before a block is a statement to run after the block.
"""

import ast
import asyncio
import contextlib
import dataclasses
import doctest
import io
import ipaddress
import random
import re
import sys
import traceback
import types
import warnings
from pathlib import Path

from legato.models.adapter import HttpModel
from legato.models.local.model import LocalModel
from legato.testing import ScriptedModel, call
from legato.testing.improviser import Improviser

EXAMPLE = re.compile(
    r"^(?:<!-- script: (?P<script>(?:(?!-->).)*) -->\n+)?"
    r"(?:<!-- check: (?P<check>[^\n]*) -->\n+)?"
    r"```python\n(?P<code>.*?)^```$"
    r"(?:\n+```text\n(?P<output>.*?)^```$)?",
    re.DOTALL | re.MULTILINE,
)
CLOUD_CREDENTIALS = ("botocore.credentials", "google.auth", "azure.identity")


@dataclasses.dataclass(frozen=True)
class Example:
    line: int
    """The line of the page on which the code starts."""
    code: str
    output: str | None
    script: str | None
    check: str | None


def examples_of(page):
    text = page.read_text("utf-8")
    return [
        Example(line=text.count("\n", 0, found.start("code")) + 1, **found.groupdict())
        for found in EXAMPLE.finditer(text)
    ]


def as_async_function(page):
    """The page's program for a type checker, with each line of code at the number that it has on the page."""
    lines = ["async def page() -> None:"]
    for example in examples_of(page):
        lines += [""] * (example.line - 1 - len(lines))
        for line in example.code.splitlines():
            lines.append("" if line.startswith("from app import") else f"    {line}")
    return "\n".join(lines) + "\n"


class StandIn:
    """Answers for every provider: by the script, or else with one call of the first tool and then a made-up answer."""

    script = None

    def respond(self, request):
        if self.script:
            return self.script.respond(request)
        if request.tools and not request.messages[-1].tool_results:
            request = dataclasses.replace(request, tool_choice="required", required_tool=request.tools[0].name)
        else:
            request = dataclasses.replace(request, tool_choice="none")
        return Improviser(random.Random(0)).respond(request)


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "localhost")


def refuse_other_hosts(event, arguments):
    """An audit hook. Only the download of an embedding model may leave the machine."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not is_loopback(host) and not any("huggingface_hub" in frame.filename for frame in traceback.extract_stack()):
        raise RuntimeError(f"An example may not reach {host}.")


def go_offline():
    stand_in = StandIn()
    HttpModel.respond = stand_in.respond
    LocalModel.respond = stand_in.respond
    sys.modules.update(dict.fromkeys(CLOUD_CREDENTIALS))  # Importing any of these now fails.
    sys.addaudithook(refuse_other_hosts)
    return stand_in


def execute(source, page, line, module, runner):
    code = compile("\n" * (line - 1) + source, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    coroutine = eval(code, vars(module))
    if coroutine:
        runner.run(coroutine)


def run_page(page, *, compares_output=True):
    """Run the page's examples. Gives a report for each example whose output is not as shown."""
    stand_in = go_offline()
    module = sys.modules["app"] = types.ModuleType("app")
    differences = []
    with asyncio.Runner() as runner:
        for example in examples_of(page):
            stand_in.script = example.script and ScriptedModel(eval(example.script, {"call": call}))
            with contextlib.redirect_stdout(io.StringIO()) as captured:
                execute(example.code + (example.check or ""), page, example.line, module, runner)
            if stand_in.script:
                stand_in.script.assert_finished()
            printed = captured.getvalue().rstrip()
            if (
                compares_output
                and example.output
                and not doctest.OutputChecker().check_output(example.output.rstrip(), printed, doctest.ELLIPSIS)
            ):
                differences.append(f"{page}:{example.line} shows:\n{example.output}but prints:\n{printed}\n")
    return differences


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "generate_legacy")
    sys.exit("\n".join(run_page(Path(sys.argv[1]), compares_output="--any-output" not in sys.argv)) or 0)
