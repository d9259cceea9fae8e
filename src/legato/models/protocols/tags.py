"""A tagged block at the start of a reply, such as `<think>...</think>`, however the text is split."""

from __future__ import annotations

from typing import Literal


class LeadingBlock:
    """Splits text into the inside of a leading block, closed or not, and the rest. A later tag is ordinary text."""

    def __init__(self, tag: str) -> None:
        self._opening = f"<{tag}>"
        self._closing = f"</{tag}>"
        self._place: Literal["before", "inside", "after"] = "before"
        self._leading_space: list[str] = []
        self._held = ""  # text that may be the beginning of a tag
        self.passed = False  # whether all further text is ordinary text

    def feed(self, text: str) -> tuple[str, str]:
        """The text that is now known to be inside the block, and the text that is known to be outside."""
        if self.passed:
            return "", text
        text = self._held + text
        self._held = ""
        if self._place == "before":
            return self._feed_before(text)
        if self._place == "inside":
            return self._feed_inside(text)
        return "", self._feed_after(text)

    def finish(self) -> tuple[str, str]:
        """What was still held back when the text ended: inside the block, and outside."""
        if self.passed:
            return "", ""
        if self._place == "before":
            return "", "".join(self._leading_space) + self._held
        return self._held, ""

    def _feed_before(self, text: str) -> tuple[str, str]:
        start = text.lstrip()
        if start and start[0] != "<":
            self.passed = True
            return "", "".join(self._leading_space) + text
        self._leading_space.append(text[: len(text) - len(start)])
        if start.startswith(self._opening):
            self._place = "inside"
            return self._feed_inside(start.removeprefix(self._opening))
        if self._opening.startswith(start):
            self._held = start
            return "", ""
        self.passed = True
        return "", "".join(self._leading_space) + start

    def _feed_inside(self, text: str) -> tuple[str, str]:
        inside, closing, rest = text.partition(self._closing)
        if closing:
            self._place = "after"
            return inside, self._feed_after(rest)
        last_bracket = inside.rfind("<", max(0, len(inside) - len(self._closing)))
        if last_bracket >= 0 and self._closing.startswith(inside[last_bracket:]):
            self._held = inside[last_bracket:]
            return inside[:last_bracket], ""
        return inside, ""

    def _feed_after(self, text: str) -> str:
        """The white space between the block and the answer is dropped."""
        text = text.lstrip()
        self.passed = bool(text)
        return text
