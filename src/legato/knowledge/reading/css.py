"""What a page's styles do to the meaning of its text: they hide it, raise it or cross it out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

_EFFECTS = {
    "hidden": r"display:none|visibility:hidden|font-size:0[a-z]*(?:;|!|$)",
    "shown": r"display:(?!none)|visibility:visible",
    "raised": r"vertical-align:super|top:-0?\.\d+em",
    "struck": r"text-decoration(?:-line)?:[^;]*line-through",
}
_EFFECT = re.compile("|".join(f"(?:^|(?<=;))(?P<{name}>{pattern})" for name, pattern in _EFFECTS.items()))
_HIDDEN = "[hidden]:not([hidden=until-found]), dialog:not([open])"


def mark_styles(page: LexborHTMLParser, linked_css: str) -> None:
    """Give elements the attributes `data-legato-hidden`, `data-legato-raised` and `data-legato-struck`.

    An element that one rule hides and another shows is taken as shown, whichever rule a browser would let win.
    """
    css = linked_css + "".join(style.text() for style in page.css("style:not([media=print])"))
    for selector, declarations, is_conditional in _rules(css):
        effects = _effects_of(declarations)
        if effects := effects & {"shown"} if is_conditional else effects:
            with suppress(SelectolaxError):  # A browser also skips a selector that it does not know.
                for element in page.css(selector):
                    _mark(element, effects)
    hidden = page.css(_HIDDEN)
    for element in page.css("[style]"):
        effects = _effects_of(element.attributes["style"] or "")
        _mark(element, effects)
        hidden += [element] if "hidden" in effects else []
    for element in page.css("[data-legato-hidden][data-legato-shown]"):
        del element.attrs["data-legato-hidden"]
    for element in hidden:
        _mark(element, {"hidden"})


def _mark(element: LexborNode, effects: set[str]) -> None:
    for effect in effects:
        element.attrs[f"data-legato-{effect}"] = "by style"


def _effects_of(declarations: str) -> set[str]:
    return {str(found.lastgroup) for found in _EFFECT.finditer("".join(declarations.lower().split()))}


def _rules(css: str) -> Iterator[tuple[str, str, bool]]:
    """Each rule's selector, its declarations, and whether it stands inside another, such as `@media`."""
    open_rules: list[str] = []
    without_comments = re.sub(r"/\*.*?(?:\*/|\Z)|<!--|-->", "", css, flags=re.DOTALL)
    for text, brace in re.findall(r"([^{}]*+)([{}]|\Z)", without_comments):
        if brace == "{":
            open_rules.append(text.rpartition(";")[2].strip())
        elif open_rules and (selector := open_rules.pop()):
            yield selector, text, bool(open_rules)
