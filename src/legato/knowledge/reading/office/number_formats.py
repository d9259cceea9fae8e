"""Showing a cell's value in its number format, as a spreadsheet in English does: 0.125 as `12.5%`."""

from __future__ import annotations

import datetime as dt
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?(?:\d+\.?\d*|\.\d+))\]")
_DIGITS = ("0", "#", "?")
_LOCAL_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}  # Each country shows these its own way.
_DAY_ZERO = dt.datetime(1899, 12, 30)
_WIDE = Context(prec=1000, rounding=ROUND_HALF_UP)


def show_number(value: float, code: str) -> str:
    """A number in a format. The format may be that of a date. A format that fails counts as General."""
    try:
        return _in_format(value, code)
    except (ArithmeticError, ValueError):
        return f"{Decimal(value):.15g}" if isinstance(value, int) else f"{value:.15g}"


def _in_format(value: float, code: str) -> str:
    tokens, value = _section_for(value, code)
    kinds = {token[0].lower() for token in tokens if token.lower() != "general"}
    if kinds & set("ydhs") and not kinds & {"#", "?"} and 0 <= value < 2_958_466:
        return show_time(_DAY_ZERO + dt.timedelta(days=value), code)
    places = [index for index, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        general = f"{value:.15g}"
        return "".join(general if token.lower() in ("general", "@") else _literal(token) for token in tokens).strip()
    first, last = places[0], places[-1] + 1
    first -= tokens[first - 1 : first] == ["."]
    number = abs(Decimal(f"{value:.15g}")) * 100 ** tokens.count("%")
    while tokens[last : last + 1] == [","]:  # Each comma after the digits counts in thousands.
        number /= 1000
        last += 1
    before, after = ("".join(map(_literal, part)) for part in (tokens[:first], tokens[last:]))
    digits = _digits(number, tokens[first:last])
    sign = "-" if value < 0 and re.search("[1-9]", digits) else ""
    return f"{sign}{before.lstrip()}{digits}{after}".strip()


def _section_for(value: float, code: str) -> tuple[list[str], float]:
    """A format has parts for positive numbers, negative numbers and zero. The second part writes its own sign."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if _CONDITION.search(code):
        return next((section for section in sections if _applies(section, value)), ["General"]), value
    if value < 0 and len(sections) > 1 and "@" not in sections[1]:
        shown = "".join(map(_literal, sections[1]))
        return sections[1], -value if "-" in shown or "(" in shown else value  # Plain text cannot show a minus by red.
    return sections[2] if value == 0 and len(sections) > 2 else sections[0], value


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
    mantissa, is_scientific, _ = pattern.upper().partition("E")
    decimals = [token for token in mantissa.partition(".")[2] if token in _DIGITS]
    if is_scientific and {"E+", "E-"} & set(map(str.upper, tokens)):
        return f"{float(number):.{len(decimals)}E}"
    whole, _, fraction = f"{number.quantize(Decimal(10) ** -len(decimals), context=_WIDE):f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    whole_tokens = tokens[: tokens.index(".")] if "." in tokens else tokens
    whole = whole.lstrip("0").rjust(whole_tokens.count("0"), "0")
    if "," in "".join(whole_tokens).strip(","):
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


def show_time(value: dt.datetime | dt.date | dt.time | dt.timedelta, code: str) -> str:
    """A date, a time or a duration in a format. A date such as 01/04/31 is followed by its ISO form."""
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        sign = "-" if value.total_seconds() < 0 else ""
        return f"{sign}{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in code.lower() else "")
    if isinstance(value, dt.time):
        value = dt.datetime.combine(_DAY_ZERO, value)
    elif not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    tokens, _ = _section_for(1, _LOCAL_FORMATS.get(code, code))
    fields = [token.lower() for token in tokens if token[0].lower() in "ymdhs"]
    has_half_days = any(token.lower() in ("am/pm", "a/p") for token in tokens)
    shown = ""
    date_fields = []
    position = 0
    for token in tokens:
        field = token.lower()
        if field[0] in "ymdhs":
            before, after = "".join(fields[:position][-1:]), "".join(fields[position + 1 :][:1])
            is_minutes = field in ("m", "mm") and (before.startswith("h") or after.startswith("s"))
            shown += f"{value.minute:0{len(field)}}" if is_minutes else _time_field(value, field, has_half_days)
            date_fields += [field] if field[0] in "ymd" and not is_minutes else []
            position += 1
        elif field in ("am/pm", "a/p"):
            shown += "AM" if value.hour < 12 else "PM"
        elif field == "0":  # a decimal place of the seconds
            shown += f"{value.microsecond:06}"[min(len(shown.rpartition(".")[2]), 5)]
        else:
            shown += _literal(token)
    is_all_digits = len(date_fields) == 3 and not any(field.startswith("mmm") for field in date_fields)
    return f"{shown} ({value.date()})" if is_all_digits and date_fields[0] != "yyyy" else shown


def _time_field(value: dt.datetime, field: str, has_half_days: bool) -> str:
    letter, width = field[0], len(field)
    if letter == "y":
        return str(value.year) if width > 2 else f"{value:%y}"
    if letter in "md" and width > 2:
        name = f"{value:%B}" if letter == "m" else f"{value:%A}"
        return name[:3] if width == 3 else name
    hour = (value.hour - 1) % 12 + 1 if has_half_days else value.hour
    number = {"m": value.month, "d": value.day, "h": hour, "s": value.second}[letter]
    return f"{number:0{min(width, 2)}}"
