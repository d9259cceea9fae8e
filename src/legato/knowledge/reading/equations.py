"""Equations on one line, as people type them: `(a+b)/2`, `x^2`, `√(2)`."""

from __future__ import annotations

from bs4 import Tag
from lxml.etree import QName, _Element

from legato.knowledge.reading.notation import grouped


def _scripts(base: str, below: str = "", above: str = "") -> str:
    base = grouped(base) if "/" in base else base
    return base + (f"_{grouped(below)}" if below else "") + (f"^{grouped(above)}" if above else "")


def _fraction(numerator: str, denominator: str) -> str:
    # `1/2a` could mean two things, so a product under the line gets brackets.
    is_plain = len(denominator) == 1 or denominator.replace(".", "").isdigit()
    return f"{grouped(numerator)}/{denominator if is_plain else f'({denominator})'}"


def _root(base: str, degree: str = "") -> str:
    return f"({base})^(1/{grouped(degree)})" if degree else f"√({base})"


def _side_by_side(parts: list[str]) -> str:
    """A space keeps a fraction or a power from running into its neighbour: two and a half is not `21/2`."""
    text = previous = ""
    for part in filter(None, parts):
        needs_space = "/" in part or any(sign in previous for sign in "/^_")
        text += f" {part}" if needs_space and previous[-1:].isalnum() and part[0].isalnum() else part
        previous = part
    return text


def from_mathml(element: Tag) -> str:
    """An equation of a web page or an OpenDocument file."""
    children = element.find_all(recursive=False)
    parts = [from_mathml(child) for child in children]
    match element.name.rpartition(":")[2], parts:
        case "annotation" | "annotation-xml" | "mphantom", _:
            return ""
        case _, []:
            return element.get_text().strip()
        case "mfrac", [numerator, denominator]:
            return _fraction(numerator, denominator)
        case "msup" | "mover", [base, above]:
            return _scripts(base, above=above)
        case "msub" | "munder" | "msubsup" | "munderover", [base, *scripts]:
            return _scripts(base, *scripts[:2])
        case "msqrt", _:
            return _root(_side_by_side(parts))
        case "mroot", [base, degree]:
            return _root(base, degree)
        case "mfenced", _:
            return f"{element.get('open', '(')}{', '.join(parts)}{element.get('close', ')')}"
        case "mtable", _:
            return "; ".join(parts)
        case "mtr", _:
            return ", ".join(parts)
    return _side_by_side(parts)


def from_office_math(element: _Element) -> str:
    """An equation of Word or PowerPoint."""

    def parts(name: str) -> list[str]:
        return [from_office_math(child) for child in element.iterfind(f"{{*}}{name}")]

    def part(name: str) -> str:
        return "".join(parts(name))

    def setting(name: str, default: str) -> str:
        found = element.find(f"*/{{*}}{name}")
        return default if found is None else str(next(iter(found.values()), default))

    match QName(element).localname:
        case "t":
            return element.text or ""
        case "del":
            return ""
        case "f":
            return _fraction(part("num"), part("den"))
        case "sSup" | "sSub" | "sSubSup":
            return _scripts(part("e"), part("sub"), part("sup"))
        case "sPre":
            return f"{_scripts('', part('sub'), part('sup'))} {part('e')}"
        case "limLow":
            return _scripts(part("e"), below=part("lim"))
        case "limUpp":
            return _scripts(part("e"), above=part("lim"))
        case "rad":
            return _root(part("e"), part("deg"))
        case "nary":
            return f"{_scripts(setting('chr', '∫'), part('sub'), part('sup'))} {part('e')}"
        case "d":
            return setting("begChr", "(") + setting("sepChr", "|").join(parts("e")) + setting("endChr", ")")
        case "func":
            return f"{part('fName')} {part('e')}"
        case "acc":
            return part("e") + setting("chr", "\u0302")
        case "bar":
            return part("e") + "\u0305"
        case "m":
            return "; ".join(parts("mr"))
        case "mr":
            return ", ".join(parts("e"))
        case "eqArr":
            return "; ".join(parts("e"))
        case "oMathPara":
            return "; ".join(parts("oMath"))
    return _side_by_side([from_office_math(child) for child in element.iterchildren("*")])
