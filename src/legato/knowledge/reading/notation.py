"""How plain text shows what a page shows by position or by shape. All readers write these things alike."""

from __future__ import annotations

import re

_NEVER_A_POWER = re.compile(r"st|nd|rd|th|er|ère|ème|[ºª®™©*†‡]+|\[.*\]")
_ONE_TERM = re.compile(r"[-+\u2212\u2013]?[\w.,]+|\([^()]*\)|.")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_SYMBOL_FONTS = ("Symbol", "Webdings", "Wingdings", "Wingdings 2", "Wingdings 3")
_HAN_DIGITS = ["", *"一二三四五六七八九"]


def grouped(text: str) -> str:
    """A part of a formula, in brackets unless it is a single term."""
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def raised(text: str) -> str:
    """A superscript, so that ten to the sixth is `10^6`."""
    core = text.strip()
    if not core or _NEVER_A_POWER.fullmatch(core):
        return text
    return "^" + grouped(core) + text[len(text.rstrip()) :]


def lowered(text: str, before: str) -> str:
    """A subscript. It is marked only where it would change a number, so that water stays `H2O`."""
    return f"_{text}" if before[-1:].isdigit() and text[:1].isdigit() else text


def struck(text: str) -> str:
    """Text that is crossed out."""
    core = text.strip().replace("~~", "")
    return text.replace(text.strip(), f"~~{core}~~") if core else text


def in_font(text: str, font: str | None, *, has_letters: bool = True) -> str:
    """What a font of symbols shows: in Symbol, `m` is the Greek mu. Without `has_letters`, only its own codes count."""
    if font not in _SYMBOL_FONTS:
        return text
    from mammoth.docx.dingbats import dingbats

    def shown(character: re.Match[str]) -> str:
        return chr(dingbats.get((font, ord(character[0]) % 256), ord(character[0])))

    return re.sub("[!-~\uf020-\uf0ff]" if has_letters else "[\uf020-\uf0ff]", shown, text)


def box(is_ticked: bool) -> str:
    """A check box or a radio button."""
    return "☒" if is_ticked else "☐"


def picture(description: str | None) -> str:
    """A picture, by the description that its author gave it."""
    words = " ".join((description or "").split())
    return f"[Picture: {words}]" if words else ""


def numeral(number: int, style: str) -> str:
    """A list item's number, in the style whose first item is `style`: 1, 01, a, A, i, I, ① or 一."""
    if not 0 < number < 4000:
        return str(number)
    if style in ("A", "I"):
        return numeral(number, style.lower()).upper()
    if style == "a":
        rounds, letter = divmod(number - 1, 26)
        return chr(ord("a") + letter) * (rounds + 1)
    if style == "i":
        letters = ""
        for symbol, value in _ROMAN.items():
            count, number = divmod(number, value)
            letters += symbol * count
        return letters
    if style == "①" and number <= 20:
        return chr(ord("①") + number - 1)
    if style == "一" and number < 100:
        tens, units = divmod(number, 10)
        return (_HAN_DIGITS[tens] if tens > 1 else "") + ("十" if tens else "") + _HAN_DIGITS[units]
    return f"{number:02}" if style == "01" else str(number)
