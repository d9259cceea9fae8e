import json
import random
import shutil
import subprocess
import zipfile

import pytest
from PIL import Image

from legato.errors import DocumentError
from tests.support import missing

TERMS = """<!doctype html><html><head><meta charset="utf-8"><title>Terms</title><style>p {color: red}</style></head><body>
<h1>Returns</h1><p>You may return <b>shoes</b> within 30 days at the café.</p>
<h1 style="page-break-before: always">Delivery</h1><p>Parcels arrive on Tuesdays.</p>
<table><tr><td>Zone</td><td>Price</td></tr><tr><td>Islands</td><td>12 euros</td></tr></table>
</body></html>"""
PASSWORD = {
    "EncryptFile": {"type": "boolean", "value": "true"},
    "DocumentOpenPassword": {"type": "string", "value": "x"},
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with files that LibreOffice saved."""
    if not shutil.which("soffice"):
        missing("LibreOffice")
    folder = tmp_path_factory.mktemp("saved")
    profile = tmp_path_factory.mktemp("profile")

    def convert(name, to, *options):
        command = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless", *options, "--convert-to", to]
        subprocess.run([*command, name], cwd=folder, check=True, capture_output=True)

    (folder / "terms.html").write_text(TERMS)
    convert("terms.html", "docx:MS Word 2007 XML", "--infilter=HTML (StarWriter)")
    convert("terms.docx", "pdf")
    shutil.copy(folder / "terms.docx", folder / "locked.docx")
    convert("locked.docx", f"pdf:writer_pdf_Export:{json.dumps(PASSWORD)}")
    convert("locked.docx", "doc")
    (folder / "locked.doc").replace(folder / "locked.docx")  # the container that a Word file with a password has
    return folder


@pytest.mark.slow
async def test_a_pdf_has_page_numbers(local_docs, saved):
    await local_docs.add_file(saved / "terms.pdf", id="terms.pdf")
    [shoes], [parcels] = [await local_docs.search(query, limit=1) for query in ("shoes", "parcels")]
    assert "You may return shoes within 30 days at the café." in shoes.text
    assert (shoes.page, parcels.page, parcels.source.title) == (1, 2, "terms.pdf, page 2")


@pytest.mark.slow
async def test_a_word_file_has_headings_and_tables(local_docs, saved):
    await local_docs.add_file(saved / "terms.docx")
    [hit] = await local_docs.search("islands", limit=1)
    assert (hit.document, hit.heading) == (str(saved / "terms.docx"), "Delivery")
    assert "| Islands | 12 euros |" in hit.text


@pytest.mark.slow
async def test_bad_files_are_named_and_skipped(open_docs, saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "files")
    Image.new("RGB", (99, 99)).save(folder / "scan.pdf")
    Image.new("RGB", (99, 99)).save(folder / "photo.png")
    (folder / "cut.pdf").write_bytes((saved / "terms.pdf").read_bytes()[:900])
    (folder / "cut.docx").write_bytes((saved / "terms.docx").read_bytes()[:900])
    (folder / "noise.txt").write_bytes(random.Random(0).randbytes(3000))
    (folder / "large.txt").write_text("word " * 50_000)
    (folder / "song.mp3").touch()
    with zipfile.ZipFile(folder / "packed.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", " " * 2_000_000)
    report = await open_docs("sqlite:///:memory:", max_bytes=200_000, ocr_pages=0).sync(folder)
    assert report.added == [str(folder / name) for name in ("terms.docx", "terms.html", "terms.pdf")]
    causes = {
        "scan.pdf": "scanned",
        "locked.pdf": "encrypted",
        "locked.docx": "encrypted",
        "cut.pdf": "damaged",
        "cut.docx": "damaged",
        "noise.txt": "not text",
        "large.txt": "too large",
        "packed.docx": "too large",
        "photo.png": "is a picture",
        "song.mp3": "unknown kind",
    }
    assert len(report.skipped) == len(causes)
    for name, cause in causes.items():
        assert name in report.skipped[str(folder / name)]
        assert cause in report.skipped[str(folder / name)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["terms.pdf", "terms.docx", "terms.html"])
async def test_a_file_with_changed_bytes_is_read_or_named(local_docs, saved, tmp_path, name):
    generator = random.Random(0)
    for _ in range(12):
        data = bytearray((saved / name).read_bytes())
        for _ in range(generator.randint(1, 20)):
            data[generator.randrange(len(data))] = generator.randrange(256)
        (tmp_path / name).write_bytes(data)
        try:
            outcome = (await local_docs.add_file(tmp_path / name)).id
        except DocumentError as error:
            outcome = str(error)
        assert name in outcome


@pytest.mark.parametrize("start", ["", '<?xml version="1.0"?>', "<html><head><title>Left open</title>"])
async def test_html_loses_its_markup_and_keeps_its_headings(local_docs, tmp_path, start):
    page = "<body><nav>Home</nav><script>track()</script><h2>Fees</h2><p>A <a href='/x'>snake_case</a> fee &amp; tax"
    (tmp_path / "PAGE.HTM").write_text(start + page)
    await local_docs.add_file(tmp_path / "PAGE.HTM")
    [hit] = await local_docs.search("fees")
    assert (hit.heading, hit.text) == ("Fees", "## Fees\n\nA snake_case fee & tax")


async def test_a_page_that_is_laid_out_in_a_table_keeps_its_headings_and_its_own_tables(local_docs, tmp_path):
    prices = "<table><tr><th>Zone<th>Price<tr><td>Islands<td>12</table>"
    content = f"<h2>Fees in C#<a href='#fees'> &para;</a></h2><pre>pay()\nwait()</pre>{prices}"
    (tmp_path / "old.html").write_text(f"<table><tr><td>Menu<td><table><tr><td>{content}</table></table>")
    await local_docs.add_file(tmp_path / "old.html")
    [hit] = await local_docs.search("fees", limit=1)
    assert hit.heading == "Fees in C#"
    assert hit.text.endswith("pay()\nwait()\n```\n\n| Zone | Price |\n| --- | --- |\n| Islands | 12 |")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_text_as_windows_saves_it(local_docs, tmp_path, encoding):
    text = "# Café\n\nThe crème brûlée costs €5, and it’s served à la carte.\n"
    (tmp_path / "menu.md").write_text(text, encoding=encoding, newline="\r\n")
    await local_docs.add_file(tmp_path / "menu.md")
    [hit] = await local_docs.search("cafe")
    assert (hit.heading, hit.text) == ("Café", text.strip())


async def test_what_cannot_be_added_is_named(open_docs, tmp_path):
    docs = open_docs("sqlite:///:memory:", max_bytes=10)
    with pytest.raises(DocumentError, match=r"gone\.txt cannot be read: No such file"):
        await docs.add_file(tmp_path / "gone.txt")
    with pytest.raises(DocumentError, match="use sync"):
        await docs.add_file(tmp_path)
    with pytest.raises(DocumentError, match="long is too large"):
        await docs.add("more than ten bytes", id="long")


@pytest.mark.parametrize("word", ["Suë Sôrî", "退货期限", "👩‍💻 ✅"])
@pytest.mark.parametrize("name", ["note.txt", "note.html"])
async def test_utf_8_is_never_taken_for_another_encoding(local_docs, tmp_path, word, name):
    text = f"Backpacks carry a warranty of {word} ten years against faulty seams."
    (tmp_path / name).write_text(text, encoding="utf-8")
    await local_docs.add_file(tmp_path / name)
    assert [hit.text for hit in await local_docs.search("warranty")] == [text]


async def test_a_page_that_is_not_text_is_refused(local_docs, tmp_path):
    page = tmp_path / "page.html"
    page.write_bytes(bytes(range(256)) * 4)
    with pytest.raises(DocumentError, match=r"page\.html is damaged"):
        await local_docs.add_file(page)
