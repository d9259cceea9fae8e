"""Helpers that many tests use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def missing(what):
    """Skip for want of an outside program, which CI installs and so must have."""
    (pytest.fail if os.environ.get("LEGATO_CI") else pytest.skip)(f"needs {what}")


def legato(*arguments, **options):
    """Run the command line."""
    options = {"capture_output": True, "text": True, "timeout": 200, "input": ""} | options
    return subprocess.run([sys.executable, "-m", "legato", *map(str, arguments)], **options)


class _Process(subprocess.Popen):
    def __exit__(self, kind, *rest):
        if kind:  # a failed test must not wait for a server that nobody will stop
            self.kill()
        super().__exit__(kind, *rest)


def start_legato(*arguments, **options):
    return _Process([sys.executable, "-m", "legato", *map(str, arguments)], text=True, **options)


def python(source, *arguments, strict=True, **options):
    """Run a program, with warnings as errors."""
    command = [sys.executable, *["-W", "error"] * strict, "-c", source, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


async def streamed(agent, messages="hi", **options):
    """A stream's events, and its result."""
    async with agent.stream(messages, **options) as run:
        return [event async for event in run], await run.result()


def text_of(events):
    return "".join(event.text for event in events if event.type == "text-delta")


def weather(city: str) -> dict[str, float]:
    """Current weather in a city."""
    return {"celsius": 21}
