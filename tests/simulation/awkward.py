"""Content that providers refuse as it is: files, names, results and cache marks."""

import botocore.validate  # noqa: F401  # Its import opens a socket, which must not happen while a seed is played.

from legato import Message
from legato.models import File, Text, ToolCall, ToolResult
from tests.support.cloud_wire import CLOUD_MODELS
from tests.support.provider import MODELS

WIRE_MODELS = [*MODELS, *CLOUD_MODELS, "bedrock/us.amazon.nova-pro-v1:0", "mistral/large"]
CACHE_MARK = {"anthropic": {"cache_control": {"type": "ephemeral"}}}
MEDIA_TYPES = ["image/png", "image/bmp", "image/svg+xml", "application/pdf", "application/zip", "audio/wav"]
INVENTED_NAMES = ["functions.plain", "multi_tool_use.parallel", "天気", "x" * 99]


def file(rng):
    return File.from_bytes(rng.choice(MEDIA_TYPES), b"\x00\x01some bytes")


def result(rng):
    """What a tool might return."""
    return rng.choice([file(rng), {"nested": [file(rng)]}, {"schema": {"$ref": "#/x"}}, "", None, b"\xff\x00", {3, 1}])


def question(rng, text):
    return Message("user", (Text(text, provider_data=rng.choice([None, CACHE_MARK, CACHE_MARK])),))


def earlier_turns(rng):
    """A thread's past. Some of its turns are longer than a small history window."""
    messages = []
    for turn in range(rng.randint(0, 7)):
        messages.append(question(rng, "earlier"))
        for step in range(rng.choice([0, 0, 1, 3])):
            call_id, name = f"old {turn}.{step}", rng.choice(INVENTED_NAMES)
            messages.append(Message("assistant", (ToolCall(call_id, name, {}),)))
            messages.append(Message("tool", (ToolResult(call_id, name, "see the file", files=(file(rng),)),)))
        messages.append(Message("assistant", (Text(rng.choice(["answered", " "])),)))
    return messages
