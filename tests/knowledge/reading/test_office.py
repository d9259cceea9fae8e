import csv
import datetime as dt
import io
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font

from tests.knowledge.reading.conftest import SAMPLES, zipped

STOCK = "| Item | Price | Count |\n| --- | --- | --- |\n| Chair | 40 | 7 |\n| Stool | 40 | 3 |"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["docx", "odt"])
async def test_a_document_reads_as_it_is_shown(read, save_as, kind):
    stored = await read(save_as(SAMPLES / "lease.fodt", kind))
    for fact in [
        "Harbour Lettings # Clauses 1. Rent The deposit is 25[1] pounds at the café.",
        "2. Notice (a) By letter (b) By hand 3. Pets",
        "The lift lasts 10^6 cycles, with maintenance. Pay within thirty days.",
        "Parking is ~~free~~ extra. Keys are at the desk. # Stock",
        "[1] Held by the council.",
        "Ask the lawyer.",
        "Form HL-7",
    ]:
        assert fact in stored.words
    assert stored.hit_with(STOCK).heading == "Stock"
    assert stored.warnings.endswith("has hidden text, which was left out.")


@pytest.mark.slow
async def test_a_book_is_read_with_its_styles(read, save_as):
    stored = await read(save_as(SAMPLES / "lease.fodt", "epub"))
    assert "The lift lasts 10^6 cycles, with maintenance. Pay" in stored.words
    assert "Parking is ~~free~~ extra." in stored.words
    assert STOCK in stored.text


@pytest.mark.slow
async def test_a_hit_names_its_slide(read, save_as):
    stored = await read(save_as(SAMPLES / "talk.fodp", "pptx"))
    [hit] = stored.hits
    assert hit.text == f"# Launch\n\na) Test 10^6 cycles\nb) Ship\n\n{STOCK}\n\nNotes: Thank the testers."
    assert (hit.slide, hit.heading, hit.source.title) == (2, "Launch", "talk.pptx, slide 2")
    assert "hidden slide, number 1" in stored.warnings


def word(body, **parts):
    spaces = (
        'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
        'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
    )
    parts["document"] = f"<w:body>{body}</w:body>"
    return zipped({f"word/{name}.xml": f"<w:{name} {spaces}>{xml}</w:{name}>" for name, xml in parts.items()})


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


async def test_an_equation_stands_in_its_sentence(read):
    def part(name, text):
        return f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>"

    fraction = f"<m:f>{part('num', 'a+b')}{part('den', '2c')}</m:f>"
    equation = f"<m:oMath><m:r><m:t>3</m:t></m:r><m:sSup><m:e>{fraction}</m:e>{part('sup', 'n-1')}</m:sSup></m:oMath>"
    stored = await read("a.docx", word(f"<w:p>{run('Take ')}{equation}{run(' a day.')}</w:p>"))
    assert stored.text == "Take 3((a+b)/(2c))^(n-1) a day."


async def test_headings_are_numbered_by_their_styles(read):
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="Titre{level}"><w:pPr><w:outlineLvl w:val="{level}"/>'
        f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
        for level in (0, 1)
    )
    numbering = """<w:abstractNum w:abstractNumId="0">
        <w:lvl w:ilvl="0"><w:start w:val="4"/><w:numFmt w:val="upperRoman"/><w:lvlText w:val="Article %1"/></w:lvl>
        <w:lvl w:ilvl="1"><w:isLgl/><w:lvlText w:val="%1.%2"/></w:lvl>
        </w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>"""
    body = "".join(
        f'<w:p><w:pPr><w:pStyle w:val="Titre{level}"/></w:pPr>{run("Rent")}</w:p><w:p>{run("Text.")}</w:p>'
        for level in (0, 1, 1, 0, 1)
    )
    stored = await read("a.docx", word(body, styles=styles, numbering=numbering))
    assert [hit.heading for hit in stored.hits] == [
        "Article IV Rent",
        "4.1 Rent",
        "4.2 Rent",
        "Article V Rent",
        "5.1 Rent",
    ]


def saved(book):
    book.save(data := io.BytesIO())
    return data.getvalue()


async def test_a_workbook_reads_as_it_is_shown(read):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Sales"
    for row in [
        ["Sales by region"],
        [],
        ["Region", "2030", None, "Cost"],
        [None, "Q1", "Q2"],
        ["North", 0.125, dt.date(2031, 4, 1), 9],
        ["South", None, "=1+1", 9],
        [],
        ["Agent", "Phone"],
        ["Ada", 5551234],
    ]:
        sheet.append(row)
    for cells in ("A3:A4", "B3:C3", "B5:B6"):
        sheet.merge_cells(cells)
    sheet["B5"].number_format, sheet["C5"].number_format, sheet["B9"].number_format = "0.0%", "dd/mm/yy", "000-0000"
    sheet["B5"].comment = Comment("An estimate", "Ada")
    sheet.column_dimensions["D"].hidden = True
    sheet["XFD1048576"] = " "
    chart = BarChart()
    chart.title = "Growth"
    chart.add_data(Reference(sheet, 2, 5, 2, 6))
    sheet.add_chart(chart)
    book.create_sheet("Salaries").sheet_state = "hidden"
    book["Salaries"]["A1"] = "secret"

    stored = await read("sales.xlsx", saved(book))
    [hit] = stored.hits
    assert hit.text.split("\n\n") == [
        "# Sales",
        "Sales by region",
        "| Region | 2030 Q1 | 2030 Q2 |\n| --- | --- | --- |\n| North | 12.5% | 01/04/31 (2031-04-01) |\n| South | 12.5% |  |",
        "| Agent | Phone |\n| --- | --- |\n| Ada | 555-1234 |",
        "Comment on B5 (North): An estimate",
        "Chart: Growth",
    ]
    assert (hit.sheet, hit.source.title) == ("Sales", "sales.xlsx, sheet Sales")
    for left_out in ("hidden sheet, Salaries", "hidden rows or columns in the sheet Sales", "formulas without results"):
        assert left_out in stored.warnings


NUMBERS = [0, 0.125, 2.5, -7.25, 1234.5, -1234567.891, 0.1 + 0.2]
NUMBER_FORMATS = [
    *["General", "0", "0.00", "#,##0", "#,##0.00", "0%", "0.0%", "0.00E+00", "00000", "0.0#", '0.0,,"M"', "# ?/?"],
    *['"$"#,##0.00', "#,##0.00\\ [$€-407]", "#,##0_);(#,##0)", '0.0" kg"', '[>=1000]0.0,"k";0', '0;-0;"none"', "@"],
    '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)',
]
DATE_FORMATS = ["yyyy-mm-dd", "d mmm yyyy", "dddd, mmmm d", "mmm-yy", "h:mm AM/PM", "hh:mm:ss", "yyyy-mm-dd hh:mm"]


@pytest.mark.slow
async def test_numbers_and_dates_are_shown_as_libreoffice_shows_them(read, save_as, tmp_path):
    # Under a condition, LibreOffice drops a number's minus sign. The reader keeps it.
    cases = [(number, code) for number in NUMBERS for code in NUMBER_FORMATS if number >= 0 or "[>" not in code]
    cases += [(dt.datetime(2031, 4, 1, 15, 7, 9), code) for code in DATE_FORMATS] + [(1.5, "[h]:mm")]
    book = openpyxl.Workbook()
    book.active.append(["Case", "Shown"])
    for index, (value, code) in enumerate(cases):
        book.active.append([index, value])
        book.active.cell(index + 2, 2).number_format = code
    book.save(tmp_path / "formats.xlsx")
    shown = save_as(tmp_path / "formats.xlsx", "csv:Text - txt - csv (StarCalc):44,34,76")
    expected = ["".join(value.split()) for _, value in csv.reader(shown.read_text("utf-8").splitlines()[1:])]

    lines = (await read(tmp_path / "formats.xlsx", passage_size=20_000)).text.splitlines()[4:]
    found = ["".join(line.split("|")[2].split()) for line in lines]
    assert [each for each in zip(cases, found, expected, strict=True) if each[1] != each[2]] == []


async def test_odd_values_do_not_cost_a_document_its_text(read):
    cell = f'<w:tc><w:tcPr><w:gridSpan w:val="wide"/></w:tcPr><w:p>{run("Rent")}</w:p></w:tc>'
    marks = '<w:r><w:sym w:font="Symbol"/><w:footnoteReference w:id="7"/></w:r>'
    icons = run("\ue0007\ue001\ue002")
    body = f'<w:tbl><w:tr>{cell}</w:tr></w:tbl><w:p><w:pPr><w:outlineLvl w:val="x"/></w:pPr>{icons}{marks}</w:p>'
    stored = await read("a.docx", word(body, styles="<w:style/>"))
    assert stored.words == "Rent \ue0007\ue001\ue002"
    assert "a.docx lacks one of its footnotes." in stored.warnings


async def test_odd_styles_do_not_cost_a_workbook_its_cells(read):
    book = openpyxl.Workbook()
    for row in [["Item", "Share"], ["Tea", 0.5], ["Milk", 0.25]]:
        book.active.append(row)
    book.active["A2"].font, book.active["B2"].number_format = Font(strike=True, family=3), "0%"
    book.active["B3"].number_format = "0." + "0" * 2000
    book.active.merge_cells("C1:C2")
    with zipfile.ZipFile(io.BytesIO(saved(book))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for old, new in {
        b'family val="3"': b'family val="34"',
        b"C1:C2": b"C1:XFD1048576",
        b'r="A3"': b'r="A3" s="99"',
    }.items():
        assert any(old in xml for xml in members.values())
        members = {name: xml.replace(old, new) for name, xml in members.items()}
    assert (await read("a.xlsx", zipped(members))).words.endswith("| ~~Tea~~ | 50% | | Milk | 0.25 |")
