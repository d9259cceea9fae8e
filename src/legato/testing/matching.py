"""Matching a request against a recording that an earlier release made, when Legato built prompts differently.

The program's own part of the prompt still has to be the same. What may differ is Legato's part: memory's text and
its place, how far back the history reaches, how much of a docstring is sent, and the form of a tool's result.
"""

from __future__ import annotations

import re
from typing import Any

from legato._json import dumps

Request = dict[str, Any]

_MEMORY_BLOCK = re.compile(r"<(working_memory|observations)>.*</\1>", re.DOTALL)
_WORD = re.compile(r"[^\W\d]\w+")


def is_recall(part: dict[str, Any]) -> bool:
    """Whether a part of a described request holds the messages that memory recalled."""
    return part["type"] == "text" and "<recalled>" in part["text"] and part["text"].endswith("</recalled>")


def history_difference(recorded: Request, asked: Request) -> int | None:
    """How many messages of history only one request has, or None if the program's own part differs."""
    for key in (recorded.keys() | asked.keys()) - {"messages", "tools"}:
        if recorded.get(key) != asked.get(key):
            return None
    if not _is_same_but_for_docstrings(recorded.get("tools", []), asked.get("tools", [])):
        return None
    old_system, old_conversation = _without_memory_text(recorded)
    new_system, new_conversation = _without_memory_text(asked)
    if old_system != new_system:
        return None
    # The window of history may begin elsewhere, so the conversations are compared from the end.
    pairs = list(zip(reversed(old_conversation), reversed(new_conversation), strict=False))
    difference = abs(len(old_conversation) - len(new_conversation))
    if difference and len(pairs) < 2:  # one request has no history at all
        return None
    if all(_is_same_message(old, new) for old, new in pairs):
        return difference
    return None


def _without_memory_text(request: Request) -> tuple[list[Any], list[dict[str, Any]]]:
    """The system parts and the other messages, without recall and without the sentences around memory's data."""
    system = []
    memory_blocks = []
    conversation = []
    for message in request.get("messages", []):
        parts = []
        for part in message["parts"]:
            block = _MEMORY_BLOCK.search(part["text"]) if part["type"] == "text" else None
            if block:
                memory_blocks.append(block[0])
            elif not is_recall(part):
                parts.append(part)
        if message["role"] == "system":
            system += parts
        elif parts:
            conversation.append({"role": message["role"], "parts": parts})
    return [*system, *memory_blocks], conversation


def _is_same_but_for_docstrings(old: Any, new: Any) -> bool:
    """Whether two descriptions of tools are equal, except that a new `description` may say more than the old."""
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_is_same_but_for_docstrings, old, new))
    if not isinstance(old, dict) or not isinstance(new, dict):
        return bool(old == new)
    for key in old.keys() | new.keys():
        if key == "description" and isinstance(old.get(key, ""), str) and isinstance(new.get(key, ""), str):
            if not set(old.get(key, "").split()) <= set(new.get(key, "").split()):
                return False
        elif not _is_same_but_for_docstrings(old.get(key), new.get(key)):
            return False
    return True


def _is_same_message(old: dict[str, Any], new: dict[str, Any]) -> bool:
    if old["role"] != new["role"] or len(old["parts"]) != len(new["parts"]):
        return False
    return all(map(_is_same_part, old["parts"], new["parts"]))


def _is_same_part(old: dict[str, Any], new: dict[str, Any]) -> bool:
    # Calls are numbered from the start of the window, which may have moved.
    ignored = {"tool_call_id"}
    if old["type"] == new["type"] == "tool-result" and _is_reshaped(old.get("output"), new.get("output")):
        ignored |= {"output", "files", "sources"}
    return all(old.get(key) == new.get(key) for key in (old.keys() | new.keys()) - ignored)


def _is_reshaped(old: Any, new: Any) -> bool:
    """Whether `new` is the output `old` as Legato writes it now, which is fuller."""
    if old == new:
        return True
    if isinstance(old, str) and isinstance(new, str):  # an MCP result that has gained its structured content
        return new.startswith(f"{old}\n{{")
    if isinstance(old, str) and isinstance(new, list | dict):  # a frame or an object, which was sent as its str()
        return " object at 0x" in old or not set(_WORD.findall(old)).isdisjoint(_WORD.findall(dumps(new)))
    if isinstance(old, list) and isinstance(new, dict):  # a row or a series, which has gained its labels
        return _is_reshaped(old, list(new.values()))
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return all(map(_is_reshaped, old, new)) or sorted(map(dumps, old)) == sorted(map(dumps, new))  # or a set
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return all(_is_reshaped(old[key], new[key]) for key in old)
    return False
