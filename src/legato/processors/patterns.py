"""Patterns for personal data and secrets. Each is anchored or bounded, so it takes linear time on any text."""

from __future__ import annotations

import ipaddress
import re
import unicodedata
from collections.abc import Callable

from legato.processors.scanning import Rule

# Models and word processors write numbers with typographic spaces and dashes.
_SPACES, _DASHES = " \xa0\u2009\u202f", "\u2010\u2011\u2012\u2013-"
_GAP, _DOT_OR_GAP = f"[{_SPACES}{_DASHES}]", f"[.{_SPACES}{_DASHES}]"
_DOUBLED = str.maketrans("0123456789", "0246813579")


def _luhn(number: str) -> bool:
    digits = re.sub("[^0-9]", "", unicodedata.normalize("NFKC", number))
    total = sum((digits[::-2] + digits[-2::-2].translate(_DOUBLED)).encode()) - ord("0") * len(digits)
    return len(digits) >= 13 and total % 10 == 0


def _mod_97(iban: str) -> bool:
    plain = "".join(iban.split())
    if len(plain) < 15 or sum(map(str.isdigit, plain)) < 10:  # one in 97 of "FY24 sales rose again" has the checksum
        return False
    return int("".join([str(int(char, 36)) for char in plain[4:] + plain[:4]])) % 97 == 1


def _is_address(text: str) -> bool:
    try:
        return ipaddress.ip_address(text).version == 4 or len(text) >= len("fe80::1")
    except ValueError:
        return False


def _longest(valid: Callable[[str], bool]) -> Callable[[str], int]:
    """A match may run on into the next number or word, so try it without its last groups too."""

    def accept(found: str) -> int:
        while found and not valid(found):
            found = found[: max(0, *(found.rfind(separator) for separator in _SPACES + _DASHES))]
        return len(found)

    return accept


def _whole(valid: Callable[[str], bool]) -> Callable[[str], int]:
    return lambda found: len(found) * valid(found)


# Not \b: in Chinese or Japanese text nothing but the change of script separates a number from a word.
_START, _END = r"(?<![A-Za-z0-9])", r"(?![A-Za-z0-9])"
_LOCAL, _LABEL = r"[A-Za-z0-9\xc0-\u024f._%+'-]", r"[A-Za-z0-9\xc0-\u024f-]"
_NO_FRACTION = r"(?!(?<=\d\.)\d{5})"  # one float in twenty ends in what passes for a card
_AREA = rf"(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_DOT_OR_GAP})"
_PEM = "[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_KEYS = (
    r"(?:sk|pk|rk)[-_](?:live|test|proj|ant|or)[-_][\w-]{16,}+|sk-[A-Za-z0-9]{20,}+|(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|gh[pousr]_\w{30,}+|github_pat_\w{30,}+|xox[abprs]-[\w-]{10,}+|AIza[\w-]{35}|hf_[A-Za-z0-9]{30,}+"
    r"|(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"
)
_TABLE: list[tuple[str, str, Callable[[str], int]]] = [
    ("email", rf"(?<!{_LOCAL}){_LOCAL}++@(?:{_LABEL}{{1,63}}+\.){{1,8}}[A-Za-z]{{2,24}}", len),
    ("credit-card", rf"(?<!\d){_NO_FRACTION}[2-6\uff12-\uff16]\d{{3}}(?:{_GAP}?\d){{9,15}}(?!\d)", _longest(_luhn)),
    ("iban", rf"{_START}[A-Za-z]{{2}}[0-9]{{2}}(?:[{_SPACES}]?[A-Za-z0-9]){{11,30}}{_END}", _longest(_mod_97)),
    ("ssn", rf"(?<![\d{_DASHES}])(?!000|666|9)\d{{3}}{_GAP}(?!00)\d\d{_GAP}(?!0000)\d{{4}}(?![{_DASHES}]?\d)", len),
    ("phone", rf"(?<![\d+])\+\d(?:[.(){_SPACES}{_DASHES}]{{0,2}}\d){{7,14}}(?!\d)", len),
    ("phone", rf"(?<!\d)(?<!\d\.)(?:1{_DOT_OR_GAP})?{_AREA}\d{{3}}{_DOT_OR_GAP}\d{{4}}(?!\d)", len),
    ("ip-address", r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)", _whole(_is_address)),
    ("ip-address", rf"{_START}(?:[0-9A-Fa-f]{{0,4}}:){{2,7}}[0-9A-Fa-f]{{1,4}}{_END}", _whole(_is_address)),
    ("api-key", rf"(?a)(?:{_START}|(?<=\\[nrt]))(?:{_KEYS})", len),
    ("api-key", rf"-----BEGIN {_PEM}[^-]*+(?:-(?!-)[^-]*+){{0,16}}(?:-----END {_PEM})?", len),
    ("url", r"(?i)https?://[^\s<>\"'\\]++", len),
    ("uuid", rf"{_START}[0-9A-Fa-f]{{8}}(?:-[0-9A-Fa-f]{{4}}){{3}}-[0-9A-Fa-f]{{12}}{_END}", len),
    ("crypto-wallet", rf"{_START}(?:0x[0-9A-Fa-f]{{40}}|bc1[02-9ac-hj-np-z]{{25,87}}){_END}", len),
]
KINDS = tuple(dict.fromkeys(name for name, _, _ in _TABLE))
PERSONAL = ("email", "credit-card", "iban", "ssn", "phone", "ip-address")


def rules_for(*kinds: str) -> list[Rule]:
    """The rules for these of `KINDS`."""
    return [Rule(name, re.compile(pattern), accept) for name, pattern, accept in _TABLE if name in kinds]
