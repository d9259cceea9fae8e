"""Calling a workspace's tools, directly or through an agent."""

import re
from types import SimpleNamespace

from legato import Agent
from legato.testing import ScriptedModel
from legato.workspace import Workspace


def tools_of(root, **options):
    return SimpleNamespace(**{tool.name: tool for tool in Workspace(root, **options).tools})


async def in_one_step(workspace, *calls):
    """The results of calls that the model makes in one reply."""
    agent = Agent(model=ScriptedModel([list(calls), "done"]), tools=workspace.tools)
    return (await agent.generate("Go.")).tool_results


async def read_to_the_end(read, **position):
    """All pages joined, following each page's note as a model would."""
    text = ""
    while True:
        page = await read(**position)
        note = re.search(r"(\n\[Cut inside|\[Cut after|\[Cut here)[^\n]*\]\Z", page)
        if note is None:
            return text + page
        text += page[: note.start()]
        position = {name: int(number) for name, number in re.findall(r"(offset|column)=(\d+)", note[0])}
