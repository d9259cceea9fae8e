"""Excel workbooks (.xlsx), through openpyxl."""

from __future__ import annotations

import datetime
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from legato._checks import needs_extra
from legato._tasks import log
from legato.errors import ConfigError, LegatoError
from legato.evals.files.row import Row
from legato.evals.files.table import HEADER_SEARCH_ROWS, Record, find_header, missing_header, rows_below

if TYPE_CHECKING:
    from openpyxl import Workbook

MAX_UNPACKED_BYTES = 512 * 1024 * 1024
_PLAIN_NUMBER_FORMAT = re.compile(r"(?P<whole>0+)(?:\.(?P<fraction>0+))?(?P<percent>%?)")  # 00000, 0.00 or 0%
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how the format stores a carriage return, for example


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
        return openpyxl.load_workbook(path, read_only=True, data_only=True)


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
    yield from rows_below(header, _records(sheet), source)


def _records(sheet: Any) -> Iterator[Record]:
    """The rows of a read-only sheet, for which openpyxl has no public type."""
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the sheet short.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        texts = [_cell_text(cell.value, cell.number_format).strip() for cell in cells]
        yield Record(number, f"row {number}", texts)


def _cell_text(value: object, number_format: str | None) -> str:
    """A cell as text, like the cell of a CSV file. Dates and times are in ISO 8601."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _number_text(value, number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return _ESCAPED_CONTROL.sub(lambda escape: chr(int(escape[1], 16)), str(value))


def _number_text(number: float, number_format: str) -> str:
    plain = _PLAIN_NUMBER_FORMAT.fullmatch(number_format)
    if plain is None:
        return str(number) if isinstance(number, int) else f"{number:.15g}"  # Spreadsheets keep 15 digits.
    if plain["percent"]:
        number *= 100
    decimals = len(plain["fraction"] or "")
    width = len(number_format.removesuffix("%"))
    return f"{number:0{width}.{decimals}f}{plain['percent']}"
