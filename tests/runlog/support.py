"""What the run log's tests share."""

from legato import Agent
from legato.models import Usage
from legato.testing import ScriptedModel

PRICES = {"*": {"input": 1, "output": 2}}  # A scripted reply then costs $0.00002.


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


def scripted(log, *replies, name="desk", **options):
    return Agent(name=name, model=ScriptedModel(replies, name=f"test/{name}"), run_log=log, **options)


async def only_record(log):
    await log.flush()
    [record] = await log.runs()
    assert_adds_up(record)
    return record


def assert_adds_up(record):
    assert sum((span.usage for span in record.spans), Usage()) == record.usage
    requests = [span.usage for span in record.walk() if span.kind in ("model", "replay")]
    assert sum(requests, Usage()) == record.usage


def outline(spans):
    """The kinds and names of a tree, as nested lists."""
    lines = []
    for span in spans:
        lines.append(f"{span.kind} {span.name}")
        if span.spans:
            lines.append(outline(span.spans))
    return lines
