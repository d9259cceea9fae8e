"""Finding where more text could still change what a regular expression matches.

`re` has no partial matching, and the `regex` package has. Matches are always found by `re`, so that a pattern means
what its author tested. `regex` only says how much text to hold back. The two packages read some syntax differently,
so the pattern is first translated.
"""

from __future__ import annotations

import re
import sys
from typing import NamedTuple

_ESCAPE = r"\\(?:N\{[^}]*\}|x..|u.{4}|U.{8}|[0-7]{3}|0[0-7]?|[0-9]{1,2}|.)"
_TOKEN = re.compile(
    rf"""
      (?P<comment> \(\?\#(?:\\.|[^)\\])*\) )
    | (?P<global_flags> \(\?[a-zA-Z]+\) )
    | (?P<backreference> \(\?P=[^)]*\) | \\(?![0-7]{{3}})[1-9][0-9]? )
    | (?P<scoped_flags> \(\?(?P<added>[a-zA-Z]*)(?:-(?P<removed>[a-z]+))?: )
    | (?P<lookbehind> \(\?<[=!] )
    | (?P<group> \((?:\?(?:P<[^>]*>|\([^)]*\)|[=!>]))? )
    | (?P<set> \[(?P<negated>\^?+)(?P<members>\]?+(?:\\.|[^]\\])*)\] )
    | (?P<count> \{{(?=[0-9,])(?P<least>[0-9]*)(?:,[0-9]*)?\}} )
    | (?P<other> {_ESCAPE} | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_SET_MEMBER = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_FLAG_LETTERS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_LAZY_REPEAT = re.compile(r"[*+?}]\?")
_HAS_LAZY_REPEAT = "lazy"  # kept among the flags
_VERBOSE_SPACE = " \t\n\r\v\f"

# The members of the sets that `re` means by these escapes.
_UNICODE_SETS = {r"\w": r"\p{L}\p{N}_", r"\s": r"\s\x1c-\x1f", r"\d": r"\d"}
_ASCII_SETS = {r"\w": "A-Za-z0-9_", r"\s": r"\x20\t-\r", r"\d": "0-9"}
_ODDLY_FOLDED = "iI\u0130\u0131\u017f\u212a"  # the Turkish kinds of i, the long s and the Kelvin sign
_TEXT_END = r"(?!(?s:.))"


class _Scope(NamedTuple):
    """What holds inside one group of a pattern."""

    flags: frozenset[str]
    looks_behind: bool = False


class PartialMatcher:
    """Finds the first place at which an attempt to match `pattern` reads up to the end of a text.

    `lookbehind` is at least the number of characters that the pattern reads before the start of a match.
    """

    def __init__(self, pattern: re.Pattern[str]) -> None:
        import regex

        source, self.lookbehind = _translate(pattern)
        self._pattern = pattern
        self._translated = regex.compile(f"(?V1)(?-f){source}")
        # `regex` prefers a whole match to a partial match. So the probe tries each start in turn, as a search does,
        # and fails for good at the first whole match. It can only succeed, partially, by reading to the end.
        self._probe = regex.compile(rf"(?V1)(?-f)(?s:.)*?\K(?:{_TEXT_END}|{source})(*PRUNE)(*FAIL)")

    def unfinished_from(self, text: str, start: int) -> int:
        """The position, at `start` or later, from which `text` has to be held back."""
        while match := self._pattern.search(text, start):
            unfinished = self._probe.match(text, start, partial=True)
            if unfinished:
                return unfinished.start()
            start = max(match.end(), match.start() + 1)
            if start >= len(text):
                return len(text)
        # With no whole match left to prefer, a plain search gives the same answer as the probe, and is faster.
        unfinished = self._translated.search(text, start, partial=True)
        return unfinished.start() if unfinished else len(text)


def _translate(pattern: re.Pattern[str]) -> tuple[str, int]:
    """The pattern in the syntax of `regex`, and an upper bound on how far it looks behind."""
    flags = frozenset(letter for letter, flag in _FLAG_LETTERS.items() if pattern.flags & flag)
    if _LAZY_REPEAT.search(pattern.pattern):
        flags |= {_HAS_LAZY_REPEAT}
    scopes = [_Scope(flags)]
    pieces = [_open_group(flags)]
    lookbehind = 1
    position = 0
    while token := _TOKEN.match(pattern.pattern, position):
        scope = scopes[-1]
        position = token.end()
        if "x" in scope.flags and token[0] == "#":
            line_end = pattern.pattern.find("\n", position)
            position = len(pattern.pattern) if line_end < 0 else line_end
            continue
        if token["comment"] or token["global_flags"] or ("x" in scope.flags and token[0] in _VERBOSE_SPACE):
            continue
        if scope.looks_behind:
            lookbehind = _widen(lookbehind, token)
        if token["scoped_flags"]:
            scopes.append(scope._replace(flags=_change_flags(scope.flags, token)))
            pieces.append(_open_group(scopes[-1].flags))
            continue
        if token["lookbehind"]:
            scopes.append(scope._replace(looks_behind=True))
        elif token["group"]:
            scopes.append(scope)
        elif token[0] == ")":
            scopes.pop()
        pieces.append(_translate_token(token, scope.flags))
    return "".join(pieces) + ")", lookbehind


def _widen(width: int, token: re.Match[str]) -> int:
    """An upper bound on the width of the lookbehinds so far, after one more of their tokens."""
    if token["backreference"]:
        return sys.maxsize
    if token["count"]:
        return width * max(1, int(token["least"] or 0))
    return width + 1


def _change_flags(flags: frozenset[str], token: re.Match[str]) -> frozenset[str]:
    changed = flags.union(token["added"]).difference(token["removed"] or "")
    return changed - {"a"} if "u" in token["added"] else changed


def _open_group(flags: frozenset[str]) -> str:
    """Only the flag for letter case is left to `regex`. The other flags decide how tokens are translated."""
    return "(?i:" if "i" in flags else "(?-i:"


def _translate_token(token: re.Match[str], flags: frozenset[str]) -> str:
    if token["set"]:
        members = [_translate_member(first, last, flags) for first, last in _SET_MEMBER.findall(token["members"])]
        return _one_character(token[0], f"[{token['negated']}{''.join(members)}]", flags)
    if token["backreference"]:
        return f"(?:{token[0]})"
    if not token["other"] or token[0] in "|*+?)":
        return token[0]
    word = _translate_character(r"\w", flags)
    # `regex` takes the end of the text as final in an assertion, but as open in a lookahead.
    match token[0]:
        case r"\b":
            return f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
        case r"\B":
            return f"(?:(?<={word})(?={word})|(?<!{word})(?!{word}))"
        case r"\Z" | r"\z":
            return _TEXT_END
        case "$":
            return r"(?![^\n])" if "m" in flags else rf"(?=\n?{_TEXT_END})"
        case "^" if "m" in flags:
            return r"(?<![^\n])"
        case "^" | r"\A":
            return r"(?<!(?s:.))"
        case ".":
            return _one_character(".", "(?s:.)" if "s" in flags else r"[^\n]", flags - {"i"})
    return _one_character(token[0], _translate_character(token[0], flags), flags)


def _one_character(source: str, translated: str, flags: frozenset[str]) -> str:
    """A pattern for one character. `re` decides on the letters whose case the two packages fold differently."""
    if _HAS_LAZY_REPEAT in flags:
        # `regex` has a short cut for a lazy repeat of a single character, which misses partial matches.
        translated = f"(?:{translated}|(*FAIL))"
    if "i" not in flags:
        return translated
    original = re.compile(source, re.IGNORECASE | re.ASCII if "a" in flags else re.IGNORECASE)
    choices = [f"(?-i:{letter})" for letter in _ODDLY_FOLDED if original.match(letter)]
    choices.append(f"(?!(?-i:[{_ODDLY_FOLDED}])){translated}")
    return f"(?:{'|'.join(choices)})"


def _translate_member(first: str, last: str, flags: frozenset[str]) -> str:
    """A member of a set: one character, or the range from `first` to `last`."""
    if not last:
        return _translate_character(first, flags)
    return f"{_translate_character(first, flags)}-{_translate_character(last, flags)}"


def _translate_character(source: str, flags: frozenset[str]) -> str:
    """A character or an escape, in a form that means the same inside and outside a set."""
    members = (_ASCII_SETS if "a" in flags else _UNICODE_SETS).get(source.lower())
    if members:
        return f"[{members}]" if source.islower() else f"[^{members}]"
    if len(source) == 1:
        return rf"\U{ord(source):08x}"
    return source
