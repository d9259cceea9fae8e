"""Three-way merges of working memory.

`seen` is the document that a model was shown, `update` is what the model wrote, and `current` is what is stored now,
which other runs may have changed meanwhile.
"""

from __future__ import annotations

import difflib
from collections import defaultdict
from typing import Any


def merge_data(seen: Any, update: Any, current: Any) -> Any:
    """Merge JSON values. An update names only the fields that change, and None deletes a field."""
    if isinstance(update, dict):
        return _merge_fields(
            seen if isinstance(seen, dict) else {}, update, current if isinstance(current, dict) else {}
        )
    if isinstance(update, list) and isinstance(current, list):
        return _merge_items(seen if isinstance(seen, list) else [], update, current)
    if update == seen and current is not None:
        return current
    return update


def _merge_fields(seen: dict[str, Any], update: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    merged = dict(current)
    for key, value in update.items():
        if value is not None:
            merged[key] = merge_data(seen.get(key), value, current.get(key))
        elif current.get(key) == seen.get(key):  # a value that the model never saw is not deleted
            merged.pop(key, None)
    return merged


def _merge_items(seen: list[Any], update: list[Any], current: list[Any]) -> list[Any]:
    not_removed_by_others = [item for item in update if item in current or item not in seen]
    added_by_others = [item for item in current if item not in seen and item not in update]
    return not_removed_by_others + added_by_others


def merge_lines(seen: str, update: str, current: str) -> str:
    """Merge texts by line. Where both sides rewrote a line, both versions stay, for the model to reconcile."""
    if current == seen:
        return update
    edits = _LineEdits(seen.splitlines())
    edits.add_changes(current.splitlines())
    edits.add_changes(update.splitlines())
    return "\n".join(edits.result())


class _LineEdits:
    """The changes that several versions make to the same lines."""

    def __init__(self, base: list[str]) -> None:
        self._base = base
        self._removed: set[int] = set()
        self._inserted_before: defaultdict[int, list[str]] = defaultdict(list)

    def add_changes(self, version: list[str]) -> None:
        matcher = difflib.SequenceMatcher(None, self._base, version, autojunk=False)
        for change, start, end, version_start, version_end in matcher.get_opcodes():
            if change != "equal":
                self._replace(start, end, version[version_start:version_end])

    def _replace(self, start: int, end: int, lines: list[str]) -> None:
        self._removed.update(range(start, end))
        inserted_nearby = {line for index in range(start - 1, end + 1) for line in self._inserted_before[index]}
        last_index = max(start, end - 1)
        for index, line in enumerate(lines, start):
            if line not in inserted_nearby:  # both sides may have made the same change
                self._inserted_before[min(index, last_index)].append(line)

    def result(self) -> list[str]:
        lines = []
        for index, line in enumerate(self._base):
            lines += self._inserted_before[index]
            if index not in self._removed:
                lines.append(line)
        return lines + self._inserted_before[len(self._base)]
