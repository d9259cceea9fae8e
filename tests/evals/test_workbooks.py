"""The cells of a workbook of cases."""

import zipfile

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from legato.errors import ConfigError
from legato.evals import Case, read_cases, write_cases


def test_numbers_and_times_are_as_exact_as_their_formats_show_them(tmp_path):
    cells = [
        (0.125, "0%", "13%"),
        (2.675, "0.00", "2.68"),
        (0.125, "0.0\\ %", "12.5%"),
        (-0.125, "#,##0.0%;[Red]-#,##0.0%", "-12.5%"),
        (10_000 / 3, '"$"#,##0.00', "3333.33"),
        (40, '"$"#,##0.00', "40"),
        (1_500_000, '0.0,,"M"', "1500000"),
        (1.5, "# ?/?", "1.5"),
        (0.6, "h:mm", "14:24"),
        (0.6, "h:mm:ss", "14:24:00"),
        (1.5, "[h]:mm", "36:00"),
        (46027, "#,##0", "2026-01-05"),  # This format gives way to a Japanese date's below.
    ]
    book = openpyxl.Workbook()
    book.active.append(["input", "expected"])
    for row, (value, code, _) in enumerate(cells, 2):
        book.active.append(["q", value])
        book.active.cell(row, 2).number_format = code
    book.save(tmp_path / "made.xlsx")
    with zipfile.ZipFile(tmp_path / "made.xlsx") as made, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as changed:
        for name in made.namelist():
            changed.writestr(name, made.read(name).replace(b'numFmtId="3"', b'numFmtId="31"'))
    assert [case.expected for case in read_cases(tmp_path / "a.xlsx")] == [shown for _, _, shown in cells]


def test_a_merged_cell_belongs_to_each_of_its_cases(tmp_path):
    book = openpyxl.Workbook()
    for row in [["input", "expected", "tenant"], [], ["a", "Paris", "acme"], ["b"], [], ["c", "Rome"], ["d"]]:
        book.active.append(row)
    for cells in ("A1:A2", "B3:B5", "C3:C6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert [(case.input, case.expected, case.tenant) for case in read_cases(tmp_path / "a.xlsx")] == [
        ("a", "Paris", "acme"),
        ("b", "Paris", "acme"),
        ("c", "Rome", "acme"),
        ("d", None, None),
    ]


@pytest.mark.slow
def test_a_power_stays_a_power(tmp_path, save_as):
    book = openpyxl.Workbook()
    book.active.append(["input", "expected"])
    book.active.append([CellRichText("A ", TextBlock(InlineFont(b=True), "bold"), " word"), "x"])
    book.active["B2"] = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "3"))
    book.save(tmp_path / "a.xlsx")
    [case] = read_cases(save_as(tmp_path / "a.xlsx", "xlsx"))
    assert (case.input, case.expected) == ("A bold word", "10^3")


@pytest.mark.parametrize("name", ["cases.csv", "cases.XLSX"])
def test_cases_are_not_written_under_a_name_that_could_not_be_read_back(name, tmp_path):
    with pytest.raises(ConfigError, match="JSON Lines"):
        write_cases(tmp_path / name, [Case("q")])
    assert not (tmp_path / name).exists()
