import io

import pypdfium2
import pytest
from PIL import Image

from legato.errors import DocumentError
from legato.knowledge.reading import ocr
from tests.knowledge.reading.conftest import at, pdf

needs_ocr = pytest.mark.skipif(not ocr.is_installed(), reason="needs the ocr extra")


async def test_a_filled_form_has_each_value_beside_its_label(read):
    labels = at(50, 700, "Name:") + at(300, 700, "Town:") + at(70, 650, "Tea") + at(170, 650, "Coffee")
    labels += at(50, 600, "Date of birth") + at(50, 500, "PIN:") + at(50, 450, "Size:")
    fields = [
        "/FT/Tx/T(b)/V(Leeds)/Rect[340 695 450 712]",
        "/FT/Tx/T(a)/V(Ada Byron)/Rect[90 695 250 712]",
        "/FT/Btn/T(c)/V/Off/AS/Off/AP<</N<</Yes 4 0 R>>>>/Rect[55 648 67 660]",
        "/FT/Btn/T(d)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>/Rect[155 648 167 660]",
        "/FT/Tx/T(e)/V(1815-12-10)/Rect[50 575 200 593]",
        "/FT/Tx/Ff 8192/T(f)/V(4321)/Rect[90 495 200 512]",
        "/FT/Ch/Ff 131072/T(g)/V(l)/Opt[[(s)(Small)][(l)(Large)]]/Rect[90 445 200 462]",
        "/FT/Tx/T(h)/TU(Reference)/V(R-9)/Rect[90 100 200 120]",
    ]
    objects = [f"<</Type/Annot/Subtype/Widget{field}>>" for field in fields]
    links = " ".join(f"{6 + index} 0 R" for index in range(len(fields)))
    note = "<</Subtype/Text/Contents(Check this)/Rect[0 0 9 9]>>"
    form = pdf(labels, page=f"/Annots[{links}{note}]", catalog=f"/AcroForm<</Fields[{links}]>>", objects=objects)
    assert (await read("form.pdf", form)).text.split("\n") == [
        "Name: Ada Byron Town: Leeds",
        "☐ Tea ☒ Coffee",
        "Date of birth 1815-12-10",
        "PIN:",
        "Size: Large",
        "Reference: R-9",
        "Comment: Check this",
    ]


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
@pytest.mark.parametrize("matrix", ["1 0 0 1 0 0", "0 1 -1 0 750 0", "-1 0 0 -1 600 800", "0 -1 1 0 -200 800"])
async def test_lines_come_in_their_order_however_the_page_is_turned(read, angle, matrix):
    lines = at(72, 700, "Shut the valve.") + at(72, 680, "Drain the tank.") + at(72, 660, "Open the lid.")
    stored = await read("steps.pdf", pdf(f"{matrix} cm {lines}", page=f"/Rotate {angle}"))
    assert stored.words == "Shut the valve. Drain the tank. Open the lid."


async def test_vertical_writing_is_read_from_the_right(read):
    """The glyphs are those of a Latin font, so that the test needs no Japanese one."""
    lines = ["最初に弁を閉める", "次に水を抜く", "最後に蓋を開ける"]
    codes = {letter: f"{65 + number:04x}" for number, letter in enumerate(dict.fromkeys("".join(lines)))}
    pairs = " ".join(f"<{code}> <{letter.encode('utf-16-be').hex()}>" for letter, code in codes.items())
    meanings = f"begincmap {len(codes)} beginbfchar {pairs} endbfchar endcmap"
    system = "/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>"
    descendant = f"<</Type/Font/Subtype/CIDFontType2/BaseFont/Helvetica{system}/FontDescriptor<</Flags 4>>>>"
    font = f"/Subtype/Type0/BaseFont/Helvetica/Encoding/Identity-V/ToUnicode 6 0 R/DescendantFonts[{descendant}]"
    content = "".join(
        f"BT /F 12 Tf {500 - 20 * index} 700 Td <{''.join(map(codes.get, line))}> Tj ET\n"
        for index, line in enumerate(lines)
    )
    file = pdf(content, font=font, objects=[f"<</Length {len(meanings)}>>stream\n{meanings}\nendstream"])
    assert "".join((await read("steps.pdf", file)).text.split()) == "".join(lines)


async def test_a_font_that_is_neither_embedded_nor_installed_loses_no_text(read):
    system = "/CIDSystemInfo<</Registry(Adobe)/Ordering(Japan1)/Supplement 2>>"
    descendant = f"<</Type/Font/Subtype/CIDFontType0/BaseFont/HeiseiMin-W3{system}/FontDescriptor<</Flags 4>>>>"
    font = f"/Subtype/Type0/BaseFont/HeiseiMin-W3/Encoding/UniJIS-UCS2-V/DescendantFonts[{descendant}]"
    content = f"BT /F 12 Tf 500 700 Td <{'最初に弁を閉める'.encode('utf-16-be').hex()}> Tj ET\n"
    assert "".join((await read("steps.pdf", pdf(content, font=font))).text.split()) == "最初に弁を閉める"


@pytest.mark.parametrize("name", ["ffi", "f_f_i"])
@pytest.mark.parametrize("code", [0, 2, 14, 31, 33, 200])
async def test_a_ligature_is_read_as_its_letters(read, code, name):
    font = f"/Subtype/Type1/BaseFont/Times-Roman/Encoding<</Differences[{code}/{name}]>>"
    stored = await read("a.pdf", pdf(at(72, 700, f"Some di\\{code:03o}culties at the o\\{code:03o}ce"), font=font))
    assert (stored.words, stored.warnings) == ("Some difficulties at the office", "")


async def test_a_letter_that_the_font_does_not_name_is_marked(read):
    font = "/Subtype/Type1/BaseFont/Times-Roman/Encoding<</Differences[1/g123]>>"
    stored = await read("a.pdf", pdf(at(72, 700, "Some di\\001culties remain in the text"), font=font))
    assert "di\ufffdculties" in stored.text
    assert "letters that its fonts do not name, on page 1" in stored.warnings


async def test_a_hyphen_at_the_end_of_a_line_stays_only_in_a_compound(read):
    lines = ["A load-bearing wall needs main-", "tenance, and a load-", "bearing beam is self-", "locking."]
    stored = await read("a.pdf", pdf("".join(at(72, 700 - 14 * index, line) for index, line in enumerate(lines))))
    assert stored.words == "A load-bearing wall needs maintenance, and a load-bearing beam is self-locking."


async def test_a_raised_number_is_not_glued_on(read):
    content = "BT /F 12 Tf 72 700 Td (It lasts 10) Tj /F 8 Tf 5 Ts (6) Tj /F 12 Tf 0 Ts ( cycles, not 106.) Tj ET"
    assert (await read("a.pdf", pdf(content))).words == "It lasts 10^6 cycles, not 106."


def picture_of(*lines):
    content = "".join(at(40, 760 - 30 * index, line, size=18) for index, line in enumerate(lines))
    return pypdfium2.PdfDocument(pdf(content))[0].render(crop=(0, 680, 200, 0)).to_pil().convert("L")


def stamped_scan(picture):
    image = f"BI /W {picture.width} /H {picture.height} /BPC 8 /CS /G /F /AHx ID {picture.tobytes().hex()}> EI"
    return pdf(f"q 600 0 0 300 0 400 cm {image} Q {at(280, 20, 'Page 1')}")


async def test_a_scan_with_a_stamp_is_not_stored_as_its_stamp(read):
    with pytest.raises(DocumentError, match=r"scan\.pdf was scanned"):
        await read("scan.pdf", stamped_scan(Image.new("L", (9, 9))))


def with_a_scanned_page():
    document = pypdfium2.PdfDocument(pdf(at(72, 700, "The contract follows.")))
    document.import_pages(
        pypdfium2.PdfDocument(stamped_scan(picture_of("The rent is 950 pounds.", "Pets are welcome.")))
    )
    document.save(data := io.BytesIO())
    return data.getvalue()


@needs_ocr
@pytest.mark.slow
async def test_a_scanned_page_is_reported_until_ocr_reads_it(open_docs, tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/lease.pdf").write_bytes(with_a_scanned_page())
    url = f"sqlite:///{tmp_path}/docs.db"
    without_ocr, docs = open_docs(url, ocr_pages=0), open_docs(url)
    for _ in range(2):
        [[warning]] = (await without_ocr.sync(tmp_path / "files", name="files")).warnings.values()
        assert "lease.pdf has scans that were not read, on page 2." in warning

    report = await docs.sync(tmp_path / "files", name="files")
    assert (report.updated, report.warnings) == (["files/lease.pdf"], {})
    [hit] = await docs.search("rent", limit=1)
    assert (hit.page, hit.text) == (2, "Page 1\nThe rent is 950 pounds.\nPets are welcome.")
    assert (await without_ocr.sync(tmp_path / "files", name="files")).unchanged == ["files/lease.pdf"]


@needs_ocr
@pytest.mark.slow
async def test_a_picture_on_its_side_is_read(read):
    picture_of("Shut the valve first.", "Then drain the tank.").rotate(270, expand=True).save(
        data := io.BytesIO(), "PNG"
    )
    assert (await read("photo.png", data.getvalue(), ocr_pages=1)).text == "Shut the valve first.\nThen drain the tank."


async def test_a_note_with_an_endless_box_is_read(read):
    note = f"<</Type/Annot/Subtype/FreeText/Contents(Paid)/Rect[0 0 1 {'9' * 50}.0]>>"
    assert (await read("a.pdf", pdf(at(72, 700, "Bill"), page="/Annots[6 0 R]", objects=[note]))).words == "Bill Paid"
