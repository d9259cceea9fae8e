"""Excel workbooks, read by openpyxl."""

from __future__ import annotations

import datetime as dt
import io
import re
from collections.abc import Iterator

import openpyxl
from openpyxl.cell.cell import Cell as SheetCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.worksheet import Worksheet

from legato.knowledge.content import Content, Section, join
from legato.knowledge.reading import notation
from legato.knowledge.reading.job import HIDDEN_TEXT, Job
from legato.knowledge.reading.office.drawings import Drawings
from legato.knowledge.reading.office.number_formats import show_number, show_text, unescaped
from legato.knowledge.reading.office.package import LINK, Package, choose_alternatives
from legato.knowledge.reading.office.rich_text import cell_text
from legato.knowledge.reading.office.workbook_repairs import repaired
from legato.knowledge.reading.pictures import read_inner_pictures
from legato.knowledge.reading.tables import Cell, Row, write_sheet

_ISO_FORMAT = "yyyy-mm-dd hh:mm:ss"
_NEVER_CALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read_workbook(data: bytes, job: Job) -> Content:
    """Each sheet that is shown: its cells as they are shown, its comments, and its text boxes and charts."""
    package = Package(data, job)
    [main] = package.linked("", "officeDocument")
    links = package.links(main)
    data = repaired(package, package.linked(main, "worksheet"))
    book = openpyxl.load_workbook(io.BytesIO(data), data_only=True, rich_text=True, keep_links=False)
    sheets = []
    for entry in package.xml(main).iterfind("{*}sheets/{*}sheet"):
        name, link = entry.get("name", ""), links.get(entry.get(f"{LINK}id", ""))
        if entry.get("state", "visible") != "visible":
            job.warn(f"has a hidden sheet, {name}, which was left out.")
        elif link is None or name not in book:
            job.warn(f"has a sheet, {name}, which could not be read.")
        else:
            sheet = book[name]
            blocks = list(_read_cells(sheet, job)) if isinstance(sheet, Worksheet) else []
            blocks += _read_drawings(package, link.target, "".join(blocks), job)
            if _NEVER_CALCULATED.search(package.read(link.target)):
                job.warn(f"has formulas without results in the sheet {name}. Open it in a spreadsheet, and save it.")
            text = "\n\n".join(filter(None, [f"# {name}", *blocks])) if any(blocks) else ""
            sheets.append(Content(text, (Section(0, sheet=name, headings=(name,)),)))
    return join(sheets)


def _read_drawings(package: Package, sheet: str, text: str, job: Job) -> Iterator[str]:
    for part in package.linked(sheet, "drawing"):
        root = package.xml(part)
        choose_alternatives(root)
        drawings = Drawings(package, part, job)
        yield from drawings.read(root)
        yield read_inner_pictures(drawings.pictures, text, job)


def _read_cells(sheet: Worksheet, job: Job) -> Iterator[str]:
    hidden_rows, hidden_columns = _hidden_rows(sheet), _hidden_columns(sheet)
    rows: dict[int, Row] = {}
    comments = []
    # The public iterators make a cell for every empty place, and one far cell would make billions.
    cells: dict[tuple[int, int], SheetCell] = vars(sheet)["_cells"]
    for (row, column), cell in sorted(cells.items()):
        if row in hidden_rows or column in hidden_columns:
            if cell.value is not None:
                job.warn(f"has hidden rows or columns in the sheet {sheet.title}, which were left out.")
            continue
        if shown := _read_cell(cell, job):
            rows.setdefault(row, {})[column] = shown
        if cell.comment is not None:
            place = " ".join([cell.coordinate, *(f"({each.text})" for each in list(rows.get(row, {}).values())[:1])])
            comments.append(f"Comment on {place}: {unescaped(cell.comment.text).strip()}")
    for merged in sheet.merged_cells.ranges:
        left, top, right, bottom = merged.bounds
        columns = set(range(left, right + 1)) - hidden_columns
        if columns and (first := _read_cell(cells[top, left], job)):  # It shows even if its first row is hidden.
            for row in set(range(top, bottom + 1)) - hidden_rows:
                rows.setdefault(row, {}).update(dict.fromkeys(columns, first))

    with_gaps: list[Row] = []
    for row in sorted(rows):
        is_after_gap = row - 1 not in rows and row - 1 not in hidden_rows
        with_gaps += [{}, rows[row]] if is_after_gap else [rows[row]]
    yield write_sheet(with_gaps, job.settings.passage_size)
    yield from comments


def _hidden_rows(sheet: Worksheet) -> set[int]:
    """Rows that a filter or a folded group hides are a view of the moment, and are read."""
    filters = [sheet.auto_filter, *(table.autoFilter for table in sheet.tables.values())]
    filtered = [range_boundaries(each.ref) for each in filters if each is not None and each.filterColumn and each.ref]
    hidden = [row for row, look in sheet.row_dimensions.items() if look.hidden and not look.outlineLevel]
    return {row for row in hidden if not any((top or 1) <= row <= (bottom or row) for _, top, _, bottom in filtered)}


def _hidden_columns(sheet: Worksheet) -> set[int]:
    looks = sheet.column_dimensions.values()
    hidden = [look for look in looks if (look.hidden or look.width == 0) and not look.outlineLevel]
    return {column for look in hidden for column in range(look.min or 0, (look.max or 0) + 1)}


def _read_cell(cell: SheetCell, job: Job) -> Cell | None:
    if cell.value is None:
        return None
    if not (text := _as_shown(cell).strip()):
        if cell.value and str(cell.value).strip():  # A format such as `;;;` hides the value.
            job.warn(HIDDEN_TEXT)
        return None
    is_number = not isinstance(cell.value, str | CellRichText)
    text = notation.struck(text) if cell.font.strike else text
    return Cell(text, bool(cell.font.b) and not is_number, is_number)


def _as_shown(cell: SheetCell) -> str:
    value = cell.value
    day_zero = cell.base_date
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return show_number(value, cell.number_format, day_zero)
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        code = _ISO_FORMAT if cell.number_format == "General" else cell.number_format
        days = to_excel(value, day_zero)  # type: ignore[no-untyped-call]
        return show_number(days, code, day_zero)
    text = cell_text(value)
    return text if cell.data_type == "e" else show_text(text, cell.number_format)
