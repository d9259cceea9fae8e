"""Tool search: recall at 5 on ToolE, and the CPU of a run as the catalog grows.

python bench/tool_search.py TOOLE_JSON
"""

import asyncio
import json
import sys
import time
from pathlib import Path

from legato import Agent, Tool, ToolSearch
from legato.testing import ScriptedModel, call

RUNS = 100


def tools_of(described, copies=1):
    suffixes = ["", *(f"_{number}" for number in range(1, copies))]
    return [
        Tool(name=name + suffix, description=text, execute=lambda: "done")
        for suffix in suffixes
        for name, text in described.items()
    ]


async def recall(described, requests):
    tools = dict(zip(described, tools_of(described), strict=True))
    search = ToolSearch(list(tools.values()))
    hits = [tools[request["tool"]] in await search.find(request["query"]) for request in requests]
    return sum(hits) / len(hits)


async def seconds_per_run(tools):
    search = ToolSearch(tools)
    [found] = await search.find("the weather tomorrow", limit=1)
    script = [call("search_tools", query="the weather tomorrow"), call(found.name), "Done."]
    agent = Agent(model=ScriptedModel(script * RUNS), tool_search=search)
    started = time.process_time()
    for _ in range(RUNS):
        await agent.generate("Will it rain?")
    return (time.process_time() - started) / RUNS


async def main(data):
    print(f"Recall at 5: {await recall(data['tools'], data['queries']):.3f}")
    few, many = [await seconds_per_run(tools_of(data["tools"], copies)) for copies in (1, 10)]
    print(f"Ten times the tools cost a run {many / few:.2f} times the CPU.")


if __name__ == "__main__":
    asyncio.run(main(json.loads(Path(sys.argv[1]).read_text())))
