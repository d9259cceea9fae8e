"""What a page's styles do to the meaning of its text: they hide it, raise it, number it or cross it out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

_EFFECTS = {
    "hidden": r"display:none",
    "shown": r"display:(?!none)",
    "block": r"display:(?:block|flex|grid|table|list-item)",
    "invisible": r"visibility:hidden",
    "visible": r"visibility:visible",
    "shrunk": r"font-size:0[a-z]*(?:;|!|$)",
    "sized": r"font(?:-size)?:(?!0[a-z]*(?:[;!/]|$)|[\d.]+(?:em|%)|inherit)",
    "raised": r"vertical-align:super|top:-0?\.\d+em",
    "struck": r"text-decoration(?:-line)?:[^;]*line-through",
}
_PATTERNS = {name: re.compile(f"(?:^|;)(?:{pattern})") for name, pattern in _EFFECTS.items()}
_OPPOSITES = {"hidden": "shown", "invisible": "visible", "shrunk": "sized"}
_HIDDEN = "[hidden]:not([hidden=until-found]), dialog:not([open])"
_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:[^;]*?((?:lower|upper)-(?:alpha|latin|roman)|decimal)")
_LIST_TYPES = {"lower-alpha": "a", "lower-latin": "a", "lower-roman": "i", "decimal": "1"}
_LIST_TYPES |= {"upper-alpha": "A", "upper-latin": "A", "upper-roman": "I"}


def mark_styles(page: LexborHTMLParser, linked_css: str) -> None:
    """Give elements an attribute for each effect, such as `data-legato-hidden`, and give lists their `type`.

    An element that one rule hides and another shows is taken as shown, whichever rule a browser would let win.
    """
    css = linked_css + "".join(style.text() for style in page.css("style:not([media=print])"))
    for selector, declarations, is_conditional in _rules(css):
        effects = _effects_of(declarations)
        if is_conditional:
            effects &= set(_OPPOSITES.values())
        list_type = None if is_conditional else _list_type_of(declarations)
        if effects or list_type:
            with suppress(SelectolaxError):  # A browser also skips a selector that it does not know.
                for element in page.css(selector):
                    _mark(element, effects, list_type)
    for hiding, showing in _OPPOSITES.items():
        for element in page.css(f"[data-legato-{hiding}][data-legato-{showing}]"):
            del element.attrs[f"data-legato-{hiding}"]
    for element in page.css("[style]"):
        declarations = element.attributes["style"] or ""
        effects = _effects_of(declarations)
        for hiding, showing in _OPPOSITES.items():
            if showing in effects and f"data-legato-{hiding}" in element.attrs:
                del element.attrs[f"data-legato-{hiding}"]
        _mark(element, effects, _list_type_of(declarations))
    for element in page.css(_HIDDEN):
        _mark(element, {"hidden"})


def unseen_pieces(page: LexborHTMLParser) -> list[LexborNode]:
    """What is invisible, and the texts that have no size. An inner element can undo either style."""
    pieces: dict[int, LexborNode] = {}
    for hiding in ("invisible", "shrunk"):
        marks = {f"data-legato-{hiding}", f"data-legato-{_OPPOSITES[hiding]}"}
        nodes = page.css(f"body [data-legato-{hiding}]")
        while nodes:
            node = nodes.pop()
            is_text = node.is_text_node and node.text(strip=True)
            if is_text or (hiding == "invisible" and node.tag in ("img", "input")):
                pieces[node.mem_id] = node
            elif node.is_element_node:
                children = node.iter(include_text=True)
                nodes += [child for child in children if not (child.is_element_node and marks & set(child.attributes))]
    return list(pieces.values())


def _mark(element: LexborNode, effects: set[str], list_type: str | None = None) -> None:
    for effect in effects:
        element.attrs[f"data-legato-{effect}"] = "by style"
    if list_type and element.tag == "ol":
        element.attrs["type"] = list_type


def _list_type_of(declarations: str) -> str | None:
    found = _LIST_STYLE.search(declarations.lower())
    return _LIST_TYPES[found[1]] if found else None


def _effects_of(declarations: str) -> set[str]:
    packed = "".join(declarations.lower().split())
    return {name for name, pattern in _PATTERNS.items() if pattern.search(packed)}


def _rules(css: str) -> Iterator[tuple[str, str, bool]]:
    """Each rule's selector, its declarations, and whether it stands inside another, such as `@media`."""
    open_rules: list[str] = []
    without_comments = re.sub(r"/\*.*?(?:\*/|\Z)|<!--|-->", "", css, flags=re.DOTALL)
    for text, brace in re.findall(r"([^{}]*+)([{}]|\Z)", without_comments):
        if brace == "{":
            open_rules.append(text.rpartition(";")[2].strip())
        elif open_rules and (selector := open_rules.pop()):
            yield selector, text, bool(open_rules)
