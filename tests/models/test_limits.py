"""Each stated limit, at its default, in a process whose memory and CPU time are capped."""

import json
import sys

import pytest

from tests.support import python
from tests.support.provider import calling, sse

PROGRAM = """
import asyncio, resource, sys
from legato import Agent, get_model
from legato.errors import ModelError
resource.setrlimit(resource.RLIMIT_DATA, (700 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

async def main():
    agent = Agent(model=get_model("vllm/x", base_url=sys.argv[1]), default_options={"max_retries": 0})
    async with agent.stream("hi") as run:
        async for _ in run:
            pass
try:
    asyncio.run(main())
except ModelError as error:
    print(error)
"""
MEGABYTE = 2**20
CASES = {
    "one endless line": (lambda: {"pieces": [b"data: ", *[b"x" * MEGABYTE] * 500]}, "over the limit of 67,108,864"),
    "endless deltas": (
        lambda: {"pieces": [sse({"choices": [{"delta": {"content": "x" * 4000}}]}) * 250] * 500},
        "over the limit",
    ),
    "an endless whole reply": (lambda: {"pieces": [b'{"a": "', *[b"x" * MEGABYTE] * 500]}, "over the limit"),
    "deep JSON": (lambda: {"body": '{"a":' * 201 + "1" + "}" * 201}, "deeper than 200"),
    "far deeper JSON": (lambda: {"body": '{"a":' + "[" * 5_000_000}, "deeper than 200"),
    "many calls": (lambda: calling(*[("f", json.dumps({}))] * 1001), "more than 1,000"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_a_reply_past_a_limit_is_refused(case, provider):
    reply, cause = CASES[case]
    provider.script(reply())
    done = python(PROGRAM, provider.url)
    assert cause in done.stdout, done.stderr
