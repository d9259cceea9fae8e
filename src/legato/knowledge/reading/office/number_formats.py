"""Showing a cell's value in its number format, as a spreadsheet in English does: 0.125 as `12.5%`."""

from __future__ import annotations

import datetime as dt
import functools
import itertools
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|g*e+|a{3,4}|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?(?:\d+\.?\d*|\.\d+))\]")
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE | re.ASCII)
_ERA_YEAR = re.compile(r"g*e+", re.IGNORECASE)
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_DIGITS = ("0", "#", "?")
_MINUS_SIGNS = set("-(\u2212\u2013△▲▼")
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_LOCAL_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}  # Each country shows these its own way.
_DAY_ZERO = dt.datetime(1899, 12, 30)
_WIDE = Context(prec=1000, rounding=ROUND_HALF_UP)

BUILT_IN_FORMATS = {
    **dict.fromkeys([*range(27, 37), *range(50, 59)], "[<1]h:mm;yyyy-mm-dd"),  # East Asia's dates and times
    33: "h:mm:ss",
    44: '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)',
    47: "mm:ss.0",
}
"""The formats that a file may name by their number alone, and that openpyxl lacks or has wrong."""


def show_number(value: float, code: str, day_zero: dt.datetime = _DAY_ZERO) -> str:
    """A number in a format. The format may be that of a date. A format that fails counts as General."""
    try:
        return _in_format(value, _LOCAL_FORMATS.get(code, code), day_zero)
    except (ArithmeticError, ValueError):
        return f"{Decimal(value):.15g}" if isinstance(value, int) else f"{value:.15g}"


def show_text(text: str, code: str) -> str:
    """A text in a format. The part for texts is the fourth, or else the one with an `@`."""
    sections = _sections(code)
    tokens = sections[3] if len(sections) > 3 else sections[-1] if "@" in sections[-1] else ["@"]
    return "".join(text if token.lower() in ("general", "@") else _literal(token) for token in tokens)


def tokens_of(code: str) -> list[str]:
    """The pieces of a format's part for positive numbers. A quoted text or a colour is one piece."""
    return _sections(code)[0]


def unescaped(text: str) -> str:
    """A workbook stores a control character by its code, such as a carriage return as `_x000D_`."""
    return _ESCAPED_CONTROL.sub(lambda escape: chr(int(escape[1], 16)), text)


def _in_format(value: float, code: str, day_zero: dt.datetime) -> str:
    tokens, value = _section_for(value, code)
    if _is_for_times(tokens):
        return _time(value, tokens, day_zero)
    places = [index for index, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        general = f"{value:.15g}"
        return "".join(general if token.lower() in ("general", "@") else _literal(token) for token in tokens).strip()
    first, last = places[0], places[-1] + 1
    first -= tokens[first - 1 : first] == ["."]
    if denominator := re.match(r"/?\d+", "".join(tokens[last:])):  # as in `# ?/16`
        last += denominator.end() if "/" in tokens else 0
    number = abs(Decimal(f"{value:.15g}")) * 100 ** tokens.count("%")
    while tokens[last : last + 1] == [","]:  # Each comma after the digits counts in thousands.
        number /= 1000
        last += 1
    before, after = ("".join(map(_literal, part)) for part in (tokens[:first], tokens[last:]))
    digits = _digits(number, tokens[first:last])
    sign = "-" if value < 0 and re.search("[1-9]", digits) else ""
    return f"{sign}{before.lstrip()}{digits}{after}".strip()


@functools.lru_cache
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _section_for(value: float, code: str) -> tuple[list[str], float]:
    """The part of a format for this value, and the value without its minus if that part has a sign of its own.

    The parts are for positive numbers, negative numbers and zero, unless they name their conditions.
    """
    sections = _sections(code)
    if _CONDITION.search(code):
        section = next((section for section in sections if _applies(section, value)), ["General"])
        return section, abs(value) if _signs(section) & _MINUS_SIGNS else value
    if value < 0 and len(sections) > 1 and "@" not in sections[1]:
        signs = _signs(sections[1])
        is_marked = signs & _MINUS_SIGNS or signs - _signs(sections[0])  # Plain text cannot show a minus by red.
        return sections[1], -value if is_marked else value
    return sections[2] if value == 0 and len(sections) > 2 and "@" not in sections[2] else sections[0], value


def _signs(section: list[str]) -> set[str]:
    """The characters that a part of a format writes beside the number."""
    return set("".join(_literal(token) for token in section if token.lower() != "general")) - set("0#?., ")


def _applies(section: list[str], value: float) -> bool:
    conditions = [(found[1], float(found[2])) for found in map(_CONDITION.fullmatch, section) if found]
    return all(("<" if value < bound else ">" if value > bound else "=") in signs for signs, bound in conditions)


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency, and then a country's code
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":  # a colour, a condition or padding
        return ""
    return token[1:-1] if token[0] == '"' else token.removeprefix("\\")


def _digits(number: Decimal, tokens: list[str]) -> str:
    pattern = "".join(tokens)
    if "/" in tokens:
        return _fraction(number, pattern)
    mantissa = list(itertools.takewhile(lambda token: token.upper() not in ("E+", "E-"), tokens))
    whole_tokens = list(itertools.takewhile(lambda token: token != ".", mantissa))
    decimals = [token for token in mantissa[len(whole_tokens) :] if token in _DIGITS]
    if mantissa != tokens:
        return f"{float(number):.{len(decimals)}E}"
    whole, _, fraction = f"{number.quantize(Decimal(10) ** -len(decimals), context=_WIDE):f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    whole = whole.lstrip("0").rjust(whole_tokens.count("0"), "0")
    if "," in whole_tokens[1:-1]:
        whole = f"{int(whole):,}" if whole else ""
    else:  # The digits fill their places from the right, around any other signs, as in a telephone number.
        filled = ""
        for token in reversed(whole_tokens):
            if token in _DIGITS:
                whole, filled = whole[:-1], whole[-1:] + filled
            elif token != ",":
                filled = _literal(token) + filled
        whole += filled
    return f"{whole}.{fraction}" if fraction else whole


def _fraction(number: Decimal, pattern: str) -> str:
    top, _, bottom = pattern.partition("/")
    whole = int(number) if " " in top else 0
    rest = Fraction(number - whole)
    denominator = (
        int(bottom) if bottom.isdigit() and int(bottom) else rest.limit_denominator(10 ** len(bottom) - 1).denominator
    )
    numerator = round(rest * denominator)
    if numerator % denominator == 0:
        return str(whole + numerator // denominator)
    return f"{whole or ''} {numerator}/{denominator}".strip()


def _is_for_times(tokens: list[str]) -> bool:
    has_field = any(_field(token).startswith(tuple("ymdhs")) for token in tokens)
    ahead_of_decimals = itertools.takewhile(lambda token: token != ".", tokens)
    has_digits = any(token in _DIGITS for token in ahead_of_decimals) or "#" in tokens
    return has_field and not has_digits and "general" not in map(str.lower, tokens)


@functools.lru_cache
def _field(token: str) -> str:
    """The usual name of a time's field. An era's year is written as the common year."""
    if elapsed := _ELAPSED.fullmatch(token):
        return elapsed[1].lower()
    if _ERA_YEAR.fullmatch(token):
        return "yyyy"
    return {"aaa": "ddd", "aaaa": "dddd"}.get(token.lower(), token.lower())


def _time(days: float, tokens: list[str], day_zero: dt.datetime) -> str:
    """A date, a time or a duration. A date such as 01/04/31 is followed by its ISO form."""
    fields = _with_minutes([_field(token) for token in tokens])
    date_fields = [field for token, field in zip(tokens, fields, strict=True) if field[0] in "ymd" and token[0] != "["]
    sign = "-" if days < 0 and not date_fields else ""
    seconds = round((-days if sign else days) * 86_400, min(tokens.count("0"), 3))
    is_early = day_zero == _DAY_ZERO and 1 <= days < 60  # Spreadsheets count a 29 February 1900.
    value = day_zero + dt.timedelta(days=is_early, seconds=seconds)
    has_half_days = "am/pm" in fields or "a/p" in fields
    shown = sign
    for token, field in zip(tokens, fields, strict=True):
        if _ELAPSED.fullmatch(token):
            shown += f"{int(seconds // _SECONDS[token[1].lower()]):0{len(field)}}"
        elif field[0] in "ymdhMs":
            shown += _time_field(value, field, has_half_days)
        elif field in ("am/pm", "a/p"):
            shown += "AM" if value.hour < 12 else "PM"
        elif field == "0":  # a decimal place of the seconds
            shown += f"{value.microsecond:06}"[min(len(shown.rpartition(".")[2]), 5)]
        else:
            shown += _literal(token)
    is_all_digits = len(date_fields) == 3 and not any(field.startswith(("mmm", "ddd")) for field in date_fields)
    return f"{shown} ({value.date()})" if is_all_digits and date_fields[0] != "yyyy" else shown


def _with_minutes(fields: list[str]) -> list[str]:
    """An `m` after the hours or before the seconds is for minutes, and becomes `M`."""
    places = [index for index, field in enumerate(fields) if field[0] in "ymdhs"]
    letters = " " + "".join(fields[index][0] for index in places) + " "
    minutes = {index for at, index in enumerate(places) if letters[at] == "h" or letters[at + 2] == "s"}
    return [field.upper() if index in minutes and field in ("m", "mm") else field for index, field in enumerate(fields)]


def _time_field(value: dt.datetime, field: str, has_half_days: bool) -> str:
    letter, width = field[0], len(field)
    if letter == "y":
        return str(value.year) if width > 2 else f"{value:%y}"
    if letter in "md" and width > 2:
        name = f"{value:%B}" if letter == "m" else f"{value:%A}"
        return name[:3] if width == 3 else name
    hour = (value.hour - 1) % 12 + 1 if has_half_days else value.hour
    number = {"m": value.month, "d": value.day, "h": hour, "M": value.minute, "s": value.second}[letter]
    return f"{number:0{min(width, 2)}}"
