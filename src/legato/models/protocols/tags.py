"""A tagged block at the start of a reply, such as `<think>...</think>`, however the text is split."""

from __future__ import annotations


class LeadingBlock:
    """Splits text into the inside of a leading block, closed or not, and the rest. A later tag is ordinary text."""

    def __init__(self, tag: str) -> None:
        self._open, self._close = f"<{tag}>", f"</{tag}>"
        self._state = "start"
        self._space: list[str] = []
        self._held = ""
        self.passed = False  # from here on everything is ordinary text

    def feed(self, text: str) -> tuple[str, str]:
        """What is now known to be inside the block, and what outside."""
        if self.passed:
            return "", text
        inside, text, self._held = "", self._held + text, ""
        if self._state == "start":
            start = text.lstrip()
            self._space.append(text[: len(text) - len(start)])
            if not start.startswith(self._open):
                if self._open.startswith(start):
                    self._held = start
                    return "", ""
                self.passed = True
                return "", "".join(self._space) + start
            self._state, text = "inside", start[len(self._open) :]
        if self._state == "inside":
            inside, closed, text = text.partition(self._close)
            if not closed:
                cut = inside.rfind("<", max(0, len(inside) - len(self._close)))
                if cut >= 0 and self._close.startswith(inside[cut:]):
                    inside, self._held = inside[:cut], inside[cut:]
                return inside, ""
            self._state = "after"
        self.passed = bool(text := text.lstrip())
        return inside, text

    def finish(self) -> tuple[str, str]:
        """What was still held back when the text ended."""
        if self.passed:
            return "", ""
        return (self._held, "") if self._state != "start" else ("", "".join(self._space) + self._held)
