"""The built-in rules for personal data and secrets. Each takes linear time on any text.

Some patterns begin with a lookahead for their first character, because a lookbehind is slower to fail.
"""

from __future__ import annotations

import ipaddress
import re
import string
from collections.abc import Callable, Collection

from legato.processors.matching.rules import Rule
from legato.processors.pii.numbers import (
    DASHES,
    GAP,
    LONG_NUMBER,
    NUMBER_TAILS,
    SPACES,
    Words,
    digits_of,
    is_amount,
    is_identifier,
    longest_valid_length,
    text_before,
)
from legato.processors.pii.phones import DEFAULT_REGIONS, phone_rules

# Not \b: in Chinese or Japanese text, only the change of script separates a number from a word.
_START = r"(?<![A-Za-z0-9])"
_END = r"(?![A-Za-z0-9])"
# The letters of other scripts that put spaces between words: Greek, Cyrillic, Armenian, Hebrew, Arabic and India's.
_OTHER_LETTERS = r"\u0386-\u052f\u0531-\u0556\u0561-\u0587\u05d0-\u05ea\u0620-\u06d3\u0900-\u0963\u0966-\u0dff"
_ALPHANUMERIC = rf"A-Za-z0-9\xc0-\u024f{_OTHER_LETTERS}"
# The last word, up to the length of the longest email address that the pattern allows.
_WORD_TAIL = rf"[{_ALPHANUMERIC}._%+'@:-]{{1,610}}+"


def _bounded_rule(
    name: str,
    pattern: str,
    *,
    clue: str | re.Pattern[str],
    tails: tuple[str, ...] = (_WORD_TAIL,),
    accept: Callable[[re.Match[str]], int] | None = None,
) -> Rule:
    return Rule(name, re.compile(pattern), accept=accept, clue=re.compile(clue), tails=tails, is_bounded=True)


_TOP_LEVEL_DOMAIN = rf"(?:[A-Za-z]{{2,24}}|[{_OTHER_LETTERS}]{{2,24}})"
_EMAIL = rf"[{_ALPHANUMERIC}._%+'-]{{1,64}}+@(?:[{_ALPHANUMERIC}-]{{1,63}}+\.){{1,8}}{_TOP_LEVEL_DOMAIN}"
_HAS_DOMAIN = re.compile(rf"@.+\.{_TOP_LEVEL_DOMAIN}\Z")
# None of these endings is a top-level domain.
_FILE_ENDING = re.compile(
    r"\.(?:png|jpe?g|gif|svg|webp|avif|ico|pdf|[mc]?js|[jt]sx|ts|css|json|html?|txt|csv|log|ya?ml|t?gz|tar|whl"
    r"|patch|conf|service|socket|timer|target)\Z",
    re.IGNORECASE,
)


def _accept_email(match: re.Match[str]) -> int:
    """`logo@2x.png` is a file's name. `ada@example.org.pdf` is one too, but it holds an address."""
    address = match[0]
    while ending := _FILE_ENDING.search(address):
        address = address[: ending.start()]
    return len(address) if _HAS_DOMAIN.search(address) else 0


def _email_rules() -> list[Rule]:
    return [_bounded_rule("email", _EMAIL, clue="@", accept=_accept_email)]


_NOT_A_FRACTION = r"(?!(?<=\d\.)\d{5})"  # one float in twenty ends in digits that pass for a card
_CARD = rf"(?=\d)(?<!\d){_NOT_A_FRACTION}[2-6\uff12-\uff16]\d{{3}}(?:{GAP}?\d){{9,15}}(?!\d)"
# No issuer's numbers begin with 20 or 21, as dates and timestamps do.
_CARD_DIGITS = re.compile(r"2[2-7]\d{14,17}|[3-6]\d{12,18}")
_START_OF_A_HASH = re.compile(r"[0-9a-f]{7}[a-f]\Z")
_DOUBLED_DIGIT_SUMS = str.maketrans("0123456789", "0246813579")


def _is_card(text: str) -> bool:
    digits = digits_of(text)
    if not _CARD_DIGITS.fullmatch(digits):
        return False
    # Luhn's checksum: counting from the right, every second digit is doubled.
    plain = digits[::-2]
    doubled = digits[-2::-2].translate(_DOUBLED_DIGIT_SUMS)
    return (sum((plain + doubled).encode()) - len(digits) * ord("0")) % 10 == 0


def _accept_card(match: re.Match[str]) -> int:
    """A number that is grouped like a card counts whatever its label says."""
    length = longest_valid_length(match[0], _is_card)
    if length and match[0].isdigit():
        if is_identifier(match) or _START_OF_A_HASH.search(text_before(match)):
            return 0
    return length


def _card_rules() -> list[Rule]:
    return [_bounded_rule("credit-card", _CARD, clue=LONG_NUMBER, tails=NUMBER_TAILS, accept=_accept_card)]


_IBAN = rf"{_START}[A-Za-z]{{2}}[0-9]{{2}}(?:[{SPACES}]?[A-Za-z0-9]){{11,30}}{_END}"
_IBAN_TAIL = rf"{_START}[A-Za-z]{{2}}[0-9]{{2}}(?:[{SPACES}]?[A-Za-z0-9]){{0,30}}+[{SPACES}]?"
_LETTERS_AS_NUMBERS = {ord(character): str(int(character, 36)) for character in string.digits + string.ascii_letters}


def _is_iban(text: str) -> bool:
    iban = "".join(text.split())
    if len(iban) < 15 or int((iban[4:] + iban[:4]).translate(_LETTERS_AS_NUMBERS)) % 97 != 1:
        return False
    # Digits are counted because one in 97 phrases like "FY24 sales rose again" has the right checksum.
    return len(digits_of(iban)) >= 10


def _iban_rules() -> list[Rule]:
    rule = _bounded_rule(
        "iban",
        _IBAN,
        clue="[0-9](?<=[A-Za-z]{2}.)[0-9]",
        tails=(_WORD_TAIL, _IBAN_TAIL),
        accept=lambda match: longest_valid_length(match[0], _is_iban),
    )
    return [rule]


_SSN = rf"(?=\d)(?<![\d{DASHES}])(?!000|666|9)\d{{3}}{GAP}(?!00)\d\d{GAP}(?!0000)\d{{4}}(?![{DASHES}]?\d)"


def _accept_ssn(match: re.Match[str]) -> int:
    return 0 if is_identifier(match) or is_amount(match) else len(match[0])


def _ssn_rules() -> list[Rule]:
    return [_bounded_rule("ssn", _SSN, clue=LONG_NUMBER, tails=NUMBER_TAILS, accept=_accept_ssn)]


_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"(?=[0-9])(?<![0-9.])(?:{_OCTET}\.){{3}}{_OCTET}(?!\.?[0-9])(?!\.(?:tar|tgz|zip|jar|whl|exe|dll)\b)"
_IPV6 = rf"{_START}(?:[0-9A-Fa-f]{{0,4}}:){{2,7}}[0-9A-Fa-f]{{1,4}}{_END}"
_VERSION_LABELS = (
    Words("v", then=r"\Z"),
    Words(r"ver\.?|release|build|firmware|section|chapter", then=r"""[ "':=]{0,4}\Z"""),
    Words("versions?", then=r"""[ "':=)]{0,4}(?:(?:[a-z]+ )?(?:to|is|before|since) )?\Z"""),
)
_VERSION_SIGNS = (
    *(f"{sign}={space}" for sign in "=~><" for space in ("", " ")),
    *("chrome/", "edg/", "firefox/", "safari/", "opr/"),
)
_NETWORK_WORD = Words("ip|ipv4|addr|address|host|client|peer|src|dst")


def _is_ip_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _accept_ipv4(match: re.Match[str]) -> int:
    before = text_before(match)
    is_version = before.lower().endswith(_VERSION_SIGNS) or any(label.is_in(before) for label in _VERSION_LABELS)
    if is_version and not _NETWORK_WORD.is_in(before):
        return 0
    return len(match[0])


def _accept_ipv6(match: re.Match[str]) -> int:
    """A shorter match is more likely code, such as the slice `a[1::2]`."""
    if len(match[0]) < len("fe80::1") or not _is_ip_address(match[0]):
        return 0
    return len(match[0])


def _ip_address_rules() -> list[Rule]:
    return [
        _bounded_rule("ip-address", _IPV4, clue=r"\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]", accept=_accept_ipv4),
        _bounded_rule("ip-address", _IPV6, clue=":[0-9A-Fa-f]{0,4}:", accept=_accept_ipv6),
    ]


_KEY_FORMATS = (
    r"[spr]k[-_](?:live|test|proj|ant|or)[-_][\w-]{16,}+",
    r"sk-[A-Za-z0-9]{20,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"gh[pousr]_\w{30,}+",
    r"github_pat_\w{30,}+",
    r"xox[abprs]-[\w-]{10,}+",
    r"AIza[\w-]{35}",
    r"hf_[A-Za-z0-9]{30,}+",
    r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
)
_KEY = rf"(?a)(?:{_START}|(?<=\\[nrt]))(?:{'|'.join(_KEY_FORMATS)})"
# The formats' prefixes. Each begins at a rare character and looks back, which `re` searches for much faster.
_KEY_PREFIXES = (
    "-(?<=[spr]k-)(?:(?:live|test|proj|ant|or)[-_]|[A-Za-z0-9]{20})",
    "_(?<=[spr]k_)(?:live|test|proj|ant|or)[-_]",
    "_(?<=gh[pousr]_|pat_)",
    "_(?<=hf_)[A-Za-z0-9]{30}",
    "-(?<=xox.-)",
    "A[KS]IA[A-Z0-9]",
    "AIza",
    "J(?<=eyJ)",
)
_PEM_LABEL = "[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PEM = rf"-----BEGIN {_PEM_LABEL}[^-]*+(?:-(?!-)[^-]*+){{0,16}}(?:-----END {_PEM_LABEL})?"


def _api_key_rules() -> list[Rule]:
    return [
        Rule("api-key", re.compile(_KEY), clue=re.compile("|".join(_KEY_PREFIXES)), tails=(_WORD_TAIL,)),
        Rule("api-key", re.compile(_PEM), clue=re.compile("-----BEGIN "), tails=(_WORD_TAIL,)),
    ]


def _url_rules() -> list[Rule]:
    pattern = re.compile(r"(?ai:https?)://[^\s<>\"'\\]++")
    return [Rule("url", pattern, clue=re.compile("://"), tails=("[Hh][TtPpSs:/]{0,6}",))]


def _uuid_rules() -> list[Rule]:
    pattern = rf"{_START}[0-9A-Fa-f]{{8}}(?:-[0-9A-Fa-f]{{4}}){{3}}-[0-9A-Fa-f]{{12}}{_END}"
    return [_bounded_rule("uuid", pattern, clue="-[0-9A-Fa-f]{4}-")]


def _wallet_rules() -> list[Rule]:
    pattern = rf"{_START}(?:0x[0-9A-Fa-f]{{40}}|bc1[02-9ac-hj-np-z]{{25,87}}){_END}"
    return [_bounded_rule("crypto-wallet", pattern, clue="0x|bc1")]


PERSONAL_KINDS = ("email", "credit-card", "iban", "ssn", "phone", "ip-address")
ALL_KINDS = (*PERSONAL_KINDS, "api-key", "url", "uuid", "crypto-wallet")


def built_in_rules(kinds: Collection[str], phone_regions: tuple[str, ...] = DEFAULT_REGIONS) -> list[Rule]:
    """The rules for these kinds of data. Of two matches that start together, the earlier kind names the span."""
    builders: dict[str, Callable[[], list[Rule]]] = {
        "email": _email_rules,
        "credit-card": _card_rules,
        "iban": _iban_rules,
        "ssn": _ssn_rules,
        "phone": lambda: phone_rules(phone_regions),
        "ip-address": _ip_address_rules,
        "api-key": _api_key_rules,
        "url": _url_rules,
        "uuid": _uuid_rules,
        "crypto-wallet": _wallet_rules,
    }
    rules: list[Rule] = []
    for kind in ALL_KINDS:
        if kind in kinds:
            rules += builders[kind]()
    return rules
