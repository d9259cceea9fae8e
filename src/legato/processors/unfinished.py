"""For a regular expression, another that finds where more text could still change its verdict.

`re` has no partial matching, so this rewrites the pattern's parse tree: each element may also match the end of the
text, and the whole must reach that end. It errs only towards holding more text back.
"""

from __future__ import annotations

import importlib
import re
from typing import Any

_parser: Any = importlib.import_module("re._parser")
_compiler: Any = importlib.import_module("re._compiler")
_END = (_parser.AT, _parser.AT_END_STRING)


class Unfinished:
    """`pattern` matches from each such place to the end. `lookbehind` is how much earlier text it needs to see."""

    def __init__(self, original: re.Pattern[str]) -> None:
        tree = _parser.parse(original.pattern, original.flags)
        self._state = tree.state
        self.lookbehind = 1
        self.pattern: re.Pattern[str] = _compiler.compile(self._sequence(*self._open(tree), _END), original.flags)

    def _sequence(self, *items: Any) -> Any:
        return _parser.SubPattern(self._state, list(items))

    def _either(self, *choices: Any) -> Any:
        return _parser.BRANCH, (None, [self._sequence(*choice) for choice in choices])

    def _open(self, tree: Any) -> Any:
        return self._sequence(*[self._open_item(*item) for item in tree or ()])

    def _open_item(self, code: Any, value: Any) -> Any:
        item = code, value
        match str(code):
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, inner = value
                if len(inner) == 1 and str(inner[0][0]) in ("LITERAL", "NOT_LITERAL", "IN", "ANY"):
                    return self._either([(_parser.POSSESSIVE_REPEAT, (0, most, inner)), _END], [item])
                return _parser.MAX_REPEAT, (least, most, self._open(inner))
            case "SUBPATTERN":
                return code, (*value[:3], self._open(value[3]))
            case "BRANCH":
                return self._either(*map(self._open, value[1]))
            case "ATOMIC_GROUP":
                return self._either(self._open(value))
            case "GROUPREF_EXISTS":
                return self._either(self._open(value[1]), self._open(value[2]))
            case "ASSERT" | "ASSERT_NOT" if value[0] > 0:
                return self._either([*self._open(value[1]), _END], [item])
            case "ASSERT" | "ASSERT_NOT":
                self.lookbehind += value[1].getwidth()[1]
                self._open(value[1])  # counts the lookbehinds inside this one
            case "GROUPREF":
                longest = min(self._state.groupwidths[value][1], _parser.MAXREPEAT - 1)
                return self._either([item], _parser.parse(rf"[\s\S]{{0,{longest}}}\Z"))
            case "AT" if value is _parser.AT_END:  # `$` also matches before a last line break
                return self._either([item], _parser.parse(r"\n\Z"))
        return self._either([item], [_END])
