"""An odd value in a file costs at most the part that holds it. --hypothesis-profile=long gives the long form."""

import copy
import functools
import io
import re
import time
import zipfile
from unittest import mock

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from openpyxl.styles import Font

from legato.knowledge.reading.job import Job
from legato.knowledge.reading.kinds import read_file
from legato.knowledge.reading.protocol import Settings
from legato.knowledge.splitting import split
from tests.knowledge.reading.conftest import at, pdf, zipped

KEPT = "Outlasts"
ODD = st.sampled_from(
    [
        *["", " ", "x", "0", "1", "2", "-1", "9", "1.5", "1e999", "nan", "50%", "²", "٣", "true", "{}", "%9", "<&>"],
        *["999999999", "-999999999", "9" * 5000, "\ue0007\ue001"],
    ]
)
SETTINGS = Settings(passage_size=100, max_bytes=2**20, read_timeout=1, read_memory=1, ocr_pages=0)


def check(extension, data):
    """Read a file in this process, without the limits that would end a slow reading."""
    started = time.process_time()
    content = read_file(extension, data.encode() if isinstance(data, str) else data, Job(SETTINGS, mock.Mock()))
    assert KEPT in content.text
    passages = split(content, SETTINGS.passage_size)
    assert all(content.text.startswith(passage.text, passage.start) for passage in passages)
    assert time.process_time() - started < 10


def pieces(*choices, size=12):
    return st.lists(st.sampled_from(choices) | ODD, max_size=size).map("".join)


@st.composite
def mutated(draw, members):
    """Valid members with a few changes, all inside the elements that have the attribute `fuzz`."""
    roots = {name: etree.fromstring(xml) for name, xml in members.items()}
    parents = [parent for root in roots.values() for parent in root.xpath("//*[@fuzz]")]
    elements = list(dict.fromkeys(each for parent in parents for each in parent.iterdescendants()))
    values = [(each, name) for each in elements for name in [*each.attrib, *[None] * bool(each.text)]]
    random = draw(st.randoms(use_true_random=True))
    for _ in range(random.randint(1, 6)):
        element, name = random.choice(values)
        other = random.choice(elements)
        match random.randrange(8):
            case 0:
                element.attrib.pop(name or "none", None)
            case 1 if other.getparent() is not None:
                other.getparent().remove(other)
            case 2 if other.getparent() is not None:
                other.addnext(copy.deepcopy(other))
            case _ if name:
                element.set(name, draw(ODD))
            case _:
                element.text = draw(ODD)
    for parent in parents:
        del parent.attrib["fuzz"]
    return {name: etree.tostring(root) for name, root in roots.items()}


OFFICE = "http://schemas.openxmlformats.org"
SPACES = (
    f'xmlns:w="{OFFICE}/wordprocessingml/2006/main" xmlns:m="{OFFICE}/officeDocument/2006/math" '
    f'xmlns:a="{OFFICE}/drawingml/2006/main" xmlns:r="{OFFICE}/officeDocument/2006/relationships"'
)


def links(**targets):
    each = "".join(
        f'<Relationship Id="{id}" Type="{OFFICE}/officeDocument/2006/relationships/{id}" Target="{target}"/>'
        for id, target in targets.items()
    )
    return f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{each}</Relationships>'


X = "<m:r><m:t>x</m:t></m:r>"
EQUATION = f"""<m:oMath><m:f><m:num>{X}</m:num><m:den>{X}</m:den></m:f><m:rad><m:deg>{X}</m:deg><m:e>{X}</m:e></m:rad>
<m:d><m:dPr><m:begChr m:val="["/></m:dPr><m:e>{X}</m:e></m:d><m:sSup><m:e>{X}</m:e><m:sup>{X}</m:sup></m:sSup></m:oMath>"""
RUN = "<w:r><w:t>a</w:t></w:r>"
WORD = {
    "word/_rels/document.xml.rels": links(hyperlink="page", footnotes="footnotes.xml", comments="comments.xml"),
    "word/document.xml": f"""<w:document {SPACES}><w:body><w:p><w:r><w:t>{KEPT}</w:t></w:r></w:p><w:sdt><w:sdtContent fuzz="">
<w:p><w:pPr><w:pStyle w:val="H"/><w:numPr><w:ilvl w:val="1"/><w:numId w:val="1"/></w:numPr></w:pPr>{RUN}</w:p>
<w:p><w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr></w:pPr>{RUN}{EQUATION}
<w:hyperlink r:id="hyperlink">{RUN}</w:hyperlink><w:bookmarkStart w:name="b"/>
<w:r><w:rPr><w:vertAlign w:val="superscript"/><w:sz w:val="2"/></w:rPr><w:sym w:font="Symbol" w:char="F061"/></w:r>
<w:r><w:footnoteReference w:id="1"/><w:commentReference w:id="1"/></w:r>
<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:ddList><w:result w:val="0"/><w:listEntry w:val="e"/></w:ddList>
</w:ffData></w:fldChar></w:r><w:r><w:instrText>FORMDROPDOWN</w:instrText></w:r>
<w:r><w:fldChar w:fldCharType="separate"/></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r></w:p>
<w:tbl><w:tr><w:tc><w:tcPr><w:gridSpan w:val="2"/><w:vMerge w:val="restart"/></w:tcPr><w:p>{RUN}</w:p></w:tc></w:tr>
<w:tr><w:trPr><w:gridBefore w:val="1"/></w:trPr><w:tc><w:tcPr><w:vMerge/></w:tcPr><w:p>{RUN}</w:p></w:tc></w:tr></w:tbl>
</w:sdtContent></w:sdt></w:body></w:document>""",
    "word/styles.xml": f"""<w:styles {SPACES} fuzz=""><w:style w:type="paragraph" w:styleId="H"><w:name w:val="h"/>
<w:basedOn w:val="H"/><w:pPr><w:outlineLvl w:val="0"/></w:pPr></w:style></w:styles>""",
    "word/numbering.xml": f"""<w:numbering {SPACES} fuzz=""><w:abstractNum w:abstractNumId="0">
<w:lvl w:ilvl="0"><w:start w:val="4"/><w:numFmt w:val="upperRoman"/><w:lvlText w:val="%1"/></w:lvl>
<w:lvl w:ilvl="1"><w:lvlRestart w:val="1"/><w:lvlText w:val="%1.%2"/></w:lvl></w:abstractNum>
<w:num w:numId="1"><w:abstractNumId w:val="0"/><w:lvlOverride w:ilvl="0"><w:startOverride w:val="2"/></w:lvlOverride>
</w:num></w:numbering>""",
    "word/footnotes.xml": f'<w:footnotes {SPACES} fuzz=""><w:footnote w:id="1"><w:p>{RUN}</w:p></w:footnote></w:footnotes>',
    "word/comments.xml": f'<w:comments {SPACES} fuzz=""><w:comment w:id="1"><w:p>{RUN}</w:p></w:comment></w:comments>',
}
TEXT = "<a:txBody><a:p><a:r><a:t>{}</a:t></a:r></a:p></a:txBody>"
SLIDES = {
    "_rels/.rels": links(officeDocument="talk.xml"),
    "_rels/talk.xml.rels": links(first="1.xml", second="2.xml"),
    "_rels/2.xml.rels": links(chart="chart.xml", comments="comments.xml"),
    "talk.xml": f'<talk {SPACES}><sldIdLst><sldId r:id="first"/></sldIdLst><sldIdLst fuzz=""><sldId r:id="second"/></sldIdLst></talk>',
    "1.xml": f"<sld {SPACES}><cSld><spTree>{TEXT.format(KEPT)}</spTree></cSld></sld>",
    "2.xml": f"""<sld {SPACES}><cSld><spTree fuzz=""><sp><nvSpPr><nvPr><ph type="title"/></nvPr></nvSpPr>{TEXT.format("t")}</sp>
<a:txBody><a:p><a:pPr lvl="1"><a:buAutoNum type="romanLcParenR" startAt="3"/></a:pPr>
<a:r><a:rPr baseline="30000" strike="sngStrike"/><a:t>6</a:t></a:r><m>{EQUATION}</m></a:p></a:txBody>
<tbl><tr><tc>{TEXT.format("a")}</tc><tc hMerge="1"/></tr><tr><tc vMerge="1"/><tc vMerge="1"/></tr></tbl>
<chart r:id="chart"/></spTree></cSld></sld>""",
    "chart.xml": """<chart fuzz=""><ser><cat><pt idx="0"><v>May</v></pt></cat>
<val><formatCode>0.0%</formatCode><pt idx="0"><v>0.5</v></pt></val></ser></chart>""",
    "comments.xml": '<comments fuzz=""><cm><text>c</text></cm></comments>',
}
MATHML = """<math><mfrac><mn>1</mn><msubsup><mi>a</mi><mn>2</mn><mn>3</mn></msubsup></mfrac>
<mfenced open="["><mroot><mi>b</mi><mn>3</mn></mroot></mfenced></math>"""
OPENDOCUMENT = {
    "styles.xml": """<styles fuzz=""><outline-style><level level="1" num-format="I"/></outline-style>
<style name="s" parent-style-name="s"><text-properties text-position="super"/></style>
<list-style name="l"><level level="1" num-format="a" start-value="2"/><level level="2" num-format="1" display-levels="2"/>
</list-style></styles>""",
    "content.xml": f"""<content><body><p>{KEPT}</p><text fuzz=""><h outline-level="1">h</h>
<list style-name="l" id="a"><list-item start-value="3"><p>a<span style-name="s">b</span></p>
<list><list-item><p>c<note><note-citation>1</note-citation><note-body><p>n</p></note-body></note></p></list-item></list>
</list-item></list><list style-name="l" continue-list="a"><list-item><p>d</p></list-item></list>
<table><table-row><table-cell number-rows-spanned="2" number-columns-spanned="2"><p>e</p></table-cell></table-row>
<table-row><table-cell number-columns-repeated="2"><p>f</p></table-cell></table-row></table>
<frame><object href="formula"/><title>t</title></frame></text></body></content>""",
    "formula/content.xml": MATHML.replace("<math>", '<math fuzz="">'),
}
PAGE = f"""<div fuzz=""><ol start="2" type="i" reversed=""><li value="4">a<sup>2</sup><sub>3</sub></li></ol>{MATHML}
<table><caption>c</caption><thead><tr><th colspan="2">h</th><th rowspan="2">i</th></tr></thead>
<tr><td rowspan="2">1</td><td colspan="1"><table><tr><td>x</td><td>y</td></tr></table></td></tr><tr><td>2</td></tr></table>
<h2 style="top:-.5em">h<a href="#h">#</a></h2><input type="radio" value="v"/><img alt="m"/><pre>p</pre></div>"""
BOOK = {
    "META-INF/container.xml": '<container><rootfile full-path="all.opf"/></container>',
    "all.opf": """<package><item id="kept" href="kept.xhtml"/><itemref idref="kept"/><more fuzz=""><title>t</title>
<item id="a" href="a.xhtml" media-type="text/html"/><item id="b" href="b.png" media-type="image/png"/>
<item id="c" href="c.css" media-type="text/css"/><itemref idref="a"/></more></package>""",
    "kept.xhtml": f"<p>{KEPT}</p>",
    "a.xhtml": f'<html xmlns="http://www.w3.org/1999/xhtml">{PAGE}</html>',
    "b.png": "<damaged/>",
}


@pytest.mark.parametrize(
    ("extension", "members"), [(".docx", WORD), (".pptx", SLIDES), (".odt", OPENDOCUMENT), (".epub", BOOK)]
)
@given(data=st.data())
def test_an_archive_of_xml(extension, members, data):
    check(extension, zipped(data.draw(mutated(members))))


@functools.cache
def workbook():
    book = openpyxl.Workbook()
    book.active.title = KEPT
    for row in [["Item"], ["a", "b", "c"], [1, 0.5, True]]:
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    book.active["A2"].font, book.active["B3"].number_format = Font(bold=True, color="FF0000", family=2), "0.0 %"
    book.save(data := io.BytesIO())
    with zipfile.ZipFile(data) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "theme" not in name}


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.data(), ODD | st.sampled_from(["A1:XFD1048576", "C3:A1", "A:A", "1:1", "B2"]), ODD | st.just("1"))
def test_a_workbook(data, merged, style):
    members, sheet, styles = dict(workbook()), "xl/worksheets/sheet1.xml", "xl/styles.xml"
    members |= data.draw(mutated({styles: members[styles].replace(b"<styleSheet ", b'<styleSheet fuzz="" ')}))
    root = etree.fromstring(members[sheet])
    root.find(".//{*}mergeCell").set("ref", merged)
    root.find(".//{*}c[@r='B3']").set("s", style)
    check(".xlsx", zipped(members | {sheet: etree.tostring(root)}))


FORMAT = pieces(*'0#?.,/%;"\\_*[]@ ymdhs', "E+", "AM/PM", "[h]", "[>1.2.]", "[<.]", "[$€-407]", "General", "0" * 1100)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    FORMAT, st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.5, 2958465.999999, "1e999", 10**400])
)
def test_a_number_format(code, number):
    members, sheet = dict(workbook()), "xl/worksheets/sheet1.xml"
    styles = etree.fromstring(members["xl/styles.xml"])
    styles.find(".//{*}numFmt").set("formatCode", code)
    members |= {
        "xl/styles.xml": etree.tostring(styles),
        sheet: members[sheet].replace(b">0.5<", f">{number}<".encode()),
    }
    check(".xlsx", zipped(members))
    chart = etree.fromstring(SLIDES["chart.xml"].replace("0.5", str(number)))
    chart.find(".//formatCode").text = code
    check(".pptx", zipped(SLIDES | {"chart.xml": etree.tostring(chart)}))


CSS = pieces(
    *"{};,:()[]\\\"'>+~\0", "/*", "*/", "@media x", "li", "td", ":not(", "::after", "{display:none}", "{top:-.5em}"
)
TAGS = pieces(
    *re.findall(r"<[^>]*>", PAGE), "<td colspan=", "<ol start=", ">", "<select>", "<svg>", "<h0>", "<h99>", size=20
)


@given(mutated({"page": PAGE}), CSS, TAGS)
def test_a_page(members, css, tags):
    check(".html", f"<style>{css}</style><p style='display:block'>{KEPT}</p>{members['page'].decode()}{tags}")


@given(st.sampled_from(["", "sep=;\n", 'sep="\n', "sep= \n", "sep=\\\n"]), pieces(*',;|\t"\n\r\\', '""', size=30))
def test_delimited_text(first_line, text):
    check(".csv", f"{first_line}{KEPT}\n{text}")


@given(
    pieces(
        "# ", "\n", "\r", "---", "===", "```", "> ", "- ", "[", "](", "|", "|-|", "\u2028", "\ufeff", "<!--", size=30
    )
)
def test_markdown(text):
    check(".md", f"{text}\n{KEPT}")


HEADER = pieces(
    *'<>@,;:."()[]\\*=/', "a@b", "=?utf-8?q?=FF=0A?=", "=?x?b?", "?=", "1 Jan 2030 ", "10:00 +", "utf-16", "é"
)
HEADERS = [
    *["From: ", "To: ", "Date: ", "Subject: ", "Content-ID: ", "Content-Type: ", "Content-Transfer-Encoding: "],
    *[
        "Content-Type: text/html; charset=",
        "Content-Type: text/plain; name*",
        "Content-Type: multipart/mixed; boundary=",
    ],
    *["Content-Disposition: attachment; filename", "Content-Type: message/rfc822\n\nSubject: "],
]


@given(
    st.tuples(st.sampled_from(HEADERS[:4]), HEADER),
    st.lists(st.tuples(st.sampled_from(HEADERS), HEADER), max_size=3),
    st.binary(max_size=20),
)
def test_mail(header, headers_of_part, body):
    head = f"{''.join(header)}\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\n{KEPT}\n--b\n"
    head += "".join(f"{name}{value}\n" for name, value in headers_of_part)
    check(".eml", f"{head}\n".encode() + body + b"\n--b--\n")


PDF_VALUE = st.sampled_from(
    [
        *[
            "null",
            "0",
            "-1",
            "99999999999",
            "()",
            "(a)",
            "<FEFFD800>",
            "/Yes",
            "/Btn",
            "/Ch",
            "/FreeText",
            "/Text",
            "[]",
        ],
        *["[(a) [(b)] 1]", "[90 690 80 720]", f"[0 0 1 {'9' * 50}.0]", "[0 0 0 0]", "6 0 R", "3 0 R", "<<>>"],
    ]
)
PDF_KEY = st.sampled_from(["Subtype", "FT", "Rect", "V", "T", "TU", "Opt", "I", "Ff", "F", "AS", "Parent", "Contents"])


@given(st.dictionaries(PDF_KEY, PDF_VALUE, max_size=6), st.sampled_from([0, 90, 45]))
def test_a_pdf_annotation(changes, angle):
    field = {"Subtype": "/Widget", "FT": "/Tx", "Rect": "[200 695 300 715]", "T": "(name)", "V": "(Ada)"} | changes
    annotation = f"<</Type/Annot{''.join(f'/{key} {value}' for key, value in field.items())}>>"
    page, catalog = f"/Annots[6 0 R]/Rotate {angle}", "/AcroForm<</Fields[6 0 R]>>"
    check(".pdf", pdf(at(72, 700, KEPT), page=page, catalog=catalog, objects=[annotation]))
