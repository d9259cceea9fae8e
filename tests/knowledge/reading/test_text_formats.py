from email.message import EmailMessage

import pytest

from legato.errors import ConfigError, DocumentError
from tests.knowledge.reading.conftest import at, pdf, zipped


@pytest.mark.parametrize(
    ("html", "words"),
    [
        (
            "10<sup>6</sup> or 10<sup>-3</sup> or 2<sup>n+1</sup> on the 1<sup>st</sup>",
            "10^6 or 10^-3 or 2^(n+1) on the 1st",
        ),
        ("25<sup><a href=#n>1</a></sup> of H<sub>2</sub>O, 101<sub>2</sub>", "25[1] of H2O, 101_2"),
        ("10<span style='vertical-align: super'>6</span>", "10^6"),
        ("<input type=checkbox checked>Tea <input type=radio> Milk <input type=hidden value=x>", "☒ Tea ☐ Milk"),
        ("Name <input value=Ada> Size <select><option>S<option selected>L</select>", "Name Ada Size L"),
        ("a <p hidden>b</p><i style='DISPLAY : none'>c</i><p hidden=until-found>d", "a d"),
        ("<style>.x, .y {display:none} .y.open {display:block}</style><p class=x>a<p class='y open'>b", "b"),
        ("<style>@media print { p {display:none} } body {display:none}</style><p>a", "a"),
        ("<ol type=a start=3><li>x<li value=9>y</ol><ol reversed><li>p<li>q</ol>", "c. x i. y 2. p 1. q"),
        ("<p>Area <math><mfrac><msup><mi>a</mi><mn>2</mn></msup><mn>4</mn></mfrac></math>.", "Area (a^2)/4."),
        ("<header>Acme</header><footer>Leeds</footer><img alt='A map' src=x>", "Acme Leeds [Picture: A map]"),
        ("<b>" * 2000 + "deep", "deep"),
        (
            "<table><caption>Sales</caption><tr><th rowspan=2>Town<th colspan=2>2030<tr><th>Q1<th>Q2"
            "<tr><td>Leeds<td rowspan=2>4|5<td>6<tr><td>York<td>7</table>",
            "Sales | Town | 2030 Q1 | 2030 Q2 | | --- | --- | --- | | Leeds | 4\\|5 | 6 | | York | 4\\|5 | 7 |",
        ),
    ],
    ids=lambda value: value[:30],
)
async def test_a_page_reads_as_a_browser_shows_it(read, html, words):
    assert (await read("page.html", html)).words == words


async def test_a_list_of_twenty_thousand_items_keeps_its_numbers(local_docs):
    await local_docs.add_file(b"<ol>" + b"<li>item" * 19_999 + b"<li>last", name="list.html")
    assert (await local_docs.search("last", limit=1))[0].text.endswith("19999. item\n20000. last")


@pytest.mark.parametrize(
    ("name", "encoding", "text"),
    [
        ("a.txt", "big5", "退款將在五個工作天內處理完畢，請保留收據。"),
        ("a.md", "utf-16-le", "Refunds take five days."),
        ("a.html", "cp1252", "The café’s crème brûlée costs €5."),
    ],
)
async def test_text_in_any_encoding(read, name, encoding, text):
    assert (await read(name, text.encode(encoding))).text == text


@pytest.mark.parametrize(
    "text",
    [
        'Item,Price\r\n"Tea,\nblack","1,5"\r\n',
        "\ufeffItem;Price\nTea, black;1,5\n\n",
        "Item\tPrice\rTea, black\t1,5",
        "sep=;\nItem;Price\nTea, black;1,5",
    ],
)
async def test_csv_as_people_save_it(read, text):
    assert (await read("a.csv", text)).text == "| Item | Price |\n| --- | --- |\n| Tea, black | 1,5 |"


async def test_each_passage_of_a_long_table_has_its_headings(read):
    stored = await read("a.csv", "Item,Price\n" + "".join(f"Part {number},{number}\n" for number in range(200)))
    assert len(stored.hits) > 5
    assert all(hit.text.startswith("| Item | Price |\n| --- | --- |\n| Part") for hit in stored.hits)
    assert stored.text.count("| Part") == 200


async def test_each_value_of_a_wide_table_has_its_heading(read):
    rows = [[f"Heading {column}" for column in range(60)], [str(column) for column in range(60)]]
    stored = await read("a.csv", "\n".join(map(",".join, rows)))
    assert stored.text.split("\n") == [f"Heading {column}: {column}" for column in range(60)]


async def test_a_markdown_table_stays_as_it_is_and_its_hits_name_its_columns(local_docs):
    text = "| Item | Price |\n|---|--:|\n" + "".join(f"| Part {number} | {number} |\n" for number in range(99))
    text += "\n" + "Prose follows. " * 26
    await local_docs.add(text)
    first, *others, prose = sorted(await local_docs.search("price", limit=99), key=lambda hit: hit.start)
    assert (first.columns, {hit.columns for hit in others}, prose.columns) == (None, {"| Item | Price |"}, None)
    assert all(text[hit.start : hit.end] == hit.text for hit in others)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("start", ["\ufeff", "\ufeff---\ntitle: Terms\n---\n"])
async def test_a_text_with_the_habits_of_a_file_keeps_its_headings(local_docs, start, line_end):
    text = f"{start}# Returns\nShoes.\n\nDelivery\n===\nParcels.".replace("\n", line_end)
    await local_docs.add(text, id="text")
    await local_docs.add_file(text.encode(), name="file.md")
    hits = sorted(await local_docs.search("shoes"), key=lambda hit: hit.start)
    of_text, of_file = ([(h.heading, h.text.split()) for h in hits if h.document == id] for id in ("text", "file.md"))
    assert of_text == of_file
    assert [heading for heading, _ in of_text][-2:] == ["Returns", "Delivery"]


async def test_mail_is_read_with_its_attachments(read):
    earlier = EmailMessage()
    earlier["Subject"] = "Order"
    earlier.set_content("Zwölf Stühle, bitte.", charset="iso-8859-1")
    message = EmailMessage()
    message["From"], message["Subject"] = "Zoë <zoe@example.com>", "Café chairs"
    message.set_content("The plain form.")
    message.add_alternative("<p>They last 10<sup>6</sup> days.", subtype="html")
    message.add_attachment(pdf(at(72, 700, "Total 480")), "application", "pdf", filename="bill.pdf")
    message.add_attachment(b"%PDF", "application", "pdf", filename="cut.pdf")
    message.add_attachment(b"ID3", "audio", "mpeg", filename="call.mp3")
    message.add_attachment(earlier)

    stored = await read("mail.eml", message.as_bytes())
    assert stored.text.startswith("From: Zoë <zoe@example.com>\nSubject: Café chairs\n")
    assert "plain form" not in stored.text
    assert stored.hit_with("They last 10^6 days.").heading == "Café chairs"
    assert (stored.hit_with("Total 480").heading, stored.hit_with("Total 480").page) == ("Attachment: bill.pdf", 1)
    assert stored.hit_with("Zwölf Stühle").heading == "Order"
    assert "mail.eml has an attachment, cut.pdf, that is damaged" in stored.warnings
    assert "call.mp3, that is of an unknown kind" in stored.warnings


async def test_a_book_is_read_in_the_order_of_its_chapters(read):
    def chapter(text):
        return f'<html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head><body><p>{text}</p></body></html>'

    items = "".join(f'<item id="{id}" href="text/{id}%20.xhtml"/>' for id in "abc")
    members = {
        "META-INF/container.xml": '<container><rootfile full-path="book/all.opf"/></container>',
        "book/all.opf": f'<package>{items}<itemref idref="b"/><itemref idref="a"/><itemref idref="c"/></package>',
        "book/text/a .xhtml": chapter("Second"),
        "book/text/b .xhtml": chapter("First"),
    }
    stored = await read("a.epub", zipped(members))
    assert (stored.words, stored.warnings) == ("First Second", "a.epub lacks its chapter book/text/c .xhtml.")
    members["META-INF/encryption.xml"] = '<encryption><CipherReference URI="book/text/a%20.xhtml"/></encryption>'
    with pytest.raises(DocumentError, match="is encrypted"):
        await read("a.epub", zipped(members))


async def test_an_upload_is_named_by_its_name_alone(open_docs, tmp_path):
    docs = open_docs("sqlite:///:memory:", max_bytes=20)
    (tmp_path / "a.md").write_text("On the disk.")
    document = await docs.add_file(bytearray(b"Uploaded."), name=str(tmp_path / "a.md"))
    assert [(hit.document, hit.text) for hit in await docs.search("disk")] == [(document.id, "Uploaded.")]
    with pytest.raises(ConfigError, match="name"):
        await docs.add_file(b"Nameless.")
    with pytest.raises(DocumentError, match=r"big\.txt is too large"):
        await docs.add_file(b"x" * 21, name="big.txt")


async def test_odd_headers_and_parts_do_not_cost_mail_its_text(read):
    parts = [
        b"\nThe chairs came.",
        b"Content-Type: text/plain\n\n\x00\x01\x02\xff\x00\x00\x81",
        b"Content-Type: message/rfc822\n\nSubject: See https://example.com/\n\nTwelve chairs.",
    ]
    mail = b"From: Ada <\nContent-Type: multipart/mixed; boundary=b\n" + b"\n--b\n".join([b"", *parts]) + b"\n--b--\n"
    stored = await read("a.eml", mail)
    assert all(words in stored.words for words in ("From: Ada <", "The chairs came.", "Twelve chairs."))
    assert stored.warnings == "a.eml has a part that is damaged, or is not text."


async def test_a_damaged_attached_message_is_a_warning(read):
    attached = "Content-Type: message/rfc822\n\nContent-Type: multipart/mixed\n\nCafé"
    stored = await read(
        "a.eml", f"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nChairs.\n--b\n{attached}\n--b--\n"
    )
    assert stored.words == "Chairs."
    assert "has an attached message that is damaged" in stored.warnings
