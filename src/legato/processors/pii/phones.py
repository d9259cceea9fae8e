"""Rules for phone numbers.

Patterns find the candidates. `phonenumbers` knows each country's numbers, but is slow, so it sees only candidates,
and is imported when the first one is found.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from legato._checks import as_list
from legato.errors import ConfigError
from legato.processors.matching.rules import Rule
from legato.processors.pii.numbers import (
    DASHES,
    GAP,
    LONG_NUMBER,
    NUMBER_TAILS,
    SEPARATORS,
    SPACES,
    digits_of,
    is_amount,
    is_identifier,
    longest_valid_length,
    text_after,
    text_before,
)

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

DEFAULT_REGIONS = ("US", "CA", "GB", "FR", "DE", "JP")
_NORTH_AMERICA = frozenset({"US", "CA"})
_FEWEST_DIGITS = 8

_DOT_OR_GAP = f"[.{SPACES}{DASHES}]"
_INTERNATIONAL = rf"\+(?<![\d+]\+)(?<!UTC\+|GMT\+)\d(?:[{SEPARATORS}]{{0,3}}+\d){{7,14}}(?!\d)"
_AREA_CODE = rf"(?:\(\d{{3}}\){GAP}?|\d{{3}}{_DOT_OR_GAP})"
_NORTH_AMERICAN = rf"(?=[\d(])(?<!\d)(?<!\d\.)(?:1{_DOT_OR_GAP})?{_AREA_CODE}\d{{3}}{_DOT_OR_GAP}\d{{4}}(?!\d)"
_NATIONAL = rf"(?=[\d(])(?<![\dA-Za-z+])(?<!\d[.,:{DASHES}])\(?\d(?:[{SEPARATORS}]{{0,3}}+\d){{7,13}}(?![\dA-Za-z])"

_DATE = re.compile(
    rf"(?<!\d)(?:(?:19|20)\d\d([./{DASHES}])[01]?\d\1[0-3]?\d|[0-3]?\d([./{DASHES}])[0-3]?\d\2(?:19|20)\d\d)(?!\d)"
)
_THOUSANDS_OR_DECIMAL = re.compile(rf"\+?(?:[1-9]\d{{0,2}}(?:[.{SPACES}]\d{{3}})+|\d+\.\d+)")
_PHONE_WORD = re.compile(
    r"(?<![a-z])(?:(?:tele|cell|mobile)?phone[sd]?|t[eé]l|t[eé]l[eé](?:phone|fono?)|telefon\w*|mobile?|cell|fax"
    r"|call(?:ed|ing)?|dial|ring|text me|sms|whatsapp|hotline|landline|my number|reach(?:ed)?|contact"
    r"|portable|appel\w*|handy|rufnummer|m[oó]vil|celular)(?![a-z])|電話|携帯|电话|手机|전화",
    re.IGNORECASE,
)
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
        rules.append(_phone_rule(_NATIONAL, functools.partial(_accept_national, regions)))
    return rules


def _phone_rule(pattern: str, accept: Callable[[re.Match[str]], int]) -> Rule:
    return Rule("phone", re.compile(pattern), accept=accept, clue=LONG_NUMBER, tails=NUMBER_TAILS, is_bounded=True)


def _accept_international(match: re.Match[str]) -> int:
    if is_amount(match):
        return 0
    return longest_valid_length(_before_date(match[0]), _is_international)


def _accept_north_american(match: re.Match[str]) -> int:
    """This layout is distinctive enough to count even if the number is not in service."""
    if is_identifier(match) or is_amount(match):
        return 0
    return len(match[0])


def _accept_national(regions: tuple[str, ...], match: re.Match[str]) -> int:
    found = _before_date(match[0])
    if len(found) < _FEWEST_DIGITS:
        return 0
    before = text_before(match)
    after = text_after(match)
    if _PHONE_WORD.search(before) or _PHONE_WORD.search(after):
        length = longest_valid_length(found, lambda text: _is_national(text, regions, needs_layout=False))
    elif _JOINED_BEFORE.search(before):
        return 0
    else:
        # The North American layout has a rule of its own.
        others = [region for region in regions if region not in _NORTH_AMERICA]
        length = longest_valid_length(found, lambda text: _is_national(text, others, needs_layout=True))
        if _JOINED_AFTER.match(match[0][length:] + after):
            return 0
    if length == 0 or is_identifier(match) or is_amount(match):
        return 0
    return length


def _before_date(found: str) -> str:
    """A candidate without the first date in it, and without all that follows the date."""
    date = _DATE.search(found)
    if date is None:
        return found
    return re.sub(r"\D+\Z", "", found[: date.start()])


def _is_international(text: str) -> bool:
    """A possible length is enough, unless the text could as well be a signed quantity."""
    import phonenumbers

    digits = digits_of(text)
    number = _parse_number(f"+{digits}", None) if len(digits) >= _FEWEST_DIGITS else None
    if number is None:
        return False
    if _THOUSANDS_OR_DECIMAL.fullmatch(text):
        return phonenumbers.is_valid_number(number)
    return phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE


def _is_national(text: str, regions: Sequence[str], *, needs_layout: bool) -> bool:
    """Whether `text` is a number of one of the countries, and with `needs_layout`, whether it looks like one."""
    digits = digits_of(text)
    if len(digits) < _FEWEST_DIGITS:
        return False
    if needs_layout and (text.isdigit() or _THOUSANDS_OR_DECIMAL.fullmatch(text)):
        return False
    for region in regions:
        usual = _national_format(digits, region) if _could_be_national(digits, region) else None
        if usual and (not needs_layout or _has_layout(text, usual)):
            return True
    return False


def _has_layout(text: str, usual: str) -> bool:
    """Whether `text` is grouped like a phone number whose usual form is `usual`.

    People regroup the digits after the area code. That is accepted if a leading zero shows that it is no quantity.
    """
    groups = [digits_of(group) for group in re.findall(r"\d+", text)]
    usual_groups = re.findall(r"\d+", usual)
    if groups == usual_groups:
        return True
    if not groups[0].startswith("0") or min(len(group) for group in groups) < 2:
        return False
    return groups[0] == usual_groups[0] or (len(groups) <= 3 and len("".join(groups)) >= 10 and len(groups[0]) <= 5)


def _could_be_national(digits: str, region: str) -> bool:
    """A quick test that spares most candidates the parser."""
    return _quick_pattern(region).fullmatch(digits) is not None


@functools.cache
def _quick_pattern(region: str) -> re.Pattern[str]:
    """The digits of a country's numbers, with the trunk prefix if the country always writes it."""
    import phonenumbers

    metadata = phonenumbers.PhoneMetadata.metadata_for_region(region)
    assert metadata is not None  # `parse_regions` has checked the region
    assert metadata.general_desc is not None
    prefix = metadata.national_prefix or ""
    for kind in (phonenumbers.PhoneNumberType.FIXED_LINE, phonenumbers.PhoneNumberType.MOBILE):
        example = phonenumbers.example_number_for_type(region, kind)
        if example and not digits_of(_format_national(example)).startswith(prefix):
            prefix = f"(?:{prefix})?"
            break
    return re.compile(f"{prefix}(?:{metadata.general_desc.national_number_pattern})")


def _national_format(digits: str, region: str) -> str | None:
    """How the country writes this number, or None if the country has no such number."""
    import phonenumbers

    number = _parse_number(digits, region)
    if number is None or not phonenumbers.is_valid_number(number):
        return None
    return _format_national(number)


def _format_national(number: PhoneNumber) -> str:
    import phonenumbers

    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)


def _parse_number(text: str, region: str | None) -> PhoneNumber | None:
    import phonenumbers

    try:
        return phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None
