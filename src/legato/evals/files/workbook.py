"""Excel workbooks (.xlsx), through openpyxl."""

from __future__ import annotations

import datetime
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.parsers import expat

from legato._checks import needs_extra
from legato._tasks import log
from legato.errors import ConfigError, LegatoError
from legato.evals.files.row import Row
from legato.evals.files.table import HEADER_SEARCH_ROWS, Record, find_header, missing_header, rows_below
from legato.knowledge.reading.office.number_formats import BUILT_IN_FORMATS, show_number, tokens_of
from legato.knowledge.reading.office.rich_text import cell_text

if TYPE_CHECKING:
    from openpyxl import Workbook

MAX_UNPACKED_BYTES = 512 * 1024 * 1024
_PLAIN_NUMBER_FORMAT = re.compile(r"0+(?:\.0+)?%?")  # 00000, 0.00 or 0%
_FIXED_DECIMALS = re.compile(r"[0#?,]*[0#?](?:\.(?P<decimals>[0#?]*))?")  # not a fraction, a power or thousands


def read_workbook(path: Path) -> Iterator[Row]:
    """The rows of the first visible sheet that has an input column."""
    try:
        with closing(_open(path)) as workbook:
            yield from _read_first_table(workbook, str(path))
    except LegatoError:
        raise
    except Exception as error:  # openpyxl has no error class of its own for a damaged file.
        raise ConfigError(
            f"{path} cannot be read as an Excel workbook ({type(error).__name__}: {error}). "
            "Save it as .xlsx without a password, or as CSV UTF-8."
        ) from error


def _open(path: Path) -> Workbook:
    with needs_extra("xlsx"):
        import openpyxl
    with zipfile.ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise ConfigError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV UTF-8.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles that it could not write back.
        return openpyxl.load_workbook(path, read_only=True, data_only=True, rich_text=True)


def _read_first_table(workbook: Workbook, source: str) -> Iterator[Row]:
    tables = []
    first_records: list[Record] = []
    for sheet in workbook.worksheets:
        if sheet.sheet_state != "visible":
            continue
        head = list(itertools.islice(_records(sheet), HEADER_SEARCH_ROWS))
        first_records += head
        header = find_header(head)
        if header is not None:
            tables.append((sheet, header))
    if not tables:
        if any(record.filled_cells for record in first_records):
            raise missing_header(source, first_records)
        return
    sheet, header = tables[0]
    if len(tables) > 1:
        others = ", ".join(repr(other.title) for other, _ in tables[1:])
        log.warning("%s: only the sheet %r is read, and not %s.", source, sheet.title, others)
    yield from rows_below(header, _with_merged_cells(_records(sheet), _merged_cells(sheet), header), source)


def _records(sheet: Any) -> Iterator[Record]:
    """The rows of a read-only sheet, for which openpyxl has no public type."""
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the sheet short.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        texts = [_as_shown(cell).strip() for cell in cells]
        yield Record(number, f"row {number}", texts)


def _merged_cells(sheet: Any) -> dict[int, dict[int, int]]:
    """The last row of each merged cell, by its first row and column. A read-only sheet does not tell of them."""
    from openpyxl.utils.cell import range_boundaries

    merged: dict[int, dict[int, int]] = {}

    def note(name: str, attributes: dict[str, str]) -> None:
        if name.rpartition(":")[2] == "mergeCell":
            with suppress(ValueError):  # A range that makes no sense merges nothing.
                left, top, _, bottom = range_boundaries(attributes.get("ref", ""))
                if left and top and bottom:
                    merged.setdefault(top, {})[left - 1] = bottom

    parser = expat.ParserCreate()
    parser.StartElementHandler = note
    with sheet._get_source() as xml:  # noqa: SLF001
        parser.ParseFile(xml)
    return merged


def _with_merged_cells(
    records: Iterator[Record], merged: dict[int, dict[int, int]], header: Record
) -> Iterator[Record]:
    """A cell that is merged down several cases belongs to each of them."""
    above: dict[int, tuple[int, str]] = {}  # the last row and the text of the latest merged cell of each column
    for record in records:
        cells = dict(enumerate(record.cells))
        if record.number > header.number and record.filled_cells:
            cells |= {column: text for column, (bottom, text) in above.items() if record.number <= bottom}
            above |= {
                column: (bottom, cells.get(column, "")) for column, bottom in merged.get(record.number, {}).items()
            }
        yield record._replace(cells=[cells.get(column, "") for column in range(max(cells, default=-1) + 1)])


def _as_shown(cell: Any) -> str:
    """A cell as text, like the cell of a CSV file. Dates and times are in ISO 8601."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    code = cell.number_format or "General"
    built_in = BUILT_IN_FORMATS.get(cell.style_array.numFmtId, code)
    if isinstance(value, int | float):
        is_unknown_date = code == "General" and built_in != code
        return (
            show_number(value, built_in, cell.parent.parent.epoch) if is_unknown_date else _number_text(value, built_in)
        )
    if isinstance(value, datetime.datetime | datetime.time | datetime.timedelta):
        return _time_text(value, tokens_of(code.lower()))
    return cell_text(value)


def _time_text(value: datetime.datetime | datetime.time | datetime.timedelta, tokens: list[str]) -> str:
    """A time has seconds unless its format leaves them out."""
    letters = {token.lstrip("[")[0] for token in tokens if token != "["}
    has_seconds = "s" in letters or "h" not in letters
    if isinstance(value, datetime.timedelta):
        return show_number(value / datetime.timedelta(days=1), "[h]:mm:ss" if has_seconds else "[h]:mm")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return value.isoformat(timespec="auto" if has_seconds else "minutes").replace("T", " ")


def _number_text(number: float, code: str) -> str:
    """A number is rounded as its format shows it, and keeps its percent sign. Only a plain format adds zeros."""
    if _PLAIN_NUMBER_FORMAT.fullmatch(code):
        return show_number(number, code)
    tokens = tokens_of(code)
    digits = "".join(token for token in tokens if token.upper() in (*"0#?.,/", "E+", "E-"))
    fixed = _FIXED_DECIMALS.fullmatch(digits)
    if fixed is None:
        return str(number) if isinstance(number, int) else f"{number:.15g}"  # Spreadsheets keep 15 digits.
    decimals = "." + "#" * len(fixed["decimals"]) if fixed["decimals"] else ""
    return show_number(number, f"0{decimals}{'%' * tokens.count('%')}")
