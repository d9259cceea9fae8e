"""Each country's phone numbers, from the data of `phonenumbers`.

The library's own parser takes a tenth of a millisecond for a number, and a text may have a candidate at every other
character. So its data is compiled into patterns here, when a country is first needed.
"""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from phonenumbers import NumberFormat, PhoneMetadata

_KINDS = (
    *("fixed_line", "mobile", "toll_free", "premium_rate", "shared_cost"),
    *("personal_number", "voip", "pager", "uan", "voicemail"),
)


class Country:
    """The numbers behind one calling code, which several regions may share."""

    def __init__(self, code: int) -> None:
        import phonenumbers

        self._code = code
        self._regions = phonenumbers.COUNTRY_CODE_TO_REGION_CODE[code]
        self._main = self._metadata(self._regions[0])
        self._trunk_prefix = self._main.national_prefix or ""
        self._lengths = self._main.general_desc.possible_length if self._main.general_desc else ()

    def has_length_of(self, digits: str) -> bool:
        """Whether the digits after the calling code have a possible length, with or without a trunk prefix."""
        return len(digits) in self._lengths or len(digits.removeprefix(self._trunk_prefix)) in self._lengths

    def has_number(self, digits: str) -> bool:
        """Whether the digits after the calling code are a valid number."""
        return bool(self.national.fullmatch(self._trunk_prefix + digits) or self.national.fullmatch(digits))

    @functools.cached_property
    def national(self) -> re.Pattern[str]:
        """The digits of a valid number as it is written at home. The group is the number without its trunk prefix."""
        kinds = [getattr(self._metadata(region), kind) for region in self._regions for kind in _KINDS]
        patterns = dict.fromkeys(kind.national_number_pattern for kind in kinds if kind)
        optional = "" if self._always_writes_trunk_prefix() else "?"
        return re.compile(f"(?:{self._trunk_prefix}){optional}({'|'.join(filter(None, patterns))})")

    def usual_groups(self, number: str) -> list[str]:
        """The groups in which the country writes a number. `number` is without the trunk prefix."""
        pattern, templates = self._layouts
        match = pattern.fullmatch(number)
        if match is None or match.lastindex is None:
            return [number]
        return templates[match.lastindex].format(*match.groups()[match.lastindex - 1 :]).split()

    @functools.cached_property
    def shortest_first_group(self) -> int:
        """The fewest digits in the first group of any of the country's layouts."""
        sizes = []
        for layout in self._main.number_format:
            fewest = re.match(r"\(\\d\{(\d+)", layout.pattern or "")  # A pattern begins like `(\d{2,4})` or `(\d)`.
            first_group = "0" * (int(fewest[1]) if fewest else 1)
            sizes.append(len(_template_of(layout).format("", first_group, *"0" * 9).split()[0]))
        return min(sizes, default=1)

    @functools.cached_property
    def _layouts(self) -> tuple[re.Pattern[str], dict[int, str]]:
        """A pattern with a group around each of the country's layouts, and each layout's template by that group."""
        patterns = []
        templates = {}
        group = 1
        for layout in self._main.number_format:
            start = layout.leading_digits_pattern[-1] if layout.leading_digits_pattern else ""
            patterns.append(f"(?={start})({layout.pattern})")
            templates[group] = _template_of(layout)
            group += 1 + re.compile(layout.pattern or "").groups
        return re.compile("|".join(patterns)), templates

    def _always_writes_trunk_prefix(self) -> bool:
        examples = [kind.example_number for kind in (self._main.fixed_line, self._main.mobile) if kind]
        return all("".join(self.usual_groups(number)).startswith(self._trunk_prefix) for number in examples if number)

    def _metadata(self, region: str) -> PhoneMetadata:
        from phonenumbers import PhoneMetadata

        metadata = PhoneMetadata.metadata_for_region_or_calling_code(self._code, region)
        assert metadata is not None
        return metadata


def _template_of(layout: NumberFormat) -> str:
    """A format string that takes the number and then its groups, and writes the groups with spaces between."""
    written = layout.format or ""
    if rule := layout.national_prefix_formatting_rule:  # It says how the first group takes the trunk prefix.
        written = re.sub(r"(\\\d)", rule, written, count=1)
    return re.sub(r"\\(\d)", r"{\1}", re.sub(r"[^\d\\]", " ", written))


@functools.cache
def country_of(calling_code: str) -> Country | None:
    """The country with this calling code, if there is one."""
    import phonenumbers

    if calling_code.startswith("0") or int(calling_code) not in phonenumbers.COUNTRY_CODE_TO_REGION_CODE:
        return None
    return Country(int(calling_code))


@functools.cache
def countries_of(regions: tuple[str, ...]) -> list[Country]:
    """The countries of these two-letter regions, each once."""
    import phonenumbers

    codes = dict.fromkeys(str(phonenumbers.country_code_for_region(region)) for region in regions)
    return [country for code in codes if (country := country_of(code))]
