"""Replacing one passage of a text, whatever its line endings."""

from __future__ import annotations

from legato.errors import ToolError


def replace_once(text: str, old: str, new: str) -> str:
    """`text` with its only occurrence of `old` replaced.

    LF and CRLF match each other. The new lines end as the first replaced line did, and the rest is unchanged.
    """
    if not old:
        raise ToolError("old_string is empty. Give the text to replace, or use write_file to write a whole file.")
    if old.endswith("\r") and f"{old}\n" in text:  # the passage was copied with half of a CRLF
        old += "\n"
        new += "\n"
    plain_text = _with_lf(text)
    plain_old = _with_lf(old)
    start = plain_text.find(plain_old)
    if start < 0:
        raise ToolError(
            "old_string was not found, so nothing was changed. "
            "Read the file again, and copy the passage exactly, with its indentation."
        )
    second = plain_text.find(plain_old, start + 1)
    if second >= 0:
        first_line = plain_text.count("\n", 0, start) + 1
        second_line = plain_text.count("\n", 0, second) + 1
        raise ToolError(
            f"old_string matches more than once (first on lines {first_line} and {second_line}), so nothing was "
            "changed. Include more of the surrounding text, so that it matches exactly once."
        )
    end = _original_index(text, plain_text, start + len(plain_old))
    start = _original_index(text, plain_text, start)
    replacement = _with_lf(new).replace("\n", _line_ending_at(text, start))
    return text[:start] + replacement + text[end:]


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _original_index(text: str, plain_text: str, index: int) -> int:
    """The position in `text` that corresponds to `index` in its LF form, `plain_text`."""
    lines_before = plain_text.count("\n", 0, index)
    column = index - (plain_text.rfind("\n", 0, index) + 1)
    from_that_line = text.split("\n", lines_before)[-1]
    return len(text) - len(from_that_line) + column


def _line_ending_at(text: str, index: int) -> str:
    """The ending of the line at `index`. An unfinished last line takes the ending of the line before."""
    newline = text.find("\n", index)
    if newline < 0:
        newline = text.rfind("\n")
    return "\r\n" if text.endswith("\r\n", 0, newline + 1) else "\n"
