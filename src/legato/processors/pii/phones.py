"""Rules for phone numbers. Patterns find the candidates, and `numbering.py` knows each country's numbers."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

from legato._checks import as_list
from legato.errors import ConfigError
from legato.processors.matching.rules import Rule
from legato.processors.pii.numbering import Country, countries_of, country_of
from legato.processors.pii.numbers import (
    DASHES,
    GAP,
    LONG_NUMBER,
    NUMBER_TAILS,
    SEPARATORS,
    SPACES,
    Words,
    digits_of,
    groups_of,
    is_amount,
    is_identifier,
    longest_valid_length,
    text_after,
    text_before,
)

DEFAULT_REGIONS = ("US", "CA", "GB", "FR", "DE", "JP")
_NORTH_AMERICA = frozenset({"US", "CA"})
_FEWEST_DIGITS = 8
_MOST_FREE_GROUPS = 3  # A number in more groups has to begin with the same group as its usual layout.

_DOT_OR_GAP = f"[.{SPACES}{DASHES}]"
_INTERNATIONAL = rf"\+(?<![\d+]\+)(?<!UTC\+|GMT\+)\d(?:[{SEPARATORS}]{{0,3}}+\d){{7,14}}(?!\d)"
_AREA_CODE = rf"(?:\(\d{{3}}\){GAP}?|\d{{3}}{_DOT_OR_GAP})"
_NORTH_AMERICAN = rf"(?=[\d(])(?<!\d)(?<!\d\.)(?:1{_DOT_OR_GAP})?{_AREA_CODE}\d{{3}}{_DOT_OR_GAP}\d{{4}}(?!\d)"
_NATIONAL = (
    rf"(?=[\d(])(?<![\dA-Za-z+])(?<!\d[.,:{DASHES}])(?<!\)\()"
    rf"\(?\d(?:[{SEPARATORS}]{{0,3}}+\d){{7,13}}(?![\dA-Za-z])"
)

_DATE = re.compile(
    rf"(?<!\d)(?:(?:19|20)\d\d([./{DASHES}])[01]?\d\1[0-3]?\d|[0-3]?\d([./{DASHES}])[0-3]?\d\2(?:19|20)\d\d)(?!\d)"
)
_THOUSANDS_OR_DECIMAL = re.compile(rf"\+?(?:[1-9]\d{{0,2}}(?:[.{SPACES}]\d{{3}})+|\d+\.\d+)")
_PHONE_WORD = Words(
    r"phone[sd]?|telephone[sd]?|cellphone[sd]?|mobilephone[sd]?|t[eé]l|t[eé]l[eé](?:phone|fono?)|telefon\w*|mobile?|cell"
    r"|fax|call(?:ed|ing)?|dial|ring|text me|sms|whatsapp|hotline|landline|my number|reach(?:ed)?|contact"
    r"|portable|appel\w*|handy|rufnummer|m[oó]vil|celular"
)
_PHONE_WORD_WITHOUT_SPACES = re.compile("電話|携帯|电话|手机|전화")
_LONGER_GROUPS = r"(?:\D*+\d{2,}+)*+"
_UP_TO_SECOND_LONE_DIGIT = re.compile(rf"(\(?\d++{_LONGER_GROUPS}\D++\d{_LONGER_GROUPS})\D++\d")
_UP_TO_SECOND_BRACKETS = re.compile(r"([^)]*+\)[^(]*?)[^\d(]*+\(")
# What joins a number to a longer name, such as a file name, a path or a product code.
_JOINED_BEFORE = re.compile(rf"(?:[_/#=]|[A-Za-z][.{DASHES}])\Z")
_JOINED_AFTER = re.compile(rf"_|[./{DASHES}][A-Za-z0-9]|[,:]\d{{1,3}}(?![\d{SEPARATORS}]{{5}})")


def parse_regions(given: Sequence[str] | None) -> tuple[str, ...]:
    """The value of `phone_regions`, as two-letter country codes."""
    if given is None:
        return DEFAULT_REGIONS
    import phonenumbers

    regions = []
    for name in as_list(given):
        region = str(name).strip().upper()
        if region == "UK":
            region = "GB"
        if region not in phonenumbers.SUPPORTED_REGIONS:
            raise ConfigError(f"phone_regions cannot hold {name!r}. Use two-letter country codes, such as 'GB'.")
        regions.append(region)
    return tuple(regions)


def phone_rules(regions: tuple[str, ...]) -> list[Rule]:
    """The rules for international numbers, and for the national numbers of these countries."""
    rules = [_phone_rule(_INTERNATIONAL, _accept_international)]
    if not _NORTH_AMERICA.isdisjoint(regions):
        rules.append(_phone_rule(_NORTH_AMERICAN, _accept_north_american))
    if regions:
        # The North American layout has a rule of its own.
        others = tuple(region for region in regions if region not in _NORTH_AMERICA)
        rules.append(_phone_rule(_NATIONAL, functools.partial(_accept_national, regions, others)))
    return rules


def _phone_rule(pattern: str, accept: Callable[[re.Match[str]], int]) -> Rule:
    return Rule("phone", re.compile(pattern), accept=accept, clue=LONG_NUMBER, tails=NUMBER_TAILS, is_bounded=True)


def _accept_international(match: re.Match[str]) -> int:
    length = longest_valid_length(_before_date(match[0]), _is_international)
    return 0 if length == 0 or is_amount(match) else length


def _accept_north_american(match: re.Match[str]) -> int:
    """This layout is distinctive enough to count even if the number is not in service."""
    if is_identifier(match) or is_amount(match):
        return 0
    return len(match[0])


def _accept_national(regions: tuple[str, ...], regions_by_layout: tuple[str, ...], match: re.Match[str]) -> int:
    """A valid number counts near a word such as "phone", or else if it is grouped like a phone number."""
    before = text_before(match)
    after = text_after(match)
    is_announced = _has_phone_word(f"{before}\n{after}")
    found = unicodedata.normalize("NFKC", match[0])  # once, and not at every length; it keeps each position
    if is_announced:
        length = _national_length(found, regions, _is_national)
    elif _JOINED_BEFORE.search(before[-2:]):
        return 0
    else:
        length = _national_length(_possible_layout(found), regions_by_layout, _looks_national)
    if length == 0:
        return 0
    if not is_announced and _JOINED_AFTER.match(match[0][length:] + after):
        return 0
    return 0 if is_identifier(match) or is_amount(match) else length


def _national_length(found: str, regions: tuple[str, ...], is_valid: Callable[[Sequence[Country], str], bool]) -> int:
    digits = digits_of(found)
    if len(digits) < _FEWEST_DIGITS:
        return 0
    countries = [country for country in countries_of(regions) if country.national.match(digits)]
    return longest_valid_length(_before_date(found), functools.partial(is_valid, countries)) if countries else 0


def _possible_layout(found: str) -> str:
    """The start of a candidate that could be some country's layout. This spares most rows of numbers the lookup.

    No layout has two pairs of brackets, or two lone digits after its first group.
    """
    if ")" in found and (brackets := _UP_TO_SECOND_BRACKETS.match(found)):
        found = brackets[1]
    lone_digits = _UP_TO_SECOND_LONE_DIGIT.match(found)
    return lone_digits[1] if lone_digits else found


def _has_phone_word(text: str) -> bool:
    return _PHONE_WORD.is_in(text) or (not text.isascii() and _PHONE_WORD_WITHOUT_SPACES.search(text) is not None)


def _before_date(found: str) -> str:
    """A candidate without the first date in it, and without all that follows the date."""
    date = _DATE.search(found) if "19" in found or "20" in found else None
    if date is None:
        return found
    return re.sub(r"\D+\Z", "", found[: date.start()])


def _is_international(text: str) -> bool:
    """A possible length is enough, unless the text could as well be a signed quantity."""
    digits = digits_of(text)
    if len(digits) < _FEWEST_DIGITS:
        return False
    for size in (1, 2, 3):
        if country := country_of(digits[:size]):
            number = digits[size:]
            return country.has_length_of(number) and (not _is_quantity(text) or country.has_number(number))
    return False


def _is_quantity(text: str) -> bool:
    return _THOUSANDS_OR_DECIMAL.fullmatch(text) is not None


def _is_national(countries: Sequence[Country], text: str) -> bool:
    digits = digits_of(text)
    return len(digits) >= _FEWEST_DIGITS and any(country.national.fullmatch(digits) for country in countries)


def _looks_national(countries: Sequence[Country], text: str) -> bool:
    """Whether `text` is a number of one of the countries, and is grouped like one."""
    groups = groups_of(text)
    digits = "".join(groups)
    if len(digits) < _FEWEST_DIGITS or text.isdigit():
        return False
    for country in countries:
        if len(groups) > _MOST_FREE_GROUPS and len(groups[0]) < country.shortest_first_group:
            continue
        number = country.national.fullmatch(digits)
        if number and _has_layout(groups, country.usual_groups(number[1])):
            return not _is_quantity(text)
    return False


def _has_layout(groups: list[str], usual_groups: list[str]) -> bool:
    """People regroup the digits after the area code. That counts if a leading zero shows that it is no quantity."""
    if groups == usual_groups:
        return True
    if not groups[0].startswith("0") or min(map(len, groups)) < 2:
        return False
    if groups[0] == usual_groups[0]:
        return True
    return len(groups) <= _MOST_FREE_GROUPS and len("".join(groups)) >= 10 and len(groups[0]) <= 5
