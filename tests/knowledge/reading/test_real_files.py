"""Facts about files that nobody here wrote. They are not part of the repository, so a fresh clone skips these."""

import pytest

from tests.support import SHARED

FILES = SHARED / "data" / "files"
STEPS = "First, shut the valve. Second, drain the tank. Third, open the lid."
FACTS = [
    ("docling/amt_handbook_sample.pdf", "two general types of self-locking nuts"),
    ("docling/docx_checkboxes.docx", "☒ Implementation ☐ Documentation"),
    ("docling/docx_lists.docx", "3. Third item with numId 2"),
    ("docling/example_08.html", "| 2025 | March | $160 | $143 |"),
    ("docling/formatting.html", "~~deleted with del~~"),
    ("docling/normal_4pages.pdf", "시행된^3)"),
    ("docling/omml_frac_superscript.docx", "((x-c)/v)^2"),
    ("docling/right_to_left_01.pdf", "تحسين الإنتاجية وحل المشكلات"),
    ("docling/word_tables.docx", "| Cell 1.0 | Merged Cell 1.1 1.2 | Merged Cell 1.1 1.2 |"),
    ("made/math.docx", "The dose is 5 mg a day."),
    ("made/num.docx", "2. Notice Three months. 3. Pets"),
    ("made/sup.docx", "10^6 cycles"),
    *((f"made/{name}.pdf", STEPS) for name in ("rot90", "rot180", "rot270", "up90_90", "up270_270")),
    ("markitdown/test.epub", "# Chapter 2: More Content"),
    ("markitdown/test.pptx", "This is a nested shape with content in 2 shapes"),
    ("markitdown/test.xlsx", "| Alpha | Beta | Gamma | Delta |"),
    ("markitdown/test_mskanji.csv", "| 髙橋淳 | 35 | 名古屋 |"),
]


@pytest.mark.slow
@pytest.mark.skipif(not FILES.is_dir(), reason="needs the shared files")
@pytest.mark.parametrize(("name", "fact"), FACTS)
async def test_a_fact(read, name, fact):
    assert fact in (await read(FILES / name, passage_size=20_000)).words
