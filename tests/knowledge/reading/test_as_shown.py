"""Files whose stored form differs from what a person sees."""

import base64
import datetime as dt
import zipfile
from email.message import EmailMessage
from io import BytesIO

import openpyxl
import pytest
from openpyxl.styles import Font
from openpyxl.utils.datetime import MAC_EPOCH

from tests.knowledge.reading.conftest import at, pdf, zipped
from tests.knowledge.reading.test_office import run, saved, word

LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def book_of(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def members_of(data):
    with zipfile.ZipFile(BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def links(**targets):
    each = (f'<Relationship Id="{id}" Type="{LINKS}/{kind}" Target="{to}"/>' for id, (kind, to) in targets.items())
    return f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{"".join(each)}</Relationships>'


def last_cells(stored):
    return [line.split("|")[2].strip() for line in stored.text.splitlines()[4:]]


async def test_values_in_their_formats(read):
    cases = [
        (-1500, "[<0](#,##0);#,##0", "(1,500)"),
        (-1_500_000, '[>=1000000]0.0,,"M";[<=-1000000]-0.0,,"M";0', "-1.5M"),
        (-3, "+0;\u22120", "\u22123"),
        (-5, '0.00 "Dr";0.00 "Cr"', "5.00 Cr"),
        (-5, "0.00;[Red]0.00", "-5.00"),
        (1234567, "##\\,##\\,##0", "12,34,567"),
        (1.25, "# ??/16", "1 4/16"),
        (1250, '0"."00', "12.50"),
        (0.0625, "[mm]:ss", "90:00"),
        (1.5, '[h] "hours"', "36 hours"),
        (0.00142, "mm:ss.00", "02:02.69"),
        (0, 'h:mm;;"-"', "-"),
        (46027, '[$-411]ggge"年"m"月"d"日"(aaa)', "2026年1月5日(Mon)"),
        ("123", '"INV-"@', "INV-123"),
        ("one_x000D_\ntwo", "General", "one two"),
        ("secret", ";;;", ""),
    ]
    book = book_of(["Case", "Shown"], *(["x", value] for value, _, _ in cases))
    for row, (_, code, _) in enumerate(cases, 2):
        book.active.cell(row, 2).number_format = code
    stored = await read("a.xlsx", saved(book), passage_size=2000)
    assert last_cells(stored) == [shown for _, _, shown in cases]
    assert stored.warnings == "a.xlsx has hidden text, which was left out."


@pytest.mark.parametrize(
    ("number", "value", "shown"),
    [(44, -1234.5, "$(1,234.50)"), (47, 0.00142, "02:02.7"), (31, 46027, "2026-01-05"), (32, 0.5, "12:00")],
)
async def test_formats_that_a_file_names_by_number(read, number, value, shown):
    book = book_of(["Case", "Shown"], ["x", value])
    book.active["B2"].number_format = "0.00"
    members = members_of(saved(book))
    members["xl/styles.xml"] = members["xl/styles.xml"].replace(b'numFmtId="2"', b'numFmtId="%d"' % number)
    assert last_cells(await read("a.xlsx", zipped(members))) == [shown]


async def test_a_workbook_that_counts_from_1904(read):
    book = book_of(["Case", "Shown"], ["day", dt.date(2026, 1, 5)], ["overtime", -0.0625])
    book.epoch = MAC_EPOCH
    book.active["B3"].number_format = "h:mm"
    assert last_cells(await read("a.xlsx", saved(book))) == ["2026-01-05", "-1:30"]


@pytest.mark.parametrize("row", [["Revenue", "", ""], ["All", "yes", "no"]])
async def test_a_bold_row_under_the_headings_is_not_part_of_them(read, row):
    book = book_of(["Item", "Q1", "Q2"], row, ["Tea", 1, 2])
    for cell in [*book.active[1], *book.active[2]]:
        cell.font = Font(bold=True)
    stored = await read("a.xlsx", saved(book))
    assert f"| Item | Q1 | Q2 |\n| --- | --- | --- |\n| {' | '.join(row)} |" in stored.text


async def test_hidden_rows_beside_a_merge_and_a_filter(read):
    book = book_of(["Region", "Item"], ["North", "hidden"], [None, "tea"], ["South", "filtered"], ["West", "milk"])
    sheet = book.active
    sheet.merge_cells("A2:A3")
    sheet.auto_filter.ref = "A3:B5"
    sheet.auto_filter.add_filter_column(1, ["milk"])
    sheet.row_dimensions[2].hidden = sheet.row_dimensions[4].hidden = True
    stored = await read("a.xlsx", saved(book))
    assert stored.words.endswith("| --- | | North | tea | | South | filtered | | West | milk |")


async def test_a_chart_with_groups_and_sizes_and_a_slide_with_symbols(read):
    def points(*values):
        return "".join(f'<pt idx="{index}"><v>{value}</v></pt>' for index, value in enumerate(values) if value)

    levels = f"<lvl>{points('Q3', 'Q4', 'Q1')}</lvl><lvl>{points(2030, None, 2031)}</lvl>"
    text = '<a:p><a:r><a:rPr><a:sym typeface="Symbol"/></a:rPr><a:t>5 \uf06dg</a:t></a:r></a:p>'
    spaces = f'xmlns:r="{LINKS}" xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"'
    members = {
        "_rels/.rels": links(a=("officeDocument", "talk.xml")),
        "talk.xml": f'<talk {spaces}><sldIdLst><sldId r:id="a"/></sldIdLst></talk>',
        "_rels/talk.xml.rels": links(a=("slide", "slide.xml")),
        "slide.xml": f'<sld {spaces}><cSld><spTree><txBody>{text}</txBody><chart r:id="a"/></spTree></cSld></sld>',
        "_rels/slide.xml.rels": links(a=("chart", "chart.xml")),
        "chart.xml": f"<ser><cat>{levels}</cat><val>{points(1, 2, 3)}</val><bubbleSize>{points(7)}</bubbleSize></ser>",
    }
    stored = await read("a.pptx", zipped(members))
    assert stored.words.startswith("5 \u03bcg")
    assert stored.words.endswith("| 2030 Q3 | 1 | 7 | | 2030 Q4 | 2 | | | 2031 Q1 | 3 | |")


def paragraph(contents, settings=""):
    return f"<w:p><w:pPr>{settings}</w:pPr>{contents}</w:p>"


def styled(text, settings):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


async def test_a_moved_or_hidden_item_takes_no_number(read):
    item = '<w:numPr><w:numId w:val="1"/></w:numPr>'
    numbering = '<w:abstractNum w:abstractNumId="0"/><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    body = [
        paragraph(f"<w:moveFrom>{run('Pets')}</w:moveFrom>", f"{item}<w:rPr><w:moveFrom/></w:rPr>"),
        paragraph(run("Rent"), item),
        paragraph(styled("Draft", "<w:vanish/>"), f"{item}<w:rPr><w:vanish/></w:rPr>"),
        paragraph(f"<w:moveTo>{run('Pets')}</w:moveTo>", item),
    ]
    assert (await read("a.docx", word("".join(body), numbering=numbering))).words == "1. Rent 2. Pets"


async def test_text_before_a_deleted_break_stays_in_its_place(read):
    def unended(text):
        return paragraph(run(text), "<w:rPr><w:del/></w:rPr>")

    table = f"<w:tbl><w:tr><w:tc>{paragraph(run('Cell.'))}</w:tc></w:tr></w:tbl>"
    body = unended("Pay ") + unended("now.") + table + unended("Last.")
    assert (await read("a.docx", word(body))).text == "Pay now.\n\nCell.\n\nLast."


async def test_symbols_and_an_exponent_in_pieces(read):
    up = '<w:vertAlign w:val="superscript"/>'
    micro = styled("m", '<w:rFonts w:ascii="Symbol"/>')
    body = paragraph(run("5 ") + micro + run("g in 10") + styled("1", f"<w:b/>{up}") + styled("2", up))
    assert (await read("a.docx", word(body))).text == "5 \u03bcg in 10^12"


@pytest.mark.parametrize(("switch", "words"), [("", "Acme Text"), ("<w:titlePg/>", "Acme Old Text")])
async def test_a_header_that_is_turned_off_is_left_out(read, switch, words):
    references = "".join(
        f'<w:headerReference xmlns:r="{LINKS}" w:type="{id}" r:id="{id}"/>' for id in ("default", "first")
    )
    body = f"{paragraph(run('Text'))}<w:sectPr>{references}{switch}</w:sectPr>"
    members = members_of(word(body, usual=paragraph(run("Acme")), cover=paragraph(run("Old"))))
    members["word/_rels/document.xml.rels"] = links(default=("header", "usual.xml"), first=("header", "cover.xml"))
    assert (await read("a.docx", zipped(members))).words == words


async def test_an_opendocument_with_symbols_and_an_unused_page(read):
    def page(name, text):
        return f'<master-page name="{name}"><header><p>{text}</p></header></master-page>'

    pages = page("Standard", "Acme") + page("Unused", "Old") + page("Wide", "Annex")
    styles = '<font-face name="S1" font-family="Symbol"/><style name="T"><text-properties font-name="S1"/></style>'
    members = {
        "styles.xml": f'<styles>{styles}<style master-page-name="Wide"/><master-styles>{pages}</master-styles></styles>',
        "content.xml": '<content><body><p>5 <span style-name="T">m</span>g</p></body></content>',
    }
    assert (await read("a.odt", zipped(members))).words == "Acme Annex 5 \u03bcg"


@pytest.mark.parametrize("line", ["~~~~~~~~", "# of units: 5", "Sign here<br>-----", "&lt;!-- draft"])
async def test_plain_text_that_looks_like_markdown_changes_no_heading(read, line):
    stored = await read("a.html", f"<h1>Rent</h1><p>{line}<p>Monthly.<h1>Pets</h1><p>None.")
    assert [hit.heading for hit in stored.hits] == ["Rent", "Pets"]


@pytest.mark.parametrize(
    ("html", "words"),
    [
        ("<table><td style='font-size:0px'>a <div style='font-size:13px'>Shipped.</div></table>", "Shipped."),
        ("<style>ul {font-size:0} li {font-size:1rem}</style><ul><li>a</ul>", "- a"),
        ("a<p style='font-size:0'><b style='font-size:2em'>b</b>", "a"),
        ("<p style='visibility:hidden'>a <i style='visibility:visible'>b</i>", "b"),
        ("<b style='text-decoration:line-through'>20</b> 15", "~~20~~ 15"),
        (
            "<table><tr><th>A<th>B<tr style='text-decoration:line-through'><td>1<td>2</table>",
            "| A | B | | --- | --- | | ~~1~~ | ~~2~~ |",
        ),
        ("<ol style='list-style-type: lower-alpha'><li>x</ol>", "a. x"),
        ("<style>span {display:block}</style><span>1</span><span>2</span>", "1 2"),
    ],
    ids=lambda value: value[:30],
)
async def test_styles_that_change_what_a_page_says(read, html, words):
    assert (await read("a.html", html)).words == words


@pytest.mark.parametrize(
    ("name", "text", "last_rows"),
    [
        ("a.csv", "Preis\n4,50\n6,00 €\n", "| 4,50 | | 6,00 € |"),
        ("a.tsv", 'Item\tSize\n"Big pipe\t5\nSmall\t3\n', '| "Big pipe | 5 | | Small | 3 |'),
        ("a.tsv", 'Item\tSize\n"Big\npipe"\t5\n', "| Big pipe | 5 |"),
        ("a.tsv", "Doe, Jane\t1\nRoe, Jo\n", "| Roe, Jo | |"),
    ],
)
async def test_commas_and_quotation_marks_inside_values(read, name, text, last_rows):
    assert (await read(name, text)).words.endswith(last_rows)


async def test_mail_with_flowed_lines_an_invitation_and_a_bare_file_name(read):
    message = EmailMessage()
    message.set_content("Twelve  \nchai \nrs.\n> As  \n> asked.", params={"format": "flowed", "delsp": "yes"})
    message.add_alternative("BEGIN:VCALENDAR", subtype="calendar")
    message.add_attachment(pdf(at(72, 700, "Total 480")), "application", "pdf", filename="Bill 2030.01")
    stored = await read("a.eml", message.as_bytes())
    assert "Twelve chairs.\n> As asked." in stored.text
    assert "Total 480" in stored.text
    assert stored.warnings == "a.eml has an invitation, whose time and place were not read."


async def test_a_returned_mail_with_its_report_and_its_original_in_base64(read):
    original = base64.b64encode(b"Subject: Order\n\nTwelve chairs.").decode()
    parts = [
        "Content-Type: message/delivery-status\n\nReporting-MTA: dns; mail\n\nStatus: 5.1.1\n",
        f"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n{original}",
    ]
    mail = "Content-Type: multipart/report; boundary=b\n" + "\n--b\n".join(["", *parts]) + "\n--b--\n"
    stored = await read("a.eml", mail)
    assert "Status: 5.1.1" in stored.text
    assert stored.hit_with("Twelve chairs.").heading == "Order"


async def test_a_column_without_width_is_hidden(read):
    book = book_of(["Item", "Cost", "Price"], ["Tea", 3, 5])
    book.active.column_dimensions["B"].width = 77
    members = members_of(saved(book))
    sheet = "xl/worksheets/sheet1.xml"
    stored = await read("a.xlsx", zipped({**members, sheet: members[sheet].replace(b'width="77"', b'width="0"')}))
    assert (last_cells(stored), "hidden rows or columns" in stored.warnings) == (["5"], True)


@pytest.mark.parametrize(("charset", "words"), [("iso-8859-1", "é 5"), ("koi8-r", "да"), ("utf-16", "é 5")])
async def test_an_attached_text_is_read_in_the_encoding_that_it_names(read, charset, words):
    mail = EmailMessage()
    mail["Subject"] = "Notes"
    mail.set_content("See the file.")
    mail.add_attachment(words.encode(charset), "text", "plain", filename="a.txt", params={"charset": charset})
    assert (await read("a.eml", mail.as_bytes())).text.endswith(words)
